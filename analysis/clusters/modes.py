"""Tells workloads that interleave under one key from a slowdown, which holds a stretch of time.

Each segment is compared with its neighbours in time, so that a lasting slowdown changes no mode. A longer mode is
the program's own work if most ranks have it, all through the run; otherwise it stays with the rest and counts as lost.
"""

import numpy as np

from ...native import lib
from ...trace.columns import Columns
from ..base.tables import Floats

MODES: int = lib.GV_MODES  # native/workloads.c gives each segment its own
STRETCHES = 8  # of a run, in each of which a mode of work comes
# How much more often a mode may come in one stretch than in the others, or on one rank than on its peers.
TOLERANCE = 2.5


def mode_shares(counts: Floats, time_ns: Floats) -> Columns:
    """A row per owner and mode, from `Owners.modes`: its `share`, which is its time over the ordinary mode's; its
    `regular_share`, the same with the adjacent modes if it comes all through the run, else 0; and its `count`."""
    everything = counts.sum(axis=1, keepdims=True)
    rates = counts / np.maximum(everything, 1e-9)
    usual = np.sort(rates, axis=2)[:, :, STRETCHES // 2, None]
    regular = (counts <= TOLERANCE * usual * everything + 1.01).all(axis=2)
    share = time_ns / np.maximum(time_ns[:, :1], 1)
    share[:, 0] = 0
    regular_share = share * regular
    near = regular_share.copy()
    near[:, 1:] += regular_share[:, :-1]
    near[:, :-1] += regular_share[:, 1:]
    return {"share": share.ravel(), "regular_share": (near * regular).ravel(), "count": counts.sum(axis=2).ravel()}
