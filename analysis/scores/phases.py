"""A rank that is slow for a whole phase has no better past in that phase's clusters. Other evidence stands in."""

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Floats, starts_of, sums
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES
from ..segments.category import Category

_PHASE_SHARE = 2 / 3  # of the run, as half of it takes at half speed; a rank that is slow for longer is so throughout
BEHIND = 1.1  # less is the luck of two baselines


def paces_in_phases(table: Columns, peers: Floats, clusters: Clusters, bins: int) -> Floats:
    """A better baseline for the clusters that a rank ran only while it was slow, and nan for the others.

    It is the peers' pace where equal work is proven, or the rank's own without the time that it waited for a core.
    """
    own, (rank, unit) = table["own_pace"], np.divmod(table["slot"], len(clusters) * MODES)
    category, proven = clusters.table["category"][unit // MODES], clusters.proven[unit // MODES]
    on_host, owner = category == Category.CALC, rank * len(Category) + category
    by_peers = _as_usual(table, np.where(on_host | (category == Category.ACCL_CALC), peers, np.nan), owner)
    by_scheduler = _as_usual(table, np.where(on_host, table["running_pace"], np.nan), owner)
    lowered = np.fmin(np.where(proven, by_peers, np.nan), by_scheduler)
    return np.where((table["life_bins"] <= _PHASE_SHARE * bins) & (own > BEHIND * lowered), lowered, np.nan)


def _as_usual(table: Columns, reference: Floats, owner: Ints) -> Floats:
    """The reference paces, times the ratio by which their owner is behind them in most of its work."""
    ratio = table["own_pace"] / reference
    rows = np.flatnonzero(~np.isnan(ratio))
    if not (ratio[rows] > BEHIND).any():
        return reference
    codes, expected = np.unique(owner[rows], return_inverse=True)[1], reference.copy()
    weights = (table["time_ns"] * table["counts_once"] / ratio)[rows]  # or slow work would weigh more
    expected[rows] *= np.maximum(_weighted_medians(codes, ratio[rows], weights), 1)[codes]
    return expected


def _weighted_medians(codes: Ints, values: Floats, weights: Floats) -> Floats:
    order, sizes = np.lexsort((values, codes)), np.bincount(codes)
    totals = sums(codes, weights, len(sizes))
    places = np.searchsorted(np.cumsum(weights[order]), np.cumsum(totals) - totals / 2)
    return values[order][np.clip(places, starts_of(sizes), starts_of(sizes) + sizes - 1)]
