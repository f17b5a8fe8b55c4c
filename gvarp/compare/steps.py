"""The change in time per step, as a sum: how often segments ran, their pace, waiting, and the rest.

Where both results have the times of real steps, those are the change, and the segments only explain it. Otherwise the
segments add up to it. Times are a rank's mean, over as many steps as the old run had.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..noise import SIGMAS
from .clusters import Segment
from .loop import Loop, noise_between
from .metrics import DISTURBED, IMPROVEMENT, MINOR, REGRESSION, SAME, UNKNOWN, Metric, Reading, change_percent, total
from .runs import Run
from .scale import SAME_RATIO, Scale

COUNT, PACE, WAITING, DEVICE, REST = "count", "pace", "waiting", "device", "rest"
_HOST = ("calc", "comm")  # the devices work beside the host, and count only as far as it waits for them
# This is one test and not one of many, so a 1% chance of a false alarm needs less margin than a segment does.
_STEP_SIGMAS = NormalDist().inv_cdf(0.99)
MOST_NOISE_RATIO = 3  # between two runs on one machine
_MOST_DRIFT = 0.03  # a wider spread of the paces is the pattern of the program
_COST_MARGIN = 1.25  # a finding's cost is an estimate
_ONCE_NOISE = math.log(2) / SIGMAS / math.sqrt(2)  # what is measured only once may double by chance


class Shift(NamedTuple):
    """One segment in both runs. Where a run lacks it, it has the other's pace."""

    segment: Segment
    old_count: float
    new_count: float
    old_pace: Reading
    new_pace: Reading

    @property
    def count_ns(self) -> float:
        return (self.new_count - self.old_count) * self.old_pace.value

    @property
    def pace_ns(self) -> float:
        return self.new_count * (self.new_pace.value - self.old_pace.value)

    @property
    def pace_is_certain(self) -> bool:
        noise = math.hypot(self.old_pace.noise, self.new_pace.noise)
        return abs(math.log(self.new_pace.value / self.old_pace.value)) > SIGMAS * noise


class OutsideSteps(Metric):
    """The time before and after the steps, which counts only if it changes the whole run by the threshold."""

    def verdict(self, threshold_percent: float) -> str:
        verdict = super().verdict(threshold_percent)
        return MINOR if verdict != SAME and abs(self.impact_percent or 0) <= threshold_percent else verdict


@dataclass(frozen=True, kw_only=True)
class StepTime(Metric):
    """The time of a step, or of the same work where the steps are not known."""

    scale: Scale
    steps: float  # that `old_ns` is the time of; 0 if unknown
    old_ns: float
    run_percent: float  # the change of the whole run's time, had it as many real steps as the old one
    parts_ns: dict[str, float]  # they add up to the change
    shifts: list[Shift]
    once_ns: float  # what does not repeat is measured only once, so it may differ by this much by chance
    passing_ns: float  # what disturbances that passed cost the slower run
    waited_for: str

    @property
    def noise_percent(self) -> float:
        return super().noise_percent + self.once_ns / self.old_ns * 100

    def verdict(self, threshold_percent: float) -> str:
        verdict = self._own_verdict(threshold_percent)
        if self.scale.is_certain:
            return verdict
        # The work that repeats more often may be steps, or iterations within them. Only the wall clock can confirm.
        by_clock = (
            SAME if abs(self.run_percent) <= threshold_percent else REGRESSION if self.run_percent > 0 else IMPROVEMENT
        )
        return verdict if verdict == by_clock else UNKNOWN

    def _own_verdict(self, threshold_percent: float) -> str:
        verdict = super().verdict(threshold_percent)
        if verdict in (SAME, MINOR):
            return verdict
        if self._certain_percent() > threshold_percent:
            return REGRESSION if self.change_percent > 0 else IMPROVEMENT
        lasting_percent = abs(self.change_percent) - _COST_MARGIN * self.passing_ns / self.old_ns * 100
        if verdict in (REGRESSION, IMPROVEMENT) and lasting_percent <= max(threshold_percent, self.noise_percent):
            return DISTURBED
        return verdict

    def _certain_percent(self) -> float:
        """How much of the change is no noise: counts have none, and some segments' paces are beyond theirs."""
        certain_ns = np.array([s.count_ns + s.pace_ns * s.pace_is_certain for s in self.shifts if on_host(s)])
        added_ns, saved_ns = certain_ns[certain_ns > 0].sum(), -certain_ns[certain_ns < 0].sum()
        # Where one segment took another's place, their times are compared after all.
        noise = super().noise_percent / 100
        doubt_ns = min(added_ns, saved_ns) * (1 if math.isnan(noise) else noise)
        return float(np.sign(self.change_percent) * (added_ns - saved_ns) - doubt_ns) / self.old_ns * 100


def on_host(shift: Shift) -> bool:
    return shift.segment.category in _HOST


def step_time(old: Run, new: Run, scale: Scale) -> StepTime | None:
    """None if the host did nothing that repeats."""
    ratio, steps = scale.ratio, scale.steps
    shifts = _shifts(old, new, ratio)
    host = [shift for shift in shifts if on_host(shift)]
    work_ns = [sum(s.old_count * s.old_pace.value for s in host), sum(s.new_count * s.new_pace.value for s in host)]
    budgets = "peers" in old.waits_ns and "peers" in new.waits_ns
    waits_ns = [
        {
            WAITING: run.waits_ns["peers" if budgets else "scored"] / times,
            DEVICE: run.waits_ns["device"] / times if budgets else 0,
        }
        for run, times in ((old, 1), (new, ratio))
    ]
    repeated_ns = [own_ns + sum(waits.values()) for own_ns, waits in zip(work_ns, waits_ns, strict=True)]
    noises = [
        total([(s.old_count, s.old_pace) for s in shifts]).noise,
        total([(s.new_count, s.new_pace) for s in shifts]).noise,
    ]
    once_ns = 0.0
    if scale.same_loop and old.loop and new.loop:
        steps, (old_ns, new_ns) = float(old.loop.counts.sum()), _times_of_steps_ns(old.loop, new.loop)
        # A machine whose pace wanders within both runs also differs between them, however even their steps are.
        drift = min(*np.nan_to_num(noises), _MOST_DRIFT)
        noises = [max(noise_between(old.loop, new.loop) / math.sqrt(2), drift)] * 2
        run_ns = new_ns + _outside_ns(new)
    elif min(work_ns) > 0:
        # Set-up does not grow with the steps, so it is left out unless they are equal.
        old_ns, new_ns = (old.duration_ns, new.duration_ns) if ratio == 1 else repeated_ns
        # A change that lasts spreads the times of one run alone, whereas a noisy machine spreads those of both.
        noises = np.minimum(noises, MOST_NOISE_RATIO * np.min(noises)).tolist()
        once_ns = min(abs(old_ns - repeated_ns[0]), abs(new_ns - repeated_ns[1]))
        run_ns = new.duration_ns - (ratio - 1) * new_ns * scale.is_certain
    else:
        return None
    parts_ns = {COUNT: sum(s.count_ns for s in host), PACE: sum(s.pace_ns for s in host)}
    parts_ns |= {name: waits_ns[1][name] - waits_ns[0][name] for name in (WAITING, DEVICE)}
    unit_ns = steps * 1e6 if steps else 1e9
    return StepTime(
        name="time per step" if steps else "time for the same work",
        unit="ms" if steps else "s",
        old=Reading(old_ns / unit_ns, noises[0]),
        new=Reading(new_ns / unit_ns, noises[1]),
        impact_percent=(new_ns - old_ns) / old.duration_ns * 100,
        scale=scale,
        steps=steps,
        old_ns=old_ns,
        run_percent=change_percent(old.duration_ns, run_ns),
        parts_ns=parts_ns | {REST: new_ns - old_ns - sum(parts_ns.values())},
        shifts=shifts,
        once_ns=once_ns,
        passing_ns=new.passing_ns / ratio if new_ns > old_ns else old.passing_ns,
        sigmas=_STEP_SIGMAS,
        waited_for="" if new.waited_for is None else new.who(new.waited_for),
    )


def _times_of_steps_ns(old: Loop, new: Loop) -> tuple[float, float]:
    """Of the old run's steps, and of as many of the new run's in each phase."""
    (old_counts, old_s), (new_counts, new_s) = old.phase_sums(), new.phase_sums()
    if len(old_counts) != len(new_counts):
        old_counts, new_counts, new_s = (values.sum(keepdims=True) for values in (old_counts, new_counts, new_s))
    return float(old_s.sum() * 1e9), float((new_s / new_counts * old_counts).sum() * 1e9)


def _outside_ns(run: Run) -> float:
    assert run.loop
    return max(run.duration_ns - float(run.loop.times_s.sum()) * 1e9, 1)


def outside_steps(old: Run, new: Run) -> OutsideSteps:
    before_ns, after_ns = _outside_ns(old), _outside_ns(new)
    readings = Reading(before_ns / 1e9, _ONCE_NOISE), Reading(after_ns / 1e9, _ONCE_NOISE)
    impact_percent = (after_ns - before_ns) / old.duration_ns * 100
    return OutsideSteps("time in start-up and shut-down", "s", *readings, impact_percent=impact_percent)


def _shifts(old: Run, new: Run, ratio: float) -> list[Shift]:
    shifts = []
    for key, segment in (old.segments | new.segments).items():
        before, after = old.segments.get(key), new.segments.get(key)
        counts = (before.count if before else 0), (after.count if after else 0)
        paces = _pace(before or segment), _pace(after or segment)
        set_up = abs(ratio - 1) > SAME_RATIO and counts[0] == counts[1]
        if paces[0].usable and paces[1].usable and not set_up:
            shifts.append(Shift(segment, counts[0] / old.ranks, counts[1] / new.ranks / ratio, *paces))
    return shifts


def _pace(segment: Segment) -> Reading:
    return segment.pace if segment.pace.usable else Reading(segment.total_ns / max(segment.count, 1), math.nan)
