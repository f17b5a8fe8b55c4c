"""Finds the program's loops from the passes through its places, and the outermost one that is its step.

Calls alone cannot tell a loop around a solver from a branch that writes output in every tenth step: in both, some
places run once for many passes through the others. What tells them apart is how much code and time the rarer level has.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.ndimage import label, uniform_filter1d

from ...trace.columns import Columns, Ints
from ..base.tables import weighted_quantile
from ..scores.passes import Passes, node_of
from ..segments.tiling import FOREVER
from .parameters import ALIKE, FEWEST_STEPS, MOST

_NEAR = 0.1  # counts that differ by less belong to one level of the nest
_LEAST_PHASE = 0.05  # of the run; a shorter loop is part of the set-up
_NEIGHBOURS = 9  # passes that one is compared with, to tell a burst
_ENDS = 2  # passes that a place of a loop may gain or lose before and after it
_ONE_CALL = 3  # places: the call, and the edges into and out of it
_MUCH_CODE = 20  # places with one count are more than a branch for output has
_ROUND = 5  # people write output after a multiple of this many steps
_ITERATIONS = 30  # an inner loop with a varying count of this many passes is a solver
_OWN_CODE = 0.2  # the share of places that a loop adds around a fixed number of stages, layers or tokens


@dataclass
class Level:
    """A place that repeats, as a candidate for the step."""

    passes: Passes

    @cached_property
    def usual_ns(self) -> float:
        return self._quantile(self.passes.since_ns[1:], 0.5)

    def _quantile(self, values: np.ndarray, share: float) -> float:
        """Of a value for each kept pass but the first. In a thinned trace, some stand for many passes."""
        return weighted_quantile(values, np.diff(self.passes.ordinal), share)

    @property
    def span_ns(self) -> float:
        return float(self.passes.time_ns[-1] - self.passes.time_ns[0])

    @cached_property
    def covered_ns(self) -> float:
        """The time that its usual passes take. Stalls and pauses between bursts do not count."""
        return min(self.usual_ns * (self.passes.count - 1), self.span_ns)

    @property
    def is_timed(self) -> bool:
        """Whether most of its times were recorded. A thinned trace has those of one place in each of the main loops."""
        return bool(2 * self.passes.guessed.mean() <= 1)

    @cached_property
    def is_even(self) -> bool:
        """Whether its passes come one by one, and not in short bursts as a halo's messages do."""
        since_ns = self.passes.since_ns[1:].astype(float)
        ratios = since_ns / np.maximum(uniform_filter1d(since_ns, _NEIGHBOURS), 1)
        return self._quantile(ratios, 1 - MOST) > 1 / ALIKE


@dataclass
class Loop:
    step: Level
    places: list[Level]  # all that repeat while it runs
    inner: list[Level] = field(default_factory=list)  # the loops within it, innermost first


def main_loops(places: list[Passes], start_ns: int, end_ns: int, may_poll: np.ndarray) -> list[Loop]:
    """The main loop of each phase between these times, in order. `may_poll` is by node."""
    if not (loops := _without_polls(places, start_ns, end_ns, may_poll)):
        return []
    # Loops are told apart by counts that agree exactly, so they are chosen from the time in which those are exact.
    first_ns, last_ns = np.clip(places[0].exact_ns, start_ns, end_ns).tolist()
    if (end_ns - start_ns) / 2 < last_ns - first_ns < end_ns - start_ns:
        chosen = _without_polls(places, first_ns, last_ns, may_poll)
        if len(chosen) == len(loops):
            return list(map(_widened, chosen, loops))
    return loops


def _widened(chosen: Loop, whole: Loop) -> Loop:
    """The chosen loop, over the time of the whole one."""
    levels = {level.passes.place: level for level in whole.places}
    step, *inner = (levels.get(level.passes.place, level) for level in (chosen.step, *chosen.inner))
    return Loop(best_marker(step, [step, *whole.places]), whole.places, inner)


def _without_polls(places: list[Passes], start_ns: int, end_ns: int, may_poll: np.ndarray) -> list[Loop]:
    """How often a poll is made, and which call lies next to it, depends on when messages arrive. Such a count measures
    no progress, so it is the step only if the other places have no loop with recorded times."""
    loops = _find_loops(places, start_ns, end_ns, end_ns - start_ns)
    certain = [each for each in places if not may_poll[[each.node, each.previous]].any()]
    kept = {each.place for each in certain}

    def is_certain(loop: Loop) -> bool:
        counts = (level.passes.count for level in loop.places if level.passes.place in kept)
        return loop.step.passes.place in kept or any(abs(count - loop.step.passes.count) <= _ENDS for count in counts)

    if all(map(is_certain, loops)):
        return loops
    return _find_loops([each for each in certain if Level(each).is_timed], start_ns, end_ns, end_ns - start_ns) or loops


def _find_loops(places: list[Passes], start_ns: int, end_ns: int, run_ns: int) -> list[Loop]:
    levels = repeating(places, start_ns, end_ns)
    heavy = [level for level in levels if level.span_ns > _LEAST_PHASE * run_ns < level.covered_ns]
    if not heavy:
        return []
    heavy.sort(key=lambda level: (-level.passes.count, level.passes.guessed.mean()))
    nest = [next((level for level in heavy if level.is_even), heavy[0])]
    table = {"count": np.array([level.passes.count for level in levels])}
    table["is_call"] = np.array([node_of(level.passes.place) == level.passes.place for level in levels])
    by_count = {level.passes.count: level for level in sorted(heavy, key=_trust)}
    timed = np.array([level.passes.count for level in heavy if level.is_timed], np.int64)
    rhythms: list[Level] = []  # branches that run after a round number of passes
    for count, level in sorted(by_count.items(), reverse=True):
        if count * (2 - _NEAR) > nest[-1].passes.count or not level.is_even or not _can_be_timed(count, timed):
            continue
        period, error = _period(level.passes, nest[-1].passes)
        is_round = np.isclose(period, _ROUND * round(period / _ROUND), atol=error) and error < _NEAR * period
        if is_round and _fills(nest[-1], level):
            rhythms.append(level)
        elif not any(_coincides(level, other, nest[-1]) for other in rhythms) and _encloses(level, nest[-1], table):
            nest.append(level)
    loop = Loop(best_marker(nest[-1], levels), levels, nest[:-1])
    first_ns, last_ns = loop.step.passes.time_ns[[0, -1]].tolist()
    # A step may begin a while before its last call, and the loop's other places may run a while after that.
    before = _find_loops(places, start_ns, first_ns - round(loop.step.usual_ns), run_ns)
    return [*before, loop, *_find_loops(places, last_ns + round(loop.step.usual_ns), end_ns, run_ns)]


def _can_be_timed(count: int, timed: Ints) -> bool:
    """Whether one of the places with the `timed` counts runs as often, or a whole number of times as often.

    Otherwise a thinned trace can only guess at the loop's times, and the errors would pass for slowdowns.
    """
    each = np.maximum(np.rint(timed / count), 1)
    return bool((np.abs(timed - each * count) <= _ENDS).any())


def _trust(level: Level) -> tuple[float, float]:
    return -level.passes.guessed.mean(), level.covered_ns


def repeating(places: list[Passes], start_ns: int, end_ns: int) -> list[Level]:
    within = (passes.between(start_ns, end_ns) for passes in places if len(passes.ordinal) >= FEWEST_STEPS)
    return [Level(passes) for passes in within if len(passes.ordinal) >= FEWEST_STEPS]


def _period(rare: Passes, frequent: Passes) -> tuple[float, float]:
    """The fixed number of frequent passes from one rare pass to the next, or 0; and how well that is known.

    Output also comes at the ends of a run's stages, which cut a few periods into pieces.
    """
    error = frequent.count_error / np.diff(rare.ordinal).min()
    per_pass = frequent.made_between(rare) / np.diff(rare.ordinal)
    is_close = 2 * error <= _NEAR * per_pass.max()  # as where the times come from a thinned trace's rows
    per_pass = per_pass if is_close else per_pass[1:-1]
    usual = weighted_quantile(per_pass, per_pass, MOST)  # a few may be skipped or mistimed
    whole = np.abs(per_pass - usual) <= 2 * error
    pieces = per_pass[~whole & (per_pass > 0)]
    are_stages = is_close and len(pieces) < _NEIGHBOURS and 2 * len(np.unique(pieces)) >= len(pieces)
    if whole.sum() < 2 or (len(pieces) > _NEAR * len(per_pass) and not are_stages):
        return 0, 0
    period, error = float(per_pass[whole].mean()), 2 * error * label(whole)[1] / whole.sum()
    return (period, error) if abs(period - round(period)) <= error + _NEAR / 2 else (0, 0)  # or varying counts even out


def _coincides(level: Level, other: Level, inner: Level) -> bool:
    """Whether a place runs only in those passes of the inner loop in which the other one runs."""
    known_ns = level.passes.time_ns[~level.passes.guessed]
    around = (other.passes.made_by(known_ns + side * round(inner.usual_ns)) for side in (1, -1))
    return bool(np.count_nonzero(np.subtract(*around) > 0) > MOST * len(known_ns))


def _fills(inner: Level, outer: Level) -> bool:
    """Whether the inner loop's passes take most of the time from one outer pass to the next."""
    made = inner.passes.made_between(outer.passes)
    return bool(np.quantile(made * inner.usual_ns / np.maximum(np.diff(outer.passes.time_ns), 1), MOST) >= 0.5)


def _encloses(outer: Level, inner: Level, places: Columns) -> bool:
    """Whether `outer` is a loop around `inner`, and not a branch that runs in some of its passes."""
    rare, frequent = outer.passes, inner.passes
    per_pass = frequent.made_between(rare) / np.diff(rare.ordinal)
    usual, is_fixed = float(np.median(per_pass)), _period(rare, frequent)[0] > 0
    if ALIKE * np.quantile(per_pass, 1 - MOST) * rare.count < frequent.count or usual < 2 - _NEAR:
        return False  # it belongs to another phase, or to an episode of this one
    counts, per_outer = places["count"], places["count"] / rare.count
    alike = np.count_nonzero(counts == rare.count)
    if np.median(np.abs(np.diff(per_pass))) > usual * (0.5 if alike >= _ONE_CALL else _OWN_CODE):
        return False  # a branch that is taken by chance
    if not _fills(inner, outer) or (not is_fixed and usual >= _ITERATIONS):
        return True
    if alike < _ONE_CALL:
        return False  # a place that several branches share has a count of its own, and stands for none of them
    if np.count_nonzero((counts == rare.count) & places["is_call"]) >= _MUCH_CODE:
        return True
    runs = counts[(counts > MOST * frequent.count) & places["is_call"]] / (frequent.count - rare.count)
    if usual > 2 and np.count_nonzero(np.abs(runs - runs.round()) < _NEAR**2) > _NEAR * len(runs):
        return False  # it replaces calls of the other passes, as a neighbour list's rebuild does
    # A place is the outer loop's own if its count goes with that loop's. Deeper ones, such as polls, tell nothing.
    of_inner = counts % frequent.count == 0
    inside = (per_outer**2 >= usual) & (of_inner | (counts % rare.count > 0))
    own = np.count_nonzero(~inside & (np.abs(per_outer - np.maximum(per_outer.round(), 1)) < _NEAR + 1 / rare.count))
    inside &= of_inner | (not is_fixed) | (counts < ALIKE * frequent.count)
    return bool(alike >= _MUCH_CODE or own >= inside.sum() * (_OWN_CODE if is_fixed else 0.5))


def best_marker(step: Level, levels: list[Level]) -> Level:
    """Of the places that run once in a usual step, the one that misses the fewest, is timed best, and comes last."""
    first_ns, last_ns = step.passes.time_ns[[0, -1]]
    peers = [
        level
        for level in levels
        if first_ns <= level.passes.time_ns[len(level.passes.time_ns) // 2] <= last_ns
        and abs(level.usual_ns - step.usual_ns) <= (1 - MOST) * step.usual_ns
        and level.is_even == step.is_even
    ]
    # Some of them also run in the set-up, so the loop begins where the most of them agree on.
    count = Counter(level.passes.count for level in peers).most_common(1)[0][0]
    typical = min((level for level in peers if level.passes.count == count), key=lambda level: level.passes.time_ns[0])
    start_ns = int(typical.passes.time_ns[0]) - 1

    def merit(level: Level) -> tuple[int, float, int]:
        passes, too_short = level.passes, np.mean(level.passes.since_ns[1:] * ALIKE < typical.usual_ns)
        return round(passes.count - ALIKE * too_short * (passes.count - 1)), -passes.guessed.mean(), passes.time_ns[0]

    return max(repeating([level.passes for level in peers], start_ns, FOREVER), key=merit)
