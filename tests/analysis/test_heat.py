import numpy as np
import pytest

from gvarp.simulate import ExtraWork, Slowdown
from tests.analysis.helpers import inside_and_outside


def lowest(result, category="calc"):
    return np.nanmin(result.heat[category])


@pytest.mark.parametrize("pattern", ["halo", "collective", "pipeline"])
@pytest.mark.parametrize("cause", ["cpu_slow", "cpu_contention", "network"])
def test_a_slowdown_shows_at_its_speed_and_nowhere_else(analysed, pattern, cause):
    result, truth = analysed(
        pattern=pattern, slowdowns=[Slowdown(cause, [7], 2, 4)], clock_skew_s=2, clock_drift_ppm=40
    )
    inside, outside = inside_and_outside(result, truth.slowdowns[0])
    assert np.median(inside) == pytest.approx(0.5, abs=0.05)
    assert (lowest(result) if cause == "network" else outside.min()) > 0.92
    assert result.summary["calls"] == truth.calls
    assert result.summary["warnings"] == []


def test_waiting_for_a_slow_rank_is_not_slow_communication(analysed):
    result, _ = analysed(slowdowns=[Slowdown("cpu_slow", [3], 2, 4)])
    assert lowest(result, "comm") > 0.85  # the waits themselves are 20 times as long as the transfers


def test_all_ranks_slow_for_most_of_the_run(analysed):
    result, truth = analysed(slowdowns=[Slowdown("cpu_slow", None, 0, 7.5)])
    inside, outside = inside_and_outside(result, truth.slowdowns[0])
    assert 7.5 / truth.duration_s > 0.75
    assert abs(inside - 0.5).max() < 0.05
    assert outside.min() > 0.92


@pytest.mark.parametrize("ranks", [2, 8])
def test_a_rank_that_is_always_slow_is_measured_against_its_peers(analysed, ranks):
    result, _ = analysed(ranks=ranks, slowdowns=[Slowdown("cpu_slow", [1])])
    assert np.nanmedian(result.heat["calc"], axis=1) == pytest.approx([1, 0.5] + [1] * (ranks - 2), abs=0.03)


def test_with_instruction_counts_more_work_is_not_variance_and_slower_work_is(analysed):
    scenario = dict(
        extra_work=[ExtraWork(0.5, 0.9, 2, [2])], imbalance=0.4, slowdowns=[Slowdown("cpu_slow", [5], 1, 2.5)]
    )
    result, truth = analysed(counters=True, **scenario)
    inside, outside = inside_and_outside(result, truth.slowdowns[0])
    assert abs(inside - 0.5).max() < 0.05
    assert outside.min() > 0.92
    assert result.summary["workload_metrics"] == ["PAPI_TOT_INS"]
    assert np.nanmin(analysed(**scenario)[0].heat["calc"][2]) < 0.55  # call sites alone cannot tell


def test_an_added_metric_separates_work_that_the_instruction_count_does_not(analysed):
    scenario = dict(counters=True, slowdowns=[Slowdown("memory", None, 2, 4)])
    assert lowest(analysed(**scenario)[0]) < 0.6
    result, _ = analysed({"added_metrics": ["papi_l3_tcm"]}, **scenario)
    assert np.nanquantile(result.heat["calc"], 0.05) > 0.92


def test_a_missing_metric_falls_back_to_call_sites_and_says_so(analysed):
    result, _ = analysed({"reference_metric": "PAPI_FP_OPS"}, counters=True, steps=100)
    assert "call sites" in result.summary["warnings"][0]
    assert "PAPI_TOT_INS" in result.summary["warnings"][0]


@pytest.mark.parametrize("work", [{"mode_every": 2}, {"mode_every": 40}, {"checkpoint_every": 300}, {"phases": 3}])
def test_the_programs_own_modes_are_not_variance_and_hide_none(analysed, work):
    result, truth = analysed(slowdowns=[Slowdown("cpu_slow", [5], 2.3, 3.3)], **work)
    inside, outside = inside_and_outside(result, truth.slowdowns[0])
    assert np.median(inside) == pytest.approx(0.5, abs=0.05)
    assert outside.min() > 0.88


def test_one_ranks_periodic_stalls_are_not_taken_for_a_mode(analysed):
    result, _ = analysed(slowdowns=[Slowdown("blocked", [1], speed=0, every_s=0.7, stall_s=0.06)])
    assert np.count_nonzero(result.heat["calc"][1] < 0.75) >= 7


@pytest.mark.parametrize(("ranks", "steps"), [(1, 400), (3, 8)])
def test_a_single_rank_and_a_run_shorter_than_a_bin(analysed, ranks, steps):
    result, truth = analysed(ranks=ranks, steps=steps)
    assert result.heat["calc"].shape == (ranks, int(truth.duration_s * 10) + 1)
    assert lowest(result) > 0.9


def test_non_blocking_communication_can_be_left_unscored(analysed):
    scored, unscored = (analysed({"async_comm": flag}, steps=200)[0].clusters for flag in (True, False))
    assert scored["site"][scored["category"] == "comm"].str.contains("Waitall").any()
    assert unscored["site"][unscored["category"] == "comm"].str.contains("Allreduce").all()


def test_coverage_is_scored_time_over_run_time(analysed):
    coverage = analysed()[0].summary["coverage"]
    assert coverage["calc"] > 0.85
    assert 0.98 < coverage["calc"] + coverage["comm"] <= 1
    assert coverage["accl_calc"] is None


def test_a_slow_hosts_neighbour_communicates_at_full_speed_the_rest_of_the_time(analysed):
    slow = Slowdown("cpu_slow", range(16, 24), 2, 5)
    result, _ = analysed(ranks=64, ranks_per_host=8, step_s=0.02, steps=400, slowdowns=[slow])
    assert np.nanmedian(result.heat["comm"][15, :18]) > 0.95
