"""Goes through what is new in a process's file: takes in its definitions, and indexes its chunks."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .chunks import HEADER_BYTES, KIND, OFFSET, PAYLOAD_BYTES, Chunk, next_header, read_payload, walk
from .columns import Damaged, Ints
from .definitions import MAX_TIME_NS, checked, parse_line
from .format import (
    FILE_HEADER,
    PARTS_SUFFIX,
    ChunkKind,
)
from .rotation import Part, open_parts

if TYPE_CHECKING:
    from .files import Process

_KEPT_STATUSES = 16  # the last sound one counts
# From a year before 1970 to 2116. Differences of two such times fit in int64.
UNIX_NS = range(-(1 << 55), MAX_TIME_NS)

# Plain numbers, which compare several times faster than an enum's members.
_DEFINITIONS, _STATUS = ChunkKind.DEFINITIONS.value, ChunkKind.STATUS.value
_HOST, _LAST_KIND = ChunkKind.HOST.value, max(ChunkKind).value
# The other chunks account for every call once.
_UNCOUNTED = {kind.value for kind in (ChunkKind.EVIDENCE, ChunkKind.HOST_WINDOW, ChunkKind.DEVICE_WINDOW)}

CUT = "the last chunk is cut"


@dataclass
class _Stretch:
    """A process's file, or a part that continues it at the offset `start`."""

    descriptor: int
    start: int
    walked: int
    size: int


def read_new(descriptor: int, process: Process, end: int | None) -> tuple[bool, deque[list[int]]]:
    """Returns whether there were definitions before any damage, and the last status chunks."""
    statuses: deque[list[int]] = deque(maxlen=_KEPT_STATUSES)
    extent, described = process.extent, False
    if not process.properties.keep_last_bytes:  # only then is it worth asking the file system for parts
        described = _read_file(descriptor, process, end, statuses)
        if not process.properties.keep_last_bytes:
            return described, statuses
        process.damage[:] = [harm for harm in process.damage if harm != CUT]
    # The parts are measured first, so that whatever they use is defined in what we read of the file.
    with open_parts(process.path) as parts:
        described |= _read_file(descriptor, process, None if parts else end, statuses)
        if not parts:
            process.note_damage(f"its folder {process.path.name}{PARTS_SUFFIX} is missing or empty", process.file_bytes)
        for part in parts:
            part_bytes = part.size if end is None else min(part.size, end - part.offset)
            process.file_bytes = max(process.file_bytes, part.offset + part_bytes)
            if part_bytes > max(extent.walked_part - part.offset, FILE_HEADER.itemsize):
                _read_part(part, part_bytes, process, statuses)
    return described, statuses


def _read_file(descriptor: int, process: Process, end: int | None, statuses: deque[list[int]]) -> bool:
    size = os.fstat(descriptor).st_size
    file = _Stretch(descriptor, 0, process.extent.walked_bytes, size if end is None else min(size, end))
    described = _read_chunks(file, process, statuses)
    process.extent.walked_bytes, process.file_bytes = file.walked, file.size
    return described


def _read_part(part: Part, size: int, process: Process, statuses: deque[list[int]]) -> None:
    extent = process.extent
    if not extent.walked_part and part.number > 1:
        process.cut_start, process.dropped_collectives = True, None
    if extent.walked_part < part.offset:
        process.index.close_page()
    stretch = _Stretch(part.descriptor, part.offset, max(extent.walked_part - part.offset, FILE_HEADER.itemsize), size)
    _read_chunks(stretch, process, statuses)
    extent.walked_part = part.offset + stretch.walked


def _read_definitions(stretch: _Stretch, chunk: Chunk, process: Process) -> None:
    payload = read_payload(stretch.descriptor, chunk._replace(offset=chunk.offset - stretch.start))
    if not stretch.start:
        process.read(payload, (chunk.offset, chunk.payload_bytes, chunk.payload_crc))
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
                elif row[KIND] <= _LAST_KIND and row[KIND]:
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
    if begin_ns + unix_offset_ns < UNIX_NS.start or end_ns + unix_offset_ns >= UNIX_NS.stop:
        raise Damaged("a chunk has an impossible time")
    if kind == _STATUS:
        return
    if kind in _UNCOUNTED or not rows:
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
