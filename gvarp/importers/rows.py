"""Tables of integers in scratch files, so that a profile may be larger than memory."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..trace.columns import Columns, Ints

BATCH_ROWS = 1 << 15
_READ_ROWS = 1 << 12  # rows that lie this near to each other are fetched with one read


class Rows:
    """No file stays open, as there may be more ranks than file descriptors."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self.names, self._length = path, names, 0

    def __len__(self) -> int:
        return self._length

    def append(self, columns: Columns) -> None:
        block = np.stack([columns[name] for name in self.names], axis=1, dtype=np.int64)
        with self._path.open("ab") as file:
            file.write(block.data)
        self._length += len(block)

    def batches(self) -> Iterator[Columns]:
        for first in range(0, len(self), BATCH_ROWS):
            yield dict(zip(self.names, self._read(first, min(first + BATCH_ROWS, len(self))).T, strict=True))

    def columns(self, *names: str) -> list[Ints]:
        whole = [np.empty(len(self), np.int64) for _ in names]
        for number, batch in enumerate(self.batches()):
            for name, column in zip(names, whole, strict=True):
                column[number * BATCH_ROWS : (number + 1) * BATCH_ROWS] = batch[name]
        return whole

    def take(self, rows: Ints) -> Columns:
        """A row of -1 reads as zeros."""
        taken = np.zeros((len(rows), len(self.names)), np.int64)
        order = np.flatnonzero(rows >= 0)
        order = order[np.argsort(rows[order], kind="stable")]
        for places in np.split(order, np.flatnonzero(np.diff(rows[order] // _READ_ROWS)) + 1) if len(order) else ():
            wanted = rows[places]
            taken[places] = self._read(wanted[0], wanted[-1] + 1)[wanted - wanted[0]]
        return dict(zip(self.names, np.ascontiguousarray(taken.T), strict=True))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _read(self, first: int, stop: int) -> Ints:
        width = len(self.names)
        return np.fromfile(self._path, np.int64, (stop - first) * width, offset=8 * width * first).reshape(-1, width)


class Index:
    """Finds the first row that has a correlation id. Id 0 means none."""

    def __init__(self, rows: Rows) -> None:
        self._ids, self._rows = np.unique(rows.columns("correlation")[0], return_index=True)

    def find(self, ids: Ints) -> Ints:
        if not len(self._ids):
            return np.full(len(ids), -1)
        places = self._ids.searchsorted(ids).clip(max=len(self._ids) - 1)
        return np.where((self._ids[places] == ids) & (ids > 0), self._rows[places], -1)


def select(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def map_distinct(function: Callable[..., Any], *columns: NDArray[Any]) -> Ints:
    """The function's integer, or row of integers, for each row. It is called once for equal rows."""
    key = columns[0]
    for column in columns[1:]:
        # Numbering the rows anew keeps the key small.
        key = np.unique(key, return_inverse=True)[1] * (int(column.max(initial=0)) + 1) + column
    _, firsts, inverse = np.unique(key, return_index=True, return_inverse=True)
    distinct = zip(*(column[firsts].tolist() for column in columns), strict=True)
    return np.array([function(*row) for row in distinct], np.int64)[inverse]
