"""A trace as a Python object."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from .analysis import pipeline
from .analysis.base.options import DEFAULT_METRIC, Options
from .analysis.base.scratch import Scratch
from .analysis.base.tables import length
from .analysis.base.team import Team
from .analysis.clusters.survey import Survey
from .analysis.output.result import Result
from .analysis.read.job import open_job
from .analysis.read.names import Names
from .analysis.segments.graph import build_graph

_OPTIONAL_COLUMNS = {"bytes": 0, "late_rank": -1, "delay_ns": 0}


class Trace:
    """One run in a trace directory. Made by `gvarp.open_trace`."""

    def __init__(self, path: str | os.PathLike[str], run: str | None = None) -> None:
        self._path, self._wanted = Path(path), run
        self._job = open_job(self._path, run, Team())

    @property
    def run(self) -> str:
        return self._job.run.id

    @property
    def hosts(self) -> list[str]:
        """By rank; empty for a rank without a file."""
        return list(self._job.hosts)

    def segments(self, *, ranks: Iterable[int] | None = None) -> pd.DataFrame:
        """A row per interval, by rank and time, all in memory. docs/python.md lists the columns."""
        wanted = np.arange(self._job.size) if ranks is None else list(ranks)
        names = Names(self._job.nodes)
        frames = []
        with closing(Scratch()) as scratch:
            for *_, segments in Survey(self._job, Team(), scratch).segments():
                for category, table in segments.items():
                    columns = {
                        name: table[name] for name in ("rank", "thread", "start_ns", "end_ns", "node", "previous")
                    }
                    for name, default in _OPTIONAL_COLUMNS.items():
                        columns[name] = table.get(name, np.full(length(table), default))
                    columns["wait_ns"] = np.maximum(table.get("ready_ns", table["start_ns"]) - table["start_ns"], 0)
                    frame = pd.DataFrame(columns).assign(category=category.label)
                    frames.append(frame[frame["rank"].isin(wanted)])
        result = pd.concat(frames).sort_values(["rank", "start_ns"], kind="stable", ignore_index=True)
        nodes = range(len(self._job.nodes))
        result["name"] = pd.Categorical([names.name(node) for node in nodes])[result["node"].to_numpy()]
        result["site"] = pd.Categorical([names.site(node) for node in nodes])[result["node"].to_numpy()]
        result["node"] = pd.Categorical.from_codes(result["node"], pd.Index([f"n{node}" for node in nodes]))
        result["previous"] = pd.Categorical.from_codes(
            result["previous"] - 1, pd.Index([f"n{node}" for node in nodes[1:]])
        )
        return result.astype({"category": "category"})

    def graph(self) -> nx.MultiDiGraph:
        """The state transition graph, as in astg.graphml."""
        with closing(Scratch()) as scratch:
            return build_graph(Survey(self._job, Team(), scratch).totals, Names(self._job.nodes))

    def analyze(
        self,
        *,
        resolution_ms: int = 100,
        reference_metric: str = DEFAULT_METRIC,
        added_metrics: Iterable[str] = (),
        async_comm: bool = True,
    ) -> Result:
        """What `variance_analysis` finds, in this process and without writing files."""
        options = Options(self._wanted, resolution_ms, reference_metric, tuple(added_metrics), async_comm)
        result = pipeline.analyze(self._path, options, Team())
        assert result
        return result
