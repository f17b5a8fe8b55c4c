"""The pace that each cluster should have on each rank: the best that it sustained, or that its peers did."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Array, Floats, Tally, changes, group_dense, histogram_quantile, length, log_bin, sums, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES, TOLERANCE, mode_shares, progress
from ..read.job import Job
from ..segments.category import Category
from .evidence import Evidence
from .phases import paces_in_phases

MIN_SEGMENTS = 3  # fewer say nothing about a pace
_WINDOWS = 32
# One lucky window must not set the baseline, yet a slowdown may last nearly nine tenths of the run.
_BEST_QUANTILE = 0.1
# Windows this close to the best are the same speed; their mean is free of the luck in a low quantile.
_PLATEAU = 1.1
# Where only a call site vouches for equal work, a rank this much slower than its peers has another job.
_MAX_UNPROVEN_RATIO = 5
# A mode that comes this often, and at least once in so many bins, would beat against the bins as false stalls.
_HABIT_SEGMENTS, _HABIT_BINS = 16, 3
_HABIT_SHARE = 0.2  # of the ordinary mode's time; less is jitter
_PACE_BITS = 8
_PACE_STEP = 1 + 2.0**-_PACE_BITS


@dataclass
class Baselines:
    """A pace is time per amount of work. A unit is a cluster times MODES, plus the mode where that counts as work."""

    tables: dict[int, Columns]  # per group, by slot (rank, cluster and mode): slot, unit, own_pace, pace
    typical_pace: Floats  # by unit
    clusters: Clusters

    def of(self, group: int, table: Columns) -> Columns:
        """unit, own_pace and pace for rows with rank, key and mode. Paces are nan for what cannot be scored."""
        own = self.tables[group]
        slot = _pair(table, self.clusters) * MODES + table["mode"]
        rows = np.searchsorted(own["slot"], slot).clip(max=length(own) - 1)
        found = take(own, rows, ("unit", "own_pace", "pace"))
        found["pace"][own["slot"][rows] != slot] = np.nan
        return found


def _pair(table: Columns, clusters: Clusters) -> Ints:
    return table["rank"].astype(np.int64) * len(clusters) + clusters.of(table["key"])


def find_baselines(cells: Cells, evidence: Evidence, clusters: Clusters, bins: int, job: Job, team: Team) -> Baselines:
    units = len(clusters) * MODES
    tables = {group: _shares(*cells.of(group), clusters) for group in job.own_groups}
    tables = {group: table for group, table in tables.items() if table}
    usual_share, ranks = across_ranks(team, [(t["unit"], t["regular_share"]) for t in tables.values()], units)
    for group, table in tables.items():
        unit = table["unit"]
        # With no peer to show the same, one long segment is a stall, and only a recurring one is work.
        is_work = (table["share"] <= TOLERANCE * usual_share[unit]) & (
            (ranks[unit] > 1) | (table["count"] >= MIN_SEGMENTS)
        )
        often = (table["regular_share"] > _HABIT_SHARE) & (table["count"] >= max(_HABIT_SEGMENTS, bins / _HABIT_BINS))
        table["habit_pace"] = _habit_paces(table, is_work, often & ~is_work, cells, group, clusters)
        table["unit"] = np.where(is_work, unit, unit - unit % MODES)
        series, own_cells = cells.of(group)
        table = _own_paces(table, series, own_cells, clusters)
        table["running_pace"] = _running_paces(table, series, own_cells, evidence, clusters)
        tables[group] = take(table, table["count"] > 0)

    paces = [(t["unit"][t["counts_once"]], t["own_pace"][t["counts_once"]]) for t in tables.values()]
    proven = np.repeat(clusters.proven, MODES)
    is_comm = np.repeat(clusters.table["category"] == Category.COMM, MODES)
    typical = across_ranks(team, paces, units)[0]
    for table in tables.values():
        own, peers = table["own_pace"], typical[table["unit"]]
        seen = np.where(np.isnan(own), table["median_pace"], own)
        comparable = proven[table["unit"]] | (seen < _MAX_UNPROVEN_RATIO * peers)
        table["pace"] = np.where(comparable & ~(own <= peers * _PACE_STEP), peers, own)
        # Beating its peers for a while does not make a rank slow the rest of the time.
        usual = np.fmax(own, np.fmin(peers, table["median_pace"]))
        # A transfer is quicker while its peer is late, as more of it is done by the time that the peer waits too.
        table["pace"] = np.where(is_comm[table["unit"]] & (usual > table["pace"]) & (own < peers), usual, table["pace"])
        lowered = paces_in_phases(table, peers, clusters, bins)
        table["pace"] = np.fmin(table["pace"], lowered)
        usual = np.where(np.isnan(own), table["pace"], np.fmin(usual, lowered))
        table["own_pace"] = np.where(np.isnan(table["habit_pace"]), usual, table["habit_pace"])
    kept = ("slot", "unit", "own_pace", "pace")
    return Baselines({group: take(table, slice(None), kept) for group, table in tables.items()}, typical, clusters)


def _habit_paces(table: Columns, is_work: Array, habit: Array, cells: Cells, group: int, clusters: Clusters) -> Floats:
    """A longer mode that only this rank has, all the time, is its usual state: it is slow throughout, not now and then.

    Gives each mode of such a rank and cluster a pace of its own, and nan elsewhere.
    """
    if not habit.any():
        return np.full(len(habit), np.nan)
    unit = np.where(is_work | habit, table["unit"], table["unit"] - table["unit"] % MODES)
    paces = _own_paces(table | {"unit": unit}, *cells.of(group), clusters)["own_pace"]
    return np.where(habit.reshape(-1, MODES).any(axis=1).repeat(MODES), paces, np.nan)


def _running_paces(table: Columns, series: Columns, cells: Columns, evidence: Evidence, clusters: Clusters) -> Floats:
    """The paces without the time that the ranks' computation waited for a core."""
    running = 1 - evidence.preempted_share(series["rank"][cells["series"]], cells["bin"])
    if running.min() * _PLATEAU > 1:
        return table["own_pace"]
    direct, least_crowding = (
        _own_paces(table, series, cells | {"time_ns": time_ns}, clusters)["own_pace"]
        for time_ns in (cells["time_ns"] * running, cells["amount"] / running)
    )
    # A bin's share is not each cluster's. The second bound keeps the pace of one that also ran undisturbed.
    return np.maximum(direct, table["own_pace"] / least_crowding)


def _in_order(cells: Columns, series: Ints) -> Columns:
    """The cells under new series numbers, sorted by those and by time."""
    cells = cells | {"series": series[cells["series"]]}
    return take(cells, np.argsort(cells["series"] << 20 | cells["bin"], kind="stable"))


def _shares(series: Columns, cells: Columns, clusters: Clusters) -> Columns:
    if not length(series):
        return {}
    pairs, codes = np.unique(_pair(series, clusters), return_inverse=True)
    cells = _in_order(cells | {"mode": series["mode"][cells["series"]]}, codes)
    share, regular_share, count = (values.ravel() for values in mode_shares(cells, len(pairs)))
    slot = (pairs[:, None] * MODES + np.arange(MODES)).ravel()
    return {
        "slot": slot,
        "unit": slot % (len(clusters) * MODES),
        "share": share,
        "regular_share": regular_share,
        "count": count,
    }


def _own_paces(table: Columns, series: Columns, cells: Columns, clusters: Clusters) -> Columns:
    home = np.arange(length(table)) - table["slot"] % MODES + table["unit"] % MODES  # the row whose pace a row takes
    rows = np.searchsorted(table["slot"], _pair(series, clusters) * MODES + series["mode"])
    codes, homes = group_dense(home[rows], length(table))
    cells = _in_order(cells, codes)
    first = np.flatnonzero(changes(cells["series"]))
    found = np.full((4, length(table)), np.nan)
    found[:, homes] = (
        *sustained_pace(cells, len(homes)),
        sums(cells["series"], cells["time_ns"], len(homes)),
        np.maximum.reduceat(cells["bin"], first) - cells["bin"][first] + 1,
    )
    table = table | dict(zip(("own_pace", "median_pace", "time_ns", "life_bins"), found[:, home], strict=True))
    return table | {"counts_once": (home == np.arange(len(home))) & ~np.isnan(table["own_pace"])}


def sustained_pace(cells: Columns, count: int, quantile: float = _BEST_QUANTILE) -> tuple[Floats, Floats]:
    """Per series, the best sustained pace (nan with too few segments) and that of the median window."""
    series = cells["series"]
    totals = sums(series, cells["count"], count) + 0.01  # shares of a segment may not add up to quite 1
    windows = np.clip(totals // MIN_SEGMENTS, 1, _WINDOWS)
    place = series * _WINDOWS + (progress(series, cells["count"], count) * windows[series]).astype(np.int64)
    window = np.cumsum(changes(place)) - 1
    owner = series[changes(place)]
    segments, amount, time_ns = (sums(window, cells[name], len(owner)) for name in ("count", "amount", "time_ns"))

    full = np.flatnonzero(segments >= (totals / windows / 2)[owner])
    full = full[np.lexsort(((time_ns / amount)[full], owner[full]))]
    owner, amount, time_ns = owner[full], amount[full], time_ns[full]
    sizes = np.bincount(owner, minlength=count)
    places = [np.cumsum(sizes) - sizes + ((sizes - 1) * share).astype(np.int64) for share in (quantile, 0.5)]
    low, median = (time_ns / amount)[places]
    level = (time_ns / amount <= (low * _PLATEAU)[owner]) & (time_ns / amount >= (low / _PLATEAU)[owner])
    best = sums(owner, time_ns * level, count) / sums(owner, amount * level, count)
    return np.where(totals >= MIN_SEGMENTS, best, np.nan), median


def across_ranks(team: Team, values: list[tuple[Ints, Array]], units: int) -> tuple[Floats, Floats]:
    """Per unit, the lower median over the ranks, and their number."""
    tally = Tally(["group", "bin"], ["count"])
    for unit, value in values:
        tally.add({"group": unit, "bin": log_bin(value, _PACE_BITS), "count": np.ones(len(unit), np.int64)})
    histogram = team.add_up(tally)
    return histogram_quantile(histogram, units, 0.5, _PACE_BITS), sums(histogram["group"], histogram["count"], units)
