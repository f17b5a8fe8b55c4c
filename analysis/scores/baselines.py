"""The pace that each cluster should have on each rank, for the heatmaps: the best that it or its peers sustained."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Columns
from ..base.tables import Array, Floats, group_dense, length, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES
from ..clusters.owners import Owners
from ..read.job import Job
from ..segments.category import Category
from .modes_of_work import PACE_BITS, across_ranks, find_modes_of_work, slot_of
from .phases import BEHIND, paces_in_phases

# One lucky window must not set the baseline, yet a slowdown may last nearly nine tenths of the run.
_BEST_QUANTILE = 0.1
# Where only a call site vouches for equal work, a rank this much slower than its peers has another job.
_MAX_UNPROVEN_RATIO = 5
_PACE_STEP = 1 + 2.0**-PACE_BITS


@dataclass
class Baselines:
    """A pace is time per amount of work. A unit is a cluster times MODES, plus the mode where that counts as work."""

    tables: dict[int, Columns]  # per group, by slot (rank, cluster and mode): slot, unit, pace
    typical_pace: Floats  # by unit
    clusters: Clusters

    def of(self, group: int, table: Columns) -> Columns:
        """unit and pace for rows with rank, key and mode. The pace is nan for what cannot be scored."""
        own, slot = self.tables[group], slot_of(table, self.clusters)
        found = take(own, np.searchsorted(own["slot"], slot).clip(max=length(own) - 1))
        found["pace"][found.pop("slot") != slot] = np.nan
        return found


def find_baselines(cells: Cells, clusters: Clusters, job: Job, team: Team) -> Baselines:
    tables = find_modes_of_work(cells, clusters, 0, job, team)
    for group, table in tables.items():
        table["unit"] = np.where(table["is_work"], table["unit"], table["unit"] - table["unit"] % MODES)
        tables[group] = take(table | _own_paces(table, *cells.of(group), clusters), table["count"] > 0)
    paces = [(t["unit"][t["counts_once"]], t["own_pace"][t["counts_once"]]) for t in tables.values()]
    typical = across_ranks(team, paces, len(clusters) * MODES)[0]
    for group, table in tables.items():
        peers = typical[table["unit"]]
        pace = np.fmin(_with_peers(table, peers, clusters), paces_in_phases(table, peers, clusters, cells.axis.bins))
        tables[group] = take(table, slice(None), ("slot", "unit")) | {"pace": pace}
    return Baselines(tables, typical, clusters)


def _with_peers(table: Columns, peers: Floats, clusters: Clusters) -> Array:
    """The better of a rank's own pace and that of its peers, where they did the same work."""
    own, median, cluster = table["own_pace"], table["median_pace"], table["unit"] // MODES
    comparable = clusters.proven[cluster] | (np.where(np.isnan(own), median, own) < _MAX_UNPROVEN_RATIO * peers)
    # A transfer is quicker while its peer is late, as more of it is done by the time that the peer waits too.
    # Beating its peers for such a while does not make a rank slow the rest of the time.
    is_transfer = clusters.table["category"][cluster] == Category.COMM
    best = np.where(is_transfer, np.maximum(own, np.fmin(peers, median)), own)
    return np.where(comparable & ~(own <= peers * _PACE_STEP), peers, best)


def _own_paces(table: Columns, series: Columns, cells: Columns, clusters: Clusters) -> Columns:
    """`running_pace` is without the time that the rank waited for a core."""
    home = np.arange(length(table)) - table["slot"] % MODES + table["unit"] % MODES  # the row whose pace a row takes
    owner, homes = group_dense(home[np.searchsorted(table["slot"], slot_of(series, clusters))], length(table))
    paces = Owners(cells, owner, len(homes)).paces(_BEST_QUANTILE)
    paces["own_pace"] = paces["running_pace"] = paces["pace"]
    # The best windows have the least of it, so a rank that seldom waited has no better pace without it.
    crowded = np.bincount(owner, series["preempted_ns"]) * BEHIND > (BEHIND - 1) * paces["time_ns"] / 2
    if crowded.any():
        running = Owners(cells, owner, len(homes), series["preempted_ns"] / np.maximum(series["off_ns"], 1))
        paces["running_pace"] = np.where(crowded, running.paces(_BEST_QUANTILE)["pace"], paces["pace"])
    result = {}
    for name in ("own_pace", "running_pace", "median_pace", "time_ns", "life_bins"):
        by_row = np.full(length(table), np.nan)
        by_row[homes] = paces[name]
        result[name] = by_row[home]
    return result | {"counts_once": (home == np.arange(len(home))) & ~np.isnan(result["own_pace"])}
