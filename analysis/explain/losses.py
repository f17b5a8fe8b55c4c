"""Asks the workers in which clusters each suspect lost its time."""

from collections.abc import Sequence

import numpy as np

from ...trace.columns import Columns
from ..base.tables import Tally, group, group_dense, sums, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES
from ..detect.departures import SHORTEST_WINDOW
from ..detect.suspects import Pattern, Suspect
from ..read.job import Job, Nodes
from ..scores.baselines import Baselines
from ..scores.normalize import scored_cells
from .causes import Work

_ISOLATED_MODE = 2  # at least five times as long as its neighbours


def losses_by_cluster(suspects: Sequence[Suspect], cells: Cells, baselines: Baselines, job: Job, team: Team) -> Columns:
    """A table of suspect (its index), cluster, lost_ns, isolated_ns and scant_ns. Worker 0 gives the suspects."""
    suspects = team.share(suspects)[0]
    tally = Tally(["suspect", "cluster"], ["lost_ns", "isolated_ns", "scant_ns"])
    involved = [set(job.group_of[suspect.ranks].tolist()) for suspect in suspects]
    for own_group in baselines.tables.keys() & set().union(*involved):
        table, ranks = scored_cells(cells, baselines, own_group)[1], job.groups[own_group]
        for index, suspect in enumerate(suspects):
            if own_group not in involved[index]:
                continue
            near = (
                (table["category"] == suspect.category)
                & (table["bin"] >= suspect.bins[0])
                & (table["bin"] <= suspect.bins[-1])
            )
            own = take(table, near)
            own = take(
                own, np.isin(ranks, suspect.ranks)[own["rank"] - ranks.start] & np.isin(own["bin"], suspect.bins)
            )
            lost_ns = (
                own["time_ns"] - own["baseline_ns" if suspect.pattern == Pattern.THROUGHOUT else "own_baseline_ns"]
            )
            codes, clusters = group_dense(own["unit"] // MODES, len(baselines.clusters))
            totals = {"lost_ns": lost_ns, "isolated_ns": lost_ns * (own["mode"] >= _ISOLATED_MODE)}
            series, found = group(own["unit"] * job.size + own["rank"])
            segments = sums(series, own["count"], len(found))[series]
            totals["scant_ns"] = lost_ns * (segments < SHORTEST_WINDOW - 0.5)
            totals = {name: sums(codes, values, len(clusters)).astype(np.int64) for name, values in totals.items()}
            tally.add({"suspect": np.full(len(clusters), index), "cluster": clusters} | totals)
    return team.add_up(tally)


def describe_work(losses: Columns, clusters: Clusters, nodes: Nodes) -> Work:
    cluster, lost_ns = losses["cluster"], np.maximum(losses["lost_ns"], 0)
    total_ns = max(int(lost_ns.sum()), 1)
    is_io = clusters.is_io(nodes)[cluster]
    proven, remote, io = (
        float(lost_ns[mask].sum() / total_ns) for mask in (clusters.proven[cluster], clusters.remote[cluster], is_io)
    )
    return Work(proven, remote, io, *(float(losses[name].sum() / total_ns) for name in ("isolated_ns", "scant_ns")))
