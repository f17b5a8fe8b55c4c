"""Sums segments per rank, key, mode and bin of time. Baselines, heatmaps and the detector need no more of them.

The sums are integers, and two bins add up to exactly what one of twice the width would have got. So the bins can
widen as a run goes on, and neither tiles nor workers change a sum.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...native import Arguments, call, fields_of, lib, new_structs, new_table
from ...trace.columns import Columns
from ..base.bins import Axis
from ..base.keyed import Keyed
from ..base.scratch import Scratch, Stored
from ..base.tables import Array, Tally, take
from ..read.job import Nodes
from ..segments.category import Category
from .modes import MODES
from .series import Labelled, Series

QUANTILE_BITS: int = lib.GV_DURATION_BITS  # 32 bins an octave
AMOUNT_SCALE = 16  # a key's amounts are added up as whole sixteenths
AMOUNT_CARRY = 2.0**32  # in two columns: a long job's instructions or stated work overflow one
_BIN_MASK = (1 << 32) - 1
_CELLS_AT_ONCE = 1 << 16
_MOST_PARTS = 64


@dataclass
class _Parts:
    """One group's cells on one grid. A place may come several times, until the parts are merged."""

    parts: list[tuple[int, Stored]] = field(default_factory=list)  # each with the width of its bins
    is_merged: bool = True
    rows: int = 0
    most_rows: int = _CELLS_AT_ONCE


class CellSums:
    """This worker's ranks, on one grid of time or on two."""

    def __init__(self, nodes: Nodes, scratch: Scratch) -> None:
        self._scratch = scratch
        self.series: dict[int, Series] = defaultdict(lambda: Series(nodes))  # by group
        self._parts: dict[tuple[int, int], _Parts] = defaultdict(_Parts)  # by group and grid
        self._durations = Keyed(3 + (1 << QUANTILE_BITS))  # cells.c explains its columns

    def add(self, group: int, category: Category, table: Columns, grids: Sequence[Axis]) -> None:
        """From one call to the next, each grid may have got longer, and wider by a power of two."""
        series = self.series[group]
        labelled = series.label(table, category)
        for grid, axis in enumerate(grids):
            self._sum(labelled, series, axis, own := self._parts[group, grid], is_first=grid == 0)
            if own.rows > max(own.most_rows, len(series) * axis.bins * 2) or len(own.parts) > _MOST_PARTS:
                self._merge(own, len(series), axis.width_ns)

    def _sum(self, labelled: Labelled, series: Series, axis: Axis, own: _Parts, is_first: bool) -> None:
        row, room = 0, new_structs("cell", _CELLS_AT_ONCE + axis.bins)
        while row >= 0:
            arguments, latest = Arguments(), np.zeros(len(series) * MODES, np.int32)
            sums = arguments.struct("cell_sums", {"room": len(room), "cells": room, "latest": latest})
            durations = self._durations.native if is_first else None
            row = call(lib.gv_sum_cells, series.table.native, *labelled[:3], axis.native, durations, sums, row)
            self._durations.grow_if_full()
            if sums.count:
                own.parts.append((axis.width_ns, self._scratch.put(room[: sums.count].copy())))
                own.rows, own.is_merged = own.rows + sums.count, False

    def _merge(self, own: _Parts, series: int, width_ns: int) -> None:
        parts = [self._scratch.pop(stored) for _, stored in own.parts]
        for part, (part_width_ns, _) in zip(parts, own.parts, strict=True):
            if shift := (width_ns // part_width_ns).bit_length() - 1:
                place = fields_of("cell", part)["place"]
                place[:] = place & ~_BIN_MASK | (place & _BIN_MASK) >> shift
        cells, merged = np.concatenate(parts), new_structs("cell", own.rows)
        starts = np.zeros(series * MODES + 1, np.int64)
        own.rows = call(lib.gv_merge_cells, cells, len(cells), starts, series * MODES, merged)
        own.parts, own.is_merged = [(width_ns, self._scratch.put(merged[: own.rows].copy()))], True
        own.most_rows = max(own.most_rows, 2 * own.rows)

    def merged(self, group: int, grid: int) -> tuple[int, Array]:
        """The width of the bins, and the cells in the order of their places."""
        own = self._parts[group, grid]
        if not own.parts:
            return 1, new_structs("cell", 0)
        if not own.is_merged:
            self._merge(own, len(self.series[group]), own.parts[-1][0])
        return own.parts[0][0], self._scratch.get(own.parts[0][1])

    def release(self) -> None:
        """Gives the scratch space back, for sums that are no longer needed."""
        while self._parts:
            for _, stored in self._parts.popitem()[1].parts:
                self._scratch.pop(stored)

    def workloads(self) -> Tally:
        """By key: its workload's columns, count, amount and time_ns."""
        tally = Tally(["key"], ["count", "amount", "amount_carry", "time_ns"])
        for series in filter(len, self.series.values()):
            fields = series.fields
            totals = {"count": -(-fields["count"] // lib.GV_WHOLE), "time_ns": fields["time_ns"]}
            amount = fields["amount"] / fields["per_amount"] * AMOUNT_SCALE
            totals["amount_carry"], totals["amount"] = np.rint(np.divmod(amount, AMOUNT_CARRY)).astype(np.int64)
            tally.add(take({"key": fields["key"]} | series.workloads | totals, totals["count"] > 0))
        return tally

    def durations(self) -> Tally:
        """How many segments of each key and mode took the time of each bin, with QUANTILE_BITS."""
        tally = Tally(["key", "mode", "bin"], ["count"])
        rows, bins = np.nonzero(counts := self._durations.values[:, 3:])
        key, mode, octave = self._durations.values[rows, :3].T
        tally.add({"count": counts[rows, bins], "key": key, "mode": mode, "bin": (octave << QUANTILE_BITS) + bins})
        return tally


@dataclass
class Cells:
    """The sums as they lie on one axis."""

    sums: CellSums
    grid: int
    axis: Axis
    idle_from_ns: int | None = None  # from when a hung job's computation is only its polling, and is left out

    def of(self, group: int) -> tuple[Columns, Columns]:
        """The group's series (rank, key, mode, span_ns), here one for each mode, and their cells (series, bin, count,
        amount, time_ns, off_ns), in the order of series and bin.

        A series also has the `off_ns` of all modes of its key, and the part of that which is `preempted_ns`.
        """
        series, (width_ns, cells) = self.sums.series[group], self.sums.merged(group, self.grid)
        bins = np.full(len(series), self.axis.bins)
        if self.idle_from_ns is not None and len(series):
            before = Axis(self.axis.start_ns, self.idle_from_ns, self.axis.width_ns).bins
            bins[series.workloads["category"] == Category.CALC.value] = min(before, self.axis.bins)
        shift = (self.axis.width_ns // width_ns).bit_length() - 1 if len(cells) else 0
        table, kinds = new_table("cells", len(cells)), np.empty(len(series) * MODES, np.int64)
        rows = call(lib.gv_unpack_cells, series.table.native, cells, len(cells), shift, bins, kinds, table)
        own, mode = np.divmod(kinds[: table["series"][rows - 1] + 1 if rows else 0], MODES)
        fields = series.fields
        result = {name: fields[name][own] for name in ("rank", "key", "off_ns", "preempted_ns")} | {"mode": mode}
        return result | {"span_ns": fields["span_ns"][own, mode].astype(np.float64)}, take(table, slice(rows))
