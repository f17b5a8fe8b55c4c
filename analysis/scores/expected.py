"""The time that each rank's work should have taken, per slot: the part of the ledger that only clusters can give.

Time off the core is measured, so it is taken out first. Neither contention nor sleep can then shift a baseline.
"""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Floats, Grid, changes, combine, group, length, sums, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES, TOLERANCE, mode_shares
from ..read.job import Job
from ..segments.category import Category
from .baselines import MIN_SEGMENTS, across_ranks, sustained_pace

USUAL_QUANTILE = 0.25  # of a rank's work is at least as fast as its usual pace, so a slowdown may hold most of a run
# A cluster of few segments says little about its own scatter, so two segments with this much are added to it.
_PRIOR_SCATTER, _PRIOR_SEGMENTS = 0.3, 2
_BEHIND = 1.1  # a smaller ratio of two ranks' paces is the luck of their baselines


class Layer(IntEnum):
    """The categories, with MPI-IO apart from the messages."""

    CALC = Category.CALC
    COMM = Category.COMM
    ACCL_CALC = Category.ACCL_CALC
    ACCL_MEMCPY = Category.ACCL_MEMCPY
    MPI_IO = len(Category)

    @property
    def category(self) -> Category:
        return Category.COMM if self == Layer.MPI_IO else Category(self)


@dataclass
class Work:
    """One layer's segments that have a baseline. Grids are ranks by slots, and the other arrays are by rank."""

    time_ns: Grid
    expected_ns: Grid  # at the rank's own usual pace
    variance_ns2: Grid  # of the time, from the scatter between each cluster's segments
    usual_ns: Grid  # had each segment done its edge's usual amount of work
    own_ns: Floats  # at its own pace, of the work that its peers do too; a row for each level of `Clusters.vouched`
    peers_ns: Floats  # the same at their pace


@dataclass
class Expectations:
    clusters: Clusters
    layer: Ints  # by cluster
    work: dict[Layer, Work] = field(default_factory=dict)  # on worker 0
    paces: dict[int, Floats] = field(default_factory=dict)  # per group of this worker, by series; nan for none


def layers_of(clusters: Clusters, job: Job) -> Ints:
    return np.where(clusters.is_io(job.nodes), Layer.MPI_IO, clusters.table["category"])


def vouched(clusters: Clusters) -> Ints:
    """By cluster, what says that its segments do equal work: 0 a site or a name, 1 a kernel's geometry, 2 proof."""
    return np.where(clusters.proven, 2, clusters.has_geometry)


def expect(cells: Cells, clusters: Clusters, slots: int, job: Job, team: Team) -> Expectations:
    result, units = Expectations(clusters, layers_of(clusters, job)), len(clusters) * MODES
    shares = {group: _mode_shares(*cells.of(group), clusters) for group in job.own_groups}
    shares = {group: table for group, table in shares.items() if table}
    usual_share, ranks = across_ranks(team, [(t["unit"], t["regular_share"]) for t in shares.values()], units)
    owners = {}
    for index, table in shares.items():
        # A longer mode is work if most ranks have it all through the run. Otherwise its extra time is a departure.
        is_work = table["share"] <= TOLERANCE * usual_share[table["unit"]]
        is_work &= (ranks[table["unit"]] > 1) | (table["count"] >= MIN_SEGMENTS)
        series, own_cells = cells.of(index)
        mode = series["mode"] * is_work[table["of_series"]]
        owners[index] = _own_paces(series["rank"], clusters.of(series["key"]) * MODES + mode, own_cells, units)
    known = [take(table, ~np.isnan(table["pace"]), ("unit", "pace")) for table, _ in owners.values()]
    typical, peers = across_ranks(team, [(table["unit"], table["pace"]) for table in known], units)

    parts = []
    for index, (table, owner) in owners.items():
        table["layer"], table["vouched"] = (
            values[table["unit"] // MODES] for values in (result.layer, vouched(clusters))
        )
        table["peers"] = np.where(peers[table["unit"]] > 1, typical[table["unit"]], np.nan)
        table["pace"] = _with_peers(table)
        result.paces[index] = table["pace"][owner]
        parts += _grids(table, owner, cells.of(index)[1], clusters, job.groups[index], slots)
    for layer, rows, part in (part for share in team.collect(parts) for part in share):
        if layer not in result.work:
            result.work[layer] = Work(*np.zeros((4, job.size, slots), np.float32), *np.zeros((2, 3, job.size)))
        for name, values in vars(part).items():
            whole = getattr(result.work[layer], name)
            (whole if whole.dtype == np.float32 else whole.T)[rows.start : rows.stop] = values
    return result


def _by_owner(cells: Columns, owner: Ints) -> Columns:
    """The cells with `owner` as their series, sorted by that and by time, and without the time off the core."""
    cells = cells | {"series": owner[cells["series"]], "time_ns": np.maximum(cells["time_ns"] - cells["off_ns"], 1)}
    return take(cells, np.argsort(cells["series"] << 20 | cells["bin"], kind="stable"))


def _mode_shares(series: Columns, cells: Columns, clusters: Clusters) -> Columns:
    if not length(series):
        return {}
    pairs, pair = np.unique(
        series["rank"].astype(np.int64) * len(clusters) + clusters.of(series["key"]), return_inverse=True
    )
    cells = _by_owner(cells | {"mode": series["mode"][cells["series"]]}, pair)
    table = dict(
        zip(("share", "regular_share", "count"), (v.ravel() for v in mode_shares(cells, len(pairs))), strict=True)
    )
    unit = (pairs[:, None] % len(clusters) * MODES + np.arange(MODES)).ravel()
    return table | {"unit": unit, "of_series": pair * MODES + series["mode"]}


def _own_paces(rank: Ints, unit: Ints, cells: Columns, units: int) -> tuple[Columns, Ints]:
    """A row per rank and unit, with its pace and the variance per ns of its time; and each series' row."""
    pairs, owner = np.unique(rank.astype(np.int64) * units + unit, return_inverse=True)
    cells = _by_owner(cells, owner)
    cells = take(cells, cells["amount"] > 0)
    row, rows = cells["series"], len(pairs)
    table = {name: sums(row, cells[name], rows) for name in ("count", "amount", "time_ns")}
    table["pace"] = sustained_pace(cells, rows, USUAL_QUANTILE)[0]

    first = changes(row, cells["bin"])
    cell, row = np.cumsum(first) - 1, row[first]
    count, amount, time_ns = (sums(cell, cells[name], len(row)) for name in ("count", "amount", "time_ns"))
    steps = np.diff(np.log(time_ns / amount), prepend=0) ** 2 * ~changes(row)
    # A cell of many segments scatters less than one segment, and the cells of one long segment not at all.
    readings = sums(row, np.minimum(count, 1 / np.maximum(count, 1)), rows)
    scatter2 = (sums(row, steps, rows) / 2 + _PRIOR_SEGMENTS * _PRIOR_SCATTER**2) / (readings + _PRIOR_SEGMENTS)
    table["dispersion_ns"] = scatter2 * table["time_ns"] / np.maximum(table["count"], 1)
    return table | {"rank": pairs // units, "unit": pairs % units}, owner


def _with_peers(table: Columns) -> Floats:
    """A slowdown that covers a whole phase would be that phase's baseline. Where equal work is proven, the peers'
    pace stands in, times the ratio by which the rank is behind them in most of its work."""
    own, peers = table["pace"], table["peers"]
    rows = np.flatnonzero(
        (table["vouched"] == 2) & np.isin(table["layer"], (Layer.CALC, Layer.ACCL_CALC)) & (own / peers > 0)
    )
    if not len(rows):
        return own
    ratio, weight = (own / peers)[rows], (table["amount"] * peers)[rows]
    code = np.unique(table["rank"][rows] * len(Layer) + table["layer"][rows], return_inverse=True)[1]
    order, totals = np.lexsort((ratio, code)), np.bincount(code, weight)
    middle = np.searchsorted(np.cumsum(weight[order]), np.cumsum(totals) - totals / 2)
    usual = np.maximum(ratio[order][np.minimum(middle, len(rows) - 1)], 1)[code]
    paces = own.copy()
    paces[rows] = np.where(ratio > _BEHIND * usual, peers[rows] * usual, own[rows])
    return paces


def _grids(
    table: Columns, owner: Ints, cells: Columns, clusters: Clusters, ranks: range, slots: int
) -> list[tuple[Layer, range, Work]]:
    cluster, scored = table["unit"] // MODES, ~np.isnan(table["pace"])
    table |= {"work_ns": np.nan_to_num(table["amount"] * table["pace"])}
    edge, edges = group(
        combine(table["rank"], table["unit"] % MODES, *(clusters.table[n][cluster] for n in ("node", "previous")))
    )
    segment_ns = sums(edge, table["work_ns"], len(edges)) / np.maximum(
        sums(edge, table["count"] * scored, len(edges)), 1
    )

    parts = []
    for layer in np.unique(table["layer"][scored]).tolist():
        chosen = scored & (table["layer"] == layer)
        own = take(cells, chosen[owner][cells["series"]])
        row = owner[own["series"]]
        place, expected_ns = (table["rank"][row] - ranks.start) * slots + own["bin"], own["amount"] * table["pace"][row]
        amounts = (
            np.maximum(own["time_ns"] - own["off_ns"], 0),
            expected_ns,
            expected_ns * table["dispersion_ns"][row],
            np.where(table["vouched"][row] == 2, own["count"] * segment_ns[edge[row]], expected_ns),
        )
        grids = [sums(place, values, len(ranks) * slots).astype(np.float32).reshape(-1, slots) for values in amounts]
        shared = take(table, chosen & ~np.isnan(table["peers"]))
        if layer == Layer.COMM:  # within a host, who comes last decides who does the copying
            shared = take(shared, clusters.remote[shared["unit"] // MODES])
        place = (shared["rank"] - ranks.start) * 3 + shared["vouched"]
        totals = [
            sums(place, shared["amount"] * shared[name], 3 * len(ranks)).reshape(-1, 3) for name in ("pace", "peers")
        ]
        parts.append((Layer(layer), ranks, Work(*grids, *totals)))
    return parts
