"""One process's file: its definitions, its last status and where its events lie."""

import os
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import GvarpError
from .columns import Damaged, layout
from .definitions import MAX_TIME_NS, Definitions, PythonFrame, checked, parse_line, python_stack_of
from .format import (
    CHUNK_HEADER,
    CHUNK_MAGIC,
    FILE_HEADER,
    FILE_MAGIC,
    FORMAT_VERSION,
    MAX_CHUNK_BYTES,
    MAX_RANKS,
    MAX_TABLE_ROWS,
    ChunkKind,
)

_FILE, _CHUNK = layout(FILE_HEADER), layout(CHUNK_HEADER)
_SEARCH_BYTES = 1 << 20
# From a year before 1970 to 2116. Differences of two such times fit in int64.
_UNIX_NS = range(-(1 << 55), MAX_TIME_NS)

CUT = "the last chunk is cut"


class Unreadable(GvarpError):
    """Nothing of this file can be used, though its neighbours may be fine."""


class Chunk(NamedTuple):
    """A chunk header, with the payload's place in the file in place of the magic."""

    offset: int
    kind: int
    encoding: int
    payload_bytes: int
    payload_crc: int
    thread: int
    rows: int
    begin_ns: int
    end_ns: int
    first_operation: int
    previous_node: int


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


@dataclass
class Process(Definitions):
    path: Path = Path()
    version: int = FORMAT_VERSION
    chunks: list[Chunk] = field(default_factory=list)  # of host and device events
    evidence_chunks: list[Chunk] = field(default_factory=list)
    status: Status = Status()
    damage: list[str] = field(default_factory=list)
    first_gap: int | None = None  # how many of `chunks` come before the first that is missing
    file_bytes: int = 0  # how far the file was read

    @property
    def rank(self) -> int:
        return self.properties.rank

    @property
    def end_ns(self) -> int:
        """The last time at which the process is known to have lived."""
        ends_ns = (chunk.end_ns for chunk in (*self.chunks, *self.evidence_chunks))
        return max(self.properties.start_ns, self.status.time_ns, *ends_ns)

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

    def note_damage(self, what: str) -> None:
        self.damage.append(what)
        if self.first_gap is None:
            self.first_gap = len(self.chunks)


def _defined_up_to(ids: Collection[int]) -> int:
    """The highest id that has no undefined one below it."""
    return next(n for n in range(len(ids) + 1) if n + 1 not in ids)


def read_process(path: str | Path, file_bytes: int | None = None) -> Process:
    """Reads all but the events themselves. A growing file is read as far as it goes, or as far as `file_bytes`."""
    process = Process(path=Path(path))
    with open(path, "rb", buffering=0) as file:
        descriptor = file.fileno()
        size = os.fstat(descriptor).st_size
        process.file_bytes = size if file_bytes is None else min(size, file_bytes)
        process.version = _check_file_header(os.pread(descriptor, _FILE.size, 0), process.path)
        described = False
        statuses: list[Chunk] = []
        ends_ns: dict[int, int] = {}  # by thread
        for chunk in _walk(descriptor, process):
            try:
                if chunk.kind == ChunkKind.DEFINITIONS:
                    process.read(read_payload(descriptor, chunk))
                    described |= not process.damage
                elif chunk.kind in (ChunkKind.STATUS, ChunkKind.HOST, ChunkKind.DEVICE):
                    _check_place(chunk, process, ends_ns)
                    (statuses if chunk.kind == ChunkKind.STATUS else process.chunks).append(chunk)
                elif chunk.kind == ChunkKind.EVIDENCE:
                    _check_place(chunk, process, ends_ns)
                    process.evidence_chunks.append(chunk)
            except Damaged as error:
                process.note_damage(str(error))
        if max(process.rank + 1, process.properties.size) > MAX_RANKS:
            raise GvarpError(
                f"{path} is of a job with more than {MAX_RANKS:,} ranks, gvarp's limit. Trace a smaller one."
            )
        if not described:
            raise Unreadable(f"{path} is cut or damaged before it says which process wrote it")
        _check_properties(process)
        for chunk in reversed(statuses):
            try:
                process.status = _parse_status(read_payload(descriptor, chunk), chunk.end_ns, process, ends_ns)
                break
            except Damaged as error:
                process.note_damage(str(error))
    return process


def _check_place(chunk: Chunk, process: Process, ends_ns: dict[int, int]) -> None:
    """A thread's chunks follow each other without a hole, so one that is missing or repeated shows."""
    if any(time_ns + process.properties.unix_offset_ns not in _UNIX_NS for time_ns in (chunk.begin_ns, chunk.end_ns)):
        raise Damaged("a chunk has an impossible time")
    if chunk.kind != ChunkKind.HOST or not chunk.rows:
        return
    expected_ns = ends_ns.get(chunk.thread)
    if expected_ns is not None and chunk.begin_ns < expected_ns:
        raise Damaged("a chunk is repeated or out of order")
    if chunk.previous_node if expected_ns is None else chunk.begin_ns > expected_ns:
        process.note_damage("a chunk is missing")
    ends_ns[chunk.thread] = chunk.end_ns


def _check_properties(process: Process) -> None:
    given = process.properties
    if given.rank < -1 or given.size < 0 or 0 < given.size <= given.rank:
        raise Unreadable(f"{process.path} is damaged: it claims to be rank {given.rank} of {given.size}")
    if any(time_ns + given.unix_offset_ns not in _UNIX_NS for time_ns in (given.start_ns, process.end_ns)):
        raise Unreadable(f"{process.path} is damaged: its clock is impossible")


def read_payload(descriptor: int, chunk: Chunk) -> bytes:
    payload = os.pread(descriptor, chunk.payload_bytes, chunk.offset)
    if zlib.crc32(payload) != chunk.payload_crc:
        raise Damaged("a chunk's checksum is wrong")
    return payload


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


def _header_at(descriptor: int, offset: int) -> Chunk | None:
    header = os.pread(descriptor, _CHUNK.size, offset)
    if len(header) < _CHUNK.size:
        return None
    magic, *fields, crc = _CHUNK.unpack(header)
    chunk = Chunk(offset + _CHUNK.size, *fields)
    sound = (
        magic == CHUNK_MAGIC
        and crc == zlib.crc32(header[:-4])
        and chunk.payload_bytes <= MAX_CHUNK_BYTES
        and chunk.rows <= MAX_TABLE_ROWS
        and -MAX_TIME_NS < chunk.begin_ns <= chunk.end_ns < MAX_TIME_NS
        and 0 <= chunk.first_operation < MAX_TIME_NS
    )
    return chunk if sound else None


def _walk(descriptor: int, process: Process) -> Iterator[Chunk]:
    size, offset = process.file_bytes, _FILE.size
    while offset + _CHUNK.size <= size:
        chunk = _header_at(descriptor, offset)
        if chunk is None:
            process.note_damage("a chunk header is damaged")
            offset = _next_header(descriptor, offset + 1, size)
            continue
        offset = chunk.offset + chunk.payload_bytes
        if offset <= size:
            yield chunk
    if offset != size:
        process.note_damage(CUT)


def _next_header(descriptor: int, offset: int, size: int) -> int:
    magic = CHUNK_MAGIC.to_bytes(4, "little")
    for start in range(offset, size, _SEARCH_BYTES):
        window = os.pread(descriptor, _SEARCH_BYTES + len(magic) - 1, start)
        found = window.find(magic)
        while found >= 0:
            if _header_at(descriptor, start + found):
                return start + found
            found = window.find(magic, found + 1)
    return size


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


def _parse_status(payload: bytes, time_ns: int, process: Process, ends_ns: dict[int, int]) -> Status:
    record = parse_line(payload)
    state, lost = checked(record.get("state"), str), checked(record.get("lost_device_records", 0), int)
    pending = [_parse_pending(checked(call, dict)) for call in checked(record.get("pending", []), list)]
    offset_ns = process.properties.unix_offset_ns
    if lost < 0 or any(call.node not in process.nodes or call.enter_ns + offset_ns not in _UNIX_NS for call in pending):
        raise Damaged("a status is impossible")
    # Calls written after the status show that its call has returned since.
    pending = [call for call in pending if call.enter_ns >= ends_ns.get(call.thread, call.enter_ns)]
    queues = _parse_unfinished(record, process), _parse_issued(record, process)
    still_running = checked(record.get("unfinished_device_records", 0), int)
    in_file = checked(record.get("in_file", False), bool)
    return Status(state, time_ns, tuple(pending), lost, python_stack_of(record), *queues, still_running, in_file)
