"""The search for levels, and the smallest slowdown that it claims to find."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gvarp.analysis.detect.episodes import slow_steps
from gvarp.analysis.detect.loops import Loop
from gvarp.analysis.detect.search import dispersion, levels_of
from gvarp.analysis.detect.steps import Phase
from gvarp.simulate import ExtraWork, Slowdown
from tests.analysis.test_finding_shapes import summary_of


@given(st.lists(st.tuples(st.integers(1, 60), st.sampled_from([1, 2, 5])), min_size=1, max_size=8))
def test_levels_without_noise_are_found_exactly(pieces):
    levels = np.repeat([float(level) for _, level in pieces], [length for length, _ in pieces])
    assert levels_of(levels, np.ones(len(levels)), noise=0.001) == pytest.approx(levels)


def test_noise_that_wanders_is_measured_at_its_own_length():
    random, weight = np.random.default_rng(0), np.ones(8192)
    white = 1 + 0.1 * random.standard_normal(8192)
    spells = np.repeat(1 + 0.1 * random.standard_normal(128), 64)
    assert dispersion(white, weight) == pytest.approx(0.01, rel=0.7)
    assert dispersion(spells, weight) > 32 * 0.01 > dispersion(spells, weight, wander=0.01)


def test_the_edges_of_a_deep_slowdown_are_no_noise():
    time, weight = np.random.default_rng(0).uniform(0.9, 1.1, 3400), np.ones(3400)
    calm = dispersion(time, weight)
    time[957:1745] *= 20
    assert dispersion(time, weight) < 10 * calm


@pytest.mark.parametrize("seed", range(5))
def test_a_pace_that_drifts_for_half_an_hour_hides_no_deep_slowdown_of_ten_seconds(seed):
    random, ones = np.random.default_rng(seed), np.ones(4096, int)
    time_ns = 0.4e9 * np.repeat(random.lognormal(0, 0.15, 32), 128) * random.lognormal(0, 0.02, 4096)
    time_ns[3700:3709] *= 2.8
    edges_ns = np.append(0, time_ns.cumsum()).astype(int)
    phase = Phase(Loop(None, []), edges_ns, ones, ones > 0, ones > 0)
    assert tuple(edges_ns[[3700, 3709]]) in [episode.extent for episode in slow_steps(phase, 18e9, [0 * time_ns])]


@pytest.mark.parametrize(("usual_ms", "minor"), [(0, 1), (3.5, 0)])
def test_a_mild_pause_is_a_minor_finding_only_if_the_rest_of_the_run_has_far_less_of_it(tmp_path, usual_ms, minor):
    queue_ms = np.full((6000, 2), float(usual_ms))
    queue_ms[3000:3300] = 6.5
    cpu_ms = np.repeat(np.random.default_rng(0).uniform(85, 115, (6000, 1)), 2, axis=1)
    summary = summary_of(tmp_path, cpu_ms - queue_ms, queue_ms=queue_ms)
    assert (len(summary["minor_findings"]), summary["findings"]) == (minor, [])


@settings(max_examples=20)
@given(
    st.sampled_from(["cpu_ms", "asleep_ms", "queue_ms"]),
    st.sampled_from([40, 300]),
    st.sampled_from([0, 0.05, 0.3]),
    st.floats(0, 0.79),
    st.sampled_from([slice(None), slice(2, 3)]),
    st.integers(0, 99),
)
def test_steps_that_are_slower_by_the_stated_sensitivity_are_never_healthy(
    tmp_path_factory, term, steps, noise, place, ranks, seed
):
    times = {"cpu_ms": np.random.default_rng(seed).lognormal(np.log(10), noise, (steps, 4))}
    times |= {"asleep_ms": np.zeros((steps, 4)), "queue_ms": np.zeros((steps, 4))}
    clean = summary_of(tmp_path_factory.mktemp("trace"), **times)
    first = round(place * steps)
    window = slice(first, first + int(np.ceil(clean["sensitivity_s"] / clean["steps"]["usual_s"] - 0.01)))
    step_ms, own_ms = times["cpu_ms"][window].max(axis=1, keepdims=True), times["cpu_ms"][window, ranks]
    times[term][window, ranks] += (1 + clean["sensitivity"]["calc"]) * step_ms - own_ms
    assert summary_of(tmp_path_factory.mktemp("trace"), **times)["status"] in ("slowed", "program")


def kinds(summary):
    return [(finding["cause"], finding["ranks"], finding["pattern"]) for finding in summary["findings"]]


def test_a_tenth_for_a_minute(analysed):
    slowdown = Slowdown("cpu_slow", [2], 50, 110, 0.9)
    summary = analysed(ranks=4, steps=4000, step_s=0.05, chunk_s=20, slowdowns=[slowdown])[0].summary
    assert kinds(summary) == [("cpu_slow", [2], "window")]
    assert summary["findings"][0]["lost_s"] == pytest.approx(6, rel=0.1)


def test_a_slowdown_from_the_first_step_is_no_warm_up(analysed):
    summary = analysed(ranks=4, warmup_steps=10, slowdowns=[Slowdown("memory", [3], 0, 1.5, 0.3)])[0].summary
    assert kinds(summary) == [("memory", [3], "window")]


def test_warm_up_is_labelled_and_not_dropped(analysed):
    summary = analysed(warmup_steps=100)[0].summary
    assert summary["findings"] == [] and summary["expected"][0]["label"] == "start-up"
    assert summary["expected"][0]["job_lost_s"] == pytest.approx(100 * 0.005 * 2 / 3, rel=0.2)


def test_a_speed_that_keeps_falling_is_one_trend(analysed):
    stairs = [Slowdown("cpu_slow", [2], i / 2, i / 2 + 0.5 if i < 11 else 99, 0.98 - 0.03 * i) for i in range(12)]
    result, truth = analysed(ranks=4, slowdowns=stairs)
    # The usual step is that of the quickest quarter, which is 6% slower than the first.
    lost_s = sum(each.lost_s for each in truth.slowdowns) - 0.06 * result.summary["duration_s"]
    assert kinds(result.summary) == [("cpu_slow", [2], "trend")]
    assert result.summary["findings"][0]["lost_s"] == pytest.approx(lost_s, rel=0.15)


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


@pytest.mark.parametrize(
    ("counters", "cause", "status"), [(False, "unknown", "slowed"), (True, "more_work", "program")]
)
def test_more_cpu_time_is_more_work_only_on_evidence(analysed, counters, cause, status):
    summary = analysed(ranks=4, counters=counters, extra_work=[ExtraWork(1 / 4, 1 / 2, 1.6, [1])])[0].summary
    assert (kinds(summary), summary["status"]) == ([(cause, [1], "window")], status)
    assert summary["findings"][0]["steps"] == pytest.approx([250, 499], abs=1)


@pytest.mark.parametrize("counters", [False, True])
def test_a_rank_with_more_work_is_not_named_with_a_slow_host(analysed, counters):
    job = dict(ranks=16, ranks_per_host=2, steps=400, extra_work=[ExtraWork(0, 1, 1.3, [0])], counters=counters)
    summary = analysed(**job, slowdowns=[Slowdown("cpu_slow", [14, 15], speed=0.8)])[0].summary
    assert [kind for kind in kinds(summary) if kind[0] != "imbalance"] == [("cpu_slow", [14, 15], "throughout")]
    assert [host["host"] for host in summary["host_speeds"] if host["proven"] and host["speed"] < 0.95] == [
        "node7"
    ] * counters
