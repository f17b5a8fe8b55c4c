"""The stretches in which a rank's calls were lost or thinned. Nobody knows how long its peers waited for it there."""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.definitions import MAX_TIME_NS
from ...trace.format import Kind, Role
from ..base.tables import concat, length, take
from ..base.team import Team
from ..read.blocks import Block
from ..read.clocks import Corrections
from ..read.job import Job


class Holes:
    """In each tile: `observe` every block, `share`, and then ask for each block's `calls_beside`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._own: list[Columns] = []
        self._edges_ns: tuple[Ints, Ints] | None = None  # by rank, of its holes in this tile

    def observe(self, block: Block) -> None:
        if Kind.LOST in self._job.nodes.kinds:
            lost = (self._job.nodes.kind == Kind.LOST)[block.calls["node"]]
            self._own.append(take(block.calls, lost, ("rank", "enter_ns", "exit_ns")))

    def share(self, team: Team, corrections: Corrections, thinned_ns: Ints) -> None:
        """`thinned_ns` is by rank."""
        holes = concat(team.share(concat(self._own))) if Kind.LOST in self._job.nodes.kinds else {}
        self._own, self._edges_ns = [], None
        if length(holes) or thinned_ns.min() < MAX_TIME_NS:
            self._edges_ns = thinned_ns, np.where(thinned_ns < MAX_TIME_NS, MAX_TIME_NS, -MAX_TIME_NS)
        if length(holes) and self._edges_ns:
            for edge_ns, pick, name in zip(
                self._edges_ns, (np.minimum, np.maximum), ("enter_ns", "exit_ns"), strict=True
            ):
                pick.at(edge_ns, holes["rank"], holes[name] + corrections.at(holes["rank"], holes[name]))

    def calls_beside(self, calls: Columns, transfers: Columns) -> Ints:
        """The calls that ended a transfer while one of its peers was in a hole."""
        if self._edges_ns is None:
            return np.empty(0, np.int64)
        (from_ns, to_ns), role, peer = self._edges_ns, transfers["role"], transfers["peer"]
        enter_ns, exit_ns = (calls[name][transfers["call"]] for name in ("enter_ns", "exit_ns"))
        message = (role <= Role.RECEIVE) & (peer >= 0)
        message &= (exit_ns >= from_ns.take(peer, mode="clip")) & (enter_ns <= to_ns.take(peer, mode="clip"))
        collective = (role == Role.COLLECTIVE) & (exit_ns >= from_ns.min()) & (enter_ns <= to_ns.max())
        return transfers["call"][message | collective]
