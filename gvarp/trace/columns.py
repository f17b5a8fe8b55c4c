"""The column encoding: tables of int64 columns to bytes and back."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .format import COLUMN_HEADER, COLUMNS, MAX_TABLE_ROWS, TABLE_HEADER, Table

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


def decode_tables(payload: bytes) -> dict[Table, Columns]:
    """The known tables that the payload holds, each with all of its columns."""
    size, padded = len(payload), payload + bytes(8)  # odd widths are read as overlapping 8-byte words
    tables: dict[Table, Columns] = {}
    at = 0
    while at < size:
        if at + _TABLE.size > size:
            raise Damaged("a table header is cut")
        table, count, rows = _TABLE.unpack_from(padded, at)
        at += _TABLE.size
        if rows > MAX_TABLE_ROWS or table in tables:
            raise Damaged("a table is too long or repeated")
        names = COLUMNS.get(table, ())
        columns: Columns = {}
        for index in range(count):
            if at + _COLUMN.size > size:
                raise Damaged("a column header is cut")
            base, exceptions, width, delta = _COLUMN.unpack_from(padded, at)
            start = at + _COLUMN.size
            at = start + rows * width + exceptions * _EXCEPTION_BYTES
            if width > 8 or at > size:
                raise Damaged("a column is longer than its chunk")
            if index < len(names):
                values = _decode_column(padded, start, rows, base, exceptions, width)
                columns[names[index]] = np.cumsum(values, out=values) if delta else values
        if names:
            tables[Table(table)] = columns | dict.fromkeys(names[count:], np.zeros(rows, np.int64))
    return tables


def _decode_column(data: bytes, start: int, rows: int, base: int, exceptions: int, width: int) -> Ints:
    if width == 0:
        values = np.full(rows, base, np.int64)
    else:
        if width in (1, 2, 4):
            values = np.frombuffer(data, f"<u{width}", rows, start).astype(np.int64)
        else:
            words = np.ndarray((rows,), "<i8", data, start, (width,))
            values = words & np.int64((1 << 8 * width) - 1 if width < 8 else -1)
        if base:
            values += base
    if exceptions:
        start += rows * width
        where = np.frombuffer(data, "<u4", exceptions, start)
        if where.max() >= rows:
            raise Damaged("an exception lies outside its column")
        values[where] = np.frombuffer(data, "<i8", exceptions, start + 4 * exceptions)
    return values


def empty_table(table: Table) -> Columns:
    return dict.fromkeys(COLUMNS[table], np.empty(0, np.int64))
