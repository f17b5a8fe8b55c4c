"""Decides which hosts or GPUs are slow more often than chance explains, and since when.

Each one's jobs are walked in time with a cumulative sum of log-likelihood ratios (Page's CUSUM): is it slow in every
other job, or only as often as the rest of the cluster?
"""

import bisect
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum

from .jobs import Visit

SLOW_SPEED = 0.97  # healthy hosts of one model differ by a percent or two
_FALSE_ALARMS = 0.01  # for all hosts together
_FAULTY_RATE = 0.5  # how often a faulty host is taken to show it
_LEAST_CHANCE = 0.01  # that a healthy host is slow in a job, however clean the history
_MOST_FAULTY = 0.1  # the share of hosts that the first estimate of that chance leaves out
_MIN_SLOW_JOBS = 3
_DAY_S = 86_400


class Sign(Enum):
    """Each has its own chance on a healthy host, so that noisy speeds do not drown the findings."""

    LASTING = "a finding singled it out for the whole job"
    STEADY = "slow for the whole job, on the same work or on the reference loop"
    DISTURBED = "a finding singled it out"
    UNPROVEN = "slower than its peers, who may have had less work"


@dataclass(eq=False)
class Record:
    name: str
    visits: list[Visit]  # in the order of time
    state: str = ""  # "suspect", "recovered", "one bad day", or empty
    since: Visit | None = None  # the first slow job of that spell

    @property
    def suspect(self) -> bool:
        return self.state == "suspect"

    @property
    def slow(self) -> list[Visit]:
        """Unproven slowness counts only once it has added up to a verdict."""
        return [visit for visit in self.visits if sign(visit) and (self.since or sign(visit) != Sign.UNPROVEN)]

    @property
    def failures(self) -> Counter[str]:
        """How often it failed first, by kind."""
        return Counter(kind for visit in self.visits for kind in visit.failures)

    @property
    def lost_s(self) -> float:
        return sum(map(loss_s, self.slow))


def sign(visit: Visit) -> Sign | None:
    # Where the work is known to be equal, the program's own pace says more than the reference loop.
    measured = visit.speed if visit.proven and visit.speed else visit.reference_speed
    if visit.throughout:
        return Sign.LASTING
    if (measured or 1) <= SLOW_SPEED:
        return Sign.STEADY
    if visit.causes:
        return Sign.DISTURBED
    # Rank 0 often has duties of its own.
    return Sign.UNPROVEN if visit.first_rank and (visit.speed or 1) <= SLOW_SPEED else None


def loss_s(visit: Visit) -> float:
    """What the findings cost, or else what follows from a job going at the pace of its slowest host."""
    # Without equal work, the milder of the two speeds counts.
    speeds = [speed for speed in (visit.speed, None if visit.proven else visit.reference_speed) if speed]
    speed = max(speeds, default=visit.reference_speed or 1)
    if visit.throughout or speed > SLOW_SPEED:
        return visit.lost_s
    return max(visit.lost_s, min(visit.job.work_s * (1 / speed - 1), visit.job.duration_s * (1 - speed)))


def judge(records: Sequence[Record]) -> None:
    """Faulty hosts would raise the chance that they are measured against, so it is estimated without them."""
    bar = math.log(max(sum(len(record.visits) for record in records), 1) / _FALSE_ALARMS)
    counts = {record: Counter(map(sign, record.visits)) for record in records}
    worst = {kind: sorted(records, key=lambda record: -counts[record][kind]) for kind in Sign}
    left_out = {kind: set(worst[kind][: math.ceil(_MOST_FAULTY * len(records))]) for kind in Sign}
    for _ in range(2):
        weights: dict[Sign | None, float] = {kind: _weight(kind, counts, left_out[kind]) for kind in Sign}
        weights[None] = math.log(1 - _FAULTY_RATE)
        for record in records:
            record.state, record.since = _state(record.visits, weights, bar)
        left_out = {kind: {record for record in records if record.state} for kind in Sign}


def _weight(kind: Sign, counts: dict[Record, Counter[Sign | None]], left_out: Collection[Record]) -> float:
    others = [signs for record, signs in counts.items() if record not in left_out]
    chance = sum(signs[kind] for signs in others) / max(sum(signs.total() for signs in others), 1)
    return math.log(_FAULTY_RATE / max(chance, _LEAST_CHANCE))


def _state(visits: list[Visit], weights: dict[Sign | None, float], bar: float) -> tuple[str, Visit | None]:
    state, since = _walk(visits, weights, bar)
    if state and not _walk(_without_bad_day(visits), weights, bar)[0]:
        return "one bad day", since
    return state, since


def _walk(visits: list[Visit], weights: dict[Sign | None, float], bar: float) -> tuple[str, Visit | None]:
    state, since, score, jobs, quiet = "", None, 0.0, 0, 0
    spell: list[Visit] = []
    roles = set()
    for visit in visits:
        kind = sign(visit)
        if kind == Sign.UNPROVEN:
            # The same ranks of the same program would have more work again, so they count once.
            if (role := (visit.job.program, visit.first_rank)) in roles:
                continue
            roles.add(role)
        elif not kind and not _would_have_shown(visit, spell):
            continue
        spell += [visit] if kind else []
        score, jobs, quiet = score + weights[kind], jobs + 1, 0 if kind else quiet + 1
        if score >= bar and len(spell) >= _MIN_SLOW_JOBS:
            state, since = "suspect", spell[0]
        # The spell is over once so many good jobs in a row would be a surprise.
        over = quiet >= _MIN_SLOW_JOBS and (1 - len(spell) / (jobs - quiet + 1)) ** quiet < _FALSE_ALARMS
        if over or score <= 0:
            state, spell, score, jobs, quiet = state and "recovered", [], 0, 0, 0
    return state, since


def _would_have_shown(visit: Visit, spell: list[Visit]) -> bool:
    """A job without speeds shows findings, but not that a host is always a little slow. And a job on one
    host shows nothing about its link."""
    if spell and spell[-1].causes == {"network"} and len(visit.job.hosts) == 1:
        return False
    return bool(visit.speed or visit.reference_speed) or (visit.job.judged and (not spell or bool(spell[-1].causes)))


def _without_bad_day(visits: list[Visit]) -> list[Visit]:
    """The worst day counts as one job, if it is over and the host was mostly fine on the others."""
    starts = [visit.job.start_unix_s for visit in visits if sign(visit)]
    counts = [bisect.bisect_left(starts, start + _DAY_S) - index for index, start in enumerate(starts)]
    first = counts.index(max(counts))
    begin_s, end_s = starts[first], starts[first + counts[first] - 1]
    outside = [visit for visit in visits if not begin_s <= visit.job.start_unix_s <= end_s]
    over = any(visit.job.start_unix_s >= begin_s + _DAY_S and not sign(visit) for visit in outside)
    if not over or 2 * (len(starts) - counts[first]) >= len(outside):
        return visits
    return [visit for visit in visits if not begin_s < visit.job.start_unix_s <= end_s]
