"""Puts all ranks on one time axis: wall-clock anchors, refined tile by tile by collectives, or else by messages."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...native import Arguments, call, lib
from ...trace.columns import Columns, Ints
from ...trace.definitions import MAX_TIME_NS
from ...trace.format import Role
from ..base.tables import Array, Floats, changes, combine, concat, group, length, lookup, take
from ..base.team import Team
from .blocks import Block
from .job import Job
from .rhythm import with_keys
from .round_trips import SCRAMBLE, find_differences, sample_messages

_SAMPLES = 192  # of each communicator's collectives in a tile
_UNCOUNTED_SAMPLES = 4096  # the same where they are told apart by their rhythm
_KNOTS = 65
# Each stretch of time gives one point: its quickest collective. A short run has this many stretches.
_STRETCHES = 32
_SHORTEST_STRETCH_NS, _LONGEST_STRETCH_NS = 20e6, 16e9  # in the longest, a steered clock wanders by some us
_KEPT_POINTS = 64
# A collective that took this much longer than the best ones was disturbed, and its ends say little.
_DISTURBED = 4
_FEWEST_SLOPES = 3  # for a median
_STRAY = 6  # times the median distance from the line, which is four standard deviations
_WANDER = 5e-7  # by which a steered clock leaves its own drift
# Ranks leave MPI_Init within about this time, so it shows only errors beyond it.
_INIT_SPREAD_NS = 50_000_000
# Messages are used for a clock that had no collective for this long, and for this share of a tile.
_UNTIED_NS, _UNTIED_SHARE = 1e9, 1 / 3
# They are tried too where even quick collectives take longer than this, for their members may then leave far apart.
_FIRM_NS, _CLEARLY_BETTER = 100e3, 2


@dataclass
class Corrections:
    """What to add to a rank's Unix time. Per clock, it goes straight from knot to knot, and drifts on beyond them."""

    clock_of: Ints
    first_ns: Ints  # by clock
    step_ns: int
    values_ns: Floats  # clocks by knots
    drift: Floats
    unaligned: list[int]  # ranks

    @cached_property
    def needed(self) -> bool:
        return bool(self.values_ns.any())

    @cached_property
    def native(self) -> Any:
        self._arguments = Arguments()
        fields = {name: getattr(self, name) for name in ("clock_of", "first_ns", "step_ns", "values_ns", "drift")}
        return self._arguments.struct("clocks", fields | {"knots": _KNOTS})

    def at(self, ranks: Array, times_ns: Ints) -> Ints | int:
        if not self.needed:
            return 0
        corrected_ns = np.array(times_ns, np.int64, order="C")
        self.apply(np.broadcast_to(ranks, times_ns.shape), corrected_ns)
        return corrected_ns - times_ns

    def apply(self, ranks: Array, times_ns: Ints) -> None:
        """Corrects a contiguous array in place."""
        if self.needed and times_ns.size:
            call(lib.gv_correct, self.native, ranks, times_ns, times_ns.size)


class Clocks:
    """`observe` a tile's blocks, then `align`. Clock 0 is the job's."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.clock_of, self.unix_offset_ns, self.count = job.clock_of, job.unix_offset_ns, len(job.first_on_clock)
        self.speaks = np.zeros(job.size, bool)  # one rank of each clock does
        self.speaks[job.first_on_clock] = True
        self._zero_ns = job.run.start_unix_ns  # times since then are exact as floats
        self._points: dict[int, Floats] = {}  # by clock, rows of times, corrections and doubts
        self._samples: list[Columns] = []
        self._init_ns: dict[int, int] = {}
        self._message_ends: list[Columns] = []
        self.wants_messages = False  # since the latest alignment left some clock without enough collectives
        self.doubts_ns = np.zeros(self.count)  # of the latest alignment; infinite for a clock that it did not reach
        self.corrections = self._corrections(self._zero_ns, self._zero_ns)

    def on_own_clocks(self, time_ns: int) -> Ints:
        """By rank, the time in its file at that moment."""
        if time_ns >= MAX_TIME_NS:
            return np.full(len(self.clock_of), MAX_TIME_NS)
        ranks, times_ns, at = np.arange(len(self.clock_of)), np.full(len(self.clock_of), time_ns), self.corrections.at
        return times_ns - at(ranks, times_ns - at(ranks, times_ns)) - self.unix_offset_ns

    def observe(self, block: Block, transfers: Columns, counted: bool = True) -> None:
        """Transfers that were not `counted` from the start have keys that other ranks do not share."""
        if self.wants_messages and counted:
            self._message_ends.append(sample_messages(block, transfers, self.clock_of, self._zero_ns))
        if self.count == 1 or not self.speaks[block.ranks.start : block.ranks.stop].any():
            return
        calls, nodes = block.calls, self._job.nodes
        if len(self._points) < self.count - 1:
            for row in np.flatnonzero(nodes.initializes[calls["node"]] & self.speaks[calls["rank"]]):
                self._init_ns[int(self.clock_of[calls["rank"][row]])] = int(calls["exit_ns"][row])
        rows = np.flatnonzero(transfers["role"] == Role.COLLECTIVE.value)
        rows = rows[self.speaks[transfers["rank"][rows]] & nodes.meets[transfers["node"][rows]]]
        own = take(transfers, rows, ("key", "ordinal", "comm", "call", "post_ns", "rank"))
        own = take(own, (calls["enter_ns"][own["call"]] == own["post_ns"]) & (own["key"] != 0))
        # Every rank draws the same lot for a collective, whatever the pattern in which they come.
        series = group(combine(own["rank"], own["comm"]))[0]
        lots = (own["key"] * SCRAMBLE).view(np.uint64) / 2.0**64
        own = take(
            own, lots * np.bincount(series)[series] < _SAMPLES if counted else own["ordinal"] < _UNCOUNTED_SAMPLES
        )
        exit_ns = calls["exit_ns"][own["call"]]
        sample = {
            "key": own["key"],
            "comm": own["comm"],
            "clock": self.clock_of[own["rank"]],
            "took_ns": exit_ns - own["post_ns"],
        }
        self._samples.append(sample | {"exit_ns": (exit_ns - self._zero_ns).astype(np.float64)})

    def align(self, team: Team, first_ns: int, last_ns: int, error_ns: float | None = None) -> Corrections:
        """Makes the `corrections` that are best between these two times.

        After transfers that were not counted, `error_ns` says how wrong the present ones may be.
        """
        if self.count > 1:
            shares = team.share((concat(self._samples), self._init_ns))
            self._samples, samples = [], concat([samples for samples, _ in shares])
            self._init_ns = {clock: time_ns for _, times in shares for clock, time_ns in times.items()}
            self.doubts_ns[1:] = np.inf
            if length(samples) and error_ns is not None:
                rough_ns, errors_ns = self.corrections.values_ns[:, -1], np.full(self.count, np.inf)
                errors_ns[[0, *self._points]] = error_ns / 2
                samples = with_keys(samples, rough_ns, errors_ns)
            differences = find_differences(concat(self._message_ends), team) if self.wants_messages else {}
            self._message_ends = []
            self._spread_outward(samples, differences, first_ns, last_ns)
            self.corrections = self._corrections(first_ns, last_ns)
        return self.corrections

    def _spread_outward(self, samples: Columns, differences: Columns, first_ns: int, last_ns: int) -> None:
        """From clock 0 to those that it met in collectives, and so on. Where those end or are vague, messages lead on.

        What is left then goes by any clock that was aligned before.
        """
        span_ns, meetings = last_ns - first_ns, _by_clock(samples)
        edges_ns = np.array([first_ns, last_ns], float) - self._zero_ns

        def is_tied(clock: int) -> bool:
            times_ns = np.sort(np.append(np.clip(self._points[clock][:2].sum(axis=0), *edges_ns), edges_ns))
            return bool(np.diff(times_ns).max() <= max(_UNTIED_NS, _UNTIED_SHARE * span_ns))

        def spread_from(clock: int) -> list[int]:
            """Returns the clocks that need no messages. The others' doubts are infinite if collectives are too rare."""
            reached = self._spread_by_collectives(clock, meetings, span_ns)
            doubts_ns.update({each: doubts_ns[clock] + self.doubts_ns[each] for each in filter(is_tied, reached)})
            return [clock, *(each for each in reached if doubts_ns[each] <= doubts_ns[clock] + _FIRM_NS)]

        doubts_ns: dict[int, float] = defaultdict(lambda: np.inf, {0: 0})  # summed along the way from clock 0
        done, ways = set(newest := spread_from(0)), _ways(differences)
        self.wants_messages = len(done) < self.count
        while newest := newest or sorted(
            clock for clock, doubt_ns in doubts_ns.items() if doubt_ns < np.inf and clock not in done
        ):
            done.update(newest)
            onward = [
                (doubts_ns[source] + _usual(way[2]), clock, source)
                for source in newest
                for clock, way in ways[source].items()
                if clock not in done
            ]
            newest = []
            for doubt_ns, clock, source in sorted(onward):
                if clock not in done and _CLEARLY_BETTER * doubt_ns < doubts_ns[clock]:
                    times_ns, ahead_ns, own_doubts_ns = ways[source][clock]
                    new = np.array(
                        [times_ns + ahead_ns, self._shifts_ns(source, times_ns, span_ns) - ahead_ns, own_doubts_ns]
                    )
                    # A collective's doubt is mostly waiting, so it is often far better than that. It stands unless the
                    # messages contradict it.
                    if doubts_ns[clock] == np.inf or self._contradict(clock, new, span_ns):
                        self._points[clock] = _best_points(self._points.get(clock), new)
                    self.doubts_ns[clock] = doubts_ns[clock] = doubt_ns
                    newest += (reached := spread_from(clock))
                    done.update(reached)
        for clock in sorted(meetings.keys() & self._points.keys()):
            self._spread_by_collectives(clock, meetings, span_ns)

    def _contradict(self, clock: int, points: Floats, span_ns: int) -> bool:
        """Whether a quarter of these points are further from the clock's line than their doubts allow."""
        times_ns, shifts_ns, doubts_ns = points
        return _usual(doubts_ns - np.abs(shifts_ns - self._shifts_ns(clock, times_ns, span_ns))) < 0

    def _shifts_ns(self, clock: int, times_ns: Floats, span_ns: int) -> Floats | int:
        return _line(self._points[clock], times_ns, span_ns)[0] if clock else 0

    def _spread_by_collectives(self, start: int, meetings: dict[int, Columns], span_ns: int) -> list[int]:
        """Aligns the clocks that collectives tie to this one, takes them out of `meetings`, and returns them."""
        newest, all_reached = [start] if start in meetings else [], []
        while newest:
            own = [(clock, meetings.pop(clock)) for clock in newest]
            if not meetings:
                break
            known = concat(
                [
                    rows | {"exit_ns": rows["exit_ns"] + self._shifts_ns(clock, rows["exit_ns"], span_ns)}
                    for clock, rows in own
                ]
            )
            keys = [rows["key"] for rows in meetings.values()]
            matches = np.split(lookup(known["key"], np.concatenate(keys)), np.cumsum([len(each) for each in keys])[:-1])
            newest = []
            for (clock, rows), found in zip(meetings.items(), matches, strict=True):
                if found.max() >= 0:
                    ours, theirs = take(rows, found >= 0), take(known, found[found >= 0])
                    new = np.array(
                        [ours["exit_ns"], theirs["exit_ns"] - ours["exit_ns"], ours["took_ns"] + theirs["took_ns"]]
                    )
                    self._points[clock] = _best_points(self._points.get(clock), new)
                    self.doubts_ns[clock] = _usual(new[2])
                    newest.append(clock)
            all_reached += newest
        return all_reached

    def _corrections(self, first_ns: int, last_ns: int) -> Corrections:
        step_ns = max(last_ns - first_ns, 0) // (_KNOTS - 1) + 1
        firsts_ns, values_ns, drift = (
            np.full(self.count, first_ns),
            np.zeros((self.count, _KNOTS)),
            np.zeros(self.count),
        )
        for clock, points in self._points.items():
            firsts_ns[clock] -= int(np.clip(points[1, -1], -(2.0**61), 2.0**61))
            knots_ns = float(firsts_ns[clock] - self._zero_ns) + np.arange(_KNOTS) * float(step_ns)
            values_ns[clock], drift[clock] = _line(points, knots_ns, last_ns - first_ns)
            self._points[clock] = points[:, -_KEPT_POINTS:]
        unaligned = [clock for clock in range(1, self.count) if clock not in self._points]
        for clock in unaligned:
            error_ns = self._init_ns[0] - self._init_ns[clock] if {0, clock} <= self._init_ns.keys() else 0
            values_ns[clock] = error_ns if abs(error_ns) > _INIT_SPREAD_NS else 0
        ranks = np.flatnonzero(np.isin(self.clock_of, unaligned)).tolist()
        return Corrections(self.clock_of, firsts_ns, step_ns, values_ns, drift, ranks)


def _by_clock(samples: Columns) -> dict[int, Columns]:
    """The collectives that several clocks have, in the order of time."""
    if not length(samples):
        return {}
    codes = group(samples["key"])[0]
    samples = take(samples, np.bincount(codes)[codes] > 1)
    samples = take(samples, np.lexsort((samples["key"], samples["exit_ns"], samples["clock"])))
    bounds = [*np.flatnonzero(changes(samples["clock"])).tolist(), length(samples)]
    names = ("key", "exit_ns", "took_ns")
    return {int(samples["clock"][first]): take(samples, slice(first, end), names) for first, end in pairwise(bounds)}


def _ways(differences: Columns) -> dict[int, dict[int, Floats]]:
    """From each clock to each that it has messages with: rows of its times, how far the other is ahead, and doubts."""
    ways: dict[int, dict[int, Floats]] = defaultdict(dict)
    if length(differences):
        points = np.array([differences[name] for name in ("time_ns", "ahead_ns", "doubt_ns")])
        firsts = np.flatnonzero(changes(differences["one"], differences["other"]))
        for first, way in zip(firsts, np.split(points, firsts[1:], axis=1), strict=True):
            one, other = int(differences["one"][first]), int(differences["other"][first])
            ways[one][other], ways[other][one] = way, np.array([way[0] + way[1], -way[1], way[2]])
    return ways


def _best_points(earlier: Floats | None, new: Floats) -> Floats:
    """Like NTP, it trusts the quickest exchange of each stretch of time."""
    points = new if earlier is None else np.hstack([earlier[:, earlier[0] < new[0, 0]], new])
    times_ns, _, doubts_ns = points
    width_ns = min(max((times_ns[-1] - times_ns[0]) / _STRETCHES, _SHORTEST_STRETCH_NS), _LONGEST_STRETCH_NS)
    stretch = times_ns // width_ns
    order = np.lexsort((doubts_ns, stretch))
    return points[:, order[changes(stretch[order])]]


def _usual(doubts_ns: Floats) -> float:
    return np.partition(doubts_ns, len(doubts_ns) // 4)[len(doubts_ns) // 4]


def _without_strays(points: Floats) -> Floats:
    """Behind a slow link, a host leaves every collective late, which looks like a clock that jumps and jumps back.

    A point far from the line through the quicker half is kept only if its collective was too short to be that far off.
    """
    x, y, doubts_ns = points
    sure = np.flatnonzero(doubts_ns <= np.sort(doubts_ns)[len(x) // 2])
    if (half := len(sure) // 2) < _FEWEST_SLOPES:
        return points
    early, late = sure[:half], sure[-half:]
    slopes = np.sort((y[late] - y[early]) / np.maximum(x[late] - x[early], 1))
    levels_ns = y - slopes[half // 2] * (x - x[0])
    off_ns = np.abs(levels_ns - np.sort(levels_ns[sure])[half])
    usual_ns = _STRAY * np.sort(off_ns[sure])[half] + lib.GV_CLOCK_ERROR_NS + _WANDER * (x[-1] - x[0])
    return points[:, (off_ns <= usual_ns) | (off_ns > doubts_ns)]


def _line(points: Floats, times_ns: Floats, span_ns: int) -> tuple[Floats, float]:
    """The corrections at these times, and the drift."""
    x, y, _ = _without_strays(points[:, points[2] <= _DISTURBED * _usual(points[2])])
    # Beyond the points the drift goes on, if they span enough of the tile to tell it from their noise.
    drift = (y[-1] - y[0]) / (x[-1] - x[0]) if x[-1] - x[0] > max(span_ns / 10, _SHORTEST_STRETCH_NS) else 0.0
    return np.interp(times_ns, x, y - drift * x) + drift * times_ns, drift


def correct(block: Block, transfers: Columns, corrections: Corrections) -> None:
    """Moves a block onto the job's axis."""
    if not corrections.needed or not corrections.clock_of[block.ranks.start : block.ranks.stop].any():
        return
    calls = block.calls
    # Both ends move: during a wait of a minute, two clocks drift apart by far more than a message takes.
    corrections.apply(calls["rank"], calls["enter_ns"])
    corrections.apply(calls["rank"], calls["exit_ns"])
    np.maximum(calls["exit_ns"], calls["enter_ns"], out=calls["exit_ns"])
    corrections.apply(transfers["rank"], transfers["post_ns"])
    for table in block.side_tables():
        corrections.apply(table["rank"], table["start_ns" if "start_ns" in table else "time_ns"])
