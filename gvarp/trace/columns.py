"""The column encoding: tables of int64 columns to bytes and back."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..native import ffi, lib
from .format import COLUMN_HEADER, COLUMNS, TABLE_HEADER, Table

Ints = NDArray[np.int64]
Columns = dict[str, NDArray[Any]]

_EXCEPTION_BYTES = 12
_WIDTH_LIMITS = np.array([1 << (8 * width) for width in range(8)], np.uint64)


class Damaged(Exception):
    """A chunk contradicts the format."""


def layout(dtype: np.dtype[np.void]) -> struct.Struct:
    """For one header at a time, which `struct` unpacks ten times faster than NumPy."""
    codes = {"u2": "H", "u4": "I", "u8": "Q", "i8": "q"}
    return struct.Struct("<" + "".join(codes[dtype[name].str[1:]] for name in dtype.names or ()))


_TABLE, _COLUMN = layout(TABLE_HEADER), layout(COLUMN_HEADER)


def encode_table(table: Table, columns: Mapping[str, ArrayLike]) -> bytes:
    """Columns that are left out are 0, and a scalar stands for a constant column."""
    unknown = set(columns) - set(COLUMNS[table])
    if unknown:
        raise ValueError(f"the {table.name.lower()} table has no column {min(unknown)}")
    arrays = {name: np.asarray(values, np.int64) for name, values in columns.items()}
    (rows,) = np.broadcast_shapes((1,), *(values.shape for values in arrays.values()))
    if rows == 0:
        return b""
    used = COLUMNS[table][: max(COLUMNS[table].index(name) for name in arrays) + 1]
    parts = [_encode_column(arrays.get(name, np.zeros(1, np.int64)).reshape(-1)) for name in used]
    return _TABLE.pack(table, len(used), rows) + b"".join(parts)


def _encode_column(values: Ints) -> bytes:
    low, high = int(values.min()), int(values.max())
    if low == high:
        return _COLUMN.pack(low, 0, 0, 0)
    delta = bool(high - low > 255 and values[-1] == high and (values[1:] >= values[:-1]).all())
    if delta:
        values = np.diff(values, prepend=0)
        low = int(values.min())
    offsets = (values - np.int64(low)).view(np.uint64)
    sizes: list[int] = []
    for width, limit in enumerate(_WIDTH_LIMITS):
        too_wide = int(np.count_nonzero(offsets >= limit))
        sizes.append(width * len(values) + _EXCEPTION_BYTES * too_wide)
        if not too_wide:
            break
    else:
        sizes.append(8 * len(values))
    width = sizes.index(min(sizes))
    rows = np.flatnonzero(offsets >= _WIDTH_LIMITS[width]) if width < 8 else np.empty(0, np.int64)
    packed = offsets.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :width]
    exceptions = rows.astype("<u4").tobytes() + values[rows].astype("<i8").tobytes()
    return _COLUMN.pack(low, len(rows), width, delta) + packed.tobytes() + exceptions


def raise_damage(problem: Any) -> None:
    """For what a C routine that reads a chunk returns."""
    if problem:
        raise Damaged(ffi.string(problem).decode())


class Payload:
    """A chunk's tables. Their lengths are known at once, in `rows`, and their values after `decode`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.native = ffi.new("struct gv_payload *")
        raise_damage(lib.gv_index_payload(self.native, data, len(data)))
        self.rows = self.native.rows

    def decode(self) -> None:
        self._values = np.empty(self.native.words, np.int64)
        self.native.values = ffi.from_buffer("int64_t *", self._values)
        raise_damage(lib.gv_decode_payload(self.native, self._data))

    def table(self, table: Table) -> Columns:
        names, first, rows = COLUMNS[table], self.native.first[table], self.rows[table]
        return dict(zip(names, self._values[first : first + len(names) * rows].reshape(len(names), rows), strict=True))


def decode_tables(data: bytes) -> dict[Table, Columns]:
    """The known tables that the payload holds, each with all of its columns."""
    payload = Payload(data)
    payload.decode()
    return {table: payload.table(table) for table in Table if payload.native.offset[table]}


def empty_table(table: Table) -> Columns:
    return dict.fromkeys(COLUMNS[table], np.empty(0, np.int64))
