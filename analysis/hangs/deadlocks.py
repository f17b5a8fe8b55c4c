"""What to do about a deadlock, by its shape."""

from collections.abc import Mapping, Sequence

from ..base.words import byte_size
from ..read.job import Job
from .places import Position

_EXCHANGE = "Use MPI_Sendrecv, or post the receives without blocking before the sends."


def deadlock_advice(circle: Sequence[Position], largest_sent: Mapping[int, int], job: Job) -> str:
    """`circle` has the ranks that wait for each other. `largest_sent` is by node, of the messages before."""
    each = "Both ranks" if len(circle) == 2 else "These ranks all"
    if all(p.sends_to and not (p.receives_from or p.entries or p.either_way) for p in circle):
        return f"{each} send first, and none receives. {_buffering(circle, largest_sent, job)}{_EXCHANGE}"
    if all((p.receives_from or p.either_way) and not p.entries for p in circle):
        if any(p.sends_to and (p.receives_from or p.either_way) for p in circle):
            return "These ranks wait for messages that none of them has sent. Check the peers and tags on both sides."
        return f"{each} receive first, and none sends. {_EXCHANGE}"
    if all(p.entries for p in circle):
        return (
            "These ranks wait in collectives of different groups, and each group lacks a member that waits in another. "
            "Make every rank enter its groups' collectives in the same order."
        )
    if any(p.entries for p in circle):
        return (
            "Some of these ranks wait in a collective, while others wait for a message to or from them. Look for a "
            "branch that skips a send or a receive, or finish those messages before the collective."
        )
    return "A send and a receive do not match. Check their peers, tags and order on both sides."


def _buffering(circle: Sequence[Position], largest_sent: Mapping[int, int], job: Job) -> str:
    if not all(job.nodes.all[position.node].name == "MPI_Send" for position in circle):
        return ""
    size, before = max(p.bytes for p in circle), max(largest_sent.get(p.node, -1) for p in circle)
    if 0 <= before < size:
        return (
            f"That worked while MPI buffered the messages, of up to {byte_size(before)}, "
            f"until they grew to {byte_size(size)}. "
        )
    return f"That works only while MPI buffers the messages{f', and these have {byte_size(size)}' if size else ''}. "
