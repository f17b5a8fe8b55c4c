"""Arrays put aside between steps: in memory up to a budget, and beyond it in a temporary file whose space is reused."""

import itertools
import os
import tempfile
from typing import IO, Any, NamedTuple

import numpy as np

from ...errors import GvarpError
from .tables import Array

MEMORY_BYTES = 32 << 20
_PAGE_BYTES = 256 << 10  # a freed page suits any array. The part that is never written takes no disk.


class _OnDisk(NamedTuple):
    pages: list[int]  # their offsets
    dtype: np.dtype[Any]
    rows: int


Stored = Array | _OnDisk


class Scratch:
    def __init__(self) -> None:
        self._free_bytes = MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._new_pages = itertools.count(0, _PAGE_BYTES)
        self._freed: list[int] = []

    def put(self, array: Array) -> Stored:
        """For a contiguous array of one dimension."""
        if array.nbytes <= self._free_bytes:
            self._free_bytes -= array.nbytes
            return array
        content, pages = array.view(np.uint8).data, []
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for start in range(0, len(content), _PAGE_BYTES):
                pages.append(self._freed.pop() if self._freed else next(self._new_pages))
                self._file.seek(pages[-1])
                self._file.write(content[start : start + _PAGE_BYTES])
            self._file.flush()
        except OSError as error:
            raise GvarpError(
                f"The analysis cannot write its scratch file in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with more room."
            ) from error
        return _OnDisk(pages, array.dtype, len(array))

    def get(self, stored: Stored) -> Array:
        if not isinstance(stored, _OnDisk):
            return stored
        assert self._file
        array = np.empty(stored.rows, stored.dtype)
        content = array.view(np.uint8).data
        for start, offset in zip(range(0, len(content), _PAGE_BYTES), stored.pages, strict=True):
            os.preadv(self._file.fileno(), [content[start : start + _PAGE_BYTES]], offset)
        return array

    def pop(self, stored: Stored) -> Array:
        """For the last use of an array."""
        array = self.get(stored)
        if isinstance(stored, _OnDisk):
            self._freed += stored.pages
        else:
            self._free_bytes += array.nbytes
        return array

    def close(self) -> None:
        if self._file:
            self._file.close()
