"""The change in time per step, as a sum: how often segments ran, their pace, waiting, and what does not repeat.

Times are a rank's mean, over as many steps as the old run had.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..noise import SIGMAS
from .clusters import Segment
from .metrics import DISTURBED, IMPROVEMENT, MINOR, REGRESSION, SAME, Metric, Reading, total
from .runs import Run

COUNT, PACE, WAITING, DEVICE, REST = "count", "pace", "waiting", "device", "rest"
_HOST = ("calc", "comm")  # the devices work beside the host, and count only as far as it waits for them
_SAME_RATIO = 0.03  # a loop's first and last rounds are irregular, so counts that go together differ a little
# This is one test and not one of many, so a 1% chance of a false alarm needs less margin than a segment does.
_STEP_SIGMAS = NormalDist().inv_cdf(0.99)
_LEAST_MATCHED = 0.1  # of the time in segments
_COST_MARGIN = 1.25  # a finding's cost is an estimate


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


@dataclass(frozen=True, kw_only=True)
class StepTime(Metric):
    """The time of a step, or of the whole run where the steps are not known."""

    steps: float  # the old run's; 0 if unknown
    ratio: float  # the new run's steps over the old one's
    old_ns: float
    parts_ns: dict[str, float]  # they add up to the change
    shifts: list[Shift]
    once_ns: float  # what does not repeat is measured only once, so it may differ by this much by chance
    passing_ns: float  # what disturbances that passed cost the slower run
    waited_for: str

    @property
    def noise_percent(self) -> float:
        return super().noise_percent + self.once_ns / self.old_ns * 100

    def verdict(self, threshold_percent: float) -> str:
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


def step_time(old: Run, new: Run) -> StepTime | None:
    """None if the host did nothing that repeats."""
    ratio, steps = _step_ratio(old, new)
    shifts = _shifts(old, new, ratio)
    host = [shift for shift in shifts if on_host(shift)]
    work_ns = [sum(s.old_count * s.old_pace.value for s in host), sum(s.new_count * s.new_pace.value for s in host)]
    if not min(work_ns) > 0:
        return None
    budgets = "peers" in old.waits_ns and "peers" in new.waits_ns
    terms_ns = []
    for run, scale, own_ns in zip((old, new), (1, ratio), work_ns, strict=True):
        waiting_ns = run.waits_ns["peers" if budgets else "scored"] / scale
        device_ns = run.waits_ns["device"] / scale if budgets else 0
        # Set-up does not grow with the steps, so it is left out unless they are equal.
        rest_ns = run.duration_ns - own_ns - waiting_ns - device_ns if ratio == 1 else 0
        terms_ns.append({WAITING: waiting_ns, DEVICE: device_ns, REST: rest_ns})
    old_ns, new_ns = (own_ns + sum(terms.values()) for own_ns, terms in zip(work_ns, terms_ns, strict=True))
    if not min(old_ns, new_ns) > 0:
        return None
    unit_ns = steps * 1e6 if steps else 1e9
    return StepTime(
        name="time per step" if steps else "time for the same steps",
        unit="ms" if steps else "s",
        old=Reading(old_ns / unit_ns, total([(s.old_count, s.old_pace) for s in shifts]).noise),
        new=Reading(new_ns / unit_ns, total([(s.new_count, s.new_pace) for s in shifts]).noise),
        impact_percent=(new_ns - old_ns) / old.duration_ns * 100,
        steps=steps,
        ratio=ratio,
        old_ns=old_ns,
        parts_ns={COUNT: sum(s.count_ns for s in host), PACE: sum(s.pace_ns for s in host)}
        | {name: terms_ns[1][name] - terms_ns[0][name] for name in (WAITING, DEVICE, REST)},
        shifts=shifts,
        once_ns=min(abs(terms[REST]) for terms in terms_ns),
        passing_ns=new.passing_ns / ratio if new_ns > old_ns else old.passing_ns,
        sigmas=_STEP_SIGMAS,
        waited_for="" if new.waited_for is None else new.who(new.waited_for),
    )


def _step_ratio(old: Run, new: Run) -> tuple[float, float]:
    """The new run's steps over the old one's, and the old one's number of them, or 0.

    The results may have counted different loops. Then, or without their counts, the ratio is that of the segments
    which take most of the time.
    """
    pairs = [(a, b) for key, a in old.segments.items() if (b := new.segments.get(key)) and a.count and b.count]
    ratios = np.array([b.count / a.count for a, b in pairs])
    # A few segments of the set-up say nothing about the loop.
    matched = sum(a.total_ns for a, _ in pairs) > _LEAST_MATCHED * sum(a.total_ns for a in old.segments.values())
    if old.steps and new.steps:
        in_loop = np.array([a.count >= old.steps / 2 for a, _ in pairs], bool)
        borne_out = np.isclose(ratios[in_loop], new.steps / old.steps, _SAME_RATIO, 0).any()
        if borne_out or old.steps == new.steps or not matched:
            return new.steps / old.steps, old.steps
    if not matched:
        return 1, 0
    order = np.argsort(ratios)
    times_ns = np.cumsum(np.array([min(a.total_ns, b.total_ns) for a, b in pairs])[order])
    ratio = float(ratios[order][np.searchsorted(times_ns, times_ns[-1] / 2)])
    return 1 if abs(ratio - 1) <= _SAME_RATIO else ratio, 0


def _shifts(old: Run, new: Run, ratio: float) -> list[Shift]:
    shifts = []
    for key, segment in (old.segments | new.segments).items():
        before, after = old.segments.get(key), new.segments.get(key)
        counts = (before.count if before else 0), (after.count if after else 0)
        paces = _pace(before or segment), _pace(after or segment)
        set_up = abs(ratio - 1) > _SAME_RATIO and counts[0] == counts[1]
        if paces[0].usable and paces[1].usable and not set_up:
            shifts.append(Shift(segment, counts[0] / old.ranks, counts[1] / new.ranks / ratio, *paces))
    return shifts


def _pace(segment: Segment) -> Reading:
    return segment.pace if segment.pace.usable else Reading(segment.total_ns / max(segment.count, 1), math.nan)
