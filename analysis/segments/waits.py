"""Splits communication into waiting for a late peer and the transfer itself."""

from ...native import call, lib, new_table
from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Role
from ..base.tables import length, take
from ..read.blocks import Block
from ..read.job import Job


def add_waits(comm: Columns, block: Block, transfers: Columns, peers: Columns, job: Job, beside_holes: Ints) -> None:
    """Adds what each call completed (transfers, bytes, remote, comm_shape, root, asynchronous) and how it waited.

    It waited from wait_from_ns to ready_ns for late_rank. It is `progressed` if that moment is the peer's own wait
    and not its post, `overlapped` if its messages had time to arrive before it began, and has an `unknown_wait` if
    its peer is not known, it left a collective that was not yet full, or a member held that up for want of a core.
    """
    calls, count = block.calls, length(block.calls)
    waits = new_table("waits", count)
    is_poll = job.nodes.kind == Kind.POLL if Kind.POLL in job.nodes.kinds else None
    call(lib.gv_find_waits, waits, calls, transfers, peers, job.host_index, job.size, is_poll)
    waits["unknown_wait"][beside_holes] = True
    if job.known_until_ns is not None and count and calls["exit_ns"].max() > job.known_until_ns.min():
        waits["unknown_wait"][_outlived_a_peer(calls, transfers, job.known_until_ns)] = True
    comm.update(waits if length(comm) == count else take(waits, comm["call"]))


def _outlived_a_peer(calls: Columns, transfers: Columns, known_until_ns: Ints) -> Ints:
    """The calls that returned after a peer's trace had ended. That peer may have been late."""
    role, peer, exit_ns = transfers["role"], transfers["peer"], calls["exit_ns"][transfers["call"]]
    message = (role <= Role.RECEIVE) & (peer >= 0) & (exit_ns > known_until_ns.take(peer, mode="clip"))
    collective = (role == Role.COLLECTIVE) & (exit_ns > known_until_ns.min())
    return transfers["call"][(message | collective) & transfers["completed"]]
