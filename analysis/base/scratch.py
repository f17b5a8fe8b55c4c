"""Arrays put aside between steps: in memory up to a budget, and beyond it in a temporary file whose space is reused."""

import os
import tempfile
from collections import defaultdict
from typing import IO, Any, NamedTuple

import numpy as np

from ...errors import GvarpError
from .tables import Array

MEMORY_BYTES = 32 << 20


class _OnDisk(NamedTuple):
    offset: int
    dtype: np.dtype[Any]
    rows: int


Stored = Array | _OnDisk


def _room_for(size: int) -> int:
    """Few different sizes, so that a freed place soon fits another array. What is never written takes no disk."""
    return 1 << size.bit_length()


class Scratch:
    def __init__(self) -> None:
        self._free_bytes = MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._end = 0
        self._freed: dict[int, list[int]] = defaultdict(list)  # offsets, by their room

    def put(self, array: Array) -> Stored:
        """For a contiguous array of one dimension."""
        if array.nbytes <= self._free_bytes:
            self._free_bytes -= array.nbytes
            return array
        room = _room_for(array.nbytes)
        if not self._freed[room]:
            self._freed[room].append(self._end)
            self._end += room
        offset = self._freed[room].pop()
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.seek(offset)
            self._file.write(array.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise GvarpError(
                f"The analysis cannot write its scratch file in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with more room."
            ) from error
        return _OnDisk(offset, array.dtype, len(array))

    def get(self, stored: Stored) -> Array:
        if not isinstance(stored, _OnDisk):
            return stored
        assert self._file
        array = np.empty(stored.rows, stored.dtype)
        rest, offset = array.view(np.uint8).data, stored.offset
        while rest and (count := os.preadv(self._file.fileno(), [rest], offset)):
            rest, offset = rest[count:], offset + count
        return array

    def pop(self, stored: Stored) -> Array:
        """For the last use of an array."""
        array = self.get(stored)
        if isinstance(stored, _OnDisk):
            self._freed[_room_for(array.nbytes)].append(stored.offset)
        else:
            self._free_bytes += array.nbytes
        return array

    def close(self) -> None:
        if self._file:
            self._file.close()
