"""Sums over the cells of one group, where several series may belong to one owner, such as a rank's cluster."""

import numpy as np

from ...native import Arguments, call, lib, new_table
from ...trace.columns import Columns, Ints
from ..base.tables import Array, Floats, Grid, length
from .modes import MODES

MIN_SEGMENTS = 3  # fewer say nothing about a pace
_READING_WORDS = 4


def _first_cells(cells: Columns, series: int) -> Ints:
    return cells["series"].searchsorted(np.arange(series + 1, dtype=cells["series"].dtype))


class Owners:
    """`owner` is by series, and below `count`. So is `off_share`: how much of the time off the core is left out."""

    def __init__(self, cells: Columns, owner: Ints, count: int, off_share: Array | float = 0.0) -> None:
        self.count, self._arguments = count, Arguments()
        first_cell, bins = _first_cells(cells, len(owner)), int(cells["bin"].max(initial=0)) + 1
        most_cells = int(np.bincount(owner, np.diff(first_cell)).max(initial=0))
        fields = {"count": count, "bins": bins, "first_cell": first_cell, "series": np.argsort(owner, kind="stable")}
        fields["first_series"] = np.append(0, np.cumsum(np.bincount(owner, minlength=count)))
        fields["off_share"] = np.broadcast_to(off_share, owner.shape)
        fields |= {"readings": np.empty(most_cells * _READING_WORDS), "starts": np.empty(bins + 1, np.int64)}
        self._native = self._arguments.table("cells", cells), self._arguments.struct("owners", fields)

    def modes(self, mode: Ints, stretches: int) -> tuple[Floats, Floats]:
        """By owner and mode: the segments in each of the owner's stretches, which have equally many, and the time."""
        counts, time_ns = np.zeros((self.count, MODES, stretches)), np.zeros((self.count, MODES))
        call(lib.gv_count_modes, *self._native, mode, stretches, counts, time_ns)
        return counts, time_ns

    def windows(self, most: int) -> tuple[Floats, Floats]:
        """By owner, the segments and the time of consecutive windows."""
        counts, time_ns = np.zeros((2, self.count, most))
        call(lib.gv_sum_windows, *self._native, most, counts, time_ns)
        return counts, time_ns

    def paces(self, quantile: float, with_scatter: bool = False) -> Columns:
        """By owner: count, amount, time_ns, life_bins, the `pace` that it sustained in its windows near that quantile
        (nan with too few segments), and the `median_pace` of its windows.

        The scatter is in `steps`, the squared changes of the pace's logarithm from bin to bin, and `readings`, how many
        single segments those are worth: a bin of many scatters less, and the bins of one long segment not at all.
        """
        table = new_table("paces", self.count)
        call(lib.gv_find_paces, *self._native, MIN_SEGMENTS, quantile, with_scatter, table)
        return table


def add_to_grid(grid: Grid, cells: Columns, values: Array, rows: Ints, factors: Array | float = 1.0) -> None:
    """Adds the cells' values to a float32 grid. `rows` (-1 for none) and `factors` are by series."""
    assert grid.dtype == np.float32 and grid.flags.c_contiguous and len(values) == length(cells)
    by_series = rows, np.broadcast_to(factors, rows.shape)
    call(lib.gv_add_to_grid, cells, _first_cells(cells, len(rows)), len(rows), values, *by_series, grid.shape[-1], grid)
