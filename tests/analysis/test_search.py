"""The search for levels, and the smallest slowdown that it claims to find."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gvarp
from gvarp.analysis.detect.levels import bar_for, dispersion_ns, partition
from gvarp.simulate import ExtraWork, Scenario, Slowdown, simulate


@given(st.lists(st.tuples(st.integers(1, 60), st.sampled_from([1, 2, 5])), min_size=1, max_size=8))
def test_levels_without_noise_are_cut_exactly(pieces):
    levels = np.repeat([level for _, level in pieces], [length for length, _ in pieces])
    exposure = np.full((1, len(levels)), 1000, np.float32)
    cuts = partition(exposure * levels, exposure, bar_for(len(levels)))[0]
    assert np.flatnonzero(cuts[1:-1]).tolist() == np.flatnonzero(np.diff(levels)).tolist()


def test_noise_that_wanders_is_measured_at_its_own_length():
    random, exposure = np.random.default_rng(0), np.full((16, 4096), 1e6)
    white = 1 + 0.1 * random.standard_normal(exposure.shape)
    spells = np.repeat(1 + 0.1 * random.standard_normal((16, 64)), 64, axis=1)
    assert dispersion_ns(exposure * white, exposure) == pytest.approx(0.01 * 1e6, rel=0.6)
    assert dispersion_ns(exposure * spells, exposure) == pytest.approx(64 * 0.01 * 1e6, rel=0.6)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.sampled_from([0.004, 0.05, 3]), st.sampled_from([0.02, 0.1, 0.3]), st.floats(0.1, 0.7), st.integers(0, 99))
def test_a_slowdown_of_the_stated_sensitivity_is_found(tmp_path_factory, step_s, noise, place, seed):
    # Without samples there is no reference loop, so the program's own times must show it.
    job = dict(ranks=4, steps=800, step_s=step_s, noise=noise, seed=seed, samples=False, chunk_s=100 * step_s)

    def summary_of(*slowdowns):
        simulate(folder := tmp_path_factory.mktemp("trace"), Scenario(**job, slowdowns=slowdowns))
        return gvarp.open_trace(folder).analyze().summary

    clean = summary_of()
    start_s, length_s = place * clean["duration_s"], clean["sensitivity_s"]
    planted = Slowdown("cpu_slow", [seed % 4], start_s, start_s + length_s, 1 - clean["sensitivity"]["calc"])
    found = [f for f in summary_of(planted)["findings"] if f["ranks"] == [seed % 4]]
    assert any(f["start_s"] < start_s + length_s / 2 < f["end_s"] for f in found)


def kinds(summary):
    return [(finding["cause"], finding["ranks"], finding["pattern"]) for finding in summary["findings"]]


def test_five_percent_for_a_minute(analysed):
    slowdown = Slowdown("cpu_slow", [2], 50, 110, 0.95)
    summary = analysed(ranks=4, steps=4000, step_s=0.05, chunk_s=20, slowdowns=[slowdown])[0].summary
    assert kinds(summary) == [("cpu_slow", [2], "window")]
    assert summary["findings"][0]["lost_s"] == pytest.approx(3, rel=0.1)


def test_a_slowdown_from_the_first_step_is_no_warm_up(analysed):
    summary = analysed(ranks=4, warmup_steps=10, slowdowns=[Slowdown("memory", [3], 0, 1.5, 0.3)])[0].summary
    assert kinds(summary) == [("memory", [3], "window")]


def test_warm_up_is_labelled_and_not_dropped(analysed):
    summary = analysed(warmup_steps=100)[0].summary
    assert {(each["label"], len(each["ranks"])) for each in summary["expected"]} == {("warm-up", 8)}
    assert sum(each["lost_s"] for each in summary["expected"]) == pytest.approx(100 * 0.005 * 2 / 3, rel=0.2)


def test_a_speed_that_keeps_falling_is_one_trend(analysed):
    stairs = [Slowdown("cpu_slow", [2], i / 2, i / 2 + 0.5 if i < 11 else 99, 0.98 - 0.03 * i) for i in range(12)]
    result, truth = analysed(ranks=4, slowdowns=stairs)
    assert kinds(result.summary) == [("cpu_slow", [2], "trend")]
    assert result.summary["findings"][0]["lost_s"] == pytest.approx(sum(s.lost_s for s in truth.slowdowns), rel=0.15)


def test_a_slowdown_that_keeps_coming_back_is_one_finding(analysed):
    spells = [Slowdown("cpu_slow", [1], 2 + 3 * i, 3 + 3 * i, 0.5) for i in range(12)]
    summary = analysed(ranks=4, steps=1700, step_s=0.02, slowdowns=spells)[0].summary
    assert kinds(summary) == [("cpu_slow", [1], "periodic")]
    assert summary["job_lost_s"] == pytest.approx(6, rel=0.1)


def test_stalls_that_go_from_rank_to_rank_are_one_finding_with_their_summed_cost(analysed):
    stalls = [Slowdown("blocked", [i % 8], 0.5 + 0.37 * i, 0.54 + 0.37 * i, 0.01) for i in range(12)]
    (finding,) = analysed(slowdowns=stalls)[0].summary["findings"]
    assert (finding["cause"], finding["ranks"]) == ("blocked", list(range(8)))
    assert finding["job_lost_s"] == pytest.approx(12 * 0.04, rel=0.1)


def test_one_fault_within_another_hides_neither(analysed):
    slowdowns = [Slowdown("cpu_slow", [1], 1, 5, 0.6), Slowdown("blocked", [1], 2, 3, 0.6)]
    assert kinds(analysed(ranks=4, slowdowns=slowdowns)[0].summary) == [
        ("cpu_slow", [1], "window"),
        ("blocked", [1], "window"),
    ]


def test_the_cause_is_the_largest_term_and_the_lesser_one_is_told(analysed):
    slowdowns = [Slowdown("cpu_slow", [1], 1, 4, 0.3), Slowdown("memory", [1], 1, 4, 0.8)]
    (finding,) = analysed(ranks=4, counters=True, slowdowns=slowdowns)[0].summary["findings"]
    assert (finding["cause"], [other["cause"] for other in finding["other_causes"]]) == ("cpu_slow", ["memory"])
    assert 0.6 < finding["share"] < 0.95


@pytest.mark.parametrize("counters", [False, True])
def test_more_work_on_a_core_that_keeps_its_speed(analysed, counters):
    summary = analysed(ranks=4, counters=counters, extra_work=[ExtraWork(1 / 4, 1 / 2, 1.6, [1])])[0].summary
    assert kinds(summary) == [("more_work", [1], "window")]
    assert summary["findings"][0]["steps"] == pytest.approx([250, 499], abs=1)
    assert (summary["job_lost_s"], summary["status"]) == (0, "program")


@pytest.mark.parametrize("counters", [False, True])
def test_a_rank_with_more_work_is_not_named_with_a_slow_host(analysed, counters):
    job = dict(ranks=16, ranks_per_host=2, steps=400, extra_work=[ExtraWork(0, 1, 1.3, [0])], counters=counters)
    summary = analysed(**job, slowdowns=[Slowdown("cpu_slow", [14, 15], speed=0.8)])[0].summary
    assert [kind for kind in kinds(summary) if kind[0] != "imbalance"] == [("cpu_slow", [14, 15], "throughout")]
    assert [host["host"] for host in summary["host_speeds"] if host["proven"] and host["speed"] < 0.95] == [
        "node7"
    ] * counters


def test_the_edges_of_a_deep_slowdown_of_both_ranks_are_no_noise():
    exposure_ns = np.full((2, 3400), 1e5, np.float32)
    value_ns = exposure_ns * np.random.default_rng(0).uniform(0.9, 1.1, exposure_ns.shape).astype(np.float32)
    calm_ns = dispersion_ns(value_ns, exposure_ns)
    value_ns[:, 957:1745] *= 20
    assert dispersion_ns(value_ns, exposure_ns) < 100 * calm_ns
