"""The time that each rank's work should have taken, per slot: the part of the ledger that only clusters can give.

Time off the core is measured, so it is taken out first. Neither contention nor sleep can then shift a baseline.
"""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Floats, Grid, combine, group, lookup, sums, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES
from ..clusters.owners import Owners, add_to_grid
from ..read.job import Job
from ..segments.category import Category
from ..segments.workloads import FIELDS
from .modes_of_work import across_ranks, find_modes_of_work, slot_of

USUAL_QUANTILE = 0.25  # of a rank's work is at least as fast as its usual pace, so a slowdown may hold most of a run
# A cluster of few segments says little about its own scatter, so two segments with this much are added to it.
_PRIOR_SCATTER, _PRIOR_SEGMENTS = 0.3, 2
_BEHIND = 1.1  # a smaller ratio of two ranks' paces is the luck of their baselines
_FAR_BEHIND = 3  # the order of arrival changes a transfer's time by less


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
    owners = {}
    # The extra time of a longer mode that is not the program's own work counts as a departure.
    for index, modes in find_modes_of_work(cells, clusters, 1, job, team).items():
        series, own_cells = cells.of(index)
        slot = slot_of(series, clusters)
        is_work = modes["is_work"][modes["slot"].searchsorted(slot)]
        owners[index] = _own_paces(slot - series["mode"] * ~is_work, own_cells, units)
    known = [take(table, ~np.isnan(table["pace"]), ("unit", "pace")) for table, _ in owners.values()]
    typical, peers = across_ranks(team, [(table["unit"], table["pace"]) for table in known], units)

    parts = []
    for index, (table, owner) in owners.items():
        table["layer"], table["vouched"] = (
            values[table["unit"] // MODES] for values in (result.layer, vouched(clusters))
        )
        table["peers"] = np.where(peers[table["unit"]] > 1, typical[table["unit"]], np.nan)
        table["pace"] = _with_peers(table)
        table["pace"] = _with_head_starts(table, clusters)
        result.paces[index] = table["pace"][owner]
        parts += _grids(table, owner, cells.of(index)[1], clusters, job.groups[index], slots)
    for layer, rows, part in (part for share in team.collect(parts) for part in share):
        if layer not in result.work:
            result.work[layer] = Work(*np.zeros((4, job.size, slots), np.float32), *np.zeros((2, 3, job.size)))
        for name, values in vars(part).items():
            whole = getattr(result.work[layer], name)
            (whole if whole.dtype == np.float32 else whole.T)[rows.start : rows.stop] = values
    return result


def _own_paces(slot: Ints, cells: Columns, units: int) -> tuple[Columns, Ints]:
    """A row per rank and unit, with its pace and the variance per ns of its time; and each series' row."""
    pairs, owner = np.unique(slot, return_inverse=True)
    table = Owners(cells, owner, len(pairs), off_share=1).paces(USUAL_QUANTILE, with_scatter=True)
    scatter2 = (table["steps"] / 2 + _PRIOR_SEGMENTS * _PRIOR_SCATTER**2) / (table["readings"] + _PRIOR_SEGMENTS)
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


def _with_head_starts(table: Columns, clusters: Clusters) -> Floats:
    """A slow link changes who comes first, so a site's `overlapped` transfers may occur only then, and be their own
    baseline. A head start makes no transfer slower, so the pace of those without one stands in."""
    cluster, paces = table["unit"] // MODES, table["pace"].copy()
    rows = np.flatnonzero((table["layer"] == Layer.COMM) & clusters.remote[cluster] & ~np.isnan(paces))
    fields = {name: clusters.field(Category.COMM, name)[cluster[rows]] for name in FIELDS[Category.COMM]}
    ahead = fields.pop("overlapped") > 0
    if ahead.any() and not ahead.all():
        site = table["rank"][rows], table["unit"][rows] % MODES, clusters.table["node"][cluster[rows]]
        keys = combine(*site, *fields.values())
        found = lookup(keys[~ahead], keys[ahead])
        own, plain = rows[ahead][found >= 0], paces[rows[~ahead][found[found >= 0]]]
        paces[own] = np.where(paces[own] > _FAR_BEHIND * plain, plain, paces[own])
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

    parts, own_ns = [], np.maximum(cells["time_ns"] - cells["off_ns"], 0)
    pace, is_proven = table["pace"][owner], table["vouched"][owner] == 2
    for layer in np.unique(table["layer"][scored]).tolist():
        chosen = scored & (table["layer"] == layer)
        rows = np.where(chosen, table["rank"] - ranks.start, -1)[owner]
        grids = time_ns, expected_ns, variance_ns2, usual_ns = np.zeros((4, len(ranks), slots), np.float32)
        add_to_grid(time_ns, cells, own_ns, rows)
        add_to_grid(expected_ns, cells, cells["amount"], rows, pace)
        add_to_grid(variance_ns2, cells, cells["amount"], rows, pace * table["dispersion_ns"][owner])
        add_to_grid(usual_ns, cells, cells["count"], np.where(is_proven, rows, -1), segment_ns[edge[owner]])
        add_to_grid(usual_ns, cells, cells["amount"], np.where(is_proven, -1, rows), pace)
        shared = take(table, chosen & ~np.isnan(table["peers"]))
        if layer == Layer.COMM:  # within a host, who comes last decides who does the copying
            shared = take(shared, clusters.remote[shared["unit"] // MODES])
        place = (shared["rank"] - ranks.start) * 3 + shared["vouched"]
        totals = [
            sums(place, shared["amount"] * shared[name], 3 * len(ranks)).reshape(-1, 3) for name in ("pace", "peers")
        ]
        parts.append((Layer(layer), ranks, Work(*grids, *totals)))
    return parts
