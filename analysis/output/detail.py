"""The detail files, with every scored segment. Each worker writes a part per rank, and worker 0 joins them."""

import shutil
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np

from ...trace.columns import Columns
from ..base.bins import Axis
from ..base.scratch import Scratch
from ..base.tables import changes, take
from ..base.team import Team
from ..clusters.series import Series
from ..scores.baselines import Baselines
from ..scores.summaries import Summaries
from ..segments.category import Category
from ..segments.summed import scored_in_windows
from ..segments.sweep import Sweep
from ..segments.workloads import with_workloads

_SMALLEST = 0.0001


def write_detail_parts(directory: Path, summaries: Summaries, baselines: Baselines, axis: Axis, team: Team) -> None:
    """Only now are the baselines known, so this takes a second pass."""
    job, options = summaries.job, summaries.options
    series: dict[int, Series] = defaultdict(lambda: Series(job.nodes))
    with closing(Scratch()) as scratch:
        for tile in Sweep(job, team, scratch, options.span).tiles(groups=baselines.tables):
            work = with_workloads(tile.segments, tile.block, job, summaries.metrics, options.async_comm)
            works = [work]
            if tile.window:
                scored = scored_in_windows(tile.window.segments, job)
                works.append(with_workloads(scored, tile.window.block, job, summaries.metrics, options.async_comm))
            for category, table in (pair for work in works for pair in work.items()):
                labelled = series[tile.group].label(table, category)
                own = take(table | {"series": labelled.series, "mode": labelled.mode}, labelled.series >= 0)
                own["key"] = series[tile.group].fields["key"][own["series"]]
                own = take(own, np.isin(own["key"], baselines.clusters.keys))
                pace = baselines.of(tile.group, own)["pace"]
                own["value"] = pace * own.get("amount", 1) / np.maximum(own["end_ns"] - own["from_ns"], 1)
                _append(directory, category, own, axis)


def _append(directory: Path, category: Category, table: Columns, axis: Axis) -> None:
    import pandas as pd  # slow, and workers need it for nothing else

    rows = np.lexsort((table["start_ns"], table["rank"]))
    rows = rows[~np.isnan(table["value"][rows])]
    for own in filter(len, np.split(rows, np.flatnonzero(changes(table["rank"][rows])))):
        triples = {name: table[name][own] - axis.start_ns for name in ("start_ns", "end_ns")}
        triples["value"] = np.clip(table["value"][own], _SMALLEST, 1).round(4)
        text = pd.DataFrame(triples).to_csv(header=False, index=False, lineterminator=",")
        with open(directory / f"{category.label}.{table['rank'][own[0]]}.part", "a") as part:
            part.write("," + text[:-1])


def join_detail_parts(directory: Path, category: str, ranks: int) -> None:
    with open(directory / f"{category}.csv", "wb") as whole:
        for rank in range(ranks):
            whole.write(str(rank).encode())
            path = directory / f"{category}.{rank}.part"
            if path.exists():
                with open(path, "rb") as part:
                    shutil.copyfileobj(part, whole)
                path.unlink()
            whole.write(b"\n")
