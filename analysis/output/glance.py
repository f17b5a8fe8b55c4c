"""The findings of the tiles so far, without the tables and heatmaps of a result. A watcher asks for them often."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.tables import Grid
from ..clusters.cluster import make_clusters
from ..clusters.names import ClusterNames
from ..explain.conclusions import judge
from ..explain.run import Run
from ..hangs.overview import Outline
from ..scores.expected import Layer
from ..scores.summaries import Summaries
from ..segments.sweep import Sweep

_SPEED_BINS = 240  # a terminal's width, at the most


@dataclass
class Glance:
    summary: dict[str, Any]  # the keys of summary.json that judge the run, with times since the run's start
    from_s: float
    to_s: float
    slot_s: float
    speeds: Grid  # of computation, by rank and time; nan without evidence


def glance(sweep: Sweep, summaries: Summaries, names: ClusterNames, outline: Outline | None = None) -> Glance:
    """For a worker that is alone. With the outline, which takes longer, the findings are those of an analysis."""
    job, team, from_ns = sweep.job, sweep.team, summaries.from_ns
    summaries.reach(min(sweep.reached_ns, sweep.lifetimes.last_event_ns))
    end_ns = max(min(outline.end_ns if outline else sweep.end_ns, sweep.reached_ns), from_ns)
    ending = outline.ending.as_json(names, from_ns) if outline and outline.ending else None
    clusters = make_clusters(team.add_up(summaries.cell_sums.workloads()), job.nodes, len(summaries.metrics))
    cells = summaries.on_slots(end_ns, outline.hang_ns if outline else None)
    accounts = summaries.ledger.collect(team, job.size, end_ns)
    judged = judge(cells, accounts, clusters, names, summaries.metrics, ending, job, team, from_ns - sweep.start_ns)
    assert judged
    from_s, to_s = (from_ns - sweep.start_ns) / 1e9, (end_ns - sweep.start_ns) / 1e9
    for finding in judged.summary["findings"]:
        for times, key in ((finding, "start_s"), (finding, "end_s"), (finding["terms"], "start_s")):
            times[key] = round(times[key] + from_s, 4)
    return Glance(judged.summary | {"ending": ending}, from_s, to_s, accounts.slots.width_ns / 1e9, _speeds(judged.run))


def _speeds(run: Run) -> Grid:
    """Against the rank's usual pace, or less where it was measured to be held up, as that may be its usual state."""
    edges, terms = np.arange(0, run.slots.bins, -(-run.slots.bins // _SPEED_BINS)), run.terms

    def ratio(part_ns: Grid, whole_ns: Grid) -> Grid:
        part_ns, whole_ns = (np.add.reduceat(grid, edges, axis=1) for grid in (part_ns, whole_ns))
        return part_ns / np.where(whole_ns > 0, whole_ns, np.nan)

    speeds = 1 - np.minimum(ratio(sum(terms.activities.values(), terms.held), terms.present), 1)
    work = terms.work.get(Layer.ACCL_CALC) or terms.work.get(Layer.CALC)
    return np.fmin(speeds, ratio(work.expected_ns, work.time_ns)) if work else speeds
