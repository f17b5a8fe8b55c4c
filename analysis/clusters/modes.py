"""Tells workloads that interleave under one key from a slowdown, which holds a stretch of time.

Each segment is compared with its neighbours in time, so that a lasting slowdown changes no mode. A longer mode is
the program's own work if most ranks have it, all through the run; otherwise it stays with the rest and counts as lost.
"""

import numpy as np

from ...native import call, lib
from ...trace.columns import Columns, Ints
from ..base.tables import Array, Floats, order_by, sums

_NEIGHBOURS = 16  # on each side
# Octaves above the neighbours at which each longer mode begins. Several keep a checkpoint apart from mere jitter.
_STEPS = np.array([0.4, 2.5, 5, 8], np.float32)
MODES = len(_STEPS) + 1
_STRETCHES = 8
# How much more often a mode may come in one stretch than in the others, or on one rank than on its peers.
TOLERANCE = 2.5


def find_modes(table: Columns, series: Ints, count: int) -> Ints:
    """Each segment's mode; 0 is the ordinary one. `series` numbers the combinations of rank and key."""
    sizes = np.bincount(series, minlength=count)
    order = order_by(series, sizes)
    own_ns = table["time_ns"] - table["delay_ns"] if "delay_ns" in table else table["time_ns"]
    level = np.log2((np.maximum(own_ns, 1) / table["amount"]).astype(np.float32)).take(order)
    places, excess = np.empty(len(order), np.int64), np.empty(len(order))
    longer = call(lib.gv_stand_out, level, sizes, len(sizes), _NEIGHBOURS, float(_STEPS[0]), places, excess)
    rows, excess = order[places[:longer]], excess[:longer]
    if "preempted_ns" in table:  # time that the scheduler took is never work
        kept = 1 - table["preempted_ns"][rows] / own_ns[rows]
        excess = excess + np.log2(np.maximum(kept, 1e-9))
    mode = np.zeros(len(order), np.int64)
    mode[rows] = np.searchsorted(_STEPS, excess)
    return mode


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
