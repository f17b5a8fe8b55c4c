"""Tells workloads that interleave under one key from a slowdown, which holds a stretch of time.

Each segment is compared with its neighbours in time, so that a lasting slowdown changes no mode. A longer mode is
the program's own work if most ranks have it, all through the run; otherwise it stays with the rest and counts as lost.
"""

import numpy as np

from ...native import lib
from ...trace.columns import Columns, Ints
from ..base.tables import Array, Floats, sums

MODES: int = lib.GV_MODES  # native/workloads.c gives each segment its own
_STRETCHES = 8
# How much more often a mode may come in one stretch than in the others, or on one rank than on its peers.
TOLERANCE = 2.5


def progress(series: Ints, counts: Array, count: int) -> Floats:
    """How far through its series' segments each cell lies, from 0 to 1. Cells are sorted by series and time."""
    totals = sums(series, counts, count)
    before = (np.cumsum(totals) - totals)[series]
    return np.clip((np.cumsum(counts, dtype=np.float64) - counts / 2 - before) / totals[series], 0, 0.999999)


def mode_shares(cells: Columns, count: int) -> tuple[Floats, Floats, Floats]:
    """Per series and mode: its time over the ordinary mode's; the same with the adjacent modes, if it comes all
    through the run, else 0; and its number of segments."""
    series, slot = cells["series"], cells["series"] * MODES + cells["mode"]
    stretch = (progress(series, cells["count"], count) * _STRETCHES).astype(np.int64)
    counts = sums(slot * _STRETCHES + stretch, cells["count"], count * MODES * _STRETCHES)
    counts = counts.reshape(count, MODES, _STRETCHES)
    everything = counts.sum(axis=1, keepdims=True)
    rates = counts / np.maximum(everything, 1e-9)
    usual = np.sort(rates, axis=2)[:, :, _STRETCHES // 2, None]
    regular = (counts <= TOLERANCE * usual * everything + 1.01).all(axis=2)
    time_ns = sums(slot, cells["time_ns"], count * MODES).reshape(count, MODES)
    share = time_ns / np.maximum(time_ns[:, :1], 1)
    share[:, 0] = 0
    padded = np.pad(share * regular, ((0, 0), (1, 1)))
    return share, (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) * regular, counts.sum(axis=2)
