"""When a few threads passed each place in their code. The program's loops and steps are found from these times."""

import copy
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from ...native import Arguments, lib, new_table
from ...trace.columns import Columns, Ints
from ...trace.format import Activity, Kind
from ..base.keyed import Keyed
from ..base.tables import changes, concat, length, lookup, row_numbers, take, zeros
from ..base.team import Team
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE, Job
from .summed_passes import SummedPasses, in_bursts

MOST_PASSES = 8192  # of one place. Beyond that, only every second, fourth or eighth pass is kept.
MARKS = -2  # in place of a thread: the steps that the tracer recorded, such as an optimizer's
_MOST_THREADS = 4
_KEPT = ("ordinal", "time_ns", "call", "since_ns", "guessed")
_TRUSTED = 0.9  # the share of the counts that an error holds for
_NODE_BITS: int = lib.GV_PLACE_NODE_BITS


def node_of(place: int) -> int:
    """A place is a node, or an edge: the node with the one before it in the upper bits."""
    return place & ((1 << _NODE_BITS) - 1)


@dataclass
class Passes:
    """The kept passes through one place, oldest first."""

    place: int
    ordinal: Ints  # from 1
    time_ns: Ints
    call: Ints  # how many calls the thread had made by then, without polls
    since_ns: Ints  # from the pass before to this one, or where passes are left out, between any two; 0 for the first
    guessed: np.ndarray  # true where a thinned trace tells only of the passes around it
    exact_ns: tuple[int, int]  # a thinned trace that is cut off at either end has exact counts only within this time

    @property
    def node(self) -> int:
        return node_of(self.place)

    @property
    def previous(self) -> int:
        """NO_NODE for a place that is no edge."""
        return max((self.place >> _NODE_BITS) - 1, NO_NODE)

    @property
    def count(self) -> int:
        return int(self.ordinal[-1] - self.ordinal[0]) + 1

    def between(self, start_ns: int, end_ns: int) -> "Passes":
        rows = slice(*np.searchsorted(self.time_ns, (start_ns, end_ns), "right"))
        return replace(self, **{name: getattr(self, name)[rows] for name in _KEPT})

    def made_by(self, time_ns: Ints) -> np.ndarray:
        """How many passes had been made at each of these times. It is exact where every pass was kept."""
        return self._made(self.time_ns, time_ns)

    def made_between(self, other: "Passes") -> np.ndarray:
        """How many were made from each kept pass through another place of the thread to the next.

        They are counted along the thread's calls, so the passes that were not kept follow any change of pace.
        """
        return np.diff(self._made(self.call, other.call))

    @cached_property
    def count_error(self) -> float:
        """How far off such a count may be. Each kept pass is left out in turn, and counted from its neighbours."""
        passes, calls = np.diff(self.ordinal), np.maximum(np.diff(self.call), 1)
        if len(passes) < 2 or passes.max() == 1:
            return 0
        misses = passes[1:] - (passes[1:] + passes[:-1]) * calls[1:] / (calls[1:] + calls[:-1])
        return float(np.ceil(np.quantile(np.abs(misses), _TRUSTED)))

    def _made(self, own: Ints, at: Ints) -> np.ndarray:
        return np.floor(np.interp(at - own[0], own - own[0], self.ordinal, self.ordinal[0] - 1))


class _Thread:
    def __init__(self) -> None:
        self._places = Keyed(6)  # passes.c explains its columns
        self._parts: list[Columns] = []
        self._rows, self._most_rows = 0, 4 * MOST_PASSES
        self.calls = 0  # before those that the next rows count

    def note(self, rows: Columns, by_edge: bool) -> None:
        """Each place's `node`, `time_ns` and `call` are in time order. A row may stand for several `passes`, of which
        it is the last, and of which a share was `quick` along its edge, and one `quick_calls` of its node."""
        arguments, room = Arguments(), new_table("kept_passes", length(rows))
        kept, passes = arguments.table("kept_passes", room), rows.get("passes")
        kept.rows = 0
        given = rows["previous"] if by_edge else None, rows["node"], rows["time_ns"], passes
        self._places.fill(lib.gv_note_passes, *given, length(rows), MOST_PASSES, kept)
        table = {name: column[: kept.rows].copy() for name, column in room.items()}
        own = table.pop("row")
        table["call"] = self.calls + rows["call"][own]
        table["guessed"] = np.zeros(len(own), bool) if passes is None else rows["guessed"][own]
        if passes is not None:
            since_ns = in_bursts(table["since_ns"], rows["quick" if by_edge else "quick_calls"][own], table["ordinal"])
            table["since_ns"] = since_ns // passes[own]
            table["earlier_since_ns"] = np.where(passes[own] > 1, table["since_ns"], table["earlier_since_ns"])
        self._parts.append(table)
        self._rows += len(own)
        if self._rows > self._most_rows:
            self._parts = [self._kept()]
            self._rows = length(self._parts[0])
            self._most_rows = max(self._most_rows, 3 * self._rows // 2)

    def copy(self) -> "_Thread":
        other = copy.copy(self)
        other._places, other._parts = self._places.copy(), self._parts[:]
        return other

    def _counts(self, table: Columns) -> Ints:
        return self._places.values[lookup(self._places.keys, table["place"]), 0]

    def _kept(self) -> Columns:
        """With each place's last pass."""
        table = concat(self._parts)
        table = take(table, np.lexsort((table["ordinal"], table["place"])))
        count = self._counts(table)
        return take(
            table, changes(table["place"], (table["ordinal"] - 1) >> _shift(count)) | (table["ordinal"] == count)
        )

    def passes(self, exact_ns: tuple[int, int]) -> list[Passes]:
        table = self._kept()
        firsts = np.flatnonzero(changes(table["place"]))
        # Calls that come in pairs would look evenly spaced if only the first of each were seen.
        shift = _shift(self._counts(table))
        swapped = (shift > 0) & ((table["ordinal"] - 1) >> shift & 1 > 0)
        table["since_ns"] = np.where(swapped, table["earlier_since_ns"], table["since_ns"])
        columns = (np.split(table[name], firsts[1:]) for name in _KEPT)
        return [Passes(*row) for row in zip(table["place"][firsts].tolist(), *columns, repeat(exact_ns))]


def _shift(counts: Ints) -> Ints:
    """One in two to the power of this many passes is kept."""
    return np.frexp((counts - 1) // MOST_PASSES)[1].astype(np.int64)


class StepClock:
    """It follows the first rank, which logs a program's steps, and a middle one in case that has other duties."""

    def __init__(self, job: Job, from_ns: int) -> None:
        recorded = sorted(rank for rank, member in job.run.members.items() if member.rows) or [0]
        self.ranks, self._from_ns = sorted({recorded[0], recorded[(len(recorded) - 1) // 2]}), from_ns
        self._job = job
        self._threads: dict[tuple[int, int], _Thread] = defaultdict(_Thread)
        self._summed = {rank: SummedPasses(MOST_PASSES) for rank in self.ranks}

    def add(self, block: Block) -> None:
        for rank in filter(block.ranks.__contains__, self.ranks):
            runs = block.threads
            runs = take(runs, (runs["rank"] == rank) & (runs["thread"] != DEVICE_THREAD), ("thread", "first", "end"))
            for thread, first, end in np.column_stack([*runs.values()]).tolist():
                self.note(rank, thread, *(block.calls[name][first:end] for name in ("previous", "node", "exit_ns")))
            if not length(runs):  # a profile may hold a GPU's work and no call of its host
                device = take(block.device, block.device["rank"] == rank, ("node", "start_ns", "duration_ns"))
                self._note_ends(rank, DEVICE_THREAD, device)
            if length(block.totals):
                self._summed[rank].add_totals(take(block.totals, block.totals["rank"] == rank))
            if length(block.passes):
                self._summed[rank].add(take(block.passes, block.passes["rank"] == rank))
                self._note_summed(rank, self._summed[rank].settled())
            marks = block.activities
            self._note_ends(rank, MARKS, take(marks, (marks["rank"] == rank) & (marks["kind"] == Activity.STEP)))

    def _note_summed(self, rank: int, passes: Columns) -> None:
        for thread in np.unique(passes["thread"]).tolist() if passes else ():
            own = take(passes, (passes["thread"] == thread) & (passes["time_ns"] >= self._from_ns))
            if thread < _MOST_THREADS and length(own):
                for by_edge in (False, True):
                    self._threads[rank, thread].note(own, by_edge)

    def _note_ends(self, rank: int, thread: int, table: Columns) -> None:
        end_ns = table["start_ns"] + table["duration_ns"]
        order = np.argsort(end_ns, kind="stable")
        self.note(rank, thread, np.full(len(order), NO_NODE), table["node"][order], end_ns[order])

    def note(self, rank: int, thread: int, previous: Ints, node: Ints, time_ns: Ints) -> None:
        """The rows are in time order."""
        rows = {"previous": previous, "node": zeros(len(node)) if thread == MARKS else node, "time_ns": time_ns}
        rows = take(rows, slice(np.searchsorted(time_ns, self._from_ns), None))
        if thread >= _MOST_THREADS or not length(rows):
            return
        own, nodes = self._threads[rank, thread], self._job.nodes
        if Kind.POLL in nodes.kinds:
            rows["call"] = np.cumsum((nodes.kind != Kind.POLL)[rows["node"]])
        else:
            rows["call"] = row_numbers(length(rows) + 1)[1:]
        for by_edge in (False, True) if thread >= 0 else (False,):
            own.note(rows, by_edge)
        own.calls += int(rows["call"][-1])

    def collect(self, team: Team) -> dict[tuple[int, int], list[Passes]]:
        """On worker 0, by rank and thread."""
        clock = copy.copy(self)  # more tiles may follow
        for rank, summed in self._summed.items():
            if rest := summed.rest():
                clock._threads = defaultdict(_Thread, {key: own.copy() for key, own in clock._threads.items()})
                clock._note_summed(rank, rest)
        own = {
            key: thread.passes(self._summed[key[0]].exact_ns(self._from_ns)) for key, thread in clock._threads.items()
        }
        return {key: passes for share in team.collect(own) for key, passes in share.items()}
