"""What the figures and the page both do to heat values. It needs no matplotlib."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def drawn_bins(heat: Mapping[str, np.ndarray], summary: Mapping[str, Any]) -> int:
    """All bins, less a last one that the run only reached into and that would show as a sliver of "no data"."""
    bins = max(values.shape[1] for values in heat.values())
    partial = bins > 1 and summary["duration_s"] * 1000 < (bins - 0.5) * summary["resolution_ms"]
    sliver = any(np.isnan(values[:, -1]).all() and not np.isnan(values[:, -2:]).all() for values in heat.values())
    return bins - (partial and sliver)


def mean_of_groups(values: np.ndarray, starts: np.ndarray, axis: int) -> np.ndarray:
    known = ~np.isnan(values)
    totals = np.add.reduceat(np.where(known, values, 0), starts, axis=axis)
    counts = np.add.reduceat(known, starts, axis=axis, dtype=np.int32)
    return np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)
