"""A rank that loses its core while it waits loses only the time by which it returns late."""

import numpy as np
import pytest

import gvarp
from gvarp.simulate import Slowdown
from gvarp.trace.definitions import Properties
from gvarp.trace.format import Kind
from gvarp.trace.writer import TraceWriter

MS = 1_000_000
STEPS, SLOW = 400, slice(150, 250)


def summary_of(directory, wait, late_ms, queue_ms):
    """Each step is 1 ms of work, and a wait for a kernel of 10 ms. In SLOW, the thread queues during the wait."""
    slow = np.zeros(STEPS, np.int64)
    slow[SLOW] = 1
    wait_ns = 10 * MS + slow * late_ms * MS
    exit_ns = np.cumsum(MS + wait_ns)
    spans_ns, queue_ns = (np.column_stack(pair).ravel() for pair in (([MS] * STEPS, wait_ns), (0 * slow, slow)))
    queue_ns *= queue_ms * MS
    with TraceWriter(directory, Properties(host="h", pid=1, clock="c", run="r", rank=0, size=1)) as writer:
        nodes = [writer.node(Kind.SETUP, "cuInit"), *[writer.node(Kind.WAIT, wait)] * STEPS]
        writer.write_calls(
            {"enter_ns": np.append(0, exit_ns - wait_ns), "exit_ns": np.append(0, exit_ns), "node": nodes},
            None,
            {"boundary": 2 + np.arange(2 * STEPS), "span_ns": spans_ns, "cpu_ns": spans_ns - queue_ns}
            | {"queue_ns": queue_ns},
        )
        kernel = writer.node(Kind.KERNEL, "step")
        writer.write_device({"start_ns": exit_ns - wait_ns, "duration_ns": 10 * MS, "node": kernel})
    return gvarp.open_trace(directory).analyze().summary


def test_only_the_late_return_is_lost(tmp_path):
    (finding,) = summary_of(tmp_path, "cuStreamSynchronize", late_ms=2, queue_ms=7)["findings"]
    assert (finding["category"], finding["cause"], finding["confidence"]) == ("calc", "cpu_contention", "high")
    assert finding["lost_s"] == pytest.approx(100 * 0.002, rel=0.03)


@pytest.mark.parametrize(
    ("wait", "late_ms", "queue_ms"),
    [("cuStreamSynchronize", 0, 7), ("cuStreamSynchronize", 2, 0), ("MPI_Win_wait", 2, 7)],
    ids=["back in time", "late for another reason", "no wait for the GPU"],
)
def test_nothing_else_is(tmp_path, wait, late_ms, queue_ms):
    findings = summary_of(tmp_path, wait, late_ms, queue_ms)["findings"]
    assert [finding["cause"] for finding in findings] == ["unknown"] * (late_ms > 0)


def test_mild_contention_shows_in_a_job_that_mostly_waits_for_its_gpu(analysed):
    slowdown = Slowdown("cpu_contention", [5], 1.5, 3, 0.7)
    result, truth = analysed(ranks=16, pattern="gpu", steps=400, step_s=0.01, slowdowns=[slowdown])
    (finding,) = result.summary["findings"]
    assert (finding["ranks"], finding["category"], finding["cause"]) == ([5], "calc", "cpu_contention")
    # The steps that were no slower, as their GPU hid the wait, do not count.
    assert 0.8 < finding["lost_s"] / truth.slowdowns[0].lost_s < 1.05


@pytest.mark.parametrize(("ranks", "tolerance"), [([5], 0.05), (range(4, 8), 0.15)])
@pytest.mark.parametrize("seed", range(3))
def test_collectives_that_contention_held_up_add_to_its_cost_and_set_no_pace(analysed, ranks, tolerance, seed):
    job = {"ranks": 8, "pattern": "collective", "steps": 400, "step_s": 0.01, "message_bytes": 4 << 20, "seed": seed}
    result, truth = analysed(**job, slowdowns=[Slowdown("cpu_contention", ranks, 1.5, 4.5, 0.45)])
    (finding,) = result.summary["findings"]
    assert (finding["ranks"], finding["cause"]) == (list(ranks), "cpu_contention")
    assert finding["lost_s"] == pytest.approx(truth.slowdowns[0].lost_s, rel=tolerance)
