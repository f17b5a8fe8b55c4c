"""Worker 0 explains the run, and asks the workers that hold the cells how the clusters of some ranks fared."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Floats, concat, sums, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..read.job import Job

_SAMPLED_RANKS = 8
_SUMS = ("count", "amount", "time_ns", "off_ns")


class ClusterSums:
    def __init__(self, cells: Cells, clusters: Clusters, job: Job, team: Team) -> None:
        self._cells_of, self.clusters, self._job, self._team = lru_cache(2)(cells.of), clusters, job, team

    def ask(self, ranks: Ints, weights: Floats) -> Columns:
        """By cluster, the mean over a sample of the ranks of count, amount, time_ns and off_ns, with a weight for each
        slot. `long_ns` is the time in segments that are several times as long as their neighbours."""
        ranks = ranks[:: -(-len(ranks) // _SAMPLED_RANKS) or 1]
        found = self._answer(*self._team.share((ranks, weights))[0])
        size, count = len(self.clusters), max(len(ranks), 1)
        return {name: sums(found["cluster"], found[name], size) / count for name in (*_SUMS, "long_ns")}

    def answer_until_done(self) -> None:
        """For the other workers."""
        while question := self._team.share(None)[0]:
            self._answer(*question)

    @contextmanager
    def asking(self) -> Iterator[None]:
        yield
        self._team.share(None)

    def _answer(self, ranks: Ints, weights: Floats) -> Columns:
        parts = [{"cluster": np.empty(0, np.int64)} | dict.fromkeys((*_SUMS, "long_ns"), np.empty(0))]
        for group in np.intersect1d(self._job.group_of[ranks], self._job.own_groups).tolist():
            series, cells = self._cells_of(group)
            if len(cells["series"]):
                cells = take(cells, np.isin(series["rank"], ranks)[cells["series"]])
                row, count = cells["series"], len(series["key"])
                part: Columns = {name: sums(row, cells[name] * weights[cells["bin"]], count) for name in _SUMS}
                part |= {"cluster": self.clusters.of(series["key"]), "long_ns": part["time_ns"] * (series["mode"] > 1)}
                parts.append(take(part, part["time_ns"] > 0))
        return concat([part for share in self._team.collect(parts) for part in share] or parts)
