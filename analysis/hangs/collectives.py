"""The collectives that ranks are stuck in, and which members each of them lacks."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...trace.definitions import Comm
from ..read.job import Job
from .places import Position, State

Counts = Mapping[tuple[int, int], int]  # by rank and communicator key, the collectives that were entered
_Callers = dict[int, list[int]]  # ranks, by the node that they called
_Key = tuple[int | None, int | None]  # of a communicator, and the collective's ordinal on it
_SYNCHRONIZING = re.compile("(?<!neighbor_)all_?(reduce|gather|to_?all)|reduce_?scatter|barrier", re.IGNORECASE)


class Stuck(NamedTuple):
    """One collective that ranks have waited in for a while."""

    comm: Comm | None  # None for MPI_Init
    ordinal: int | None
    members: Sequence[int]
    waiting: _Callers  # the most common call first
    absent: list[int]
    behind: list[int]  # members that have issued it, but are stuck in an earlier operation
    unknown: list[int]  # members whose traces cannot tell
    mismatched: bool  # its members called different collectives

    @property
    def inside(self) -> list[int]:
        return sorted(rank for ranks in self.waiting.values() for rank in ranks)


def stuck_collectives(positions: Mapping[int, Position], counts: Counts, job: Job) -> list[Stuck]:
    entered = dict(counts)
    queued: dict[_Key, set[int]] = defaultdict(set)
    for position in positions.values():
        for comm, ordinal, _ in position.entries:
            if comm and ordinal is not None:
                entered[position.rank, comm.key] = max(entered.get((position.rank, comm.key), 0), ordinal + 1)
        for comm, ordinal, _ in position.queued:
            queued[comm.key if comm else None, ordinal].add(position.rank)
    comms = {entry.comm.key: entry.comm for p in positions.values() for entry in p.entries if entry.comm}
    found = [
        _judge(None if key is None else comms[key], ordinal, callers, queued[key, ordinal], positions, entered, job)
        for (key, ordinal), callers in _callers(positions).items()
    ]
    return _without_repeats(found)


def _callers(positions: Mapping[int, Position]) -> dict[_Key, _Callers]:
    """The collectives that some rank is stuck in, with all ranks that are in them."""
    entries = [(p, e.comm.key if e.comm else None, e.ordinal, e.node) for p in positions.values() for e in p.entries]
    # A rank whose count is lost is taken to be where those are that made the same call.
    ordinals = {(key, node): ordinal for _, key, ordinal, node in entries if ordinal is not None}
    found: dict[_Key, _Callers] = defaultdict(lambda: defaultdict(list))
    lasting = set()
    for position, key, ordinal, node in entries:
        collective = key, ordinals.get((key, node)) if ordinal is None else ordinal
        found[collective][node].append(position.rank)
        if position.stuck:
            lasting.add(collective)
    return {
        collective: dict(sorted(callers.items(), key=lambda call: -len(call[1])))
        for collective, callers in found.items()
        if collective in lasting
    }


def _members(comm: Comm | None, job: Job) -> Sequence[int]:
    if comm is None or (not comm.members and comm.size == job.size):
        return range(job.size)
    listed = job.members[comm.key].tolist() if comm.place >= 0 else comm.ranks()
    return sorted({rank for rank in listed if 0 <= rank < job.size})


def _judge(
    comm: Comm | None,
    ordinal: int | None,
    waiting: _Callers,
    queued: set[int],
    positions: Mapping[int, Position],
    entered: Counts,
    job: Job,
) -> Stuck:
    inside = {rank for ranks in waiting.values() for rank in ranks}
    since_ns = min(positions[rank].since_ns for rank in inside)
    synchronizing = all(_SYNCHRONIZING.search(job.nodes.all[node].name) for node in waiting)
    members, absent, unknown, finished = _members(comm, job), [], [], False
    for rank in members:
        position = positions.get(rank)
        if rank in inside or rank in queued:
            continue
        if position is None or (comm and position.dumped and (rank, comm.key) not in entered):
            unknown.append(rank)
        elif comm is None:
            absent += [] if position.initialized else [rank]
        elif ordinal is not None and entered.get((rank, comm.key), 0) > ordinal:
            finished |= position.dumped
        else:
            seen_since = position.state == State.ENDED or position.alive_ns > since_ns
            watched = seen_since and position.state not in (State.UNKNOWN, State.NO_CALL)
            # The tracer counts NCCL's collectives itself, so a hole in the trace loses none of them. Without any
            # counts, a member is known to be missing from a collective that nobody leaves before the others.
            counted = synchronizing if ordinal is None else position.countable or comm.place >= 0
            (absent if position.dumped or (watched and counted) else unknown).append(rank)
    if finished and synchronizing:
        unknown = []  # they must have entered
    mismatched = comm is not None and ordinal is not None and len({job.nodes.all[node].name for node in waiting}) > 1
    return Stuck(comm, ordinal, members, waiting, absent, sorted(queued - inside), unknown, mismatched)


def _without_repeats(collectives: list[Stuck]) -> list[Stuck]:
    """Ranks that run ahead are in many collectives at once. The first that lacks a set of ranks tells it all."""
    lacking = {rank for stuck in collectives if stuck.absent or stuck.mismatched for rank in stuck.inside}
    firsts: dict[object, Stuck] = {}
    for stuck in sorted(collectives, key=lambda stuck: stuck.ordinal or 0):
        if stuck.absent or stuck.mismatched or not lacking.issuperset(stuck.inside):
            firsts.setdefault((stuck.comm and stuck.comm.key, tuple(stuck.absent), stuck.mismatched), stuck)
    return list(firsts.values())
