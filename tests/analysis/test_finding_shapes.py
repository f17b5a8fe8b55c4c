"""Programs that the simulator lacks, written step by step so that every time is exact."""

import numpy as np
import pytest

import gvarp
from gvarp.trace.definitions import Properties
from gvarp.trace.format import Kind, Role
from gvarp.trace.writer import TraceWriter

MS = 1_000_000


def summary_of(directory, cpu_ms, asleep_ms=0, queue_ms=0, **options):
    """Each step is work, then sleep, then an allreduce. The times are steps by ranks."""
    (steps, size), random = cpu_ms.shape, np.random.default_rng(0)
    cpu_ns = (cpu_ms * MS * random.uniform(1, 1.02, cpu_ms.shape)).astype(np.int64)
    queued_ns = np.int64(queue_ms * MS) + 0 * cpu_ns
    gap_ns = cpu_ns + np.int64(asleep_ms * MS) + queued_ns
    exit_ns = np.concatenate(([0], np.cumsum(gap_ns.max(axis=1) + 2000)))
    for rank in range(size):
        properties = Properties(host="h", pid=1 + rank, clock="c", run="r", rank=rank, size=size, rank_source="mpi")
        with TraceWriter(directory, properties) as writer:
            world = writer.comm("world", size, [(0, size, 1)])
            nodes = [writer.node(Kind.SETUP, "MPI_Init"), *[writer.node(Kind.COMM, "MPI_Allreduce")] * steps]
            enter_ns = np.concatenate(([0], exit_ns[:-1] + gap_ns[:, rank]))
            spans_ns = np.column_stack((gap_ns[:, rank], (exit_ns - enter_ns)[1:]))
            off_ns, queue_ns = (np.column_stack((ns[:, rank], np.zeros(steps))) for ns in (gap_ns - cpu_ns, queued_ns))
            samples = {"span_ns": spans_ns, "cpu_ns": spans_ns - off_ns, "queue_ns": queue_ns}
            samples["sleeps"] = off_ns > queue_ns
            writer.write_calls(
                {"enter_ns": enter_ns, "exit_ns": exit_ns, "node": nodes},
                {"call": 1 + np.arange(steps), "comm": world, "role": Role.COLLECTIVE, "peer": -1, "bytes": 8},
                {name: values.ravel() for name, values in samples.items()} | {"boundary": 2 + np.arange(2 * steps)},
            )
    return gvarp.open_trace(directory).analyze(**options).summary


def steps_of(ms, steps=400):
    return np.full((steps, 4), float(ms))


def kind(finding):
    return finding["ranks"], finding["pattern"], finding["cause"], finding["confidence"]


@pytest.mark.parametrize("every", [2, 10])
def test_a_longer_step_that_one_rank_takes_all_the_time_is_imbalance(tmp_path, every):
    cpu_ms = steps_of(10)
    cpu_ms[::every, 0] = 50
    summary = summary_of(tmp_path, cpu_ms)
    (finding,) = summary["findings"]
    assert kind(finding) == ([0], "throughout", "imbalance", "medium")
    assert summary["budget"]["balance_gain_s"] == pytest.approx(400 / every * 0.04 * 3 / 4, rel=0.05)
    assert summary["verdict"].startswith("Rank 0 on h had more work than") and summary["job_lost_s"] == 0


def test_a_slowdown_still_shows_on_a_rank_with_such_steps(tmp_path):
    cpu_ms = steps_of(10)
    cpu_ms[::10, 0] = 50
    cpu_ms[100:200, 0] *= 2
    (finding,) = (f for f in summary_of(tmp_path, cpu_ms)["findings"] if not f["own_work"])
    assert (finding["ranks"], finding["steps"]) == ([0], pytest.approx([100, 199], abs=10))
    assert finding["lost_s"] == pytest.approx(1.4, rel=0.1)


def test_more_cpu_time_like_clockwork_is_the_programs_own(tmp_path):
    cpu_ms = steps_of(10, 800)
    cpu_ms[25::50, 0] = 50
    summary = summary_of(tmp_path, cpu_ms)
    (expected,) = summary["expected"]
    assert (summary["status"], expected["label"]) == ("healthy", "regular longer steps")
    assert expected["job_lost_s"] == pytest.approx(16 * 0.04, rel=0.05)


@pytest.mark.parametrize(
    ("every", "pattern", "words"), [(100, "stall", "stalled 4 times"), (50, "periodic", " ms every ")]
)
def test_stalls_longer_than_a_bin_are_one_finding(tmp_path, every, pattern, words):
    asleep_ms = steps_of(0)
    asleep_ms[30::every, 0] = 400
    (finding,) = summary_of(tmp_path, steps_of(10), asleep_ms)["findings"]
    assert kind(finding) == ([0], pattern, "blocked", "high")
    assert [finding["lost_s"], finding["job_lost_s"]] == pytest.approx([asleep_ms.sum() / 1000] * 2, rel=0.05)
    assert words in finding["sentence"]


def test_an_idle_rank_with_cold_caches_is_not_named_with_the_culprit(tmp_path):
    cpu_ms, asleep_ms = steps_of(10), steps_of(0)
    cpu_ms[:, 0] = 0.1
    cpu_ms[100:200, 0], asleep_ms[100:200, 1] = 0.3, 10
    (finding,) = (f for f in summary_of(tmp_path, cpu_ms, asleep_ms)["findings"] if not f["own_work"])
    assert kind(finding) == ([1], "window", "blocked", "high")
    assert finding["lost_s"] == pytest.approx(1, rel=0.05)


def test_the_evidence_speaks_of_several_ranks_in_the_plural(tmp_path):
    asleep_ms = steps_of(0)
    asleep_ms[100:200, 1:3] = 10
    (finding,) = summary_of(tmp_path, steps_of(10), asleep_ms)["findings"]
    assert finding["evidence"].startswith("They were asleep for ")


def test_the_resolution_changes_no_finding(tmp_path):
    cpu_ms = steps_of(10)
    cpu_ms[100:200, 1] = 20
    usual = summary_of(tmp_path, cpu_ms)["findings"]
    assert [finding["ranks"] for finding in usual] == [[1]]
    for resolution_ms in (7, 1000):
        assert gvarp.open_trace(tmp_path).analyze(resolution_ms=resolution_ms).summary["findings"] == usual


def test_a_deep_slowdown_does_not_hide_the_milder_one_around_it(tmp_path):
    asleep_ms = steps_of(0, 600)
    asleep_ms[100:400, 1], asleep_ms[200:230, 1] = 4, 30
    summary = summary_of(tmp_path, steps_of(10, 600), asleep_ms)
    assert [kind(finding) for finding in summary["findings"]] == [([1], "window", "blocked", "high")] * 2
    assert [finding["steps"] for finding in summary["findings"]] == [[100, 399], [200, 229]]
    assert summary["job_lost_s"] == pytest.approx(asleep_ms.sum() / 1000, rel=0.1)


def test_the_job_loses_what_the_worst_rank_of_a_finding_lost(tmp_path):
    asleep_ms = steps_of(0)
    asleep_ms[100:200, 1:3] = 20, 5
    assert summary_of(tmp_path, steps_of(10), asleep_ms)["job_lost_s"] == pytest.approx(2, rel=0.05)


def test_a_long_first_step_is_the_start_up(tmp_path):
    cpu_ms = steps_of(10, 100)
    cpu_ms[0] = 3000
    summary = summary_of(tmp_path, cpu_ms)
    assert (summary["status"], summary["steps"]["count"]) == ("healthy", 100)
    assert [(each["label"], round(each["job_lost_s"])) for each in summary["expected"]] == [("start-up", 3)]


def test_a_rank_that_beats_its_peers_for_a_while_is_not_slow_otherwise(tmp_path):
    cpu_ms = steps_of(10)
    cpu_ms[150:230, 2] = 7.5
    assert summary_of(tmp_path, cpu_ms)["findings"] == []


@pytest.mark.parametrize(("factor", "found"), [(1.02, []), (3, [[1]])])
def test_a_regular_checkpoint_is_a_finding_only_where_it_takes_longer_than_the_others(tmp_path, factor, found):
    cpu_ms = steps_of(10, 800)
    cpu_ms[200::200] = 600
    cpu_ms[400, 1] *= factor
    assert [finding["ranks"] for finding in summary_of(tmp_path, cpu_ms)["findings"]] == found


@pytest.mark.parametrize(("asleep", "found"), [(0.35, False), (1.5, True)])
def test_a_pause_in_every_step_has_the_same_bar_after_a_long_start(tmp_path, asleep, found):
    cpu_ms, asleep_ms = steps_of(10), steps_of(0)
    cpu_ms[0], asleep_ms[1:, 0] = 6000, asleep
    summary = summary_of(tmp_path, cpu_ms, asleep_ms)
    assert [(f["ranks"], f["cause"]) for f in summary["findings"]] == [([0], "blocked")] * found


def test_waits_for_the_core_after_each_sleep_belong_to_the_sleep(tmp_path):
    asleep_ms, queue_ms = steps_of(0, 600), steps_of(0, 600)
    asleep_ms[100:260:30, 2] = 200
    queue_ms[[101, 131, 161, 191, 221, 400], 2] = 80
    findings = summary_of(tmp_path, steps_of(10, 600), asleep_ms, queue_ms)["findings"]
    assert [f["cause"] for f in findings] == ["blocked", "cpu_contention"]
    assert [f["job_lost_s"] for f in findings] == pytest.approx([1.6, 0.08], rel=0.05)


def test_a_sharp_slowdown_of_another_rank_is_not_lost_in_a_long_mild_one(tmp_path):
    cpu_ms = steps_of(10, 900)
    cpu_ms[100:700, 0] *= 1.3
    cpu_ms[300:340, 1] *= 2.6
    mild, sharp = summary_of(tmp_path, cpu_ms)["findings"]
    assert (mild["ranks"], mild["steps"], mild["job_lost_s"]) == ([0], [100, 699], pytest.approx(1.8, rel=0.05))
    assert (sharp["ranks"], sharp["steps"], sharp["job_lost_s"]) == ([1], [300, 339], pytest.approx(0.52, rel=0.05))


def test_two_steps_that_take_seconds_are_never_healthy(tmp_path):
    cpu_ms = steps_of(27, 170)
    cpu_ms[[120, 121]] = 3000
    summary = summary_of(tmp_path, cpu_ms)
    (finding,) = summary["findings"]
    assert (finding["steps"], finding["pattern"], summary["status"]) == ([120, 121], "stall", "slowed")
    assert [summary["job_lost_s"], summary["unexplained_s"]] == pytest.approx([6, 6], rel=0.02)


def test_a_slowdown_of_all_ranks_that_lasts_from_an_early_step_on_is_found(tmp_path):
    cpu_ms = steps_of(10)
    cpu_ms[50:] *= 1.4
    (finding,) = summary_of(tmp_path, cpu_ms)["findings"]
    assert finding["sentence"].startswith("From step 50 on (0.5 to 5.5 s), a step took 1.4 times as long.")


def test_a_loss_under_a_hundredth_of_the_run_is_named_but_no_finding(tmp_path):
    asleep_ms = steps_of(0, 2000)
    asleep_ms[1500, 2] = 900
    summary = summary_of(tmp_path, steps_of(100, 2000), asleep_ms)
    assert (summary["status"], summary["findings"], summary["job_lost_s"]) == ("healthy", [], 0)
    assert [kind(finding) for finding in summary["minor_findings"]] == [([2], "stall", "blocked", "high")]
    assert "Step 1500 " in summary["verdict"]


def test_a_pause_of_a_second_is_named_in_half_an_hour_whose_speed_and_pauses_drift(tmp_path):
    drift = np.repeat(np.random.default_rng(1).uniform(0, 1, (60, 1)), 100, axis=0)
    cpu_ms, queue_ms = steps_of(300, 6000) * (1 + 0.15 * drift), steps_of(20, 6000) * drift
    queue_ms[5000:5004, 1] = 300
    minor = summary_of(tmp_path, cpu_ms, queue_ms=queue_ms)["minor_findings"]
    assert [(each["ranks"], each["cause"]) for each in minor if each["steps"] == [5000, 5003]] == [
        ([1], "cpu_contention")
    ]
