"""A rank that loses its core inside a call explains slow transfers only then, and only as far as that goes."""

import numpy as np
import pytest

import gvarp
from gvarp.trace.definitions import Properties
from gvarp.trace.format import Kind, Role
from gvarp.trace.writer import TraceWriter

MS = 1_000_000
STEPS, SLOW = 600, slice(200, 350)


def findings_of(directory, transfer_ms, queue_ms, call=(Kind.COMM, "MPI_Allreduce")):
    """Each step, rank 0 works 2 ms and rank 1, on another host, 10 ms. Then they meet. Times are steps by ranks."""
    transfer_ns = (transfer_ms * MS * np.random.default_rng(0).uniform(1, 1.02, transfer_ms.shape)).astype(np.int64)
    for rank, work_ns in enumerate((2 * MS, 10 * MS)):
        met_ns = np.cumsum(10 * MS + np.append(0, transfer_ns[:-1, 1]))
        exit_ns = np.append(0, met_ns + transfer_ns[:, rank])
        enter_ns = np.append(0, exit_ns[:-1] + work_ns)
        spans_ns = np.column_stack((np.full(STEPS, work_ns), (exit_ns - enter_ns)[1:])).ravel()
        queue_ns = np.column_stack((np.zeros(STEPS), queue_ms[:, rank] * MS)).ravel()
        samples = {"span_ns": spans_ns, "cpu_ns": spans_ns - queue_ns, "queue_ns": queue_ns}
        identity = {"host": f"h{rank}", "pid": 1 + rank, "clock": "c", "run": "r", "rank_source": "mpi"}
        with TraceWriter(directory, Properties(rank=rank, size=2, **identity)) as writer:
            world = writer.comm("world", 2, [(0, 2, 1)])
            nodes = [writer.node(Kind.SETUP, "MPI_Init"), *[writer.node(*call)] * STEPS]
            parts = {"call": 1 + np.arange(STEPS), "comm": world, "role": Role.COLLECTIVE, "peer": -1, "bytes": 1 << 18}
            writer.write_calls(
                {"enter_ns": enter_ns, "exit_ns": exit_ns, "node": nodes},
                parts if call[0] == Kind.COMM else None,
                samples | {"boundary": 2 + np.arange(2 * STEPS)},
            )
    return [f for f in gvarp.open_trace(directory).analyze().summary["findings"] if not f["own_work"]]


@pytest.mark.parametrize(
    ("slow_ms", "preempted", "queue_ms", "cause"),
    [
        ((1, 4.4), SLOW, 0.7, "network"),  # enough for rank 0's loss, but not for its peer's
        ((1, 1), slice(260, 275), 7, "network"),  # enough in all, but it came in a few waits
        ((4.4, 4.4), SLOW, 4.1, "cpu_contention"),
    ],
)
def test_preemption_must_cover_the_loss(tmp_path, slow_ms, preempted, queue_ms, cause):
    transfer_ms, queued_ms = np.full((STEPS, 2), 0.3), np.zeros((STEPS, 2))
    transfer_ms[SLOW], queued_ms[preempted, 0] = slow_ms, queue_ms
    findings = findings_of(tmp_path, transfer_ms, queued_ms)
    (finding,) = (finding for finding in findings if finding["cause"] == cause)
    assert all(other["job_lost_s"] < 0.02 for other in findings if other["cause"] == "cpu_contention" != cause)
    assert cause == "network" or len(findings) == 1
    assert finding["ranks"] == [0] if cause == "cpu_contention" else 1 in finding["ranks"]
    assert finding["end_s"] - finding["start_s"] == pytest.approx(0.15 * (10 + slow_ms[1]), abs=0.2)


@pytest.mark.parametrize(("queue_ms", "cause"), [(0.2, "unknown"), (3.8, "cpu_contention")])
def test_slow_setup_calls_are_explained_by_a_rank_without_a_core(tmp_path, queue_ms, cause):
    """Global Arrays, as in NWChem, makes windows in every step."""
    call_ms, queued_ms = np.full((STEPS, 2), 0.3), np.zeros((STEPS, 2))
    call_ms[SLOW], queued_ms[SLOW, 1] = 4.4, queue_ms
    (finding,) = findings_of(tmp_path, call_ms, queued_ms, (Kind.SETUP, "MPI_Win_allocate"))
    assert finding["cause"] == cause and finding["job_lost_s"] == pytest.approx(0.15 * 4.1, rel=0.1)
    assert cause == "unknown" or finding["ranks"] == [1]


def test_losing_the_core_while_waiting_in_a_setup_call_costs_nothing(tmp_path):
    call_ms, queued_ms = np.full((STEPS, 2), 0.3), np.zeros((STEPS, 2))
    queued_ms[SLOW, 0] = 4
    assert not findings_of(tmp_path, call_ms, queued_ms, (Kind.SETUP, "MPI_Win_allocate"))
