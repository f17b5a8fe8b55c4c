"""Keeps an even selection of each rank's samples, whose size does not depend on the run's length."""

from collections.abc import Hashable

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.stacks import Stacks
from ..base.tables import combine, concat, length, take
from ..base.team import Team
from ..read.job import Job
from ..segments.sweep import Tile
from .labels import COLUMNS, Labels
from .profile import Profile
from .tree import Tree

_ALL_SAMPLES, _FEWEST_PER_RANK, _MOST_PER_RANK = 1 << 20, 1 << 9, 1 << 17
_MOST_HALVINGS = 40


def _halvings(rows: Columns) -> Ints:
    """How many halvings of the selection each row survives. It is as good as random, and depends on the row alone."""
    mixed = combine(rows["rank"], rows["tid"], rows["span_ns"], rows["time_ns"] >> 20).view(np.uint64)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(64 - _MOST_HALVINGS)
    return _MOST_HALVINGS - np.frexp(mixed.astype(np.float64))[1].astype(np.int64)


class StackSamples:
    """Whenever a rank has too many, half of them are dropped, and each of the others counts double."""

    def __init__(self, job: Job, from_ns: int) -> None:
        self._job, self._from_ns = job, from_ns
        self._most = min(max(_ALL_SAMPLES // job.size, _FEWEST_PER_RANK), _MOST_PER_RANK)
        self._halved = np.zeros(job.size, np.int64)
        self._parts: list[Columns] = []
        self._rows = 0

    def add(self, tile: Tile) -> None:
        rows = tile.block.stack_samples
        if not length(rows):
            return
        rows = take(rows, rows["time_ns"] > self._from_ns, COLUMNS)
        rows["halvings"] = _halvings(rows)
        self._parts.append(take(rows, rows["halvings"] >= self._halved[rows["rank"]]))
        self._rows += length(self._parts[-1]) + 64  # a small table takes the memory of some rows
        if self._rows > 2 * self._most * len(self._job.own_ranks):
            self._select()

    def _select(self) -> Columns:
        rows = concat(self._parts)
        while True:
            rows = take(rows, rows["halvings"] >= self._halved[rows["rank"]])
            too_many = np.bincount(rows["rank"], minlength=len(self._halved)) > self._most
            if not too_many.any():
                self._parts, self._rows = [rows], length(rows)
                return rows
            self._halved += too_many

    def collect(self, team: Team, with_lines: bool = True) -> Profile | None:
        """The profile on worker 0, and None on the others. Finding lines means reading binaries, which is slow."""
        shares = team.collect(self._share())
        if not shares:
            return None
        tree, tables = Tree(), []
        for rows, own_tree in shares:
            ids = tree.merge(own_tree)
            tables += [rows | {"stack": ids[rows["stack"]]}] if rows else []
        return Profile(Labels(concat(tables), tree, self._job.nodes, with_lines))

    def _share(self) -> tuple[Columns, Tree]:
        tree = Tree()
        if not self._parts:
            return {}, tree
        rows, seen_names = self._select(), set[Hashable]()
        rows = take(rows, np.lexsort([rows[name] for name in ("stack", "tid", "time_ns", "rank")]), COLUMNS)
        rows["span_ns"] = rows["span_ns"] * 2.0 ** self._halved[rows["rank"]]
        for rank in np.unique(rows["rank"]).tolist():
            own = slice(*rows["rank"].searchsorted([rank, rank + 1]))
            in_file, which = np.unique(rows["stack"][own], return_inverse=True)
            rows["stack"][own] = tree.adopt(Stacks(self._job.processes[rank]), in_file.tolist(), seen_names)[which]
        return take(rows, rows["stack"] > 0), tree
