"""The critical path: on which rank it lay, and for how long, in each slot.

It is walked backwards in time, along a rank and over to the peer wherever that rank had waited. Paths that begin on
different ranks soon merge, so a long run is walked piece by piece. The workers trade nothing but their waits.
"""

import copy

import numpy as np

from ...native import call, lib, new_table
from ...trace.columns import Columns, Ints
from ...trace.format import Kind
from ..base.bins import Axis
from ..base.spans import NEVER, Spans, holds, joined, union
from ..base.tables import Grid, changes, concat, length, take, where
from ..base.team import Team
from ..read.blocks import DEVICE_THREAD
from ..read.job import Job
from ..segments.category import Category
from ..segments.sweep import Tile
from .book_calls import MAIN_THREAD
from .ledger import Ledger

_MOST_HOPS = 1 << 20  # that are walked at once. If a tile has more waits, each group gives only its longest.
_NO_HOPS = new_table("hops", 0)


class Walk:
    def __init__(self, job: Job, slots: Axis) -> None:
        self._job, self.ledger = job, Ledger(slots, range(job.size))
        self._own: list[Columns] = []
        self._hops: list[Columns] = []  # all workers', on worker 0
        self._walked_ns = slots.start_ns

    def add(self, tile: Tile, on_device: dict[int, Spans]) -> None:
        """`on_device` says by rank when its GPU set its pace."""
        comm = tile.segments[Category.COMM]
        hops, rows = new_table("hops", length(comm)), np.empty(length(comm), np.int64)
        rows = rows[: call(lib.gv_list_hops, comm, hops, rows)]
        hops, wanted = take(hops, slice(len(rows))), np.ones(len(rows), bool)
        if (tile.block.threads["thread"] != MAIN_THREAD).any() and (aside := comm["thread"][rows] != MAIN_THREAD).any():
            wanted[aside] = self._held_their_rank(tile, rows[aside], on_device)
        if np.count_nonzero(wanted) > (most := _MOST_HOPS * len(tile.block.ranks) // self._job.size):
            wanted = _largest((hops["ready_ns"] - hops["from_ns"]) * wanted, most)
        self._own.append(take(hops, wanted))

    def _held_their_rank(self, tile: Tile, rows: np.ndarray, on_device: dict[int, Spans]) -> np.ndarray:
        """Which waits of other threads and of GPU streams ended while the main thread waited for those."""
        comm, calc = tile.segments[Category.COMM], tile.segments[Category.CALC]
        names, held = ("rank", "start_ns", "end_ns"), np.zeros(len(rows), bool)
        blocking = (comm["thread"] == MAIN_THREAD) & (self._job.nodes.kind == Kind.WAIT)[comm["node"]]
        idle = concat([take(calc, calc["idle"] & (calc["thread"] == MAIN_THREAD), names), take(comm, blocking, names)])
        for rank in np.unique(comm["rank"][rows]).tolist():
            own, mine = comm["rank"][rows] == rank, idle["rank"] == rank
            ready_ns, device = comm["ready_ns"][rows[own]] - 1, on_device.get(rank, NEVER)
            waited = joined(union(idle["start_ns"][mine], idle["end_ns"][mine]), device)
            on_stream = comm["thread"][rows[own]] == DEVICE_THREAD
            held[own] = np.where(on_stream, holds(device, ready_ns), holds(waited, ready_ns))
        return held

    def end_tile(self, team: Team, until_ns: int) -> None:
        self._hops += [hops for share in team.collect(self._own) for hops in share]
        self._own = []
        if sum(map(length, self._hops)) + len(self._hops) > _MOST_HOPS:
            self._walk(self.ledger, until_ns)
            self._hops, self._walked_ns = [], until_ns

    def _walk(self, ledger: Ledger, end_ns: int) -> None:
        hops = concat([_NO_HOPS, *self._hops])
        hops = where(hops, hops["late_rank"] < self._job.size)
        # The rank that ended the last wait is the one that the others followed.
        latest = hops["late_rank"][hops["ready_ns"] == hops["ready_ns"].max(initial=0)]
        rank = int(latest.max()) if len(latest) else min(self._job.run.members)
        hops = take(hops, np.argsort(hops["rank"], kind="stable"))
        if ((np.diff(hops["from_ns"]) < 0) & ~changes(hops["rank"])[1:]).any():  # where several threads waited
            hops = take(hops, np.lexsort((hops["from_ns"], hops["rank"])))
        bounds = np.searchsorted(hops["rank"], np.arange(self._job.size + 1))
        path = new_table("bookings", length(hops) + 1)
        rows = call(lib.gv_walk_path, hops, bounds[:-1], bounds[1:].copy(), rank, self._walked_ns, end_ns, path)
        ledger.book("path", *take(path, slice(rows)).values())

    def on_ranks(self, end_ns: int) -> Grid:
        """The path's time by rank and slot, on worker 0. More tiles may follow."""
        ledger = copy.copy(self.ledger)
        ledger.sums = {term: grid.copy() for term, grid in ledger.sums.items()}
        self._walk(ledger, end_ns)
        return ledger.collect(Team(), self._job.size, end_ns)["path"]


def _largest(values: Ints, count: int) -> np.ndarray:
    """Marks this many. Of equal ones, the first are taken."""
    least = np.partition(values, -count)[-count]
    marked = values > least
    marked[np.flatnonzero(values == least)[: count - np.count_nonzero(marked)]] = True
    return marked
