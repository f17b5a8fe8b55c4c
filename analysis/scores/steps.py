"""Finds the program's main loop without marks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...trace.columns import Columns
from ..base.tables import Floats, sums, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.owners import MIN_SEGMENTS
from ..read.job import Job
from ..segments.category import Category
from .ledger import Accounts

_SIMILAR = 4  # an edge that is this much shorter or longer is another part of the step, or another loop
_FIRST_STEPS, _REGULAR_STEPS = 2, 5
_CANDIDATES = 64  # edges that may each be the main loop of one phase
_MAIN_EDGES = 8  # to try in turn, as the heaviest may belong to the set-up
_COVERS = 0.25  # of the run would go to ordinary steps, or the program has no main loop


@dataclass
class Steps:
    done: Floats  # how many steps had been made at each slot's start, and at the run's end
    width_ns: int

    @property
    def count(self) -> int:
        return round(self.done[-1])

    def slot_of(self, step: float) -> int:
        """In which that many steps had been made."""
        return max(int(np.searchsorted(self.done, min(step, self.done[-1] - 1e-3), "right")) - 1, 0)

    @cached_property
    def median_ns(self) -> float:
        marks = np.linspace(0.5, self.count - 0.5, min(self.count, len(self.done)))  # the middles of the counted parts
        rising = np.flatnonzero(np.diff(self.done) > 0)
        edges = np.union1d(rising, rising + 1)
        times_ns = np.interp(marks, self.done[edges], edges * float(self.width_ns))
        return float(np.median(np.diff(times_ns) / np.diff(marks)))

    @cached_property
    def settled(self) -> int:
        """The slot after the loop's first steps, which compile, allocate and tune, and may take far longer."""
        stretch = max(self.count // 20, min(_REGULAR_STEPS, self.count // 2), 1)
        marks = np.arange(_FIRST_STEPS, self.count - stretch, max(stretch // 8, 1))
        begins, ends = (np.searchsorted(self.done, steps, "right") for steps in (marks, marks + stretch - 1e-3))
        regular = (ends - begins - 1) * self.width_ns <= _SIMILAR * stretch * self.median_ns
        # A stretch that is regular on average may still begin with a slow step.
        regular &= (
            np.searchsorted(self.done, marks + 1, "right") - begins - 1
        ) * self.width_ns <= _SIMILAR * self.median_ns
        return int(begins[regular][0]) if regular.any() else self.slot_of(_FIRST_STEPS) + 1

    def between(self, first: int, stop: int) -> list[int] | None:
        """The first and the last step in these slots, from 0. A step counts if a good part of it is inside."""
        begun, done = self.done[first], self.done[stop]
        if done <= 0 or begun >= self.done[-1]:
            return None
        low = min(int(begun + 0.25), self.count - 1)
        return [low, min(max(int(np.ceil(done - 0.25)) - 1, low), self.count - 1)]


def find_steps(cells: Cells, clusters: Clusters, accounts: Accounts, job: Job, team: Team) -> Steps | None:
    """On worker 0. An optimizer's steps count where there are any, and otherwise the edge that takes the most time."""
    ranks = sorted(rank for rank, member in job.run.members.items() if member.rows)
    rank = ranks[(len(ranks) - 1) // 2] if ranks else 0
    own = job.group_of[rank] in job.own_groups
    counts = _by_edges(*cells.of(job.group_of[rank]), clusters, rank, accounts.slots.bins) if own else None
    counts = next((share for share in team.collect(counts) if share is not None), None)
    if "steps" in accounts:
        counts = accounts["steps"][np.argmax(accounts["steps"].sum(axis=1))] / 1000
    if counts is None or counts.sum() < MIN_SEGMENTS:
        return None
    return Steps(np.append(0, np.cumsum(counts, dtype=float)), accounts.slots.width_ns)


def _by_edges(series: Columns, cells: Columns, clusters: Clusters, rank: int, slots: int) -> Floats | None:
    if not series:
        return None
    cluster = clusters.of(series["key"])
    wanted = (series["rank"] == rank) & (clusters.table["category"][cluster] == Category.CALC)
    cells = take(cells, wanted[cells["series"]])
    ends = np.column_stack([clusters.table[name][cluster] for name in ("node", "previous")])
    edges, edge = np.unique(ends, axis=0, return_inverse=True)
    edge = edge.ravel()[cells["series"]]
    count, time_ns = (sums(edge, cells[name], len(edges)) for name in ("count", "time_ns"))
    length_ns = time_ns / np.maximum(count, 1)
    heaviest = [index for index in np.argsort(-time_ns, kind="stable") if count[index] > MIN_SEGMENTS - 0.5]
    for main in heaviest[:_MAIN_EDGES]:
        counts, covered = np.zeros(slots), np.zeros(slots, bool)
        for index in heaviest[:_CANDIDATES]:
            if time_ns[index] > time_ns[main] or not 1 / _SIMILAR < length_ns[index] / length_ns[main] < _SIMILAR:
                continue
            # The same code may follow other calls now and then, as in the first step, or after output.
            rows = np.flatnonzero(((edges[:, 0] == edges[index, 0]) & (length_ns * 2 > length_ns[index]))[edge])
            life = slice(cells["bin"][rows].min(), cells["bin"][rows].max() + 1)
            if covered[life].mean() < 0.5:
                counts += sums(cells["bin"][rows], cells["count"][rows], slots) * ~covered
                covered[life] = True
        steps = Steps(np.append(0, np.cumsum(counts)), 1)
        if steps.count >= MIN_SEGMENTS and steps.count * steps.median_ns >= _COVERS * slots:
            return counts
    return None
