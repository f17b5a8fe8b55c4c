"""Sums segments per rank, key, mode and bin. Baselines and heatmaps need no more, so the events are read no further."""

from collections import defaultdict

import numpy as np

from ...trace.columns import Columns
from ..base.bins import Axis
from ..base.scratch import Scratch, Ticket
from ..base.tables import Tally, concat, group, length, log_bin, sums, take, totals_by
from ..segments.category import Category
from ..segments.workloads import FIELDS
from .modes import MODES, find_modes

QUANTILE_BITS = 5  # 32 bins an octave
WORKLOAD_COLUMNS = tuple(f"field{i}" for i in range(max(map(len, FIELDS.values()))))
AMOUNT_SCALE = 16  # amounts are added up as whole sixteenths
AMOUNT_CARRY = 2.0**32  # in two columns: a long job's instructions or stated work overflow one
_SUMS = ("count", "amount", "time_ns")


def add_modes(table: Columns, category: Category) -> None:
    """Adds `series`, which numbers the combinations of rank and key, and `mode`."""
    table["series"], keys = group(table["key"] + table["rank"])
    has_modes = category in (Category.CALC, Category.ACCL_CALC)
    table["mode"] = find_modes(table, table["series"], len(keys)) if has_modes else np.zeros_like(table["series"])


class Cells:
    def __init__(self, axis: Axis, scratch: Scratch) -> None:
        self._axis, self._scratch = axis, scratch
        self._tickets: dict[int, list[tuple[Ticket, Ticket]]] = defaultdict(list)
        self.workloads = Tally(["key"], ["count", "amount", "amount_carry", "time_ns"])
        self.durations = Tally(["key", "mode", "bin"], ["count"])

    def add(self, group_index: int, category: Category, table: Columns) -> None:
        if not length(table):
            return
        kind = table["series"] * MODES + table["mode"]
        spans = totals_by(kind, table["end_ns"] - table["start_ns"])
        spans = take(spans, np.argsort(spans["key"]))
        kinds, example = spans["key"], spans["row"]
        series = take(table, example, ("rank", "key", "mode")) | {"span_ns": spans["total"].astype(np.float64)}

        amounts = 1, table["amount"], table["time_ns"]
        spread = self._axis.spread(kind, table["from_ns"], table["from_ns"] + table["time_ns"], amounts)
        cells: Columns = dict(zip(_SUMS, spread.sums.astype(np.float32, order="C"), strict=True))
        cells["series"], cells["bin"] = kinds.searchsorted(spread.label).astype(np.int32), spread.bin.astype(np.int32)
        self._tickets[group_index].append((self._scratch.put(series), self._scratch.put(cells)))

        workloads = take(table, example, ("key", "node", "previous"))
        workloads["category"] = np.full(len(kinds), int(category))
        for index, column in enumerate(WORKLOAD_COLUMNS):
            field = FIELDS[category][index] if index < len(FIELDS[category]) else ""
            workloads[column] = table[field][example].astype(np.int64) if field in table else np.zeros(len(kinds), int)
        totals = {name: sums(cells["series"], cells[name], len(kinds)) for name in _SUMS}
        totals["amount_carry"], totals["amount"] = np.divmod(totals["amount"] * AMOUNT_SCALE, AMOUNT_CARRY)
        workloads |= {name: np.rint(total).astype(np.int64) for name, total in totals.items()}
        self.workloads.add(workloads)
        self._count_durations(table)

    def _count_durations(self, table: Columns) -> None:
        bins = log_bin(table["time_ns"], QUANTILE_BITS)
        found = totals_by(table["key"] + (bins * MODES + table["mode"]), bins)
        rows = found["row"]
        self.durations.add(take(table, rows, ("key", "mode")) | {"bin": bins[rows], "count": found["count"]})

    def of(self, group_index: int) -> tuple[Columns, Columns]:
        """The group's series (rank, key, mode, span_ns) and their cells (series, bin, count, amount, time_ns)."""
        all_series, all_cells, first = [], [], 0
        for series_ticket, cells_ticket in self._tickets[group_index]:
            all_series.append(self._scratch.get(series_ticket))
            all_cells.append(self._scratch.get(cells_ticket))
            all_cells[-1]["series"] = all_cells[-1]["series"] + first
            first += length(all_series[-1])
        return concat(all_series), concat(all_cells)
