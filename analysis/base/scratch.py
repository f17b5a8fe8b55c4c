"""Tables put aside between stages: in memory up to a budget, beyond it in a temporary file."""

import os
import tempfile
from typing import IO, Any, NamedTuple

import numpy as np

from ...errors import GvarpError
from ...trace.columns import Columns

MEMORY_BYTES = 256 << 20


class _OnDisk(NamedTuple):
    offset: int
    columns: list[tuple[str, np.dtype[Any], int]]


Ticket = Columns | _OnDisk


class Scratch:
    def __init__(self) -> None:
        self._free_bytes = MEMORY_BYTES
        self._file: IO[bytes] | None = None

    def put(self, table: Columns) -> Ticket:
        size = sum(column.nbytes for column in table.values())
        if size <= self._free_bytes:
            self._free_bytes -= size
            return table
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            offset = self._file.tell()
            for column in table.values():
                self._file.write(np.ascontiguousarray(column).data)
            self._file.flush()
        except OSError as error:
            raise GvarpError(
                f"The analysis cannot write its scratch file in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with room for about twice the trace."
            ) from error
        return _OnDisk(offset, [(name, column.dtype, len(column)) for name, column in table.items()])

    def get(self, ticket: Ticket) -> Columns:
        if not isinstance(ticket, _OnDisk):
            return dict(ticket)
        assert self._file
        table, offset = {}, ticket.offset
        for name, dtype, rows in ticket.columns:
            table[name] = np.empty(rows, dtype)
            offset += os.preadv(self._file.fileno(), [table[name].data], offset)
        return table

    def pop(self, ticket: Ticket) -> Columns:
        """For the last use of a ticket."""
        if not isinstance(ticket, _OnDisk):
            self._free_bytes += sum(column.nbytes for column in ticket.values())
        return self.get(ticket)

    def close(self) -> None:
        if self._file:
            self._file.close()
