"""One measure of noise, for clusters, probes and comparisons."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

MIN_SAMPLES = 3
# From the 10th to the 90th percentile: one wild sample in ten hardly counts, but a second level of speed does.
_TAIL = 0.1
_SIGMAS_SPANNED = 2.563  # by that range of a normal distribution
# Not divided by the root of the samples' number: a machine drifts, and a whole run may lie on one side of its usual.
SIGMAS = 3


def spread(samples: ArrayLike) -> tuple[Floats, Floats]:
    """Per row of samples taken at different times, the median and the standard deviation of the logarithm.

    Only finite samples above 0 count. The median is nan without any, and the deviation without MIN_SAMPLES.
    """
    values = np.atleast_2d(np.asarray(samples, np.float64))
    usable = np.isfinite(values) & (values > 0)
    ordered, counts = np.sort(np.where(usable, values, np.nan), axis=1), usable.sum(axis=1)
    low, median, high = (_quantile(ordered, counts, share) for share in (_TAIL, 0.5, 1 - _TAIL))
    return median, np.where(counts >= MIN_SAMPLES, (np.log(high) - np.log(low)) / _SIGMAS_SPANNED, np.nan)


def _quantile(ordered: Floats, counts: NDArray[np.int64], share: float) -> Floats:
    """As np.nanquantile, which loops over the rows in Python."""
    place, rows = np.maximum(counts - 1, 0) * share, np.arange(len(ordered))
    below, above = (ordered[rows, rounded(place).astype(np.int64)] for rounded in (np.floor, np.ceil))
    return below + (above - below) * (place % 1)
