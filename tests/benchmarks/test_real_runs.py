"""The benchmark's own arithmetic: the published accuracy is only as good as this."""

from itertools import accumulate
from pathlib import Path

import pytest

from scripts.benchmarks.real_runs.costs import cost
from scripts.benchmarks.real_runs.marks import mark
from scripts.benchmarks.real_runs.mistakes import MISTAKES
from scripts.benchmarks.real_runs.plan import planned_cases


def logged(times_s, fault="none", **more):
    ends_s = list(accumulate(times_s, initial=100))
    return {"program": "p", "world": 2, "fault": fault, "even_steps": True, "step_ends_unix_s": ends_s} | more


def lost_s(*arguments):
    return cost(*arguments).lost_s


def test_the_true_cost_is_what_the_steps_in_the_window_lost():
    assert lost_s(logged([0.1] * 30 + [0.25] * 10 + [0.1] * 30), [], 103.01, 105.49) == pytest.approx(1.5)
    uneven = [0.1, 0.3] * 15
    slower = [1.5 * time_s + (step == 15) for step, time_s in enumerate(uneven)]  # and on a slower machine
    assert lost_s(logged(slower, "stop", even_steps=False), [logged(uneven)], 104.5, 105.5) == pytest.approx(1)
    assert lost_s(logged([0.2] * 10, "x", throughout=True), [logged([0.1] * 20)], 100, 102) == pytest.approx(1)


def test_a_cost_is_uncertain_where_the_machine_changes_its_speed():
    steady = cost(logged([0.1] * 30 + [0.25] * 10 + [0.1] * 30), [], 103.01, 105.49)
    changing = cost(logged([0.1] * 30 + [0.25] * 10 + [0.17] * 30), [], 103.01, 105.49)
    assert steady.error_s == pytest.approx(0, abs=1e-6) and changing.error_s > 0.3
    summary = {"start_unix_s": 100, "findings": [FINDING]}
    assert mark(TRUTH | {"lost_error_s": steady.error_s}, summary)["steady_cost"]
    assert "steady_cost" not in mark(TRUTH | {"lost_error_s": changing.error_s}, summary)


TRUTH = {"causes": ["cpu_contention"], "ranks": [1], "start_unix_s": 102, "end_unix_s": 105, "lost_s": 1.5}
FINDING = {"cause": "cpu_contention", "ranks": [1], "start_s": 2.1, "end_s": 5, "job_lost_s": 1.4, "confidence": "high"}


@pytest.mark.parametrize(
    ("change", "marks"),
    [
        ({}, "rank window right cost"),
        ({"job_lost_s": 1.75}, "rank window right"),
        ({"cause": "cpu_slow"}, "rank window wrong"),
        ({"end_s": 3}, "rank"),
        ({"ranks": [0, 1]}, ""),
        ({"ranks": [0]}, "wrong"),
        ({"confidence": "low"}, ""),
        ({"cause": "cpu_quota", "start_s": 6, "end_s": 7}, "wrong"),
    ],
)
def test_marks(change, marks):
    given = mark(TRUTH, {"start_unix_s": 100, "findings": [FINDING | change]})
    assert {question for question, answer in given.items() if answer} == set(marks.split())


def answer(findings=(), count=70, status="healthy"):
    return {"start_unix_s": 100, "findings": list(findings), "steps": {"count": count}, "status": status}


@pytest.mark.parametrize(
    ("start_s", "end_s", "cost_s", "shown"),
    [(3, 4.5, 0.5, True), (3, 4.5, 1.2, False), (0.5, 2, 0.5, False), (-1, 0, 0.5, False), (0, 7.5, 0.5, True)],
)
def test_a_finding_in_an_undisturbed_run_must_show_in_its_log(start_s, end_s, cost_s, shown):
    truth = logged([0.1] * 30 + [0.15] * 10 + [0.1] * 30, causes=[])
    finding = FINDING | {"start_s": start_s, "end_s": end_s, "job_lost_s": cost_s, "pattern": "window"}
    assert mark(truth, answer([finding]))["shown"] == shown


def test_inner_iterations_are_not_the_steps():
    truth = logged([0.1] * 70, causes=[], steps=70)
    assert mark(truth, answer(count=68)) == {"wrong": False, "steps": True, "shown": True, "judged": True}
    marks = mark(truth, answer(count=140, status="unjudged"))
    assert not marks["steps"] and not marks["judged"]


def test_a_fault_that_cost_nothing_needs_no_finding():
    assert "right" not in mark(logged([0.1] * 70) | TRUTH | {"lost_s": 0.05}, answer())
    assert not mark(logged([0.1] * 70) | TRUTH | {"lost_s": 0.1}, answer())["right"]


def test_the_program_makes_a_third_of_the_planned_faults():
    faults = [case.fault for case in planned_cases(Path("runs"), 1) if case.fault.causes]
    assert 3 * sum(fault in MISTAKES for fault in faults) >= len(faults)


def test_every_planned_run_has_a_folder_of_its_own():
    cases = planned_cases(Path("runs"), 1) + planned_cases(Path("runs"), 2)
    assert len({case.folder for case in cases}) == len(cases)
