"""Which loop is the step, in made-up sequences of calls."""

import numpy as np
import pytest

import gvarp
from gvarp.errors import UsageError
from gvarp.trace.format import Role
from tests.analysis.helpers import write_rank

US = 1000


def summary_of(directory, calls, **options):
    """`calls` are names, each with the microseconds of work before it."""
    work_ns = np.array([us for _, us in calls]) * US * np.random.default_rng(0).uniform(1, 1.04, len(calls))
    exit_ns = np.cumsum(work_ns + US).astype(int).tolist()
    rows = [(name, end - US, end, [{"role": Role.COLLECTIVE}]) for (name, _), end in zip(calls, exit_ns, strict=True)]
    write_rank(directory, 0, rows, size=1, start_ns=1)
    return gvarp.open_trace(directory).analyze(**options).summary


def solver(iterations):
    iteration = [("exchange", 60), ("dot", 20), ("norm", 20)]
    return [call for count in iterations for call in [("assemble", 900), *iteration * count, ("courant", 100)]]


def dynamics(steps, prints=(), rebuilds=()):
    calls = []
    for step in range(1, steps + 1):
        calls += [("sort", 9000), ("borders", 50)] if step in rebuilds else [("forward", 50)]
        calls += [("density", 4000), ("force", 5000), ("reverse", 50)] + [("energy", 300)] * (step in prints)
    return calls


@pytest.mark.parametrize("iterations", [(35, 45), (380, 420), (2000, 2100)])
def test_a_solver_s_iterations_are_counted_within_the_step(tmp_path, iterations):
    counts = np.random.default_rng(1).integers(*iterations, 60)
    steps = summary_of(tmp_path, solver(counts))["steps"]
    assert steps["count"] == 60
    assert [loop["per_step"] for loop in steps["inner"]] == pytest.approx([counts.mean()], rel=0.03)


@pytest.mark.parametrize("slow", [range(50, 100), range(40, 55)])
def test_more_iterations_are_the_cause_also_where_their_numbers_are_round(tmp_path, slow):
    (finding,) = summary_of(tmp_path, solver([110 if step in slow else 40 for step in range(100)]))["findings"]
    assert (finding["cause"], finding["steps"]) == ("more_work", [slow[0], slow[-1]])
    assert "made 110 iterations in a step, in place of 40" in finding["sentence"]


@pytest.mark.parametrize(
    "prints",
    [
        range(0, 401, 10),
        range(0, 401, 50),
        [*range(0, 401, 50), 113, 287],  # also where one stage of the run ends
        np.cumsum(np.random.default_rng(2).geometric(1 / 40, 9)),  # by chance
    ],
)
def test_output_in_some_steps_is_no_outer_loop(tmp_path, prints):
    assert summary_of(tmp_path, dynamics(400, prints=list(prints)))["steps"]["count"] == 400


@pytest.mark.parametrize("steps", [2000, 70_000])
def test_output_that_is_skipped_once_in_a_long_run_is_no_outer_loop(tmp_path, steps):
    prints = set(range(0, steps + 1, 50)) - {700}
    assert summary_of(tmp_path, dynamics(steps, prints=prints))["steps"]["count"] == steps


@pytest.mark.parametrize("steps", [400, 5000, 20_000])
def test_a_pair_of_calls_is_not_two_steps_however_long_the_run(tmp_path, steps):
    step = [("halo", 4000), ("halo", 20), ("swap", 1000), ("swap", 20), ("sum", 50)]
    assert summary_of(tmp_path, step * steps)["steps"]["count"] == steps


def test_rebuilds_stay_regular_around_a_stretch_in_which_every_step_has_one(tmp_path):
    usual = np.cumsum(np.random.default_rng(3).integers(7, 11, 50)).tolist()
    summary = summary_of(tmp_path, dynamics(400, rebuilds=[*usual, *range(151, 231)]))
    (finding,) = summary["findings"]
    assert (summary["steps"]["count"], finding["cause"]) == (400, "more_work")
    assert finding["steps"] == pytest.approx([150, 229], abs=3)
    assert [each["label"] for each in summary["expected"]] == ["regular longer steps"]


def test_a_short_main_loop_after_a_start_up_with_a_loop_of_its_own_is_judged(tmp_path):
    start_up = [("read", 3000)] * 1000 + [("partition", 8_000_000)]
    steps = [("force", 80_000 if 20 <= step < 35 else 40_000) for step in range(50)]
    summary = summary_of(tmp_path, start_up + steps)
    assert (summary["steps"]["source"], [each["steps"] for each in summary["findings"]]) == ("loop", [[20, 34]])


def test_the_user_names_another_step(tmp_path):
    calls = dynamics(400, prints=range(0, 401, 10))
    steps = summary_of(tmp_path, calls, step="energy")["steps"]
    assert (steps["count"], steps["source"]) == (40, "named")
    with pytest.raises(UsageError, match="No function, call site or region with 'relax' in its name"):
        gvarp.open_trace(tmp_path).analyze(step="relax")
