"""Turns scores into heat values, calming the noise between bins while a real step stays sharp."""

import numpy as np

from ..base.tables import Grid

_WEIGHTS = (0.6, 0.3)  # of the bins one and two away
# Neighbours that differ by much more than this ratio's logarithm lie across a step, and are not mixed in.
_SIMILAR = 0.12


def heat(baseline_ns: Grid, time_ns: Grid) -> Grid:
    """Baseline time over time taken, in (0, 1]; nan without evidence. Long segments weigh more than short ones."""
    with np.errstate(divide="ignore", invalid="ignore"):
        level = np.log(baseline_ns / time_ns)
        needed, taken = baseline_ns.copy(), time_ns.copy()
        for distance, weight in enumerate(_WEIGHTS, 1):
            left, right = np.s_[:, :-distance], np.s_[:, distance:]
            mix = np.nan_to_num(weight * np.exp(-(((level[left] - level[right]) / _SIMILAR) ** 2)))
            for here, there in ((left, right), (right, left)):
                needed[here] += mix * baseline_ns[there]
                taken[here] += mix * time_ns[there]
        return np.clip(needed / taken, np.finfo(np.float32).tiny, 1)
