"""Which longer modes are the program's own work, and what is usual across the ranks."""

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Array, Floats, Tally, histogram_quantile, length, log_bin, sums
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES, STRETCHES, TOLERANCE, mode_shares
from ..clusters.owners import MIN_SEGMENTS, Owners
from ..read.job import Job

PACE_BITS = 8


def find_modes_of_work(cells: Cells, clusters: Clusters, off_share: float, job: Job, team: Team) -> dict[int, Columns]:
    """Per group with cells, a row for each rank, cluster and mode. `off_share` of the time off the core is left out.

    A unit is a cluster times MODES, plus a mode, and a `slot` is a rank times the number of units, plus the `unit`.
    Each row also has the columns of `mode_shares`, and `is_work`.
    """
    units, tables = len(clusters) * MODES, {}
    for group in job.own_groups:
        series, own = cells.of(group)
        if length(series):
            pairs, owner = np.unique(slot_of(series, clusters) // MODES, return_inverse=True)
            shares = mode_shares(*Owners(own, owner, len(pairs), off_share).modes(series["mode"], STRETCHES))
            slot = (pairs[:, None] * MODES + np.arange(MODES)).ravel()
            tables[group] = {"slot": slot, "unit": slot % units} | shares
    usual_share, ranks = across_ranks(team, [(t["unit"], t["regular_share"]) for t in tables.values()], units)
    for table in tables.values():
        # With no peer to show the same, one long segment is a stall, and only a recurring one is work.
        recurs = (ranks[table["unit"]] > 1) | (table["count"] >= MIN_SEGMENTS)
        table["is_work"] = recurs & (table["share"] <= TOLERANCE * usual_share[table["unit"]])
    return tables


def slot_of(series: Columns, clusters: Clusters) -> Ints:
    """For rows with rank, key and mode."""
    return (series["rank"].astype(np.int64) * len(clusters) + clusters.of(series["key"])) * MODES + series["mode"]


def across_ranks(team: Team, values: list[tuple[Ints, Array]], units: int) -> tuple[Floats, Floats]:
    """Per unit, the lower median over the ranks, and their number."""
    tally = Tally(["group", "bin"], ["count"])
    for unit, value in values:
        tally.add({"group": unit, "bin": log_bin(value, PACE_BITS), "count": np.ones(len(unit), np.int64)})
    histogram = team.add_up(tally)
    return histogram_quantile(histogram, units, 0.5, PACE_BITS), sums(histogram["group"], histogram["count"], units)
