"""When the detector runs. A look costs far more than reading does, and the watcher may share a core with the job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..analysis.read.blocks import Block

# Of a core: for routine looks at a job of few ranks, and at the most. More ranks are worth more.
_LEAST_SHARE, _SHARE_PER_RANK, _MOST_SHARE = 0.005, 0.001, 0.25
_SAVED_S = 1.5  # of CPU time, which is kept for the looks after a change
# A change is a rank that is off its core for this much more or less of the time, or a job this much slower or faster.
_OFF_CORE_CHANGE, _PACE_CHANGE = 0.15, 0.2
_MEMORY_S = 5.0  # of what was usual


class Pulse:
    """Notices that something has changed, from two sums that cost nothing. It only says when to look."""

    def __init__(self, ranks: int) -> None:
        self.changed = False
        self._sums = np.zeros((2, ranks))  # since the last beat: each rank's sampled time, and that off its core
        self._calls = 0
        self._usual_off = np.full(ranks, np.nan)
        self._usual_pace = 0.0

    def add(self, block: Block) -> None:
        samples, ranks = block.samples, self._sums.shape[1]
        of_rank = block.calls["rank"][samples["call"]]
        self._sums[0] += np.bincount(of_rank, samples["span_ns"], ranks)
        self._sums[1] += np.bincount(of_rank, samples["span_ns"] - samples["cpu_ns"], ranks)
        self._calls += len(block.calls["rank"])

    def beat(self, length_s: float) -> None:
        """Ends a stretch of the run."""
        if length_s <= 0:
            return
        pace, seen = self._calls / length_s, self._sums[0] > 0
        off = np.where(seen, self._sums[1] / np.maximum(self._sums[0], 1), self._usual_off)
        usual_off = np.where(np.isnan(self._usual_off), off, self._usual_off)
        self.changed = bool((abs(off - usual_off) > _OFF_CORE_CHANGE).any())
        self.changed |= abs(pace - self._usual_pace) > _PACE_CHANGE * self._usual_pace
        weight = min(length_s / _MEMORY_S, 1)
        self._usual_off = usual_off + weight * (off - usual_off)
        self._usual_pace += weight * (pace - self._usual_pace) if self._usual_pace else pace
        self._sums[:], self._calls = 0, 0


class Allowance:
    """CPU time for looks. It accrues as time passes, and routine looks leave what is saved alone."""

    def __init__(self, ranks: int) -> None:
        self._share = min(max(_SHARE_PER_RANK * ranks, _LEAST_SHARE), _MOST_SHARE)
        self._left_s, self._counted_s = _SAVED_S, time.monotonic()
        self._cost_s, self._looked_s = 0.0, self._counted_s

    def allows(self, urgent: bool) -> bool:
        now_s = time.monotonic()
        # Half of what accrues goes to routine looks, and the other half refills the savings.
        self._left_s = min(self._left_s + 2 * self._share * (now_s - self._counted_s), _SAVED_S)
        self._counted_s = now_s
        return self._left_s > 0 and (urgent or self._share * (now_s - self._looked_s) >= self._cost_s)

    @contextmanager
    def spent(self) -> Iterator[None]:
        began_s = time.process_time()
        yield
        self._cost_s, self._looked_s = time.process_time() - began_s, time.monotonic()
        self._left_s -= self._cost_s
