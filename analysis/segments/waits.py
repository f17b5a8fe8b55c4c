"""Splits communication into waiting for a late peer and the transfer itself."""

import numpy as np

from ...native import call, lib, new_table
from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Role
from ..base.tables import changes, length, take
from ..read.blocks import Block
from ..read.job import Job
from .arrivals import Arrivals


def find_peers(block: Block, transfers: Columns, arrivals: Arrivals, group: int) -> Columns:
    calls = block.calls
    first_ns, last_ns = (int(calls["enter_ns"].min()), int(calls["exit_ns"].max())) if length(calls) else (0, 0)
    return arrivals.find(group, transfers, first_ns - lib.GV_MAX_FLIGHT_NS, last_ns + lib.GV_CLOCK_ERROR_NS)


def add_waits(comm: Columns, block: Block, transfers: Columns, peers: Columns, job: Job) -> None:
    """Adds what each call completed (transfers, bytes, remote, comm_shape, root, asynchronous) and how it waited.

    It waited from wait_from_ns to ready_ns for late_rank. It is `progressed` if that moment is the peer's own wait
    and not its post, `overlapped` if its messages had time to arrive before it began, and has an `unknown_wait` if
    its peer is not known, it left a collective that was not yet full, or a member held that up for want of a core.
    """
    calls, count = block.calls, length(block.calls)
    waits, wait_from_ns = new_table("waits", count), _start_of_polling(calls, job)
    without_wait = {"wait_from_ns": wait_from_ns, "ready_ns": wait_from_ns, "late_rank": -1, "overlapped": True}
    for name, column in waits.items():
        column[:] = without_wait.get(name, 0)
    call(lib.gv_find_waits, waits, calls, transfers, peers, job.host_index, job.size)
    if job.known_until_ns is not None:
        waits["unknown_wait"][_outlived_a_peer(calls, transfers, job.known_until_ns)] = True
    comm.update(waits if length(comm) == count else take(waits, comm["call"]))


def _outlived_a_peer(calls: Columns, transfers: Columns, known_until_ns: Ints) -> Ints:
    """The calls that returned after a peer's trace had ended. That peer may have been late."""
    role, peer, exit_ns = transfers["role"], transfers["peer"], calls["exit_ns"][transfers["call"]]
    message = (role <= Role.RECEIVE) & (peer >= 0) & (exit_ns > known_until_ns.take(peer, mode="clip"))
    collective = (role == Role.COLLECTIVE) & (exit_ns > known_until_ns.min())
    return transfers["call"][(message | collective) & transfers["completed"]]


def _start_of_polling(calls: Columns, job: Job) -> np.ndarray:
    """A call that follows polls or a probe has been waiting since the first of them."""
    polled = (job.nodes.kind == Kind.POLL)[calls["previous"]]
    if not polled.any():
        return calls["enter_ns"]
    continues = polled & (calls["gap_ns"] < lib.GV_FLIGHT_NS) & ~changes(calls["rank"], calls["thread"])
    return calls["enter_ns"][np.maximum.accumulate(np.arange(len(polled)) * ~continues)]
