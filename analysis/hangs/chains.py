"""Follows who waits for whom to the ends of the chains: ranks that wait for nobody, and circles."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from .collectives import Stuck
from .places import ANY_RANK, STUCK_NS, Position, State


class Shape(Enum):
    RANK = "rank"  # one rank, which waits for no other
    BLIND = "blind"  # one rank, of which the trace does not tell what it does
    DEADLOCK = "deadlock"  # ranks that wait for calls that the others cannot make
    TOGETHER = "together"  # ranks in calls that match, and yet do not finish


class End(NamedTuple):
    shape: Shape
    ranks: list[int]


def chain_ends(positions: Mapping[int, Position], collectives: Sequence[Stuck], progress_ns: int) -> list[End]:
    """`progress_ns` is the job's last progress.

    A rank counts as waiting for everyone that it may be waiting for, and an end is a set of ranks that no wait leads
    out of. So a circle is a deadlock only if no rank outside it could break it.
    """
    import networkx as nx  # slow, and only an unfinished job needs it

    graph = nx.DiGraph()
    # A collective is a node of its own, which keeps the edges as few as the ranks.
    for number, stuck in enumerate(collectives):
        for node, ranks in stuck.waiting.items():
            waited_for, unmatched = _lacking(stuck, ranks)
            graph.add_edges_from((rank, (number, node)) for rank in ranks if positions[rank].stuck)
            if (number, node) in graph:
                graph.add_edges_from((((number, node), rank) for rank in waited_for), unmatched=unmatched)
    for position in positions.values():
        if position.stuck:
            graph.add_edges_from(_message_edges(position, positions))
    if ANY_RANK in graph:
        senders = [rank for rank, position in positions.items() if position.state != State.ENDED]
        graph.add_edges_from(((ANY_RANK, rank) for rank in senders), unmatched=not _any_sends(positions))
    ends = []
    for component in nx.attracting_components(graph):
        ranks = sorted(node for node in component if isinstance(node, int) and node >= 0)
        if len(component) == 1:
            shape = Shape.BLIND if ranks and _is_blind(positions.get(ranks[0]), progress_ns) else Shape.RANK
        else:
            unmatched = any(unmatched for *_, unmatched in graph.edges(component, data="unmatched"))
            shape = Shape.DEADLOCK if unmatched else Shape.TOGETHER
        ends += [End(shape, ranks)] if ranks else []
    return sorted(ends, key=lambda end: end.ranks)


def _lacking(stuck: Stuck, callers: list[int]) -> tuple[list[int], bool]:
    """Whom these callers wait for, and whether those have yet to make the matching call."""
    others = sorted(set(stuck.inside) - set(callers)) if stuck.mismatched else []
    if stuck.absent or others:
        return stuck.absent + others, True
    return (stuck.behind, True) if stuck.behind else (stuck.unknown or stuck.inside, False)


def _message_edges(position: Position, positions: Mapping[int, Position]) -> Iterator[tuple[int, int, dict[str, bool]]]:
    rank = position.rank
    for peer in position.sends_to | position.receives_from:
        other = positions.get(peer)
        matched = other is not None and (
            other.either_way
            or (peer in position.sends_to and not other.receives_from.isdisjoint((rank, ANY_RANK)))
            or ((peer in position.receives_from or position.either_way) and rank in other.sends_to)
        )
        yield rank, peer, {"unmatched": not matched and peer != ANY_RANK}


def _any_sends(positions: Mapping[int, Position]) -> bool:
    """Whether a message is on its way to a rank that takes one from anybody."""
    takers = {rank for rank, position in positions.items() if ANY_RANK in position.receives_from}
    return any(position.either_way or not takers.isdisjoint(position.sends_to) for position in positions.values())


def _is_blind(position: Position | None, progress_ns: int) -> bool:
    """A file that stopped while the job went on lags, or its disk is full. One that stopped with the job is a sign."""
    if position is None or position.state == State.UNKNOWN:
        return True
    lags = position.state not in (State.ENDED, State.NO_CALL) and position.alive_ns < progress_ns - STUCK_NS
    return lags and not position.dumped


def culprits_of(ends: Sequence[End], positions: Mapping[int, Position]) -> list[int]:
    crowds = Counter((position.state, position.node) for position in positions.values())
    culprits: list[int] = []
    for shape, ranks in ends:
        if shape == Shape.DEADLOCK:
            # Where a thousand ranks are in one call and one is in another, that one has gone astray.
            sizes = {rank: crowds[positions[rank].state, positions[rank].node] for rank in ranks}
            largest = max(sizes.values())
            culprits += [rank for rank in ranks if sizes[rank] < largest] or ranks
        elif shape == Shape.RANK or (shape == Shape.TOGETHER and len(ranks) < len(positions)):
            culprits += ranks
    if not culprits and any(position.dumped for position in positions.values()):
        # A rank that has died, or whose GPU is lost, writes no dump.
        culprits = [rank for shape, ranks in ends if shape == Shape.BLIND for rank in ranks]
    return sorted(culprits)
