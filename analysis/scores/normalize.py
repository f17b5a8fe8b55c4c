"""Scores the cells against their baselines: per category, rank and bin, the time taken and the time needed."""

from dataclasses import dataclass

import numpy as np

from ...trace.format import Kind
from ..base.tables import Grid, sums
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.modes import MODES
from ..clusters.owners import add_to_grid
from ..read.job import Job
from ..segments.category import Category
from .baselines import Baselines
from .smooth import heat


@dataclass
class Scores:
    covered_ns: int  # of the scored segments, waits included
    heat: Grid


def normalize(cells: Cells, baselines: Baselines, job: Job, team: Team) -> dict[Category, Scores]:
    """On worker 0, the scores of every category that the run has."""
    on_device = (job.nodes.kind >= Kind.KERNEL).any()
    categories = list(Category) if on_device else [Category.CALC, Category.COMM]
    parts = []
    for group in baselines.tables:
        ranks, (series, own) = job.groups[group], cells.of(group)
        series |= baselines.of(group, series)
        category, scored = baselines.clusters.table["category"][series["unit"] // MODES], ~np.isnan(series["pace"])
        rows = np.where(scored, category * len(ranks) + series["rank"] - ranks.start, -1)
        time_ns, baseline_ns = np.zeros((2, len(categories) * len(ranks), cells.axis.bins), np.float32)
        add_to_grid(time_ns, own, own["time_ns"], rows)
        add_to_grid(baseline_ns, own, own["amount"], rows, series["pace"])
        covered_ns = sums(category, series["span_ns"] * scored, len(categories)).astype(np.int64)
        parts.append((ranks, heat(baseline_ns, time_ns).reshape(len(categories), len(ranks), -1), covered_ns))
    parts = [part for share in team.collect(parts) for part in share]
    if team.index:
        return {}
    whole = np.full((len(categories), job.size, cells.axis.bins), np.nan, np.float32)
    for ranks, values, _ in parts:
        whole[:, ranks.start : ranks.stop] = values
    return {c: Scores(sum(int(covered_ns[c]) for *_, covered_ns in parts), whole[c]) for c in categories}
