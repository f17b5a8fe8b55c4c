"""Names a cause only where the evidence accounts for the time that was lost."""

import re
from typing import NamedTuple

import numpy as np

from ..detect.departures import Departures
from ..detect.suspects import Pattern, Suspect
from ..scores.evidence import THROTTLES, Observed
from ..segments.category import Category

_EXPLAINS = 0.4  # of the lost time
_FAULT_NS = 500  # the least that a page fault costs
_MORE = 1.5  # times the usual rate, for faults and misses
_DELAY_EXPLAINS = 0.02  # long kernels take the other process's turns inside their duration, so little shows as delay
_REMOTE_SHARE = 0.2  # ranks behind a slow link also hold up their neighbours on the host
_LOWER_CLOCK = 0.95
_MISSES = re.compile(r"PAPI_(L\d_\w+M|TLB_\w+)$|MISS", re.IGNORECASE)
_REFERENCE_RANKS = 256


class Cause(NamedTuple):
    name: str
    observed: bool  # seen directly, and not just inferred from the time taken
    evidence: str


class Work(NamedTuple):
    """Shares of a suspect's lost time."""

    proven: float = 0
    remote: float = 0
    io: float = 0
    isolated: float = 0  # in single segments far longer than their neighbours
    scant: float = 0  # in work that a rank did only once or twice in that time


class Comparison:
    """A suspect's cells beside the same ranks' quiet cells, or beside other ranks if it is slow throughout."""

    def __init__(self, suspect: Suspect, departures: Departures, expected_ns: np.ndarray, observed: Observed) -> None:
        self._grids, self._cells = observed.grids, suspect.cells
        self._quiet = departures.quiet[self._cells] if suspect.pattern == Pattern.THROUGHOUT else True
        rows = suspect.ranks
        if suspect.pattern == Pattern.THROUGHOUT:
            rows = np.setdiff1d(np.arange(len(expected_ns)), rows)
        self.it, self.was = ("It", "was") if len(suspect.ranks) == 1 else ("They", "were")
        self._rows = rows[:: -(-len(rows) // _REFERENCE_RANKS) or 1]
        self._reference = departures.quiet[self._rows]
        self.time_ns, self.expected_ns = self._sum(departures.time_ns), self._sum(expected_ns)
        self.lost_ns = max(self.time_ns - self.expected_ns, 1)
        self._taken, self._expected = departures.time_ns, expected_ns
        self._scale = self.expected_ns / max(float((expected_ns[self._rows] * self._reference).sum()), 1)

    def _sum(self, grid: np.ndarray) -> float:
        return float((grid[self._cells] * self._quiet).sum(dtype=float))

    def inside(self, name: str) -> float:
        return self._sum(self._grids[name]) if name in self._grids else 0.0

    def usual(self, name: str) -> float:
        """For the same amount of work."""
        return (
            float((self._grids[name][self._rows] * self._reference).sum()) * self._scale if name in self._grids else 0.0
        )

    def extra(self, *names: str) -> float:
        return sum(self.inside(name) - self.usual(name) for name in names)

    def could_hold_up(self, name: str) -> bool:
        """Whether, bin by bin, there was enough of this time for the rank that lost the most. One rank's can hold up
        all the others, but none in another bin."""
        if name not in self._grids:
            return False
        worst_ns = np.maximum(((self._taken[self._cells] - self._expected[self._cells]) * self._quiet).max(axis=0), 0)
        held_ns = (self._grids[name][self._cells] * self._quiet).sum(axis=0)
        return bool(np.minimum(held_ns, worst_ns).sum() > _EXPLAINS * worst_ns.sum())

    def ratio(self, name: str, per: str) -> tuple[float, float]:
        """Inside and usually; nan where unknown."""
        return tuple(of(name) / (of(per) or np.nan) for of in (self.inside, self.usual))  # type: ignore[return-value]

    def shares(self, name: str) -> str:
        inside, usual = self.inside(name) / max(self.time_ns, 1), self.usual(name) / max(self.expected_ns, 1)
        return f"{min(inside, 1):.0%} of the time, against {min(usual, 1):.0%} otherwise"


def find_cause(category: Category, seen: Comparison, work: Work, counters: list[str]) -> Cause:
    if category == Category.CALC:
        return _of_host(seen, counters)
    if category == Category.COMM:
        return _of_communication(seen, work)
    name = f"{category.label}_delay_ns"
    delayed = seen.extra(name) > max(_DELAY_EXPLAINS * seen.lost_ns, (_MORE - 1) * seen.usual(name))
    delay = f"were ready but had not started for {seen.shares(name)}."
    if category == Category.ACCL_MEMCPY:
        return Cause("transfer", delayed, f"Copies {delay}" if delayed else "Copies of the same size took longer.")
    mhz, usual_mhz = seen.ratio("core_mhz", "clock_samples")
    if mhz < _LOWER_CLOCK * usual_mhz:
        reasons = sorted({word for word in THROTTLES.values() if seen.inside(word)})
        why = f", throttled for {' and '.join(reasons)}" if reasons else ""
        return Cause("gpu_slow", True, f"The GPU ran at {mhz:.0f} MHz in place of {usual_mhz:.0f}{why}.")
    if delayed:
        return Cause("gpu_contention", True, f"Kernels {delay}")
    return Cause("gpu_slow", False, "The same kernels started on time and ran longer.")


def _of_host(seen: Comparison, counters: list[str]) -> Cause:
    needed_ns = _EXPLAINS * seen.lost_ns
    held_ns, usual_ns = (of("queue_ns") + of("stolen_ns") for of in (seen.inside, seen.usual))
    # On a core that is always crowded, more work also means more queueing.
    crowding_ns = held_ns - usual_ns * max((seen.time_ns - held_ns) / max(seen.expected_ns - usual_ns, 1), 1)
    if crowding_ns > max(needed_ns, seen.extra("asleep_ns")):
        if seen.extra("queue_ns") >= seen.extra("stolen_ns"):
            return Cause(
                "cpu_contention",
                True,
                f"{seen.it} {seen.was} runnable but waited for a core for {seen.shares('queue_ns')}.",
            )
        text = f"{seen.it} neither ran nor slept nor queued (steal time) for {seen.shares('stolen_ns')}."
        return Cause("cpu_contention", True, text)
    faults = f"{seen.inside('minor_faults') + seen.inside('major_faults'):,.0f} page faults"
    if seen.extra("asleep_ns") > needed_ns:
        asleep = f"{seen.it} {seen.was} asleep for {seen.shares('asleep_ns')}"
        if seen.extra("major_faults") * 10_000_000 > seen.extra("asleep_ns"):  # no disk takes over 10 ms for a page
            return Cause("memory", True, f"{asleep}, with {seen.inside('major_faults'):,.0f} pages read from disk.")
        return Cause("blocked", True, f"{asleep}.")
    many = seen.inside("minor_faults") > _MORE * seen.usual("minor_faults")
    if many and seen.extra("minor_faults") * _FAULT_NS > 0.05 * seen.lost_ns:
        return Cause(
            "memory", True, f"{seen.it} had {faults}, where that work has {seen.usual('minor_faults'):,.0f} otherwise."
        )
    for name in filter(_MISSES.search, counters):
        rate, usual = seen.ratio(name, "PAPI_TOT_INS")
        if rate > _MORE * usual:
            return Cause(
                "memory", True, f"{name} per 1,000 instructions rose from {usual * 1e3:.3g} to {rate * 1e3:.3g}."
            )
    if not seen.inside("sampled_ns"):
        return Cause("unknown", False, "The trace has no scheduler samples.")
    ghz, usual_ghz = seen.ratio("PAPI_TOT_CYC", "counted_ns")
    if ghz < _LOWER_CLOCK * usual_ghz:
        return Cause("cpu_slow", True, f"The clock ran at {ghz:.2f} GHz in place of {usual_ghz:.2f}.")
    if crowding_ns + seen.extra("asleep_ns") > needed_ns:
        return Cause("unknown", False, f"{seen.it} {seen.was} partly asleep and partly waiting for a core.")
    return Cause(
        "cpu_slow", False, f"{seen.it} needed more CPU time, with no more sleep, queueing or page faults than usual."
    )


def _of_communication(seen: Comparison, work: Work) -> Cause:
    # Preemption while a call only waits costs nothing, so its sum alone proves little.
    if seen.extra("preempted_ns") > _EXPLAINS * seen.lost_ns and seen.could_hold_up("preempted_ns"):
        return Cause(
            "cpu_contention", True, f"{seen.it} waited for a core inside calls for about as long as those lost."
        )
    if work.io > 0.5:
        return Cause("io", False, "File accesses of the same size took longer.")
    if work.remote > _REMOTE_SHARE:
        return Cause(
            "network", False, "Transfers of the same size between hosts took longer, after both sides were ready."
        )
    return Cause("unknown", False, "Transfers of the same size within a host took longer, after both sides were ready.")
