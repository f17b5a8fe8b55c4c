"""Reads the payloads of many pieces in few system calls, and keeps track of the damaged ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...native import ffi, lib
from ...trace.chunks import OFFSET, PAYLOAD_BYTES
from ...trace.columns import Ints
from ...trace.descriptors import Descriptors
from ...trace.files import Process
from ...trace.rotation import locate
from .feed import AT, RANK

_SKIP_BYTES = 16 << 10  # reading less than this in vain is cheaper than another system call


@dataclass
class Batch:
    """Pieces with their bytes, as the C routines take them."""

    data: np.ndarray
    pieces: Ints
    rows: Ints  # by piece and table
    words: Ints  # by piece, how many it decodes to
    problems: np.ndarray  # by piece, the address of a text that says how it is damaged, or 0

    def part(self, wanted: np.ndarray) -> "Batch":
        return Batch(self.data, self.pieces[wanted], self.rows[wanted], self.words[wanted], self.problems[wanted])

    @cached_property
    def native(self) -> Any:
        types = {"data": "char", "pieces": "struct piece", "rows": "int64_t", "words": "int64_t", "problems": "char *"}
        self._alive = {name: ffi.from_buffer(f"{kind} *", getattr(self, name)) for name, kind in types.items()}
        return ffi.new("struct batch *", self._alive | {"count": len(self.pieces)})

    def damage(self) -> dict[int, str]:
        """By row."""
        return {row: ffi.string(self.native.problems[row]).decode() for row in np.flatnonzero(self.problems).tolist()}


def read_payloads(pieces: Ints, processes: Mapping[int, Process], descriptors: Descriptors) -> Batch:
    """Of pieces that are in their files' order. Sets their AT, and CHECKED where the checksum is right."""
    offsets, sizes, ranks = pieces[:, OFFSET], pieces[:, PAYLOAD_BYTES], pieces[:, RANK]
    apart = np.ones(len(pieces), bool)
    apart[1:] = (ranks[1:] != ranks[:-1]) | (offsets[1:] - offsets[:-1] - sizes[:-1] > _SKIP_BYTES)
    firsts, run = np.flatnonzero(apart), np.cumsum(apart) - 1
    lengths = np.maximum.reduceat(offsets + sizes, firsts) - offsets[firsts]
    places = np.cumsum(lengths) - lengths
    pieces[:, AT] = offsets + (places - offsets[firsts])[run]
    data, rows = np.empty(lengths.sum(), np.uint8), np.zeros((len(pieces), lib.GV_TABLES), np.int64)
    batch = Batch(data, pieces, rows, np.zeros(len(pieces), np.int64), np.zeros(len(pieces), np.uintp))
    view, bounds = data.data, [*firsts.tolist(), len(pieces)]
    runs = np.column_stack([ranks[firsts], offsets[firsts], places, lengths]).tolist()
    for (rank, offset, at, length), (first, end) in zip(runs, pairwise(bounds), strict=True):
        path, start = locate(processes[rank].path, offset)
        descriptors.read_into(view[at : at + length], path, offset - start, keep=not start)
        lib.gv_survey(batch.native, first, end)  # now, while the bytes are in the cache
    return batch
