"""A trace as a Python object."""

import math
import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from .analysis.attempts.whole_job import analyze_job
from .analysis.base.options import DEFAULT_METRIC, Options, Span
from .analysis.base.scratch import Scratch
from .analysis.base.tables import concat, length, take
from .analysis.base.team import Team
from .analysis.hangs.overview import Overview
from .analysis.output.result import Result
from .analysis.read.job import open_job
from .analysis.read.names import Names
from .analysis.segments.category import Category
from .analysis.segments.graph import build_graph
from .analysis.segments.sweep import Sweep, Tile
from .analysis.segments.usage import sampled_spans, usage
from .trace.columns import Columns

_OWN_COLUMNS = ("rank", "thread", "start_ns", "end_ns", "node", "previous")
_OPTIONAL_COLUMNS = {"bytes": 0, "late_rank": -1, "delay_ns": 0, "stream_wait_ns": 0}
_COLUMNS = (*_OWN_COLUMNS, *_OPTIONAL_COLUMNS, "wait_ns", "category", "in_window")


def _rows(tile: Tile, category: Category, wanted: np.ndarray, in_window: bool) -> Columns:
    table = take(tile.segments[category], wanted[tile.segments[category]["rank"]])
    columns = take(table, slice(None), _OWN_COLUMNS)
    columns |= {name: table.get(name, np.full(length(table), default)) for name, default in _OPTIONAL_COLUMNS.items()}
    columns["wait_ns"] = np.maximum(table.get("ready_ns", table["start_ns"]) - table["start_ns"], 0)
    return columns | {
        "category": np.full(length(table), category.value),
        "in_window": np.full(length(table), in_window),
    }


class Trace:
    """One run in a trace directory. Made by `gvarp.open_trace`, it stays as it was then."""

    def __init__(self, path: str | os.PathLike[str], run: str | None = None) -> None:
        self._job, self._wanted = open_job(Path(path), run, Team()), run

    @property
    def run(self) -> str:
        return self._job.run.id

    @property
    def hosts(self) -> list[str]:
        """By rank; empty for a rank without a file."""
        return list(self._job.hosts)

    def segments(self, *, ranks: Iterable[int] | None = None) -> pd.DataFrame:
        """A row per interval, by rank and time, all in memory. docs/results.md lists the columns.

        Once a rank is thinned, it has only the rows that are `in_window`.
        """
        job, names = self._job, Names(self._job.nodes)
        wanted = np.isin(np.arange(job.size), range(job.size) if ranks is None else list(ranks))
        tables, spans = [dict.fromkeys(_COLUMNS, np.empty(0, np.int64))], []
        with closing(Scratch()) as scratch:
            for tile in Sweep(job, Team(), scratch).tiles(groups=set(job.group_of[wanted].tolist())):
                for part in tile.with_window():
                    tables += [_rows(part, category, wanted, part is not tile) for category in Category]
                    sampled = sampled_spans(part.block)
                    spans.append(take(sampled, wanted[sampled["rank"]]))
        table = concat(tables)
        used = usage(table, concat(spans))
        table |= used
        result = pd.DataFrame(take(table, np.lexsort([table[n] for n in ("thread", "category", "start_ns", "rank")])))
        result = result.astype(dict.fromkeys(used, "Int64") | {"in_window": "bool"})
        result["category"] = pd.Categorical.from_codes(result["category"], pd.Index([c.label for c in Category]))
        nodes = range(len(self._job.nodes))
        result["name"] = pd.Categorical([names.name(node) for node in nodes])[result["node"].to_numpy()]
        result["site"] = pd.Categorical([names.site(node) for node in nodes])[result["node"].to_numpy()]
        result["node"] = pd.Categorical.from_codes(result["node"], pd.Index([f"n{node}" for node in nodes]))
        result["previous"] = pd.Categorical.from_codes(
            result["previous"] - 1, pd.Index([f"n{node}" for node in nodes[1:]])
        )
        return result

    def graph(self) -> nx.MultiDiGraph:
        """The state transition graph, as in astg.graphml."""
        with closing(Scratch()) as scratch:
            overview = Overview(Sweep(self._job, Team(), scratch))
            for tile in overview.sweep.tiles():
                overview.add(tile)
        return build_graph(overview.totals(), Names(self._job.nodes))

    def analyze(
        self,
        *,
        resolution_ms: int | None = None,
        from_s: float = 0,
        to_s: float = math.inf,
        reference_metric: str = DEFAULT_METRIC,
        added_metrics: Iterable[str] = (),
        async_comm: bool = True,
        step: str | None = None,
    ) -> Result:
        """What `variance_analysis` finds, in this process and without writing files. Unless a `run` was
        named, that takes in the earlier attempts of a restarted job."""
        options = Options(
            self._wanted,
            resolution_ms,
            reference_metric,
            tuple(added_metrics),
            async_comm,
            Span(from_s, to_s),
            step=step,
        )
        result = analyze_job(self._job, options, Team())
        assert result
        return result
