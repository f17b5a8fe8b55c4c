"""Operations on tables, which are dicts of equally long arrays: a DataFrame's overhead would dominate small blocks."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...native import call, lib
from ...trace.columns import Columns, Ints

Floats = NDArray[np.float64]
Array = NDArray[Any]
Grid = np.ndarray  # ranks by bins

_FEW_KEYS = 4000
_LONG_RUN = 64  # of wanted rows. A mask copies such runs whole, which is quicker than row by row.
_ROWS_PER_PART = 64  # a small table takes about as much memory as these rows
_MULTIPLIERS = np.random.Generator(np.random.PCG64(1)).bit_generator.random_raw(32).view(np.int64) | 1


@cache
def _constants(rows: int, counting: bool) -> Ints:
    array = np.arange(rows) if counting else np.zeros(rows, np.int64)
    array.flags.writeable = False
    return array


def zeros(rows: int) -> Ints:
    """A column that cannot be changed, and so costs no time to make."""
    return _constants(1 << rows.bit_length(), False)[:rows]


def row_numbers(rows: int) -> Ints:
    """The same."""
    return _constants(1 << rows.bit_length(), True)[:rows]


def length(table: Columns) -> int:
    return len(next(iter(table.values()), ()))


def take(table: Columns, rows: Array | slice, names: Iterable[str] | None = None) -> Columns:
    if isinstance(rows, slice):
        return {name: table[name][rows] for name in names or table}
    if rows.dtype == bool:
        rows = np.flatnonzero(rows)
    return {name: table[name].take(rows) for name in names or table}


def where(table: Columns, wanted: NDArray[np.bool_]) -> Columns:
    """Like `take`, but the result shares the table's arrays if every row is wanted."""
    left_out = len(wanted) - np.count_nonzero(wanted)
    if left_out * _LONG_RUN > len(wanted):
        return take(table, wanted)
    return {name: column[wanted] if left_out else column for name, column in table.items()}


def concat(tables: Sequence[Columns]) -> Columns:
    tables = [table for table in tables if length(table)] or tables[:1]
    if len(tables) <= 1:
        return dict(tables[0]) if tables else {}
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def combine(*columns: Array | int) -> Ints:
    """A 64-bit key per row, equal for equal rows in every process, and otherwise different but by rare chance."""
    key = np.zeros(np.broadcast_shapes((1,), *map(np.shape, columns)), np.int64)
    for column, multiplier in zip(columns, _MULTIPLIERS[:, None], strict=False):
        if np.ndim(column) or column:
            key += column * multiplier
    return key


def hash_slots(keys: int) -> Columns:
    """An empty hash table for the C routines, which this many keys fill at most half."""
    if keys >= 1 << 31:
        raise MemoryError
    return {"row": np.zeros(2 << keys.bit_length(), np.int32)}


def growing_slots(most: int, known: int = 0) -> Iterator[Columns]:
    """Hash tables to try in turn. Most columns have few different keys, and a small table stays in the cache."""
    if known + _FEW_KEYS < most:
        yield hash_slots(known + _FEW_KEYS)
    yield hash_slots(most)


def group(keys: Array) -> tuple[Ints, Ints]:
    """Each row's group, numbered in order of first appearance, and each group's key."""
    codes, uniques = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for slots in growing_slots(len(keys)):
        if (groups := call(lib.gv_group, keys, len(keys), slots, codes, uniques)) >= 0:
            break
    return codes, uniques[:groups].copy()


def group_dense(keys: Ints, limit: int) -> tuple[Ints, Ints]:
    """Like `group` for keys below `limit`, with the groups in key order."""
    if limit > 4 * len(keys) + 1024:
        uniques, codes = np.unique(keys, return_inverse=True)
        return codes, uniques
    present = np.zeros(limit, bool)
    present[keys] = True
    return (np.cumsum(present) - 1)[keys], np.flatnonzero(present)


def any_row(codes: Ints, groups: int) -> Ints:
    """A row of each group."""
    rows = np.zeros(groups, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def sums(codes: Array, values: Array, groups: int) -> Floats:
    return np.bincount(codes, values, groups).astype(np.float64, copy=False)


def integer_sums(codes: Array, values: Array, groups: int) -> Ints:
    """Exact, and so independent of how the rows were split among workers."""
    result = np.zeros(groups, np.int64)
    np.add.at(result, codes, values.astype(np.int64, copy=False))
    return result


def starts_of(counts: Ints) -> Ints:
    return np.cumsum(counts) - counts


def changes(*columns: Array) -> NDArray[np.bool_]:
    """True in the first row and wherever a column differs from the row above."""
    result = np.zeros(len(columns[0]), bool)
    result[:1] = True
    for column in columns:
        result[1:] |= column[1:] != column[:-1]
    return result


def lookup(keys: Array, wanted: Array) -> Ints:
    """For each wanted key, a row of `keys` that holds it, or -1."""
    found = np.empty(len(wanted), np.int64)
    call(lib.gv_lookup, keys, len(keys), hash_slots(len(keys)), wanted, len(wanted), found)
    return found


def _summed(table: Columns, keys: Sequence[str], totals: Sequence[str]) -> Columns:
    if not length(table):
        return table
    codes, uniques = group(combine(*(table[name] for name in keys)))
    rows = any_row(codes, len(uniques))
    return {
        name: integer_sums(codes, column, len(uniques)) if name in totals else column.take(rows)
        for name, column in table.items()
    }


def add_up(table: Columns, keys: Sequence[str], totals: Sequence[str]) -> Columns:
    """One row per combination of `keys`, sorted by them, with the integer sums of `totals`."""
    table = _summed(table, keys, totals)
    return take(table, np.lexsort([table[name] for name in reversed(keys)])) if length(table) else table


class Tally:
    """Adds up tables as they come, in memory that grows only with the distinct keys."""

    def __init__(self, keys: Sequence[str], totals: Sequence[str]) -> None:
        self.keys, self.totals = keys, totals
        self._parts: list[Columns] = []
        self._rows, self._limit = 0, 1 << 16

    def add(self, table: Columns) -> None:
        # A new table is still in the cache, and most of its keys repeat.
        self._parts.append(_summed(table, self.keys, self.totals) if length(table) > _FEW_KEYS else table)
        self._rows += length(self._parts[-1]) + _ROWS_PER_PART
        if self._rows > self._limit:
            self._parts = [_summed(concat(self._parts), self.keys, self.totals)]
            self._rows = length(self._parts[0])
            self._limit = max(self._limit, 2 * self._rows)

    def table(self) -> Columns:
        empty = dict.fromkeys((*self.keys, *self.totals), np.empty(0, np.int64))
        return add_up(concat(self._parts or [empty]), self.keys, self.totals)


def log_bin(values: Array, bits: int) -> Ints:
    """Bins of 2**bits per octave, read off the float's exponent and leading digits."""
    return (values.astype(np.float32).view(np.int32) >> (23 - bits)).astype(np.int64)


def log_bin_centre(bins: Array, bits: int) -> Floats:
    return ((bins << (23 - bits)) + (1 << (22 - bits))).astype(np.int32).view(np.float32).astype(np.float64)


def weighted_quantile(values: Array, weights: Array, share: float) -> float:
    """The least value at which it and the smaller ones have this share of the weight."""
    order = np.argsort(values, kind="stable")
    return float(values[order[np.cumsum(weights[order]).searchsorted(share * weights.sum())]])


def histogram_quantile(histogram: Columns, groups: int, quantile: float, bits: int) -> Floats:
    """Per group of a (group, bin, count) table sorted by both, the lower quantile; nan for absent groups."""
    totals = integer_sums(histogram["group"], histogram["count"], groups)
    present = np.flatnonzero(totals)
    wanted = starts_of(totals)[present] + np.floor((totals[present] - 1) * quantile).astype(np.int64)
    result = np.full(groups, np.nan)
    rows = np.searchsorted(np.cumsum(histogram["count"]), wanted, side="right")
    result[present] = log_bin_centre(histogram["bin"][rows], bits)
    return result
