"""When the detector runs. A look costs as much as following a small job for a minute, and may take the job's core."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ..trace.files import Process

# Of a core, for routine looks: at a job of few ranks, on a terminal, and at the most. More ranks are worth more.
_LEAST_SHARE, _TERMINAL_SHARE, _SHARE_PER_RANK, _MOST_SHARE = 0.005, 0.02, 0.001, 0.2
# For the looks after a change of pace, this much CPU time is kept, and at least this share of a core refills it.
_SAVED_S, _REFILL_SHARE = 2.0, 0.02
# The pace has changed once the job has lost or gained this much against it: a little less than an alarm needs.
_CHANGE_S = 0.45
_SLACK = 0.05  # of the pace, by which it may drift unnoticed
_MEMORY_S, _LEAST_BEAT_S = 15.0, 0.5
_LOST_GROUND_S = 60.0


class Pulse:
    """Notices a change in the job's calls per second, which the files tell for free. It only says when to look."""

    def __init__(self, ranks: int) -> None:
        self._rows, self._time_s = np.zeros(ranks), np.full(ranks, np.nan)  # at each rank's last beat
        self._usual, self._latest = np.zeros(ranks), np.zeros(ranks)  # calls per second
        self._lost_s, self._gained_s = np.zeros(ranks), np.zeros(ranks)
        self._thinned = np.zeros(ranks, bool)
        self.quickened = False  # until the watcher resets it
        self._in_vain = False  # the last look found nothing

    @property
    def slowed(self) -> bool:
        return self._on_most_ranks(self._lost_s)

    def feel(self, processes: Mapping[int, Process]) -> None:
        rows, time_s = self._rows.copy(), self._time_s.copy()
        for rank, process in processes.items():
            thinned = bool(process.properties.thinned_ns)
            if thinned != self._thinned[rank]:  # its calls are counted anew
                self._thinned[rank], self._time_s[rank], self._usual[rank] = thinned, np.nan, 0
            rows[rank] = process.status.summed_calls if thinned else process.extent.rows
            last_ns = process.status.time_ns if thinned else process.end_ns
            time_s[rank] = (last_ns - process.properties.start_ns) / 1e9
        first, beat = np.isnan(self._time_s), time_s - self._time_s >= _LEAST_BEAT_S
        length_s, usual = (time_s - self._time_s)[beat], self._usual[beat]
        pace = self._latest[beat] = (rows - self._rows)[beat] / length_s
        ratio = np.where(usual > 0, pace / np.maximum(usual, 1e-9), 1)
        self._lost_s[beat] = np.maximum(self._lost_s[beat] + (1 - ratio - _SLACK) * length_s, 0)
        self._gained_s[beat] = np.maximum(self._gained_s[beat] + (ratio - 1 - _SLACK) * length_s, 0)
        self._usual[beat] = np.where(usual > 0, usual + np.minimum(length_s / _MEMORY_S, 1) * (pace - usual), pace)
        self._rows[beat | first], self._time_s[beat | first] = rows[beat | first], time_s[beat | first]
        if self._on_most_ranks(self._gained_s):  # the old pace, as of a job's start, would hide a slowdown
            self.quickened, self._usual, self._gained_s[:] = True, self._latest.copy(), 0

    def looked(self, found: bool) -> None:
        """A slower pace that a look has not explained gets one more, in case that came too early. Then it is usual."""
        if self.slowed and not found and not self._in_vain:
            self._in_vain = True
            np.minimum(self._lost_s, _CHANGE_S * 2 / 3, out=self._lost_s)
        elif self.slowed or found:
            self._in_vain, self._usual, self._lost_s[:] = False, self._latest.copy(), 0
        else:
            self._in_vain = False

    def _on_most_ranks(self, changes_s: np.ndarray) -> bool:
        return bool(2 * np.count_nonzero(changes_s >= _CHANGE_S) > np.count_nonzero(self._usual))


class Allowance:
    """CPU time for looks. It accrues as time passes, and routine looks leave what is saved alone."""

    def __init__(self, ranks: int, on_terminal: bool) -> None:
        self._share = min(max(_SHARE_PER_RANK * ranks, _TERMINAL_SHARE if on_terminal else _LEAST_SHARE), _MOST_SHARE)
        self._left_s, self._counted_s = _SAVED_S, time.monotonic()
        self._cost_s, self._looked_s = 0.0, self._counted_s

    def allows(self, urgent: bool) -> bool:
        now_s = time.monotonic()
        share = self._share + max(self._share, _REFILL_SHARE)
        self._left_s = min(self._left_s + share * (now_s - self._counted_s), _SAVED_S)
        self._counted_s = now_s
        return self._left_s > 0 and (urgent or self._share * (now_s - self._looked_s) >= self._cost_s)

    @contextmanager
    def spent(self) -> Iterator[None]:
        began_s = time.process_time()
        yield
        self._cost_s, self._looked_s = time.process_time() - began_s, time.monotonic()
        self._left_s -= self._cost_s


class Lag:
    """Tells a watcher that loses ground from one that started late and is catching up."""

    def __init__(self) -> None:
        self._least_s, self._since_s = math.inf, time.monotonic()

    def blindness(self, behind_s: float) -> str:
        if behind_s <= self._least_s:
            self._least_s, self._since_s = behind_s, time.monotonic()
        if behind_s < self._least_s + _LOST_GROUND_S or time.monotonic() - self._since_s < _LOST_GROUND_S:
            return ""
        return "The watcher cannot keep up with the job. Run it on a host with a free core, such as a login node."
