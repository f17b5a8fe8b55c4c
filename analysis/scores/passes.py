"""When a few threads passed each place in their code. The program's loops and steps are found from these times."""

import copy
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Activity
from ..base.tables import Floats, changes, concat, group, length, lookup, take
from ..base.team import Team
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE, Job
from .summed_passes import SummedPasses, in_bursts

MOST_PASSES = 8192  # of one place. Beyond that, only every second, fourth or eighth pass is kept.
MARKS = -2  # in place of a thread: the steps that the tracer recorded, such as an optimizer's
_MOST_THREADS = 4
_NODE_BITS = 32


def node_of(place: int) -> int:
    """A place is a node, or an edge: the node with the one before it in the upper bits."""
    return place & ((1 << _NODE_BITS) - 1)


def _edges(previous: Ints, node: Ints) -> Ints:
    return (previous + 1) << _NODE_BITS | node


@dataclass
class Passes:
    """The kept passes through one place, oldest first."""

    place: int
    ordinal: Ints  # from 1
    time_ns: Ints
    since_ns: Ints  # the time since the pass before; 0 for the first

    @property
    def node(self) -> int:
        return node_of(self.place)

    @property
    def count(self) -> int:
        return int(self.ordinal[-1] - self.ordinal[0]) + 1

    def between(self, start_ns: int, end_ns: int) -> "Passes":
        rows = slice(*np.searchsorted(self.time_ns, (start_ns, end_ns), "right"))
        return Passes(self.place, self.ordinal[rows], self.time_ns[rows], self.since_ns[rows])

    def made_by(self, time_ns: Ints) -> np.ndarray:
        """How many passes had been made at each of these times. It is exact where every pass was kept."""
        made = np.interp(time_ns - self.time_ns[0], self.time_ns - self.time_ns[0], self.ordinal, self.ordinal[0] - 1)
        return np.floor(made)


class _Thread:
    def __init__(self) -> None:
        self._latest: Columns = dict.fromkeys(("place", "ordinal", "time_ns", "since_ns"), np.empty(0, np.int64))
        self._parts: list[Columns] = []
        self._rows, self._most_rows = 0, 16 * MOST_PASSES

    def note(self, places: Ints, time_ns: Ints, passes: Ints | None = None, quick: Floats | None = None) -> None:
        """Each place's rows are in time order. A row may stand for several `passes`, of which it is the last, and of
        which a share was `quick`."""
        codes, seen = group(places)
        if len(new := seen[lookup(self._latest["place"], seen) < 0]):
            self._latest = concat([self._latest, {name: new * (name == "place") for name in self._latest}])
        own, latest = lookup(self._latest["place"], seen), self._latest
        order = np.argsort(codes.astype(np.min_scalar_type(len(seen))), kind="stable")
        sizes, time_ns = np.bincount(codes), time_ns[order]
        last, steps = np.cumsum(sizes) - 1, np.ones(len(order), np.int64) if passes is None else passes[order]
        first, ordinal = last - sizes + 1, np.cumsum(steps)
        ordinal += np.repeat(latest["ordinal"][own] - ordinal[first] + steps[first], sizes)
        since_ns = np.diff(time_ns, prepend=0)
        since_ns[first] = (time_ns[first] - latest["time_ns"][own]) * (latest["ordinal"][own] > 0)
        if quick is not None:
            since_ns = in_bursts(since_ns, quick[order])
        shift = np.repeat(_shift(ordinal[last]), sizes)
        rows = np.flatnonzero((ordinal - 1) >> shift != (ordinal - steps - 1) >> shift)

        def table(rows: Ints) -> Columns:
            found = {"place": places[order[rows]], "ordinal": ordinal[rows], "time_ns": time_ns[rows]}
            return found | {"since_ns": since_ns[rows] // steps[rows]}

        for name, values in table(last).items():
            latest[name][own] = values
        self._parts.append(table(rows))
        self._rows += len(rows) + len(seen)
        if self._rows > self._most_rows:
            self._parts = [self._kept()]
            self._rows = length(self._parts[0])
            self._most_rows = max(self._most_rows, 2 * self._rows)

    def _kept(self) -> Columns:
        table = concat(self._parts)
        table = take(table, np.lexsort((table["ordinal"], table["place"])))
        shift = _shift(self._latest["ordinal"])[lookup(self._latest["place"], table["place"])]
        return take(table, changes(table["place"], (table["ordinal"] - 1) >> shift))

    def passes(self) -> list[Passes]:
        table = concat([self._kept(), self._latest])
        table = take(table, np.lexsort((table["ordinal"], table["place"])))
        table = take(table, changes(table["place"], table["ordinal"]))
        firsts = np.flatnonzero(changes(table["place"]))
        columns = (np.split(table[name], firsts[1:]) for name in ("ordinal", "time_ns", "since_ns"))
        return [Passes(*row) for row in zip(table["place"][firsts].tolist(), *columns, strict=True)]


def _shift(counts: Ints) -> Ints:
    """One in two to the power of this many passes is kept."""
    return np.frexp((counts - 1) // MOST_PASSES)[1].astype(np.int64)


class StepClock:
    """It follows the first rank, which logs a program's steps, and a middle one in case that has other duties."""

    def __init__(self, job: Job, from_ns: int) -> None:
        recorded = sorted(rank for rank, member in job.run.members.items() if member.rows) or [0]
        self.ranks, self._from_ns = sorted({recorded[0], recorded[(len(recorded) - 1) // 2]}), from_ns
        self._threads: dict[tuple[int, int], _Thread] = defaultdict(_Thread)
        self._summed = {rank: SummedPasses(MOST_PASSES) for rank in self.ranks}

    def add(self, block: Block) -> None:
        for rank in filter(block.ranks.__contains__, self.ranks):
            calls = block.calls
            own = np.flatnonzero((calls["rank"] == rank) & (calls["thread"] != DEVICE_THREAD))
            for rows in np.split(own, np.flatnonzero(np.diff(calls["thread"][own])) + 1) if len(own) else ():
                columns = (calls[name][rows[0] : rows[-1] + 1] for name in ("previous", "node", "exit_ns"))
                self.note(rank, int(calls["thread"][rows[0]]), *columns)
            if not len(own):  # a profile may hold a GPU's work and no call of its host
                device = take(block.device, block.device["rank"] == rank, ("node", "start_ns", "duration_ns"))
                self._note_ends(rank, DEVICE_THREAD, device)
            if length(block.passes):
                self._summed[rank].add(take(block.passes, block.passes["rank"] == rank))
                self._note_summed(rank, self._summed[rank].settled())
            marks = block.activities
            self._note_ends(rank, MARKS, take(marks, (marks["rank"] == rank) & (marks["kind"] == Activity.STEP)))

    def _note_summed(self, rank: int, passes: Columns) -> None:
        for thread in np.unique(passes["thread"]).tolist() if passes else ():
            own = take(passes, (passes["thread"] == thread) & (passes["time_ns"] >= self._from_ns))
            if thread < _MOST_THREADS and length(own):
                note, counted = self._threads[rank, thread].note, (own["time_ns"], own["passes"])
                note(own["node"], *counted, own["quick_calls"])
                note(_edges(own["previous"], own["node"]), *counted, own["quick"])

    def _note_ends(self, rank: int, thread: int, table: Columns) -> None:
        end_ns = table["start_ns"] + table["duration_ns"]
        order = np.argsort(end_ns, kind="stable")
        self.note(rank, thread, np.full(len(order), NO_NODE), table["node"][order], end_ns[order])

    def note(self, rank: int, thread: int, previous: Ints, node: Ints, time_ns: Ints) -> None:
        """The rows are in time order."""
        rows = slice(np.searchsorted(time_ns, self._from_ns), None)
        if thread >= _MOST_THREADS or not len(node[rows]):
            return
        own = self._threads[rank, thread]
        own.note(node[rows] * (thread != MARKS), time_ns[rows])
        if thread >= 0:
            own.note(_edges(previous[rows], node[rows]), time_ns[rows])

    def collect(self, team: Team) -> dict[tuple[int, int], list[Passes]]:
        """On worker 0, by rank and thread."""
        clock = copy.copy(self)  # more tiles may follow
        for rank, summed in self._summed.items():
            if rest := summed.rest():
                clock._threads = copy.deepcopy(clock._threads)
                clock._note_summed(rank, rest)
        own = {key: thread.passes() for key, thread in clock._threads.items()}
        return {key: passes for share in team.collect(own) for key, passes in share.items()}
