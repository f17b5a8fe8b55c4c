"""One process's file: its definitions, its last status and where its events lie."""

import os
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import GvarpError
from .chunks import HEADER_BYTES, KIND, OFFSET, PAYLOAD_BYTES, Chunk, ChunkIndex, next_header, read_payload, walk
from .columns import Damaged, Ints, layout
from .definitions import MAX_TIME_NS, Definitions, PythonFrame, checked, parse_line, python_stack_of
from .format import (
    COUNTED_COMMS,
    FILE_HEADER,
    FILE_MAGIC,
    FORMAT_VERSION,
    MAX_RANKS,
    PARTS_SUFFIX,
    ChunkKind,
)
from .rotation import Part, end_offset, open_parts

_FILE = layout(FILE_HEADER)
_KEPT_STATUSES = 16  # the last sound one counts
# From a year before 1970 to 2116. Differences of two such times fit in int64.
_UNIX_NS = range(-(1 << 55), MAX_TIME_NS)

# Plain numbers, which compare several times faster than an enum's members.
_DEFINITIONS, _STATUS = ChunkKind.DEFINITIONS.value, ChunkKind.STATUS.value
_HOST, _EVIDENCE = ChunkKind.HOST.value, ChunkKind.EVIDENCE.value

CUT = "the last chunk is cut"


class Unreadable(GvarpError):
    """Nothing of this file can be used, though its neighbours may be fine."""


class Pending(NamedTuple):
    """A call that had not returned."""

    thread: int
    node: int
    enter_ns: int
    comm: int
    peer: int
    python_stack: tuple[PythonFrame, ...] = ()


class Unfinished(NamedTuple):
    """An operation that was handed to the GPU or to a worker thread, and had not finished."""

    node: int
    comm: int
    sequence: int  # how many collectives its communicator had before it; -1 for a send or receive
    role: int
    peer: int
    enter_ns: int


class Status(NamedTuple):
    state: str = "running"
    time_ns: int = 0
    pending: tuple[Pending, ...] = ()
    lost_device_records: int = 0
    python_stack: tuple[PythonFrame, ...] = ()
    unfinished: tuple[Unfinished, ...] = ()  # oldest first
    issued: tuple[tuple[int, int], ...] = ()  # of those operations: a communicator, and its collectives so far
    unfinished_device_records: int = 0  # of the lost ones, those that still ran at the process's end
    in_file: bool = False  # a thread is inside a file call
    why: str = "size"  # recording was `capped`: at --max-size, to leave room on the "disk", or by a "failure"


@dataclass
class Extent:
    """How much a file holds. Times are on the process's clock."""

    rows: int = 0  # of calls and device operations
    chunks: int = 0  # that hold these
    first_ns: int = MAX_TIME_NS  # of the same
    last_ns: int = -MAX_TIME_NS
    evidence_ns: int = -MAX_TIME_NS  # the end of the last chunk without such rows
    thread_ends_ns: dict[int, int] = field(default_factory=dict)
    hole: int | None = None  # the offset of the first damage
    gap_ns: int | None = None  # when the first chunk after that begins
    walked_bytes: int = _FILE.size  # where the next header lies
    walked_part: int = 0  # the same in the parts of --keep-last, once there are any


@dataclass
class Process(Definitions):
    path: Path = Path()
    version: int = FORMAT_VERSION
    index: ChunkIndex = field(default_factory=ChunkIndex)
    extent: Extent = field(default_factory=Extent)
    status: Status = Status()
    damage: list[str] = field(default_factory=list)
    file_bytes: int = 0  # how far the file was read; with --keep-last, an offset in its newest part
    cut_start: bool = False  # --keep-last has dropped the beginning
    dropped_collectives: list[int] | None = field(default_factory=list)  # by communicator; None if calls were lost

    @property
    def rank(self) -> int:
        return self.properties.rank

    @property
    def end_ns(self) -> int:
        """The last time at which the process is known to have lived."""
        return max(self.properties.start_ns, self.status.time_ns, self.extent.last_ns, self.extent.evidence_ns)

    @property
    def chunks(self) -> list[Chunk]:
        """All of host and device events. Listing them reads every header again."""
        return [*self.newest_chunks(ChunkKind.HOST, ChunkKind.DEVICE)][::-1]

    @property
    def evidence_chunks(self) -> list[Chunk]:
        return [*self.newest_chunks(ChunkKind.EVIDENCE)][::-1]

    def newest_chunks(self, *kinds: ChunkKind) -> Iterator[Chunk]:
        """From the file's end backwards."""
        return self.index.newest_first(self.path, *kinds)

    @cached_property
    def usable_nodes(self) -> int:
        return _defined_up_to(self.nodes)

    @cached_property
    def usable_comms(self) -> int:
        return _defined_up_to(self.comms)

    @cached_property
    def usable_tasks(self) -> int:
        return _defined_up_to(self.tasks)

    @cached_property
    def usable_labels(self) -> int:
        return _defined_up_to(self.labels)

    def collectives_before(self, comm: int) -> int | None:
        """How many collectives on that communicator were dropped with the beginning. None if that is unknown."""
        counts = self.dropped_collectives
        if counts is None or (self.cut_start and comm > COUNTED_COMMS):
            return None
        return counts[comm - 1] if 0 < comm <= len(counts) else 0

    def note_damage(self, what: str, offset: int) -> None:
        """Events may be missing at this offset."""
        if what not in self.damage:
            self.damage.append(what)
        self.extent.hole = min(offset, self.extent.hole or offset)


@dataclass
class _Stretch:
    """A process's file, or a part that continues it at the offset `start`."""

    descriptor: int
    start: int
    walked: int
    size: int


def _defined_up_to(ids: Collection[int]) -> int:
    """The highest id that has no undefined one below it."""
    return next(n for n in range(len(ids) + 1) if n + 1 not in ids)


def read_process(path: str | Path, file_bytes: int | None = None) -> Process:
    """Reads all but the events themselves. A growing file is read as far as it goes, or as far as `file_bytes`."""
    process = Process(path=Path(path))
    with open(path, "rb", buffering=0) as file:
        process.version = _check_file_header(os.pread(file.fileno(), _FILE.size, 0), process.path)
        described, statuses = _read_new(file.fileno(), process, file_bytes)
        if max(process.rank + 1, process.properties.size) > MAX_RANKS:
            raise GvarpError(
                f"{path} is of a job with more than {MAX_RANKS:,} ranks, gvarp's limit. Trace a smaller one."
            )
        if not described:
            raise Unreadable(f"{path} is cut or damaged before it says which process wrote it")
        _check_properties(process)
        _read_status(file.fileno(), process, statuses)
    return process


def read_on(process: Process) -> bool:
    """Reads what a running process has appended to its file, and returns whether there was anything."""
    if end_offset(process.path) <= process.file_bytes:
        return False
    process.damage[:] = [harm for harm in process.damage if harm != CUT]
    for name in ("usable_nodes", "usable_comms", "usable_tasks", "usable_labels"):
        vars(process).pop(name, None)
    with open(process.path, "rb", buffering=0) as file:
        _read_status(file.fileno(), process, _read_new(file.fileno(), process, None)[1])
    return True


def _read_new(descriptor: int, process: Process, end: int | None) -> tuple[bool, deque[list[int]]]:
    """Returns whether there were definitions before any damage, and the last status chunks."""
    statuses: deque[list[int]] = deque(maxlen=_KEPT_STATUSES)
    extent = process.extent
    # The parts are measured first, so that whatever they use is defined in what we read of the file.
    with open_parts(process.path) as parts:
        size = os.fstat(descriptor).st_size
        file = _Stretch(descriptor, 0, extent.walked_bytes, size if end is None or parts else min(size, end))
        described = _read_chunks(file, process, statuses)
        extent.walked_bytes, process.file_bytes = file.walked, file.size
        if process.properties.keep_last_bytes and not parts:
            process.note_damage(f"its folder {process.path.name}{PARTS_SUFFIX} is missing or empty", size)
        for part in parts:
            part_bytes = part.size if end is None else min(part.size, end - part.offset)
            process.file_bytes = max(process.file_bytes, part.offset + part_bytes)
            if part_bytes > max(extent.walked_part - part.offset, _FILE.size):
                _read_part(part, part_bytes, process, statuses)
    return described, statuses


def _read_part(part: Part, size: int, process: Process, statuses: deque[list[int]]) -> None:
    extent = process.extent
    if not extent.walked_part and part.number > 1:
        process.cut_start, process.dropped_collectives = True, None
    if extent.walked_part < part.offset:
        process.index.close_page()
    stretch = _Stretch(part.descriptor, part.offset, max(extent.walked_part - part.offset, _FILE.size), size)
    _read_chunks(stretch, process, statuses)
    extent.walked_part = part.offset + stretch.walked


def _read_definitions(stretch: _Stretch, chunk: Chunk, process: Process) -> None:
    payload = read_payload(stretch.descriptor, chunk._replace(offset=chunk.offset - stretch.start))
    if not stretch.start:
        process.read(payload)
    elif not process.extent.walked_part and (counts := parse_line(payload).get("collectives")) is not None:
        process.dropped_collectives = [max(checked(count, int), 0) for count in checked(counts, list)]


def _read_chunks(stretch: _Stretch, process: Process, statuses: deque[list[int]]) -> bool:
    described = False
    for chunks in _walk(stretch, process):
        kept = []
        for number, row in enumerate(chunks.tolist()):
            try:
                if row[KIND] == _DEFINITIONS:
                    _read_definitions(stretch, Chunk(*row), process)
                    described |= not process.damage
                elif row[KIND] <= _EVIDENCE and row[KIND]:
                    _check_place(row, process)
                    if row[KIND] == _STATUS:
                        statuses.append(row)
                    else:
                        kept.append(number)
            except Damaged as error:
                process.note_damage(str(error), row[OFFSET])
                process.index.leave_out(row[OFFSET])
        process.index.extend(chunks[kept])
    return described


def _check_place(row: list[int], process: Process) -> None:
    """A thread's chunks follow each other without a hole, so one that is missing or repeated shows."""
    offset, kind, _, _, _, thread, rows, begin_ns, end_ns, _, previous_node = row
    extent, unix_offset_ns = process.extent, process.properties.unix_offset_ns
    if begin_ns + unix_offset_ns < _UNIX_NS.start or end_ns + unix_offset_ns >= _UNIX_NS.stop:
        raise Damaged("a chunk has an impossible time")
    if kind == _STATUS:
        return
    if kind == _EVIDENCE or not rows:
        extent.evidence_ns = max(extent.evidence_ns, end_ns)
        return
    if kind == _HOST:
        expected_ns = extent.thread_ends_ns.get(thread)
        if expected_ns is not None and begin_ns < expected_ns:
            raise Damaged("a chunk is repeated or out of order")
        if (previous_node and not process.cut_start) if expected_ns is None else begin_ns > expected_ns:
            process.note_damage("a chunk is missing", offset)
        extent.thread_ends_ns[thread] = end_ns
    extent.rows += rows
    extent.chunks += 1
    if begin_ns < extent.first_ns:
        extent.first_ns = begin_ns
    if end_ns > extent.last_ns:
        extent.last_ns = end_ns
    if extent.hole and extent.gap_ns is None:
        extent.gap_ns = begin_ns


def _read_status(descriptor: int, process: Process, statuses: deque[list[int]]) -> None:
    ends_ns = process.extent.thread_ends_ns
    for chunk in (Chunk(*row) for row in reversed(statuses)):
        try:
            process.status = _parse_status(read_payload(descriptor, chunk), chunk.end_ns, process)
            break
        except Damaged as error:
            process.note_damage(str(error), process.file_bytes)
    # Calls written after the status show that its call has returned since.
    pending = [call for call in process.status.pending if call.enter_ns >= ends_ns.get(call.thread, call.enter_ns)]
    process.status = process.status._replace(pending=tuple(pending))


def _check_properties(process: Process) -> None:
    given = process.properties
    if given.rank < -1 or given.size < 0 or 0 < given.size <= given.rank:
        raise Unreadable(f"{process.path} is damaged: it claims to be rank {given.rank} of {given.size}")
    if any(time_ns + given.unix_offset_ns not in _UNIX_NS for time_ns in (given.start_ns, process.end_ns)):
        raise Unreadable(f"{process.path} is damaged: its clock is impossible")


def _check_file_header(header: bytes, path: Path) -> int:
    """Returns the format's version."""
    if len(header) < _FILE.size:
        raise Unreadable(f"{path} is empty or cut at its start")
    magic, version, crc = _FILE.unpack(header)
    if magic != FILE_MAGIC or crc != zlib.crc32(header[:-4]):
        raise Unreadable(f"{path} is not a gvarp trace, or its start is damaged")
    if version > FORMAT_VERSION:
        raise GvarpError(
            f"{path} has trace format {version}, and this gvarp reads formats up to {FORMAT_VERSION}. "
            "Upgrade gvarp, or analyse it with the gvarp that traced it."
        )
    return int(version)


def _walk(stretch: _Stretch, process: Process) -> Iterator[Ints]:
    """The whole chunks that are new, some at a time."""
    descriptor, size = stretch.descriptor, stretch.size
    while stretch.walked + HEADER_BYTES <= size:
        chunks = walk(descriptor, stretch.walked, size)
        if not len(chunks):
            process.note_damage("a chunk header is damaged", stretch.start + stretch.walked)
            process.index.close_page()
            stretch.walked = next_header(descriptor, stretch.walked + 1, size)
            continue
        offset = int(chunks[-1, OFFSET])
        end = offset + int(chunks[-1, PAYLOAD_BYTES])
        stretch.walked = end if end <= size else offset - HEADER_BYTES
        if stretch.start:
            chunks[:, OFFSET] += stretch.start
        yield chunks if end <= size else chunks[:-1]
        if end > size:
            break
    if stretch.walked != size:
        process.damage.append(CUT)


def _parse_pending(call: dict[str, Any]) -> Pending:
    thread, node, enter_ns, comm, peer = (checked(call.get(key, 0), int) for key in Pending._fields[:5])
    return Pending(thread, node, enter_ns, comm, peer, python_stack_of(call))


def _parse_unfinished(record: dict[str, Any], process: Process) -> tuple[Unfinished, ...]:
    rows = [checked(row, dict) for row in checked(record.get("unfinished", []), list)]
    found = tuple(Unfinished(*(checked(row.get(key, 0), int) for key in Unfinished._fields)) for row in rows)
    offset_ns = process.properties.unix_offset_ns
    if any(row.node not in process.nodes or row.enter_ns + offset_ns not in _UNIX_NS for row in found):
        raise Damaged("a status is impossible")
    return tuple(row for row in found if row.comm in process.comms)


def _parse_issued(record: dict[str, Any], process: Process) -> tuple[tuple[int, int], ...]:
    pairs = [checked(pair, list) for pair in checked(record.get("issued", []), list)]
    if any(len(pair) != 2 for pair in pairs):
        raise Damaged("a status is impossible")
    return tuple((comm, checked(count, int)) for comm, count in pairs if checked(comm, int) in process.comms)


def _parse_status(payload: bytes, time_ns: int, process: Process) -> Status:
    record = parse_line(payload)
    state, lost = checked(record.get("state"), str), checked(record.get("lost_device_records", 0), int)
    pending = [_parse_pending(checked(call, dict)) for call in checked(record.get("pending", []), list)]
    offset_ns = process.properties.unix_offset_ns
    if lost < 0 or any(call.node not in process.nodes or call.enter_ns + offset_ns not in _UNIX_NS for call in pending):
        raise Damaged("a status is impossible")
    queues = _parse_unfinished(record, process), _parse_issued(record, process)
    still_running = checked(record.get("unfinished_device_records", 0), int)
    in_file = checked(record.get("in_file", False), bool)
    why = checked(record.get("why", "size"), str)
    return Status(state, time_ns, tuple(pending), lost, python_stack_of(record), *queues, still_running, in_file, why)
