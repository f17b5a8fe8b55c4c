"""Whether an unfinished job hangs, and who keeps the others waiting."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ...trace.format import Kind
from ..read.job import Job
from ..read.liveness import Life
from .chains import Shape, chain_ends, culprits_of
from .collectives import Counts, stuck_collectives
from .falls import Way
from .first_failure import first_failure
from .mismatch import Mismatch
from .places import STUCK_NS, Doing, Position, State

_S = 10**9
# A job hangs once it has stood still this many times as long as its loop ever did before.
_LONGER_THAN_USUAL = 2
# How long the rank that the others wait for may compute: while it can still finish, and in a job that is over.
_COMPUTING_NS, _COMPUTED_NS = 30 * _S, 5 * _S
# Reading input, compiling and writing a checkpoint have no pace to be held against, and take minutes.
_LONG_PHASE_NS = 900 * _S
# A living job's first phase may also sleep, for a download or a helper process, and its files may lag.
_UNEXPLAINED_NS = 120 * _S
_TEARDOWN_NS = 10 * _S
_MAX_COLLECTIVES = 64


class Diagnosis:
    """`positions` are on the common time axis."""

    def __init__(
        self, job: Job, positions: dict[int, Position], counts: Counts, find_mismatch: Callable[[], Mismatch | None]
    ) -> None:
        self.job, self.positions = job, positions
        self.largest_sent: dict[int, int] = {}  # by node, of the messages that were delivered
        seen = [p for p in positions.values() if p.state != State.NO_CALL]
        self.alive_ns, self.progress_ns = max(p.alive_ns for p in seen), max(p.progress_ns for p in seen)
        self.still_ns = self.alive_ns - max([self.progress_ns, *(p.since_ns for p in seen if p.waiting)])
        self.running = any(p.life == Life.RUNNING for p in seen)
        self.over = all(p.life == Life.GONE for p in seen)
        self.dumped = any(p.dumped for p in seen)
        self.in_loop = any(p.in_loop for p in seen)
        self._usual_ns, self._slept_ns = max(p.usual_ns for p in seen), max(p.slept_ns for p in seen)

        collectives = stuck_collectives(positions, counts, job)
        stuck = [p for p in seen if p.stuck]
        self.ends = chain_ends(positions, collectives, self.progress_ns) if stuck else []
        self.failure = None if self.dumped else first_failure(positions, job)
        self.mismatch = find_mismatch() if self._may_mismatch() else None
        self.stuck_in_mismatch = bool(self.mismatch and self.mismatch.holds_all) and any(
            end.shape == Shape.TOGETHER for end in self.ends
        )
        circle = self.stuck_in_mismatch or any(end.shape == Shape.DEADLOCK for end in self.ends)
        self.hung = bool(stuck) and (self.dumped or self.still_ns >= (STUCK_NS if circle else self._patience_ns(stuck)))
        self.failure_leads = self._failure_leads()
        # The others wait for a failed rank until the launcher has ended them.
        self.hung &= not self.failure_leads or self.still_ns >= _TEARDOWN_NS
        self.deadlock = self.hung and circle
        self.waited_for = culprits_of(self.ends, positions)
        if self.mismatch and self.stuck_in_mismatch:
            self.waited_for = self.mismatch.odd_ranks
        self.culprits = self.waited_for if self.hung else []
        blamed = set(self.waited_for)
        # The collective that lacks the culprits comes first, and one that lacks nobody last.
        collectives.sort(
            key=lambda c: (
                np.mean([rank not in blamed for rank in c.absent] or 2),
                blamed.isdisjoint(c.inside),
                -len(c.members),
                c.inside,
            )
        )
        self.collectives = collectives[:_MAX_COLLECTIVES]

    def _may_mismatch(self) -> bool:
        """Whether the trouble began in communication: a call failed, or ranks are stuck and nobody else is to blame."""
        if self.failure and self.failure.fall.way not in (Way.TOLD, Way.FINISHED):
            return self.failure.fall.way == Way.IN_CALL or bool(self.failure.fall.node)
        return any(end.shape != Shape.BLIND and self.positions[end.ranks[0]].stuck for end in self.ends)

    def _failure_leads(self) -> bool:
        """Whether a failure is the news, and not just what put an end to a hang: a timeout, or a signal."""
        if not self.failure or not self.hung:
            return bool(self.failure)
        fall = self.failure.fall
        return fall.way in (Way.OWN, Way.SILENT) or (
            fall.way != Way.FINISHED and fall.time_ns < self.alive_ns - self.still_ns + STUCK_NS
        )

    def _patience_ns(self, stuck: list[Position]) -> int:
        """How long the job may stand still before that is a hang. It depends on what the ranks at the ends do."""
        last = [None if shape == Shape.BLIND else self.positions[rank] for shape, ranks in self.ends for rank in ranks]
        return max(map(self._allowed_ns, last or stuck))

    def _allowed_ns(self, position: Position | None) -> int:
        usual_ns = max(STUCK_NS, _LONGER_THAN_USUAL * self._usual_ns)
        unexplained_ns = usual_ns if self.over else max(usual_ns, _UNEXPLAINED_NS)
        if position is None:
            return unexplained_ns
        nodes = self.job.nodes
        in_call = position.state == State.IN_CALL
        if position.doing == Doing.IN_FILES or (in_call and nodes.kind[position.node] == Kind.IO):
            return max(usual_ns, _LONG_PHASE_NS)
        if self.is_silent(position) or position.state in (State.ENDED, State.NO_CALL):
            return max(STUCK_NS, _LONGER_THAN_USUAL * self._slept_ns)
        if position.waiting and not position.stuck:
            return 2 * STUCK_NS  # its last status is a little older than the others'; by then it is stuck, or silent
        on_device = in_call and nodes.calls_device[position.node] and not position.entries and not position.peers
        if position.doing == Doing.COMPUTING or on_device:
            return max(usual_ns, _LONG_PHASE_NS if not self.in_loop else _COMPUTED_NS if self.over else _COMPUTING_NS)
        if not self.in_loop:
            return unexplained_ns
        # That an earlier step computed for long is no reason to sleep for long.
        return max(STUCK_NS, _LONGER_THAN_USUAL * self._slept_ns) if position.doing == Doing.ASLEEP else usual_ns

    @property
    def cannot_go_on(self) -> bool:
        """Whether it is a deadlock that no other thread of its ranks could break."""
        ranks = (rank for end in self.ends if end.shape == Shape.DEADLOCK for rank in end.ranks)
        return self.deadlock and not any(self.positions[rank].has_free_thread for rank in ranks)

    def is_silent(self, position: Position) -> bool:
        """Whether its file stopped while the others went on, as when a process is stopped, killed or cut off."""
        watched = position.state not in (State.ENDED, State.NO_CALL, State.UNKNOWN) and not position.dumped
        return watched and not position.stuck and self.alive_ns - position.alive_ns >= STUCK_NS

    def places(self) -> list[list[Position]]:
        """Ranks that are at the same place. The culprits come first, then the rarest places: that is where to look."""
        groups, blamed = defaultdict(list), set(self.culprits)
        for _, p in sorted(self.positions.items()):
            # A rank that computes is somewhere else at every look.
            stack = p.stack if p.doing != Doing.COMPUTING or p.rank in blamed else ()
            groups[p.state, p.node, p.doing, stack, self.is_silent(p), p.rank in blamed].append(p)
        return sorted(groups.values(), key=lambda g: (g[0].rank not in blamed, len(g), g[0].waiting, g[0].rank))
