"""Losses that have no window to stand out in: those of a whole run, and those that are scattered over it."""

import numpy as np

from ..base.tables import Floats, Grid
from ..scores.expected import Layer, Work
from .loss import Loss, Patch, Pattern
from .parameters import ALIKE, EXPLAINS, LEAST_SLOWDOWN, MOST
from .terms import Signal

_TAIL = 0.005  # of a scattered loss may lie before its window, and as much after it
_PARTS = 8  # few, so that each outlasts most spells of noise
_NORMAL_SPREAD = 1.4826  # turns a median deviation into a standard one


def remainder(signal: Signal, notable_ns: float, excused_ns: Grid | float = 0) -> Loss | None:
    """All that the search left of a measured term, on the ranks that have most of it, or a notable amount."""
    lost_ns = np.maximum((signal.value_ns if signal.harm_ns is None else signal.harm_ns) - excused_ns, 0)
    totals_ns = lost_ns.sum(axis=1, dtype=float)
    if not totals_ns.any():
        return None
    ranks = np.flatnonzero(totals_ns >= min(np.quantile(totals_ns, 0.99, method="higher") / ALIKE, notable_ns))
    so_far = np.cumsum(lost_ns[ranks].sum(axis=0, dtype=float))
    first, last = np.searchsorted(so_far, so_far[-1] * np.array([_TAIL, 1 - _TAIL])).tolist()
    if last - first >= MOST * len(so_far):
        return Loss(signal, [Patch(ranks, 0, lost_ns[ranks])], Pattern.THROUGHOUT, steady=True)
    return Loss(signal, [Patch(ranks, first, lost_ns[ranks, first : last + 1])], steady=True)


def usual_level(signal: Signal) -> np.ndarray:
    exposure_ns = signal.exposure_ns.sum(axis=1, dtype=float)
    return np.minimum(signal.value_ns.sum(axis=1, dtype=float) / np.maximum(exposure_ns, 1), 1)


def _level_error(signal: Signal) -> np.ndarray:
    """The standard error of each rank's usual level, from how the parts of the run differ."""
    edges = np.unique(np.linspace(0, signal.value_ns.shape[1], _PARTS, endpoint=False).astype(int))
    value_ns, exposure_ns = (
        np.add.reduceat(g, edges, axis=1, dtype=float) for g in (signal.value_ns, signal.exposure_ns)
    )
    weights = exposure_ns / np.maximum(exposure_ns.sum(axis=1, keepdims=True), 1)
    levels = np.log(np.maximum(value_ns, 1) / np.maximum(exposure_ns, 1))
    apart = levels - (weights * levels).sum(axis=1, keepdims=True)
    return np.sqrt(((weights * apart) ** 2).sum(axis=1))


def behind_peers(signal: Signal, work: Work, vouched: int, bar: float, loops: Floats | None = None) -> Loss | None:
    """The ranks whose usual pace is slower than their peers', at work for which at least this much vouches.

    Where there are `loops`, the logarithms of the reference loop's times, they must bear out what is not proven.
    """
    own_ns, peers_ns = work.own_ns[vouched:].sum(axis=0), work.peers_ns[vouched:].sum(axis=0)
    # Slowdowns that fill much of the run are part of a baseline. What the search left of the signal is not.
    own_ns = own_ns * usual_level(signal)
    compared = np.flatnonzero((peers_ns > 0) & (own_ns > 0))
    if len(compared) < 2:
        return None
    behind = np.log(own_ns[compared] / peers_ns[compared])
    behind -= np.quantile(behind, 0.5, method="lower")
    # The faster half shows how far ranks differ by chance. Transfers differ by their routes too.
    spread = _NORMAL_SPREAD * float(np.median(-behind[behind <= 0]))
    least = np.log(ALIKE / 2) if signal.layer in (Layer.COMM, Layer.MPI_IO) else 2 * LEAST_SLOWDOWN
    # A rank that merely met more slow spells than the others is not slow throughout.
    slow = behind > np.maximum(least, np.sqrt(bar / 2) * np.hypot(spread, _level_error(signal)[compared]))
    if loops is not None and not np.isnan(loops[compared]).any():
        slower = loops[compared] - np.quantile(loops[compared], 0.5, method="lower")
        slow &= (slower > EXPLAINS * behind) | (2 * work.own_ns[2] > work.own_ns.sum(axis=0))[compared]
    if not slow.any():
        return None
    ranks = compared[slow]
    totals_ns = np.maximum(signal.value_ns[ranks].sum(axis=1, dtype=float), 1)
    share = np.minimum(own_ns[ranks] / totals_ns, 1) * (1 - np.exp(-behind[slow]))
    lost_ns = signal.value_ns[ranks] * share[:, None].astype(np.float32)
    return Loss(signal, [Patch(ranks, 0, lost_ns)], Pattern.THROUGHOUT, steady=True)
