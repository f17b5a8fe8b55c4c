import json

import numpy as np
import pytest

import gvarp
from gvarp.simulate import Scenario, Slowdown, evidence, recorder, simulate
from gvarp.trace.format import Role
from tests.analysis.helpers import write_rank
from tests.support import gvarp_cli

HOST = range(4, 8)


def only_finding(tmp_path, slowdown, **scenario):
    truth = simulate(tmp_path, Scenario(**{"ranks": 16, "slowdowns": [slowdown], **scenario}), job_lost=True)
    summary = gvarp.open_trace(tmp_path).analyze().summary
    (finding,) = summary["findings"]
    assert finding["ranks"] == list(truth.slowdowns[0].ranks)
    return finding, truth.slowdowns[0], summary


@pytest.mark.parametrize(
    ("cause", "ranks", "scenario", "confidence"),
    [
        ("cpu_contention", [5], {}, "high"),
        ("cpu_contention", HOST, {"pattern": "pipeline"}, "high"),
        ("cpu_slow", [15], {"pattern": "collective"}, "high"),
        ("cpu_slow", [0], {"counters": True}, "high"),
        ("blocked", [5], {"mode_every": 10, "checkpoint_every": 300}, "high"),
        ("memory", HOST, {}, "high"),
        ("memory", [5], {"pattern": "gpu", "file_bytes": 4 << 20}, "high"),
        ("network", HOST, {"message_bytes": 4 << 20}, "high"),
        ("io", None, {"file_bytes": 4 << 20}, "high"),
        ("gpu_contention", [5], {"pattern": "gpu"}, "high"),
        ("gpu_slow", [5], {"pattern": "gpu"}, "high"),
        ("transfer", [5], {"pattern": "gpu"}, "high"),
    ],
)
def test_each_cause_is_named_with_its_ranks_window_and_cost(tmp_path, cause, ranks, scenario, confidence):
    finding, planted, summary = only_finding(
        tmp_path, Slowdown(cause, ranks, 1.53, 2.87, 0.4), clock_skew_s=1, **scenario
    )
    assert (finding["cause"], finding["category"], finding["confidence"]) == (cause, planted.category, confidence)
    assert (finding["start_s"], finding["end_s"]) == pytest.approx((1.53, 2.87), abs=0.08)
    assert finding["lost_s"] == pytest.approx(planted.lost_s, rel=0.1)
    assert summary["job_lost_s"] == pytest.approx(planted.job_lost_s, abs=0.15 * planted.lost_s)
    assert finding["sites"][0]["site"] in finding["evidence"]


@pytest.mark.parametrize(("cause", "start_s"), [("memory", 0.6), ("blocked", 0.3)])
def test_warm_up_hides_nothing_after_it_or_of_another_cause(analysed, cause, start_s):
    slowdown = Slowdown(cause, HOST, start_s, start_s + 0.6, 0.3)
    result, _ = analysed(ranks=16, steps=600, step_s=0.01, warmup_steps=28, slowdowns=[slowdown])
    assert [finding["cause"] for finding in result.summary["findings"]] == [cause]


def test_the_sentence_and_the_waiting_name_the_culprit(tmp_path):
    finding, planted, summary = only_finding(tmp_path, Slowdown("cpu_contention", [5], 1, 4), ranks=64)
    assert finding["steps"] == pytest.approx([178, 464], abs=2)
    assert finding["sentence"].startswith(
        "Steps {}-{} (1.0 to 4.0 s) took 1.9 times as long. Rank 5 on node1 shared its core with another process. "
        "It cost the job 1.4".format(*finding["steps"])
    )
    assert summary["waited_for"][0]["rank"] == 5
    assert finding["waiting_s"] == pytest.approx(63 * planted.job_lost_s, rel=0.15)


@pytest.mark.parametrize(
    ("slowdown", "scenario", "expected"),
    [
        (Slowdown("cpu_slow", [5]), {}, ("cpu_slow", "high", "throughout")),
        (Slowdown("cpu_slow", [5]), {"counters": True}, ("cpu_slow", "high", "throughout")),
        (Slowdown("cpu_contention", None), {}, ("cpu_contention", "high", "throughout")),
        (Slowdown("cpu_slow", None, 1, 3), {}, ("cpu_slow", "high", "window")),
        (Slowdown("cpu_slow", None, 1, 3), {"samples": False}, ("unknown", "medium", "window")),
        (Slowdown("cpu_slow", [5], 1, 3), {"samples": False}, ("unknown", "medium", "window")),
        (Slowdown("blocked", [5], speed=0, every_s=0.5, stall_s=0.03), {}, ("blocked", "high", "periodic")),
        (Slowdown("blocked", [5], 2, 3, speed=0, every_s=1, stall_s=0.15), {}, ("blocked", "high", "stall")),
        (Slowdown("shared_gpu", [4, 5]), {"pattern": "gpu"}, ("shared_gpu", "high", "throughout")),
    ],
)
def test_patterns_and_what_can_be_said_of_them(tmp_path, slowdown, scenario, expected):
    finding, planted, _ = only_finding(tmp_path, slowdown, **scenario)
    assert (finding["cause"], finding["confidence"], finding["pattern"]) == expected
    assert finding["lost_s"] == pytest.approx(planted.lost_s, rel=0.15)


def test_a_loss_that_never_reaches_the_critical_path_is_no_finding(analysed):
    slowdowns = [Slowdown("blocked", [1], 1, 3, 0.4), Slowdown("cpu_contention", [9], 1, 3, 0.6)]
    summary = analysed(ranks=16, slowdowns=slowdowns)[0].summary
    assert [(f["cause"], f["ranks"]) for f in summary["findings"]] == [("blocked", [1])]
    assert summary["job_lost_s"] == pytest.approx(summary["findings"][0]["lost_s"], rel=0.1)


@pytest.mark.parametrize(
    "scenario",
    [{}, {"warmup_steps": 100}, {"phases": 3}, {"mode_every": 25}, {"checkpoint_every": 400}, {"noise": 0.2}],
)
def test_a_healthy_run_says_so_with_its_sensitivity(analysed, scenario):
    summary = analysed(**scenario)[0].summary
    assert summary["findings"] == []
    assert "healthy" in summary["verdict"]
    assert f"{summary['sensitivity']['calc']:.0%}" in summary["verdict"]


def test_ranks_pinned_to_one_core_are_found_from_placement_alone(tmp_path):
    calls = [("MPI_Barrier", 10**7 * i, 10**7 * i + 100, [{"role": Role.COLLECTIVE}]) for i in range(99)]
    for rank, cpus in enumerate(([3], [3], [4])):
        write_rank(tmp_path, rank, calls, size=3, cpus=cpus)
    (finding,) = gvarp.open_trace(tmp_path).analyze().summary["findings"]
    assert finding["ranks"] == [0, 1]
    assert "core 3" in finding["evidence"]
    assert "bind" in finding["advice"]


@pytest.mark.parametrize(("slowdowns", "code"), [([], 0), ([Slowdown("blocked", [1], 0.5, 1.5)], 3)])
def test_the_terminal_and_the_exit_code(simulated, tmp_path, slowdowns, code):
    trace, _ = simulated(ranks=2, steps=400, slowdowns=slowdowns)
    ran = gvarp_cli("analyze", "-i", trace, "-o", tmp_path / "out", "--no-heatmap", "--fail-on-variance", check=False)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert ran.returncode == code
    assert all(text in ran.stdout for text in [summary["verdict"], *(f["sentence"] for f in summary["findings"])])


@pytest.mark.parametrize("ranks", [[5], None])
def test_slow_files_show_among_far_more_messages(tmp_path, ranks):
    scenario = {"pattern": "pipeline", "step_s": 0.01, "steps": 400, "message_bytes": 4 << 20, "file_bytes": 4 << 20}
    finding, planted, _ = only_finding(tmp_path, Slowdown("io", ranks, 1.5, 3, 0.25), **scenario)
    assert (finding["cause"], finding["lost_s"]) == ("io", pytest.approx(planted.lost_s, rel=0.1))


def test_contention_keeps_its_own_window_within_a_milder_slowdown(tmp_path):
    slowdowns = [Slowdown("cpu_slow", [1], 0.8, 6.5, 0.77), Slowdown("cpu_contention", [1], 2.5, 5, 0.5)]
    simulate(tmp_path, Scenario(ranks=2, steps=1200, slowdowns=slowdowns))
    findings = gvarp.open_trace(tmp_path).analyze().summary["findings"]
    (contention,) = (finding for finding in findings if finding["cause"] == "cpu_contention")
    assert (contention["start_s"], contention["end_s"]) == pytest.approx((2.5, 5), abs=0.15)
    assert {finding["cause"] for finding in findings} == {"cpu_contention", "cpu_slow"}


def test_two_hosts_that_are_slow_at_about_the_same_time_keep_their_own_causes(tmp_path):
    slowdowns = [Slowdown("memory", [5], 10, 30, 0.5), Slowdown("cpu_slow", [13], 11, 28, 0.5)]
    simulate(tmp_path, Scenario(16, "collective", 600, 0.05, slowdowns=slowdowns))
    findings = gvarp.open_trace(tmp_path).analyze().summary["findings"]
    assert sorted((f["cause"], f["ranks"]) for f in findings) == [("cpu_slow", [13]), ("memory", [5])]


def test_daemons_do_not_hide_a_slow_link_in_long_collectives(tmp_path):
    slowdown = Slowdown("network", HOST, 10_000, 20_000, 0.4)
    long = {"pattern": "collective", "steps": 400, "step_s": 100, "chunk_s": 10_000, "bytes_per_s": 4e5}
    finding, planted, _ = only_finding(tmp_path, slowdown, ranks=64, message_bytes=4 << 20, **long)
    assert finding["cause"] == "network" and finding["job_lost_s"] == pytest.approx(planted.job_lost_s, rel=0.2)


def test_brief_faults_of_two_hosts_links_are_two_findings(tmp_path):
    faults = [Slowdown("network", [2, 3], 3, 3.4, 0.02), Slowdown("network", [6, 7], 7, 7.4, 0.02)]
    simulate(tmp_path, Scenario(8, ranks_per_host=2, steps=1200, step_s=0.01, slowdowns=faults))
    findings = gvarp.open_trace(tmp_path).analyze().summary["findings"]
    assert sorted((finding["ranks"], round(finding["start_s"]), round(finding["end_s"])) for finding in findings) == [
        ([2, 3], 3, 3),
        ([6, 7], 7, 7),
    ]


def name_intruders(monkeypatch, name, from_s, to_s):
    """The simulated intruder has this name between these times, and is "indexer" otherwise."""

    def write_intruders(self, writer, taken):
        if len(time_ns := taken["time_ns"]):
            between = (time_ns > from_s * 1e9) & (time_ns < to_s * 1e9)
            task = np.where(between, writer.task(2, name), writer.task(1, "indexer"))
            known = {"span_ns": np.array(evidence.TICK_NS), "cpu": np.array(self._cpu)}
            writer.write_evidence(intruders=taken | known | {"time_ns": self._clock(time_ns), "task": task})

    monkeypatch.setattr(recorder.Recorder, "_write_intruder", write_intruders)


@pytest.mark.parametrize(("second", "named"), [("backup", [["backup"], ["indexer"]]), ("indexer", [["indexer"]])])
def test_visits_are_one_finding_only_if_the_same_intruder_made_them(tmp_path, monkeypatch, second, named):
    name_intruders(monkeypatch, second, 5, np.inf)
    visits = [Slowdown("cpu_contention", [1], 3, 3.5, 0.25), Slowdown("cpu_contention", [1], 7, 7.5, 0.7)]
    simulate(tmp_path, Scenario(4, steps=1200, step_s=0.01, slowdowns=visits))
    findings = gvarp.open_trace(tmp_path).analyze().summary["findings"]
    assert sorted([task["name"] for task in finding["intruders"]] for finding in findings) == named


def test_a_brief_intruder_is_named_within_a_long_one_that_is_as_heavy(tmp_path, monkeypatch):
    name_intruders(monkeypatch, "backup", 40, 42)
    scenario = Scenario(4, steps=2000, step_s=0.04, slowdowns=[Slowdown("cpu_contention", [1], 20, 70)])
    (planted,) = simulate(tmp_path, scenario, job_lost=True).slowdowns
    summary = gvarp.open_trace(tmp_path).analyze().summary
    long, brief = summary["findings"] + summary["minor_findings"]
    assert [[task["name"] for task in each["intruders"]] for each in (long, brief)] == [["indexer"], ["backup"]]
    assert [brief[key] for key in ("start_s", "end_s", "job_lost_s")] == pytest.approx([40, 42, 1], abs=0.25)
    assert long["job_lost_s"] + brief["job_lost_s"] == pytest.approx(planted.job_lost_s, rel=0.05)
