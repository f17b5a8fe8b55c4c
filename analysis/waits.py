"""Splits communication into waiting for a late peer and the transfer itself."""

import numpy as np

from ..trace.columns import Columns
from ..trace.format import Kind, Role
from .arrivals import Arrivals
from .blocks import Block
from .job import Job
from .tables import changes, integer_sums, length
from .transfers import UNMATCHED

# A message that set out this recently may still be in flight: a slow network's latency, and 1 GB/s.
_FLIGHT_NS, _FLIGHT_NS_PER_BYTE, _MAX_FLIGHT_NS = 20_000, 1, 2_000_000
# Aligned clocks agree to about this.
_CLOCK_ERROR_NS = 5_000


def add_waits(comm: Columns, block: Block, transfers: Columns, arrivals: Arrivals, group: int, job: Job) -> None:
    """Adds what each call completed (transfers, bytes, remote, comm_shape, root, asynchronous) and how it waited.

    It waited from wait_from_ns to ready_ns for late_rank. It is `progressed` if that moment is the peer's own wait
    and not its post, `overlapped` if its messages had time to arrive before it began, and has an `unknown_wait` if
    its peer is not known, or it left a collective that was not yet full.
    """
    calls, rows, count = block.calls, comm["call"], length(block.calls)
    call, completed, size = transfers["call"], transfers["completed"], transfers["bytes"]
    enter_ns, exit_ns = calls["enter_ns"][call], calls["exit_ns"][call]
    wait_from_ns = _start_of_polling(calls, job)
    span_ns = (int(calls["enter_ns"].min()) - _MAX_FLIGHT_NS, int(calls["exit_ns"].max())) if count else (0, 0)
    peer = arrivals.find(group, transfers, span_ns[0], span_ns[1] + _CLOCK_ERROR_NS)

    # A peer that came after the call had returned did not hold it up.
    in_time = peer["post_ns"] <= exit_ns + _CLOCK_ERROR_NS
    arrived_ns = np.minimum(np.where(peer["progress_ns"] < exit_ns, peer["progress_ns"], peer["post_ns"]), exit_ns)
    counts = np.flatnonzero(completed & in_time & (arrived_ns > wait_from_ns[call]))
    ready_ns, late_rank = wait_from_ns.copy(), np.full(count, -1)
    np.maximum.at(ready_ns, call[counts], arrived_ns[counts])
    last = counts[arrived_ns[counts] == ready_ns[call[counts]]]
    late_rank[call[last]] = peer["rank"][last]

    def any_of(mask: np.ndarray) -> np.ndarray:
        result = np.zeros(count, bool)
        result[call[mask & completed]] = True
        return result[rows]

    def total(values: np.ndarray) -> np.ndarray:
        return integer_sums(call, values * completed, count)[rows]

    is_collective = transfers["role"] == Role.COLLECTIVE
    flight_ns = np.minimum(_FLIGHT_NS + _FLIGHT_NS_PER_BYTE * size, _MAX_FLIGHT_NS)
    peer_host = job.host_index.take(transfers["peer"], mode="clip")
    is_remote = (transfers["peer"] >= 0) & (peer_host != job.host_index[transfers["rank"]]) & ~is_collective
    unknown = (is_collective & ~in_time) | ((transfers["key"] == UNMATCHED) & (is_collective | is_remote))
    if job.known_until_ns is not None:  # a peer whose trace has ended may have been late
        peer_ns = job.known_until_ns.take(transfers["peer"], mode="clip")
        is_message = (transfers["role"] <= Role.RECEIVE) & (transfers["peer"] >= 0)
        unknown |= (is_collective & (exit_ns > job.known_until_ns.min())) | (is_message & (exit_ns > peer_ns))
    comm_shape = np.zeros(count, np.int64)
    comm_shape[call[is_collective]] = transfers["comm_shape"][is_collective]
    comm.update(
        wait_from_ns=wait_from_ns[rows],
        ready_ns=ready_ns[rows],
        late_rank=late_rank[rows],
        transfers=total(completed),
        bytes=total(size),
        remote=total(is_remote),
        comm_shape=comm_shape[rows],
        root=any_of(is_collective & (transfers["peer"] == transfers["rank"])),
        asynchronous=any_of(transfers["post_ns"] < enter_ns),
        progressed=any_of((arrived_ns == ready_ns[call]) & (arrived_ns > peer["post_ns"])),
        overlapped=~any_of(in_time & (arrived_ns > enter_ns - flight_ns)),
        unknown_wait=any_of(unknown),
    )


def _start_of_polling(calls: Columns, job: Job) -> np.ndarray:
    """A call that follows polls or a probe has been waiting since the first of them."""
    polled = job.nodes.kind[calls["previous"]] == Kind.POLL
    if not polled.any():
        return calls["enter_ns"]
    continues = polled & (calls["gap_ns"] < _FLIGHT_NS) & ~changes(calls["rank"], calls["thread"])
    return calls["enter_ns"][np.maximum.accumulate(np.arange(len(polled)) * ~continues)]
