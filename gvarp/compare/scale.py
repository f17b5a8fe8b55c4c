"""How many times as many steps the new run has. Runs may differ in length, and may count different loops."""

from statistics import median
from typing import NamedTuple

import numpy as np

from .places import without_positions
from .runs import Run

SAME_RATIO = 0.03  # a loop's first and last rounds are irregular, so counts that go together differ a little
_LEAST_SHARE = 0.1  # of the time in segments; less may all be the set-up
_FEWEST_REPEATS = 10  # on each rank


class Scale(NamedTuple):
    ratio: float  # the new run's steps over the old one's
    steps: float = 0  # the old run's; 0 if they are not known to be real ones
    same_loop: bool = False  # both results have the times of these steps

    @property
    def is_certain(self) -> bool:
        """Otherwise the ratio may be that of a solver's iterations."""
        return self.ratio == 1 or self.steps > 0


def scale_of(old: Run, new: Run) -> Scale:
    if old.loop and new.loop:
        ratio = new.loop.total / old.loop.total
        same_site = without_positions(old.loop.site) == without_positions(new.loop.site)
        same_phases = len(old.loop.phase_sums()[0]) == len(new.loop.phase_sums()[0])
        counted = _ratios_of_steps(old, new)
        agreeing = [each for each in counted if _is_near(each / ratio)]
        if _is_near(ratio) or (same_phases and (agreeing if counted else same_site)):
            # The segments' counts are exact, whereas a thinned trace does not time its very first steps.
            return Scale(median(agreeing or [ratio]), old.loop.total, same_loop=True)
    # The outer of two different loops is the step, and what runs once in it counts the other run's steps too.
    for steps, is_old in sorted((run.loop.total, run is old) for run in (old, new) if run.loop):
        counted = _ratios_of_steps(*((old, new) if is_old else (new, old)))
        # Work that one run does in every step, the other may do in only some. So all must agree, or one be equal.
        if any(map(_is_near, counted)):
            return Scale(1, steps)
        if counted and _is_near(max(counted) / min(counted)):
            ratio = median(counted) if is_old else 1 / median(counted)
            return Scale(ratio, steps if is_old else steps / ratio)
    return Scale(_ratio_of_work(old, new))


def _is_near(ratio: float) -> bool:
    return abs(ratio - 1) <= SAME_RATIO


def _ratios_of_steps(run: Run, other: Run) -> list[float]:
    """How many times as often the other run has each segment that this one has once in each step."""
    assert run.loop
    pairs = [(segment, other.segments[key].count) for key, segment in run.segments.items() if key in other.segments]
    return [
        count / own.count
        for own, count in pairs
        if count and own.ranks > 0 and _is_near(own.count / own.ranks / run.loop.total)
    ]


def _ratio_of_work(old: Run, new: Run) -> float:
    """Without steps: 1 if much of the work repeats equally often, else the ratio of the heaviest segments' counts."""
    pairs = [(a, b) for key, a in old.segments.items() if (b := new.segments.get(key)) and a.count and b.count]
    least_ns = _LEAST_SHARE * sum(segment.total_ns for segment in old.segments.values())
    repeated = [(a, b) for a, b in pairs if a.count >= _FEWEST_REPEATS * old.ranks]
    if (
        sum(a.total_ns for a, _ in pairs) <= least_ns
        or sum(a.total_ns for a, b in repeated if a.count == b.count) > least_ns
    ):
        return 1
    ratios = np.array([b.count / a.count for a, b in pairs])
    order = np.argsort(ratios)
    times_ns = np.cumsum(np.array([min(a.total_ns, b.total_ns) for a, b in pairs])[order])
    ratio = float(ratios[order][np.searchsorted(times_ns, times_ns[-1] / 2)])
    return 1 if _is_near(ratio) else ratio
