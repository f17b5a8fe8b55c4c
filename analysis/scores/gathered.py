"""Brings what the detector needs of all workers' summaries to worker 0."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..base.memory import return_freed_memory
from ..base.tables import Grid
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..stacks.profile import Profile
from .ledger import Accounts
from .passes import Passes
from .peers import shared_work_ns
from .questions import ClusterSums
from .summaries import Summaries

if TYPE_CHECKING:
    from ..network.links import Links


@dataclass
class Gathered:
    summaries: Summaries  # worker 0's own
    running: bool  # more tiles may follow
    book: Accounts
    passes: dict[tuple[int, int], list[Passes]]  # by rank and thread
    profile: Profile
    links: Links
    shared_ns: Grid
    sums: ClusterSums


def gather(
    summaries: Summaries, cells: Cells, clusters: Clusters, team: Team, running: bool = False
) -> Gathered | None:
    """The cells are on the ledger's slots. The other workers get None, once worker 0 has finished `sums.asking`."""
    job = summaries.job
    book = summaries.ledger.collect(team, job.size, cells.axis.end_ns, keep=running)
    passes = summaries.clock.collect(team)
    profile, links = summaries.stacks.collect(team, with_lines=not running), summaries.traffic.collect(team)
    shared_ns, sums = shared_work_ns(cells, clusters, job, team), ClusterSums(cells, clusters, job, team)
    return_freed_memory()
    if not profile or not links:
        sums.answer_until_done()
        return None
    return Gathered(summaries, running, book, passes, profile, links, shared_ns, sums)
