"""A series is one rank's segments of one key. A key depends on the segment alone, so later ones never change it."""

from typing import Any, NamedTuple

import numpy as np

from ...native import Arguments, call, ffi, fields_of, lib
from ...trace.columns import Columns
from ..base.keyed import Keyed
from ..base.tables import Array, concat, length, take
from ..read.job import Nodes
from ..segments.category import Category
from ..segments.workloads import FIELDS, fields_at

WORKLOAD_COLUMNS = tuple(f"field{i}" for i in range(max(map(len, FIELDS.values()))))
_OPTIONAL = ("fields", "amount", "delay_ns", "preempted_ns", "off_ns", "unscored", "passes", "busy_ns")
_WAITING_ROWS = 32  # of each series, in gv_find_modes


class Labelled(NamedTuple):
    """Segments as the C routines take them, with each one's series (-1 if it is not scored) and mode."""

    work: Any
    series: Array
    mode: Array
    arguments: Arguments  # keeps `work` alive


class Series:
    """Those of one group of ranks, numbered as they come."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.table = Keyed(ffi.sizeof("struct series") // 8)
        self._workloads: Columns = {}

    def __len__(self) -> int:
        return len(self.table)

    @property
    def fields(self) -> Array:
        """Of `struct series`."""
        return fields_of("series", self.table.values)

    @property
    def workloads(self) -> Columns:
        """By series: category, node, previous and WORKLOAD_COLUMNS."""
        return self._workloads

    def label(self, table: Columns, category: Category) -> Labelled:
        """For a table from `with_workloads`."""
        arguments, known = Arguments(), len(self)
        work = arguments.table("work", dict.fromkeys(_OPTIONAL) | table)
        series, mode = np.empty(length(table), np.int32), np.zeros(length(table), np.int8)
        self.table.fill(lib.gv_find_series, work, self._nodes.key, category.value, series)
        if len(self) > known:
            self._describe(table, category, self.fields["first_row"][known:])
        if category in (Category.CALC, Category.ACCL_CALC) and "passes" not in table:
            waiting = np.empty(_WAITING_ROWS * len(self), np.int32)
            call(lib.gv_find_modes, self.table.native, work, series, waiting, mode)
        return Labelled(work, series, mode, arguments)

    def _describe(self, table: Columns, category: Category, rows: Array) -> None:
        new = take(table, rows, ("node", "previous")) | {"category": np.full(len(rows), category.value)}
        new |= dict.fromkeys(WORKLOAD_COLUMNS, 0 * rows)
        new |= zip(WORKLOAD_COLUMNS, fields_at(table, category, rows), strict=False)
        self._workloads = concat([self._workloads, new])
