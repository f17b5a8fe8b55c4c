"""A slowdown as a function of time: how much progress it has withheld so far."""

import math

import numpy as np

from ..trace.columns import Ints
from .scenario import Floats, Scenario
from .workload import SLICES, generator

# What each cause slows. `call` is the host's time inside calls, and `dispatch` the way from ready to running.
RESOURCES = {
    "cpu_contention": ("compute", "call"),
    "cpu_slow": ("compute",),
    "blocked": ("compute",),
    "memory": ("compute",),
    "network": ("link",),
    "io": ("file",),
    "gpu_contention": ("dispatch", "kernel"),
    "gpu_slow": ("kernel",),
    "shared_gpu": ("dispatch", "kernel"),
    "transfer": ("copy",),
}
# Causes that take turns with the program, and how long the other party's turn is.
TURN_NS = {"cpu_contention": 3e6, "gpu_contention": 2e6, "shared_gpu": 2e6}
_TURN_JITTER = 0.2
_LANES = 8  # independent schedules of turns, dealt out to the ranks: one each would not fit for thousands of ranks
_STANDSTILL = 1e-6  # the speed in place of 0, which keeps progress invertible
_LOOKAHEAD_NS = 60e9


class Disturbance:
    """Progress is piecewise linear in time. The lanes' schedules lie one after another on a single axis."""

    def __init__(self, scenario: Scenario, index: int) -> None:
        self._scenario, self._index = scenario, index
        self.slowdown = slowdown = scenario.slowdowns[index]
        self.cause, self.speed = slowdown.cause, slowdown.speed
        self.ranks = scenario.members(slowdown.ranks)
        self.hits = np.isin(np.arange(scenario.ranks), self.ranks)
        self.start_ns, self.end_ns = slowdown.start_s * 1e9, slowdown.end_s * 1e9
        self.takes_turns = self.cause in TURN_NS and not slowdown.every_s
        self._lanes = min(_LANES, len(self.ranks)) if self.takes_turns else 1
        if self.cause == "shared_gpu":
            hosts = self.ranks // scenario.ranks_per_host
            self._lanes = int(np.count_nonzero(hosts == hosts[0]))
            self.speed = 1 / self._lanes
        self._lane = np.zeros(scenario.ranks, np.int64)
        self._lane[self.ranks] = np.arange(len(self.ranks)) % self._lanes
        self._covered_ns = 0.0
        self.cover(_LOOKAHEAD_NS / 2)

    def cover(self, time_ns: float) -> None:
        """Extends the schedule well past this time. What it already held stays the same."""
        if time_ns <= self._covered_ns / 2:
            return
        self._covered_ns = covered_ns = max(4 * time_ns, _LOOKAHEAD_NS)
        lane_ns = 2 * covered_ns
        spans = [self._spans(lane, min(self.end_ns, covered_ns)) + lane * lane_ns for lane in range(self._lanes)]
        self._offset_ns = self._lane * lane_ns
        self._knots = np.concatenate(([-1.0], np.concatenate(spans).ravel(), [1e18]))
        withheld = np.diff(self._knots, prepend=-1.0)
        withheld[1::2] = 0
        self._held = np.cumsum(withheld) * (1 - max(0 if self.takes_turns else self.speed, _STANDSTILL))
        self._progress = self._knots - self._held

    def _spans(self, lane: int, until_ns: float) -> Floats:
        """Begin and end of each time in which progress is withheld."""
        window_ns = max(until_ns - self.start_ns, 0)
        if self.slowdown.every_s:
            begins = np.arange(0, window_ns, self.slowdown.every_s * 1e9)
            spans = np.column_stack((begins, begins + self.slowdown.stall_s * 1e9))
        elif self.cause == "shared_gpu":
            turn_ns = TURN_NS[self.cause]
            begins = (np.arange(-1, window_ns / turn_ns / self._lanes) * self._lanes + lane + 1) * turn_ns
            spans = np.column_stack((begins, begins + (self._lanes - 1) * turn_ns))
        elif self.takes_turns:
            turns_ns = TURN_NS[self.cause] * np.array([self.speed / (1 - self.speed), 1])
            count = math.ceil(window_ns / turns_ns.sum() / (1 - _TURN_JITTER)) + 2
            random = generator(self._scenario, SLICES, self._index, lane)
            phase_ns = random.uniform(0, turns_ns.sum())
            lengths = turns_ns * random.uniform(1 - _TURN_JITTER, 1 + _TURN_JITTER, (count, 2))
            spans = np.cumsum(lengths).reshape(-1, 2) - phase_ns
        else:
            spans = np.array([[0, window_ns]])
        spans = np.clip(spans, 0, window_ns)
        return spans[spans[:, 0] < spans[:, 1]] + self.start_ns

    def finish_ns(self, start_ns: Floats, work_ns: Floats, ranks: Ints) -> Floats:
        """When work ends that would take `work_ns` undisturbed; `ranks` says whose the last axis is."""
        offset_ns = self._offset_ns[ranks]
        goal = np.interp(start_ns + offset_ns, self._knots, self._progress) + work_ns
        return np.maximum(np.interp(goal, self._progress, self._knots) - offset_ns, start_ns + work_ns)

    def held_ns(self, begin_ns: Floats, end_ns: Floats, rank: int) -> Floats:
        begin, end = (np.interp(t + self._offset_ns[rank], self._knots, self._held) for t in (begin_ns, end_ns))
        return np.maximum(end - begin, 0)

    def steady_until_ns(self, time_ns: float) -> float:
        """Until when the speed stays what it is at this time."""
        if time_ns < self.start_ns:
            return self.start_ns
        if time_ns >= self.end_ns:
            return math.inf
        if self.takes_turns:
            return time_ns
        return min(float(self._knots[self._knots.searchsorted(time_ns, "right")]), self._covered_ns)
