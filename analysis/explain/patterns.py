"""When a finding's loss fell, and in what shape."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.ndimage import label

from ..base.spans import edges_of, overlap_ns, shares_of_bins, total_ns
from ..base.tables import Floats
from ..detect.parameters import ALIKE, EXPLAINS, FEWEST_STEPS, MOST, STEADY
from ..detect.terms import MEASURED
from .finding import Finding


class Pattern(Enum):
    WINDOW = "window"
    THROUGHOUT = "throughout"
    TREND = "trend"
    STALL = "stall"
    PERIODIC = "periodic"


class Timing(NamedTuple):
    pattern: Pattern
    start_ns: int
    end_ns: int
    stalls: int


def timing(finding: Finding) -> Timing:
    seen = finding.seen
    run, episode, edges_ns = seen.run, seen.episode, edges_of(seen.run.slots)
    (start_ns, end_ns), spans = episode.extent, episode.slow
    is_stall = bool(run.loop and len(episode.usual) and run.loop.within(spans) < (FEWEST_STEPS - 1) * len(spans))
    is_stall |= episode.slowdown > FEWEST_STEPS
    extra_ns = _extra_ns(finding)
    if extra_ns.sum() > 0:
        # The term on these ranks places the loss more finely than long steps can, and apart from other ranks' losses.
        first, last = _core(extra_ns)
        slack_ns = 0 if finding.term in MEASURED else STEADY * (end_ns - start_ns)
        if edges_ns[last + 1] - edges_ns[first] > finding.job_lost_ns / 2:
            start_ns = edges_ns[first] if edges_ns[first] > start_ns + slack_ns else start_ns
            end_ns = edges_ns[last + 1] if edges_ns[last + 1] < end_ns - slack_ns else end_ns
    if episode.term:
        steps = run.loop.within(np.array([[start_ns, end_ns]])) if run.loop else len(spans)
        spans, is_stall = _stalls(extra_ns / len(seen.ranks), edges_ns, spans, steps / ALIKE)
    gaps_ns = np.diff(spans[:, 0])
    loop_ns = total_ns(run.loop.spans if run.loop else run.judged)
    if (
        len(spans) > FEWEST_STEPS
        and (is_stall or 2 * total_ns(spans) < end_ns - start_ns)
        and np.ptp(gaps_ns) < np.median(gaps_ns)
    ):
        pattern = Pattern.PERIODIC
    elif is_stall and (len(spans) == 1 or ALIKE * total_ns(spans) < end_ns - start_ns or len(spans) < FEWEST_STEPS):
        pattern = Pattern.STALL
    elif not len(episode.usual) and end_ns - start_ns > MOST * loop_ns:
        pattern = Pattern.THROUGHOUT
    else:
        pattern = Pattern.TREND if _grows(finding, start_ns, end_ns) else Pattern.WINDOW
    return Timing(
        pattern, int(start_ns), int(max(end_ns, start_ns)), len(spans) if is_stall or pattern == Pattern.PERIODIC else 1
    )


def _extra_ns(finding: Finding) -> Floats:
    """By slot, what the finding's ranks had more of its term than usual."""
    seen, run, episode = finding.seen, finding.seen.run, finding.seen.episode
    own_ns, widths_ns = run.terms.own(finding.term)[seen.ranks].sum(axis=0, dtype=float), np.diff(edges_of(run.slots))
    within = shares_of_bins(episode.slow, run.slots)
    if finding.term in MEASURED:  # it may go on beneath a deeper episode
        within += shares_of_bins(episode.reach, run.slots)
        return np.maximum(own_ns - widths_ns * (seen.usual @ own_ns) / max(seen.usual @ widths_ns, 1), 0) * (within > 0)
    if not seen.usual.any():
        return 0 * own_ns
    steps = run.steps_by_slot / (seen.usual @ run.steps_by_slot)
    extra_ns, excess_ns = ((each - steps * (seen.usual @ each)) * within for each in (own_ns, widths_ns))
    return extra_ns if 2 * extra_ns.sum() > finding.job_lost_ns else excess_ns


def _core(extra_ns: np.ndarray) -> tuple[int, int]:
    """The first and the last slot of the loss, without the ends in which it is far thinner than on average."""
    surplus_ns = np.append(0, np.cumsum(extra_ns - EXPLAINS * extra_ns.sum() / (np.ptp(np.flatnonzero(extra_ns)) + 1)))
    stop = int(np.argmax(surplus_ns - np.minimum.accumulate(surplus_ns)))
    return int(np.argmin(surplus_ns[:stop])), stop - 1


def _stalls(
    extra_ns: np.ndarray, edges_ns: np.ndarray, spans: np.ndarray, most_stalls: float
) -> tuple[np.ndarray, bool]:
    """The separate stalls of a measured pause, if it consists of such."""
    runs, count = label(extra_ns > MOST * np.diff(edges_ns))
    sizes_ns = np.bincount(runs, extra_ns)[1:]
    large = np.flatnonzero(sizes_ns * ALIKE > sizes_ns.max(initial=0)) + 1
    if not count or sizes_ns[large - 1].sum() < extra_ns.sum() / 2 or len(large) > max(most_stalls, len(spans)):
        return spans, False
    return np.array([edges_ns[np.flatnonzero(runs == run)[[0, -1]] + (0, 1)] for run in large]), True


def _grows(finding: Finding, start_ns: int, end_ns: int) -> bool:
    """Whether each third of the stretch has clearly longer steps than the one before."""
    loop, episode = finding.seen.run.loop, finding.seen.episode
    if not loop or not len(episode.usual):
        return False
    thirds_ns = np.linspace(0, end_ns - start_ns, ALIKE + 1).astype(np.int64) + start_ns
    each_ns = np.diff(thirds_ns) / np.maximum(np.diff(loop.made_by(thirds_ns)), 1e-9)
    excess_ns = each_ns - total_ns(episode.usual) / max(loop.within(episode.usual), 1)
    is_whole = overlap_ns(episode.slow, thirds_ns[:1], thirds_ns[-1:])[0] > MOST * (end_ns - start_ns)
    return bool(
        is_whole and (np.diff(excess_ns) > EXPLAINS * excess_ns.mean()).all() and excess_ns[-1] > 2 * excess_ns[0]
    )
