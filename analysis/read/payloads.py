"""Reads the payloads of many pieces in few system calls, and keeps track of the damaged ones."""

import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ...native import ffi, lib
from ...trace.chunks import ENCODING, OFFSET, PAYLOAD_BYTES, PAYLOAD_CRC
from ...trace.columns import Ints
from ...trace.descriptors import Descriptors
from ...trace.files import Process
from ...trace.format import Encoding
from ...trace.rotation import locate
from .feed import AT, CHECKED, RANK

_SKIP_BYTES = 16 << 10  # reading less than this in vain is cheaper than another system call
_WRONG_CHECKSUM = ffi.new("char[]", b"a chunk's checksum is wrong")
_UNKNOWN_ENCODING = ffi.new("char[]", b"a chunk has an unknown encoding")


def read_payloads(pieces: Ints, processes: Mapping[int, Process], descriptors: Descriptors) -> np.ndarray:
    """The bytes of pieces that are in their files' order. Sets their AT, and CHECKED where the checksum is right."""
    offsets, sizes, ranks = pieces[:, OFFSET], pieces[:, PAYLOAD_BYTES], pieces[:, RANK]
    apart = np.ones(len(pieces), bool)
    apart[1:] = (ranks[1:] != ranks[:-1]) | (offsets[1:] - offsets[:-1] - sizes[:-1] > _SKIP_BYTES)
    firsts, run = np.flatnonzero(apart), np.cumsum(apart) - 1
    lengths = np.maximum.reduceat(offsets + sizes, firsts) - offsets[firsts]
    places = np.cumsum(lengths) - lengths
    pieces[:, AT] = offsets + (places - offsets[firsts])[run]
    data = np.empty(lengths.sum(), np.uint8)
    view = data.data
    for rank, offset, at, length in np.column_stack([ranks[firsts], offsets[firsts], places, lengths]).tolist():
        rest = view[at : at + length]
        path, start = locate(processes[rank].path, offset)
        # A running job may have removed a part of --keep-last, or somebody the file.
        with suppress(FileNotFoundError), descriptors.opened(path, keep=not start) as descriptor:
            while rest and (count := os.preadv(descriptor, [rest], offset - start)):
                rest, offset = rest[count:], offset + count
        rest[:] = bytes(len(rest))
    new = np.flatnonzero(pieces[:, CHECKED] == 0)
    begins, ends = pieces[new, AT].tolist(), (pieces[new, AT] + sizes[new]).tolist()
    checksums = [zlib.crc32(view[begin:end]) for begin, end in zip(begins, ends, strict=True)]
    pieces[new, CHECKED] = pieces[new, PAYLOAD_CRC] == checksums
    return data


class Batch:
    """Pieces of one kind, as the C routines take them. `rows` has those of each piece's tables."""

    def __init__(self, data: np.ndarray, pieces: Ints) -> None:
        self.pieces = pieces
        self._problems = np.zeros(len(pieces), np.uintp)
        self.problems: Any = ffi.from_buffer("const char **", self._problems)
        for row in np.flatnonzero((pieces[:, CHECKED] == 0) | (pieces[:, ENCODING] != Encoding.COLUMNS.value)):
            self.problems[row] = _UNKNOWN_ENCODING if pieces[row, CHECKED] else _WRONG_CHECKSUM
        self.native = ffi.from_buffer("char *", data), ffi.from_buffer("struct piece *", pieces), len(pieces)
        self.rows = np.zeros((len(pieces), lib.GV_TABLES), np.int64)
        self.most_words = lib.gv_count_rows(*self.native, ffi.from_buffer("int64_t *", self.rows), self.problems)

    def damage(self) -> dict[int, str]:
        """By row."""
        return {row: ffi.string(self.problems[row]).decode() for row in np.flatnonzero(self._problems).tolist()}
