"""The findings of the tiles so far, without the tables and heatmaps of a result. A watcher asks for them often."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.tables import Grid
from ..clusters.cluster import make_clusters
from ..clusters.names import ClusterNames
from ..detect.terms import PAUSES
from ..explain.conclusions import judge
from ..explain.run import Run
from ..hangs.overview import Outline
from ..scores.baselines import find_baselines
from ..scores.gathered import gather
from ..scores.normalize import Scores, normalize
from ..scores.summaries import Summaries
from ..segments.category import Category
from ..segments.sweep import Sweep

_SPEED_BINS = 240  # a terminal's width, at the most


@dataclass
class Glance:
    summary: dict[str, Any]  # the keys of summary.json that judge the run, with times since the run's start
    from_s: float
    to_s: float
    slot_s: float
    speeds: Grid  # of computation, by rank and time; nan without evidence


def glance(
    sweep: Sweep, summaries: Summaries, names: ClusterNames, outline: Outline | None = None, with_speeds: bool = False
) -> Glance:
    """For a worker that is alone. With the outline, which takes longer, the findings are those of an analysis."""
    job, team, from_ns = sweep.job, sweep.team, summaries.from_ns
    summaries.reach(min(sweep.reached_ns, sweep.lifetimes.last_event_ns))
    end_ns = max(min(outline.end_ns if outline else sweep.end_ns, sweep.reached_ns), from_ns)
    ending = outline.ending.as_json(names, from_ns) if outline and outline.ending else None
    clusters = make_clusters(team.add_up(summaries.cell_sums.workloads()), job.nodes, len(summaries.metrics))
    cells = summaries.on_slots(end_ns, outline.hang_ns if outline else None)
    stuck_ns = outline.stuck_ns(job.size) if outline else None
    gathered = gather(summaries, cells, clusters, team, running=not outline)
    assert gathered
    judged = judge(gathered, names, ending, from_ns - sweep.start_ns, stuck_ns)
    from_s, to_s = (from_ns - sweep.start_ns) / 1e9, (end_ns - sweep.start_ns) / 1e9
    for finding in judged.summary["findings"] + judged.summary["minor_findings"]:
        for times, key in ((finding, "start_s"), (finding, "end_s"), (finding["terms"], "start_s")):
            times[key] = round(times[key] + from_s, 4)
    slot_s, speeds = cells.axis.width_ns / 1e9, np.empty((0, 0))
    if with_speeds:
        speeds = _speeds(judged.run, normalize(cells, find_baselines(cells, clusters, job, team), job, team))
    return Glance(judged.summary | {"ending": ending}, from_s, to_s, slot_s, speeds)


def _speeds(run: Run, scores: dict[Category, Scores]) -> Grid:
    """The heat of the ranks' main work, or less where they were measured to pause, as that may be their usual state."""
    edges, terms = np.arange(0, run.slots.bins, -(-run.slots.bins // _SPEED_BINS)), run.terms

    def ratio(part: Grid, whole: Grid) -> Grid:
        part, whole = (np.add.reduceat(grid, edges, axis=1, dtype=float) for grid in (part, whole))
        return part / np.where(whole > 0, whole, np.nan)

    paused = sum((terms.of_host[term] for term in PAUSES if term in terms.of_host), np.zeros_like(terms.present))
    speeds = 1 - ratio(paused, terms.present).clip(max=1)
    work = scores.get(Category.ACCL_CALC) or scores.get(Category.CALC)
    return np.fmin(speeds, ratio(np.nan_to_num(work.heat), ~np.isnan(work.heat))) if work else speeds
