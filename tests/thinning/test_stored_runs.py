"""Real runs keep their steps and findings when they are thinned. Their truths are model-labelled."""

import json
from pathlib import Path

import numpy as np
import pytest

import gvarp
from scripts.benchmarks import thin_stored
from scripts.benchmarks.real_runs.marks import mark
from tests.analysis.test_loops import dynamics, solver, summary_of
from tests.support import unpacked

RUNS = Path(__file__).parents[1] / "analysis" / "runs"


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    return thin_stored.build(tmp_path_factory.mktemp("player"))


@pytest.mark.parametrize(
    ("name", "after"), [("lammps-busy", 0), ("lammps-stop", 0), ("lammps-slow_link", 0), ("lammps-quota", 0.3)]
)
def test_steps_rank_window_cause_and_cost(tmp_path, player, name, after):
    trace = gvarp.open_trace(unpacked(RUNS / name, tmp_path))
    full = trace.analyze().summary
    for path in tmp_path.rglob("*.gvt"):
        thin_stored.thin(path, player, after)
    thinned = gvarp.open_trace(path.parent).analyze().summary
    assert thinned["thinned"]["ranks"] == 2 and thinned["calls"] == full["calls"]
    assert thinned["steps"]["count"] == pytest.approx(full["steps"]["count"], abs=2)
    marks = mark(json.loads((RUNS / name / "truth.json").read_text()), thinned)
    marks.pop("judged", None)
    assert not marks.pop("wrong") and all(marks.values())


def thinned_by_the_tracer(name, directory):
    stored = Path(__file__).with_name("runs") / name
    summary = gvarp.open_trace(unpacked(stored, directory)).analyze().summary
    return summary, mark(json.loads((stored / "truth.json").read_text()), summary)


def test_passes_that_share_a_row_count_as_many_when_the_loops_are_compared(tmp_path):
    _, marks = thinned_by_the_tracer("cp2k-busy", tmp_path)
    assert marks["steps"] and marks["right"] and marks["named"] and not marks["wrong"]


def test_a_loop_whose_times_are_guessed_is_not_the_step(tmp_path):
    """Only rank 0's file is stored."""
    _, marks = thinned_by_the_tracer("nwchem-none", tmp_path)
    assert marks["steps"]


def test_polls_are_not_the_steps_of_eight_ranks(tmp_path):
    """SNAP makes all calls through a few functions. Without call stacks, the rarest place runs three times a step."""
    summary, marks = thinned_by_the_tracer("snap-mild", tmp_path)
    assert summary["steps"]["count"] in (81, 3 * 81) and len(summary["findings"]) == 1
    assert marks["right"] and marks["named"]


def with_changing_pace(calls):
    """The machine's speed changes by up to three times, every few hundred calls."""
    factors = np.random.default_rng(2).uniform(1, 3, len(calls) // 300 + 1).repeat(300)
    return [(name, us * factor) for (name, us), factor in zip(calls, factors, strict=False)]


@pytest.mark.parametrize("program", ["dynamics", "solver"])
def test_the_step_is_found_in_the_sums_of_a_run_whose_pace_changes(tmp_path, player, program):
    random = np.random.default_rng(1)
    rebuilds = set(random.integers(6, 12, 3000).cumsum().tolist())
    steps = {"dynamics": 20_000, "solver": 80}[program]
    calls = dynamics(steps, range(0, steps + 1, 50), rebuilds) if program == "dynamics" else solver(range(480, 400, -1))
    summary_of(tmp_path, with_changing_pace(calls))
    thin_stored.thin(*tmp_path.glob("*.gvt"), player, 0)
    summary = gvarp.open_trace(tmp_path).analyze().summary
    assert summary["thinned"] and summary["steps"]["count"] == pytest.approx(steps, rel=0.001)


def rebuilding(steps):
    """As in LAMMPS, a rebuild has several calls with much work before them."""
    rebuilds = set(np.random.default_rng(1).integers(8, 10, steps).cumsum().tolist())
    calls = dynamics(steps, range(0, steps + 1, 50), rebuilds)
    return [each for call in calls for each in [("exchange", 5000)] * (call[0] == "sort") + [call]]


@pytest.mark.parametrize("after", [0.3, 0.7])
def test_regular_longer_steps_weigh_the_same_before_and_after_the_thinning_begins(tmp_path, player, after):
    summary_of(tmp_path, rebuilding(4000))
    thin_stored.thin(*tmp_path.glob("*.gvt"), player, after)
    summary = gvarp.open_trace(tmp_path).analyze().summary
    assert (summary["status"], summary["findings"]) == ("healthy", []) and summary["unexplained_s"] < 0.4


def test_the_step_is_the_same_wherever_a_thinned_run_is_cut(tmp_path, player):
    """As a watcher cuts it. Most edges then lack their last row."""
    summary_of(tmp_path, rebuilding(14_000))
    thin_stored.thin(*tmp_path.glob("*.gvt"), player, 0)
    trace = gvarp.open_trace(tmp_path)
    for to_s in range(47, 140, 9):
        assert trace.analyze(from_s=max(to_s - 70, 0), to_s=to_s).summary["steps"]["median_s"] < 0.012


@pytest.mark.parametrize("calls_before", range(100_000, 125_000, 6000))
def test_a_window_holds_an_unusual_pause_wherever_it_falls(tmp_path, player, calls_before):
    """A window is 2,000 calls, or a tenth of the time between two round times."""
    summary_of(tmp_path, [("halo", 24)] * calls_before + [("halo", 200_000)] + [("halo", 24)] * 30_000)
    thin_stored.thin(*tmp_path.glob("*.gvt"), player, 0)
    segments = gvarp.open_trace(tmp_path).segments()
    assert ((segments["end_ns"] - segments["start_ns"]) > 200e6).sum() == 1 and len(segments) < calls_before / 2


def test_a_sleep_is_found_while_the_tracing_of_an_h200_rests(tmp_path):
    """real_runs/inputs/train.py slept 30 ms in each step, from 11.8 to 13.8 s. No window fell into that time."""
    summary = gvarp.open_trace(unpacked(Path(__file__).with_name("h200_sleep"), tmp_path)).analyze().summary
    (finding,) = summary["findings"]
    assert summary["steps"]["count"] == 478 and 3 < summary["thinned"]["gpu_rests_from_s"] < 4
    assert finding["cause"] == "blocked" and "throttle (train.py:33)" in finding["sentence"]
    assert [finding[key] for key in ("start_s", "end_s", "job_lost_s")] == pytest.approx([11.8, 13.8, 0.86], abs=0.1)


def test_kernels_that_a_window_lacks_do_not_pass_for_another_process_on_the_gpu(tmp_path):
    """After its first rest, CUPTI recorded no kernel of the backward pass. Garbage was collected from 5.3 to 7.1 s."""
    summary = gvarp.open_trace(unpacked(Path(__file__).with_name("h200_lost_thread"), tmp_path)).analyze().summary
    assert [finding["cause"] for finding in summary["findings"]] == ["gc"]
    assert ["lack kernels" in warning for warning in summary["warnings"]] == [True]
