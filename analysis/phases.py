"""A rank that is slow for a whole phase has no better past in that phase's clusters. Its peers stand in for one."""

import numpy as np

from ..trace.columns import Columns, Ints
from .cluster import Clusters
from .modes import MODES
from .segments import Category
from .tables import Floats, starts_of, sums

_PHASE_SHARE = 2 / 3  # of the run, as half of it takes at half speed; a rank that is slow for longer is so throughout
_BEHIND = 1.1  # less is the luck of two baselines


def paces_in_phases(table: Columns, peers: Floats, clusters: Clusters, bins: int) -> Floats:
    """`own_pace`, lowered to the peers' where more work cannot be what a rank's phase took longer for.

    That holds for proven work, and otherwise for the time that the rank waited for a core. A rank that is behind its
    peers in most of its work keeps that ratio.
    """
    own, (rank, unit) = table["own_pace"], np.divmod(table["slot"], len(clusters) * MODES)
    category, proven = clusters.table["category"][unit // MODES], clusters.proven[unit // MODES]
    ratio = own / peers
    rows = np.flatnonzero(np.isin(category, (Category.CALC, Category.ACCL_CALC)) & ~np.isnan(ratio))
    if not (ratio[rows] > _BEHIND).any():
        return own
    codes = np.unique(rank[rows] * len(Category) + category[rows], return_inverse=True)[1]
    expected = np.full(len(own), np.inf)
    weights = (table["time_ns"] * table["counts_once"] / ratio)[
        rows
    ]  # at the peers' pace, or slow work would weigh more
    expected[rows] = peers[rows] * np.maximum(_weighted_medians(codes, ratio[rows], weights), 1)[codes]
    vouched = np.where(proven, 0, np.where(category == Category.CALC, table["running_pace"], own))
    lowered = np.maximum(expected, vouched)
    return np.where((table["life_bins"] <= _PHASE_SHARE * bins) & (own > _BEHIND * lowered), lowered, own)


def _weighted_medians(codes: Ints, values: Floats, weights: Floats) -> Floats:
    order, sizes = np.lexsort((values, codes)), np.bincount(codes)
    totals = sums(codes, weights, len(sizes))
    places = np.searchsorted(np.cumsum(weights[order]), np.cumsum(totals) - totals / 2)
    return values[order][np.clip(places, starts_of(sizes), starts_of(sizes) + sizes - 1)]
