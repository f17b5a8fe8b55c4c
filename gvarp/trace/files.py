"""One process's file: its definitions, its last status and where its events lie."""

import os
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import GvarpError
from .chunks import Chunk, ChunkIndex, read_payload
from .columns import Damaged, layout
from .definitions import MAX_TIME_NS, Definitions, PythonFrame, checked, parse_record, python_stack_of
from .format import (
    COUNTED_COMMS,
    FILE_HEADER,
    FILE_MAGIC,
    FORMAT_VERSION,
    MAX_RANKS,
    ChunkKind,
)
from .rotation import end_offset
from .scan import CUT, UNIX_NS, read_new

_FILE = layout(FILE_HEADER)
NCCL_ABORT = "ncclCommAbort"
# An operation is stuck after this long, and a watchdog that has aborted it ends the process within the other time.
_STUCK_NS, _ABORTING_NS = 4 * 10**9, 15 * 10**9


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
    items: int = -1  # in its buffer, where the tracer shows that
    item_bytes: int = 0  # 0 if unknown


class Unfinished(NamedTuple):
    """An operation that was handed to the GPU or to a worker thread, and had not finished."""

    node: int
    comm: int
    sequence: int  # how many collectives its communicator had before it; -1 for a send or receive
    role: int
    peer: int
    enter_ns: int
    bytes: int = 0  # 0 if unknown


class StepNumber(NamedTuple):
    """Two readings of a variable with which the program may count its steps."""

    name: str
    first_ns: int
    first: int
    last_ns: int
    last: int


class OpenRequest(NamedTuple):
    """One that a thinned process had posted a while ago."""

    node: int
    comm: int
    role: int
    peer: int
    ordinal: int  # from 1, or -1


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
    memory_limit_bytes: int = 0  # of its cgroup or its host
    oom_kill_ns: int = 0  # when it last saw that the out-of-memory killer had struck on its host
    step_numbers: tuple[StepNumber, ...] = ()
    gave_up: bool = False  # the process aborted its unfinished operations, and then failed
    summed_calls: int = 0  # since the process was thinned, without polls
    open: tuple[OpenRequest, ...] = ()  # of a thinned process that stalls
    unconfirmed: tuple[
        Unfinished, ...
    ] = ()  # the newest operations of a GPU whose tracing rests; they may have finished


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
    last_stuck: Status | None = None  # the last status in which a GPU's operation had long been unfinished
    damage: list[str] = field(default_factory=list)
    file_bytes: int = 0  # how far the file was read; with --keep-last, an offset in its newest part
    replaced: bool = False  # its job has been started again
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
    def has_failed(self) -> bool:
        """An exception or a GPU's error is no failure of a process that went on to exit with 0."""
        fatal = any(failure.kind not in ("exception", "gpu") for failure in self.failures)
        return fatal or (bool(self.failures) and self.status.state != "ended")

    @property
    def has_aborted_nccl(self) -> bool:
        return any(node.name == NCCL_ABORT for node in self.nodes.values())

    @property
    def has_died(self) -> bool:
        """Whether it has said that a signal or MPI_Abort ends it, after which no status says `ended`."""
        return any(failure.kind in ("signal", "abort") for failure in self.failures)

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


def _defined_up_to(ids: Collection[int]) -> int:
    """The highest id that has no undefined one below it."""
    return next(n for n in range(len(ids) + 1) if n + 1 not in ids)


def read_process(path: str | Path, file_bytes: int | None = None) -> Process:
    """Reads all but the events themselves. A growing file is read as far as it goes, or as far as `file_bytes`."""
    process = Process(path=Path(path))
    with open(path, "rb", buffering=0) as file:
        process.version = _check_file_header(os.pread(file.fileno(), _FILE.size, 0), process.path)
        described, statuses = read_new(file.fileno(), process, file_bytes)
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
        _read_status(file.fileno(), process, read_new(file.fileno(), process, None)[1])
    return True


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
    if process.status.issued:
        _keep_aborted_operations(descriptor, process, statuses)


def _keep_aborted_operations(descriptor: int, process: Process, statuses: deque[list[int]]) -> None:
    """After a timeout, PyTorch aborts NCCL's operations before it ends the process. They then seem to have finished."""
    aborted, seen = process.has_aborted_nccl, []
    for chunk in (Chunk(*row) for row in statuses if aborted):
        with suppress(Damaged):
            seen.append(_parse_status(read_payload(descriptor, chunk), chunk.end_ns, process))
    for status in seen or [process.status]:
        since_ns = min((one.enter_ns for one in status.unfinished or status.unconfirmed), default=status.time_ns)
        aborting = any(process.nodes[call.node].name == NCCL_ABORT for call in status.pending)
        if status.time_ns - since_ns >= _STUCK_NS and not aborting:
            process.last_stuck = status
    stuck = process.last_stuck
    if stuck and aborted and process.has_failed and process.failures[0].time_ns - stuck.time_ns < _ABORTING_NS:
        process.status = process.status._replace(
            unfinished=stuck.unfinished, unconfirmed=stuck.unconfirmed, gave_up=True
        )


def _check_properties(process: Process) -> None:
    given = process.properties
    if given.rank < -1 or given.size < 0 or 0 < given.size <= given.rank:
        raise Unreadable(f"{process.path} is damaged: it claims to be rank {given.rank} of {given.size}")
    if any(
        time_ns + given.unix_offset_ns not in UNIX_NS
        for time_ns in (given.start_ns, given.thinned_ns, given.rested_ns, process.end_ns)
    ):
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


def _parse_pending(call: dict[str, Any]) -> Pending:
    thread, node, enter_ns, comm, peer = (checked(call.get(key, 0), int) for key in Pending._fields[:5])
    size = checked(call.get("items", -1), int), checked(call.get("item_bytes", 0), int)
    return Pending(thread, node, enter_ns, comm, peer, python_stack_of(call), *size)


def _parse_step_numbers(record: dict[str, Any]) -> tuple[StepNumber, ...]:
    rows = [checked(row, list) for row in checked(record.get("step_numbers", []), list)]
    if any(len(row) != len(StepNumber._fields) for row in rows):
        raise Damaged("a status is impossible")
    return tuple(StepNumber(checked(name, str), *(checked(value, int) for value in rest)) for name, *rest in rows)


def _parse_unfinished(record: dict[str, Any], process: Process, key: str = "unfinished") -> tuple[Unfinished, ...]:
    rows = [checked(row, dict) for row in checked(record.get(key, []), list)]
    found = tuple(Unfinished(*(checked(row.get(name, 0), int) for name in Unfinished._fields)) for row in rows)
    offset_ns = process.properties.unix_offset_ns
    if any(row.node not in process.nodes or row.enter_ns + offset_ns not in UNIX_NS for row in found):
        raise Damaged("a status is impossible")
    return tuple(row for row in found if row.comm in process.comms)


def _parse_issued(record: dict[str, Any], process: Process) -> tuple[tuple[int, int], ...]:
    pairs = [checked(pair, list) for pair in checked(record.get("issued", []), list)]
    if any(len(pair) != 2 for pair in pairs):
        raise Damaged("a status is impossible")
    return tuple((comm, checked(count, int)) for comm, count in pairs if checked(comm, int) in process.comms)


def _parse_open(record: dict[str, Any], process: Process) -> tuple[OpenRequest, ...]:
    rows = [[checked(value, int) for value in checked(row, list)] for row in checked(record.get("open", []), list)]
    if any(len(row) != len(OpenRequest._fields) or row[0] not in process.nodes for row in rows):
        raise Damaged("a status is impossible")
    return tuple(OpenRequest(*row) for row in rows)


def _parse_status(payload: bytes, time_ns: int, process: Process) -> Status:
    record = parse_record(payload)
    state, lost = checked(record.get("state"), str), checked(record.get("lost_device_records", 0), int)
    pending = [_parse_pending(checked(call, dict)) for call in checked(record.get("pending", []), list)]
    offset_ns = process.properties.unix_offset_ns
    if lost < 0 or any(call.node not in process.nodes or call.enter_ns + offset_ns not in UNIX_NS for call in pending):
        raise Damaged("a status is impossible")
    queues = _parse_unfinished(record, process), _parse_issued(record, process)
    still_running = checked(record.get("unfinished_device_records", 0), int)
    in_file = checked(record.get("in_file", False), bool)
    why = checked(record.get("why", "size"), str)
    status = Status(state, time_ns, tuple(pending), lost, python_stack_of(record), *queues, still_running, in_file, why)
    unconfirmed = _parse_unfinished(record, process, "unconfirmed")
    status = status._replace(open=_parse_open(record, process), unconfirmed=unconfirmed)
    limit_bytes, kill_ns, calls = (
        checked(record.get(key, 0), int) for key in ("memory_limit_bytes", "oom_kill_ns", "summed_calls")
    )
    return status._replace(
        memory_limit_bytes=limit_bytes,
        oom_kill_ns=kill_ns,
        summed_calls=calls,
        step_numbers=_parse_step_numbers(record),
    )
