"""Where a file's chunks lie. The index holds a few numbers per page of chunks, and reads a page again when asked."""

import os
import zlib
from array import array
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..native import ffi, lib
from .columns import Damaged, Ints
from .descriptors import Descriptors
from .format import CHUNK_HEADER, CHUNK_MAGIC, ChunkKind
from .rotation import FIRST_OFFSET, locate

HEADER_BYTES = CHUNK_HEADER.itemsize
PAGE_CHUNKS = 128
_SEARCH_BYTES = 1 << 20
_NEVER_KEPT = Descriptors()


class Dropped(Damaged):
    """A running job's --keep-last has removed the chunk since it was listed."""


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


# Many chunks are an array with a row for each, and with these columns.
OFFSET, KIND, ENCODING, PAYLOAD_BYTES, PAYLOAD_CRC, THREAD, ROWS, BEGIN_NS, END_NS = range(9)
NO_CHUNKS = np.empty((0, len(Chunk._fields)), np.int64)


def walk(descriptor: int, offset: int, size: int, most: int = PAGE_CHUNKS) -> Ints:
    """The chunks from `offset` on, up to a damaged header. The last one's payload may reach beyond `size`."""
    chunks = np.empty((most, len(Chunk._fields)), np.int64)
    count = lib.gv_walk(descriptor, offset, size, ffi.from_buffer("struct gv_chunk *", chunks), most)
    if count < 0:
        raise OSError(ffi.errno, os.strerror(ffi.errno))
    return chunks[:count]


def next_header(descriptor: int, offset: int, size: int) -> int:
    """Where the next sound header lies, or `size`."""
    magic = CHUNK_MAGIC.to_bytes(4, "little")
    for start in range(offset, size, _SEARCH_BYTES):
        window = os.pread(descriptor, _SEARCH_BYTES + len(magic) - 1, start)
        found = window.find(magic)
        while found >= 0:
            if len(walk(descriptor, start + found, size, 1)):
                return start + found
            found = window.find(magic, found + 1)
    return size


def read_payload(descriptor: int, chunk: Chunk) -> bytes:
    """`descriptor` is of the process's own file, also where the chunk lies in one of its parts."""
    if chunk.offset >= FIRST_OFFSET:
        part, start = locate(os.readlink(f"/proc/self/fd/{descriptor}"), chunk.offset)
        try:
            with open(part, "rb", buffering=0) as file:
                return read_payload(file.fileno(), chunk._replace(offset=chunk.offset - start))
        except OSError as error:
            raise Dropped("--keep-last removed its oldest part while that was read") from error
    payload = os.pread(descriptor, chunk.payload_bytes, chunk.offset)
    if zlib.crc32(payload) != chunk.payload_crc:
        raise Damaged("a chunk's checksum is wrong")
    return payload


class ChunkIndex:
    """The chunks of a file that hold tables, in the file's order. Only the last page is held in memory."""

    def __init__(self) -> None:
        self._offsets, self._ends = array("q"), array("q")  # by closed page, as are the times
        self.begins_ns, self.ends_ns = array("q"), array("q")
        self._last = NO_CHUNKS
        self._left_out: list[int] = []  # the offsets of chunks that contradict their neighbours

    @property
    def pages(self) -> int:
        return len(self._offsets) + 1

    def extend(self, chunks: Ints) -> None:
        self._last = np.concatenate([self._last, chunks])
        if len(self._last) >= PAGE_CHUNKS:
            self.close_page()

    def leave_out(self, offset: int) -> None:
        self._left_out.append(offset)

    def close_page(self) -> None:
        """A page must not reach across a damaged header or the end of a part, where a walk stops."""
        if len(page := self._last):
            self._offsets.append(page[0, OFFSET] - HEADER_BYTES)
            self._ends.append(page[-1, OFFSET])
            self.begins_ns.append(page[:, BEGIN_NS].min())
            self.ends_ns.append(page[:, END_NS].max())
            self._last = NO_CHUNKS

    def page(self, path: Path, number: int, descriptors: Descriptors | None = None) -> Ints:
        if number == len(self._offsets):
            return self._last
        path_of_page, start = locate(path, self._offsets[number])
        parts, offset = [NO_CHUNKS], self._offsets[number] - start
        # A running job may have removed a part of --keep-last since.
        opened = (descriptors or _NEVER_KEPT).opened(path_of_page, keep=bool(descriptors) and not start)
        with suppress(FileNotFoundError) if start else nullcontext(), opened as descriptor:
            while len(chunks := walk(descriptor, offset, self._ends[number] - start, 2 * PAGE_CHUNKS)):
                parts.append(chunks[(chunks[:, KIND] >= ChunkKind.HOST) & (chunks[:, KIND] <= max(ChunkKind))])
                offset = int(chunks[-1, OFFSET] + chunks[-1, PAYLOAD_BYTES])
        page = np.concatenate(parts)
        page[:, OFFSET] += start
        return page[~np.isin(page[:, OFFSET], self._left_out)] if self._left_out else page

    def newest_first(self, path: Path, *kinds: ChunkKind) -> Iterator[Chunk]:
        for number in reversed(range(self.pages)):
            yield from (Chunk(*row) for row in reversed(self.page(path, number).tolist()) if row[KIND] in kinds)
