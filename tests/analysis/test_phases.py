"""Slowdowns that cover whole phases, whose call sites the rank never runs at its usual speed."""

import math

import pytest

from gvarp.simulate import Slowdown

PHASES = {"ranks": 8, "steps": 1000, "step_s": 0.01, "phases": 10}


@pytest.mark.parametrize(
    ("cause", "scenario"),
    [
        ("cpu_slow", {"counters": True}),
        ("blocked", {"counters": True}),
        ("cpu_contention", {"counters": False}),
        ("cpu_contention", {"counters": False, "ranks": 2}),
        ("gpu_slow", {"pattern": "gpu", "phases": 5}),
    ],
)
def test_it_shows_where_more_work_cannot_explain_it(analysed, cause, scenario):
    result, truth = analysed(**PHASES | scenario, slowdowns=[Slowdown(cause, [1], 3.5, 8.5, 0.6)])
    (finding,) = result.summary["findings"]
    assert (finding["ranks"], finding["cause"], finding["confidence"]) == ([1], cause, "high")
    assert (finding["start_s"], finding["end_s"]) == pytest.approx((3.5, 8.5), abs=0.2)
    assert finding["lost_s"] == pytest.approx(truth.slowdowns[0].lost_s, rel=0.1)


def test_the_scheduler_shows_it_when_all_ranks_share_it(analysed):
    result, truth = analysed(**PHASES, slowdowns=[Slowdown("cpu_contention", None, 3.5, 8.5, 0.6)])
    (finding,) = result.summary["findings"]
    assert (finding["start_s"], finding["end_s"]) == pytest.approx((3.5, 8.5), abs=0.15)
    assert finding["lost_s"] == pytest.approx(truth.slowdowns[0].lost_s, rel=0.1)
    assert result.heat["calc"][:, 37:83].mean() == pytest.approx(0.6, abs=0.05)


def test_a_phase_that_takes_most_of_the_time_only_because_it_is_slow(analysed):
    slowdown = Slowdown("cpu_contention", [5], 1.5, 4.5, 0.7)
    result, truth = analysed(ranks=16, steps=400, step_s=0.01, message_bytes=4 << 20, phases=3, slowdowns=[slowdown])
    (finding,) = result.summary["findings"]
    assert finding["lost_s"] == pytest.approx(truth.slowdowns[0].lost_s, rel=0.1)


def test_a_longer_phase_that_nothing_vouches_for_may_be_more_work(analysed):
    result, _ = analysed(**PHASES, counters=False, samples=False, slowdowns=[Slowdown("cpu_slow", [1], 3.5, 7, 0.6)])
    assert {finding["cause"] for finding in result.summary["findings"]} <= {"unknown", "imbalance"}
    assert result.summary["budget"]["heaviest_ranks"] == [1]


@pytest.mark.parametrize("cause", ["cpu_slow", "cpu_contention"])
def test_a_rank_that_is_slow_in_every_phase_is_one_finding(analysed, cause):
    result, truth = analysed(**PHASES, counters=True, slowdowns=[Slowdown(cause, [1], 0, math.inf, 0.6)])
    (finding,) = result.summary["findings"]
    assert (finding["ranks"], finding["pattern"], finding["cause"]) == ([1], "throughout", cause)
    assert finding["lost_s"] == pytest.approx(truth.slowdowns[0].lost_s, rel=0.1)
