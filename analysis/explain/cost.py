"""When exactly a suspect was slow, what that cost its ranks, and what it cost the job."""

from typing import NamedTuple

import numpy as np

from ..base.bins import Axis
from ..base.tables import Grid
from ..detect.departures import Departures
from ..detect.suspects import Pattern, Suspect

_SAMPLED_RANKS = 256


class Extent(NamedTuple):
    start_ns: float
    end_ns: float
    performance: float
    lost_ns: float  # the mean of its ranks


def _with_margins(grid: Grid, suspect: Suspect) -> np.ndarray:
    """The ranks' mean, from the bin before the suspect's first to the one after its last."""
    first, stop = int(suspect.bins[0]) - 1, int(suspect.bins[-1]) + 2
    means = grid[suspect.ranks, max(first, 0) : stop].mean(axis=0, dtype=float)
    return np.pad(means, (max(-first, 0), max(stop - grid.shape[1], 0)))


def extent(suspect: Suspect, time_ns: Grid, expected_ns: Grid, axis: Axis) -> Extent:
    """A window's ends lie within the bins at its edges, as far in as those lost time."""
    first, last = int(suspect.bins[0]), int(suspect.bins[-1])
    taken_ns, needed_ns = _with_margins(time_ns, suspect), _with_margins(expected_ns, suspect)
    lost_ns, inner = taken_ns - needed_ns, suspect.bins - first + 1
    start, end, total_ns = float(first), last + 1.0, float(lost_ns[inner].sum())
    if suspect.pattern == Pattern.WINDOW:
        inner = inner[1:-1]
        full_ns = max(float(lost_ns[inner].mean()), 1)
        start = first + 1 - float(np.clip(lost_ns[:2].sum() / full_ns, 0, 2))
        end = last + float(np.clip(lost_ns[-2:].sum() / full_ns, 0, 2))
        total_ns += max(lost_ns[0], 0) + max(lost_ns[-1], 0)
    elif suspect.pattern == Pattern.PERIODIC:
        inner = np.arange(1, len(taken_ns) - 1)
    performance = min(float(needed_ns[inner].sum() / max(taken_ns[inner].sum(), 1)), 1)
    return Extent(max(start, 0) * axis.width_ns, min(end * axis.width_ns, axis.duration_ns), performance, total_ns)


def job_delay_ns(suspect: Suspect, lost_ns: float, departures: Departures, wait_ns: Grid, axis: Axis) -> float:
    """The job loses what its slow ranks lost, less the waiting for others that they were spared."""
    rows = suspect.ranks[:: -(-len(suspect.ranks) // _SAMPLED_RANKS)]
    quiet, work_ns, waits_ns = departures.quiet[rows], departures.usual_ns[rows], wait_ns[rows]
    # The median over time leaves out the stretches in which these ranks waited for another's trouble.
    per_bin = (waits_ns * quiet).sum(axis=0)[quiet.any(axis=0)] / (work_ns * quiet).sum(axis=0)[quiet.any(axis=0)]
    waiting_per_work = float(np.median(per_bin)) if len(per_bin) else 0.0
    spared_ns = waiting_per_work * work_ns[:, suspect.bins].sum() - waits_ns[:, suspect.bins].sum()
    # Ranks that lost less wait for the one that lost the most, which sets the job's pace.
    worst_ns = (departures.time_ns[rows] - work_ns)[:, suspect.bins].sum(axis=1).max()
    most_ns = min(max(1.25 * lost_ns, worst_ns), len(suspect.bins) * axis.width_ns)
    return float(np.clip(lost_ns - spared_ns / len(rows), 0, most_ns))
