"""Cuts a series of times into stretches of one level, as far as its own noise allows."""

import numpy as np
from scipy.special import ndtri

from ...native import call, lib
from ..base.tables import Floats, sums
from .parameters import ALIKE, FALSE_ALARMS

_FEWEST_BLOCKS = 16  # from which the noise of a block is estimated


def dispersion(time: Floats, weight: Floats, wander: float = np.inf) -> float:
    """The variance of a stretch's time per unit of that time, at the length of stretch where it is largest.

    A real machine's speed wanders, so long stretches scatter far more than single steps would suggest. But where they
    differ by more than the share `wander`, that is no noise, however often it happens.
    """
    largest, rows = 0.0, len(time)
    while len(time) > 1:
        a, b, x, y = time[1:], time[:-1], weight[1:], weight[:-1]
        changes = (a * y - b * x) / np.sqrt(np.maximum((a + b) * x * y, 1e-30))
        variance = float(np.median(np.abs(changes - np.median(changes))) / ndtri(0.75)) ** 2
        is_long = len(time) * ALIKE < rows
        largest = max(largest, min(variance, wander**2 * float(time.mean() or 1)) if is_long else variance)
        if len(time) < 2 * _FEWEST_BLOCKS:
            break
        even = len(time) // 2 * 2
        time, weight = time[:even:2] + time[1:even:2], weight[:even:2] + weight[1:even:2]
    return largest


def levels_of(time: Floats, weight: Floats, noise: float) -> Floats:
    """For each row, the time per weight of its stretch. `noise` is a dispersion."""
    cuts, bar = np.zeros(len(time) + 1, bool), 2 * np.log(len(time) / FALSE_ALARMS)
    call(lib.gv_partition, time / noise, weight, 1, len(time), bar, cuts, np.empty(2 * len(time) + 2))
    return means(cuts[:-1], time, weight)


def means(begins: np.ndarray, time: Floats, weight: Floats) -> Floats:
    """The same for stretches that begin at these rows."""
    stretch = np.cumsum(begins) - 1
    return (sums(stretch, time, 0) / np.maximum(sums(stretch, weight, 0), 1e-30))[stretch]
