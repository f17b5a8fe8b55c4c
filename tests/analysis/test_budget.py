"""The time budget, the main loop, and costs along the critical path."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gvarp
from gvarp.simulate import Scenario, Slowdown, simulate
from gvarp.trace.definitions import Properties, PythonFrame
from gvarp.trace.format import Kind, Role
from gvarp.trace.writer import TraceWriter
from tests.analysis.helpers import write_rank
from tests.analysis.test_finding_shapes import MS, steps_of, summary_of

PARTS = ("compute_s", "wait_s", "transfer_s", "io_s", "device_wait_s", "other_s")


@pytest.mark.parametrize("pattern", ["halo", "gpu"])
def test_every_second_of_every_rank_is_accounted_for(analysed, pattern):
    slowdown = Slowdown("cpu_contention", [1], 0.5, 1.5)
    result, _ = analysed(ranks=4, steps=400, pattern=pattern, file_bytes=1 << 20, slowdowns=[slowdown])
    summary = result.summary
    assert sum(result.budget[part] for part in PARTS) == pytest.approx(summary["duration_s"])
    assert sum(summary["budget"][part] for part in PARTS) == pytest.approx(summary["duration_s"], abs=1e-4)
    rounds = 100 if pattern == "halo" else 400
    assert summary["budget"]["io_s"] == pytest.approx(rounds * 1.15e-3, rel=0.1)
    assert (summary["budget"]["device_wait_s"] > 1) == (pattern == "gpu")
    assert summary["steps"]["count"] == rounds


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 30), min_size=4, max_size=4), st.integers(0, 3), st.integers(3, 30))
def test_a_pause_costs_what_it_adds_to_the_latest_arrival(tmp_path_factory, work_ms, rank, pause_ms):
    cpu_ms, asleep_ms = steps_of(1, 200) * work_ms, steps_of(0, 200)
    asleep_ms[60:120, rank] = pause_ms
    summary = summary_of(tmp_path_factory.mktemp("trace"), cpu_ms, asleep_ms)
    later_ms = max(work_ms[rank] * 1.01 + pause_ms - max(work_ms) * 1.01, 0)
    assert summary["job_lost_s"] == pytest.approx(60 * later_ms / 1000, rel=0.05, abs=0.03)
    gain_s = 200 * 1.01 * (max(work_ms) - np.mean(work_ms)) / 1000
    assert summary["budget"]["balance_gain_s"] == pytest.approx(gain_s, rel=0.05, abs=0.06)


@pytest.mark.parametrize("step_s", [0.005, 0.05])
def test_the_cost_holds_where_a_slot_has_many_steps_or_a_part_of_one(tmp_path, step_s):
    slowdown = Slowdown("cpu_slow", [2], 2000 * step_s, 6000 * step_s, 0.88)
    scenario = Scenario(ranks=4, steps=9000, step_s=step_s, noise=0.05, chunk_s=20, slowdowns=[slowdown])
    (planted,) = simulate(tmp_path, scenario, job_lost=True).slowdowns
    assert planted.job_lost_s < 0.85 * planted.lost_s
    assert gvarp.open_trace(tmp_path).analyze().summary["job_lost_s"] == pytest.approx(planted.job_lost_s, rel=0.1)


def test_work_that_moves_from_rank_to_rank_has_no_heaviest_one(tmp_path):
    cpu_ms = steps_of(10)
    cpu_ms[np.arange(400), np.random.default_rng(0).integers(4, size=400)] = 20
    summary = summary_of(tmp_path, cpu_ms)
    assert summary["budget"]["balance_gain_s"] == pytest.approx(400 * 0.0075, rel=0.05)
    assert (summary["budget"]["heaviest_ranks"], summary["status"]) == ([], "program")
    assert (summary["steps"]["count"], summary["steps"]["median_s"]) == (400, pytest.approx(0.02, rel=0.1))
    assert "the slowest changed all the time. Balancing would save about " in summary["verdict"]


def test_ranks_that_take_turns_gain_nothing_by_balancing(tmp_path):
    def call(name, role, rank, enter_ms, exit_ms):
        return name, int(enter_ms * MS), int(exit_ms * MS), [{"role": role, "peer": 1 - rank, "bytes": 8}]

    for rank in range(2):
        calls = []
        for begin_ms in range(20 * rank, 4000, 40):
            calls += [call("MPI_Recv", Role.RECEIVE, rank, max(begin_ms - 19.8, 0), begin_ms + 0.2)] if begin_ms else []
            calls += [call("MPI_Send", Role.SEND, rank, begin_ms + 20, begin_ms + 20.1)]
        write_rank(tmp_path, rank, calls)
    summary = gvarp.open_trace(tmp_path).analyze().summary
    assert summary["budget"]["wait_s"] == pytest.approx(2, rel=0.05)
    assert summary["budget"]["balance_gain_s"] < 0.2
    assert [finding["cause"] for finding in summary["findings"]] == ["dependency"]
    assert [each["path_s"] for each in summary["path"]["ranks"]] == pytest.approx([2, 2], rel=0.05)
    assert summary["efficiency"]["serialization"] == pytest.approx(0.5, abs=0.03)


def test_computation_is_named_by_the_function_that_holds_it(tmp_path):
    def stack(helper, line):
        return [
            PythonFrame(helper, "halo.py", 7),
            PythonFrame("force", "md.py", line),
            PythonFrame("main", "md.py", 90),
        ]

    gaps_ms = np.tile([1.0, 10.0], 300)
    gaps_ms[201:400:2] = 20
    with TraceWriter(tmp_path, Properties(host="h", pid=1, rank=0, size=1)) as writer:
        nodes = [
            writer.node(Kind.COMM, "MPI_Sendrecv", python_stack=stack(*at)) for at in (("spread", 20), ("gather", 30))
        ]
        enter_ns = (np.cumsum(gaps_ms) * MS).astype(int)
        writer.write_calls({"enter_ns": enter_ns, "exit_ns": enter_ns + 1000, "node": nodes * 300})
    (finding,) = gvarp.open_trace(tmp_path).analyze().summary["findings"]
    (site,) = finding["sites"]
    assert site["site"] == "computation in force (md.py:30), after spread (halo.py:7) and before gather (halo.py:7)"
    assert site["callers"] == "gather < force < main"
