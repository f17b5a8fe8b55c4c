"""Scores the cells against their baselines: per category, rank and bin, the time taken and the time needed."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Columns
from ...trace.format import Kind
from ..base.bins import Axis
from ..base.tables import Grid, length, sums, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.modes import MODES
from ..read.job import Job
from ..segments.category import Category
from .baselines import Baselines


@dataclass
class Scores:
    covered_ns: int  # of the scored segments, waits included
    time_ns: Grid
    baseline_ns: Grid
    own_baseline_ns: Grid  # from the rank's own past, however slow that was
    parts: tuple["Scores", ...] = ()  # of communication with file I/O: the messages, and the files


def scored_cells(cells: Cells, baselines: Baselines, group: int) -> tuple[Columns, Columns]:
    """The series that have a baseline, and their cells with rank, unit, category, mode and both baselines."""
    series, table = cells.of(group)
    series |= baselines.of(group, series)
    series["category"] = baselines.clusters.table["category"][series["unit"] // MODES]
    has_baseline = ~np.isnan(series["pace"])
    table = take(table, has_baseline[table["series"]])
    table |= take(series, table["series"], ("rank", "unit", "category", "mode"))
    table["baseline_ns"] = table["amount"] * series["pace"][table["series"]]
    table["own_baseline_ns"] = table["amount"] * series["own_pace"][table["series"]]
    return take(series, has_baseline), table


def normalize(cells: Cells, baselines: Baselines, axis: Axis, job: Job, team: Team) -> dict[Category, Scores]:
    """On worker 0, the scores of every category that the run has."""
    on_device = (job.nodes.kind >= Kind.KERNEL).any()
    categories = list(Category) if on_device else [Category.CALC, Category.COMM]
    names = ("time_ns", "baseline_ns", "own_baseline_ns")
    is_io = baselines.clusters.is_io(job.nodes)
    layers = len(categories) + int(is_io.any())  # file I/O is the last
    parts = []
    for group in baselines.tables:
        ranks = job.groups[group]
        series, table = scored_cells(cells, baselines, group)
        shape = (layers, len(ranks), axis.bins)
        layer = np.where(is_io[table["unit"] // MODES], layers - 1, table["category"])
        place = (layer * len(ranks) + (table["rank"] - ranks.start)) * axis.bins + table["bin"]
        grids = [sums(place, table[name], int(np.prod(shape))).astype(np.float32).reshape(shape) for name in names]
        covered_ns = sums(series["category"], series["span_ns"], len(categories)).astype(np.int64)
        if length(table):
            parts.append((ranks, grids, covered_ns))
    parts = [part for share in team.collect(parts) for part in share]
    if team.index:
        return {}
    whole = np.zeros((len(names), layers, job.size, axis.bins), np.float32)
    for ranks, grids, _ in parts:
        whole[:, :, ranks.start : ranks.stop] = grids
    scores = {c: Scores(sum(int(part[2][c]) for part in parts), *whole[:, c]) for c in categories}
    if is_io.any():
        comm, files = whole[:, Category.COMM], whole[:, -1]
        scores[Category.COMM].parts = Scores(0, *comm.copy()), Scores(0, *files)
        comm += files
    return scores
