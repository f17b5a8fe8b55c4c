"""Charges each wait to the rank where its chain of waits began."""

import numpy as np

from ..base.tables import Grid

# A late rank that itself waited this share of the time only passed the delay on.
_RELAY_SHARE = 0.5
_CELLS_AT_ONCE = 1 << 22


def charge_waits(wait_ns: Grid, late_rank: Grid) -> Grid:
    """Per rank and bin, how long all other ranks together waited because of it."""
    charged_ns = np.zeros_like(wait_ns)
    step = max(1, _CELLS_AT_ONCE // len(wait_ns))
    for first in range(0, wait_ns.shape[1], step):
        part = np.s_[:, first : first + step]
        charged_ns[part] = _charge(wait_ns[part], late_rank[part])
    return charged_ns


def _charge(wait_ns: Grid, late_rank: Grid) -> Grid:
    ranks, bins = wait_ns.shape
    waited = ((late_rank >= 0) & (late_rank != np.arange(ranks)[:, None])).ravel()
    waits, own = wait_ns.ravel() * waited, np.arange(wait_ns.size)
    late = np.where(waited, late_rank.ravel().astype(np.int64) * bins + own % bins, own)
    relayed = waited & waited[late] & (waits[late] >= _RELAY_SHARE * waits)
    last = np.where(relayed, late, own)  # the waiter that stands nearest to the origin
    for _ in range(ranks.bit_length()):
        last = last[last]
    # Ranks that wait for each other in a circle have no origin, and each is charged for its own lateness.
    origin = np.where(relayed[last] | (late[last] == own), late, late[last])
    return np.bincount(origin, waits, len(own)).reshape(ranks, bins)
