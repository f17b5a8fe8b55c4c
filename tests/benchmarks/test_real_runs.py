"""The benchmark's own arithmetic: the published accuracy is only as good as this."""

from itertools import accumulate
from pathlib import Path

import pytest

from scripts.benchmarks.real_runs.costs import lost_s
from scripts.benchmarks.real_runs.plan import planned_cases
from scripts.benchmarks.real_runs.score import mark


def logged(times_s, fault="none", **more):
    ends_s = list(accumulate(times_s, initial=100))
    return {"program": "p", "world": 2, "fault": fault, "even_steps": True, "step_ends_unix_s": ends_s} | more


def test_the_true_cost_is_what_the_steps_in_the_window_lost():
    assert lost_s(logged([0.1] * 30 + [0.25] * 10 + [0.1] * 30), [], 103.01, 105.49) == pytest.approx(1.5)
    uneven = [0.1, 0.3] * 15
    slower = [1.5 * time_s + (step == 15) for step, time_s in enumerate(uneven)]  # and on a slower machine
    assert lost_s(logged(slower, "stop", even_steps=False), [logged(uneven)], 104.5, 105.5) == pytest.approx(1)
    assert lost_s(logged([0.2] * 10, "x", throughout=True), [logged([0.1] * 20)], 100, 102) == pytest.approx(1)


TRUTH = {"causes": ["cpu_contention"], "ranks": [1], "start_unix_s": 102, "end_unix_s": 105, "lost_s": 1.5}
FINDING = {"cause": "cpu_contention", "ranks": [1], "start_s": 2.1, "end_s": 5, "job_lost_s": 1.4, "confidence": "high"}


@pytest.mark.parametrize(
    ("change", "marks"),
    [
        ({}, "rank window right cost"),
        ({"job_lost_s": 1.9}, "rank window right"),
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


def test_every_planned_run_has_a_folder_of_its_own():
    cases = planned_cases(Path("runs"), 1) + planned_cases(Path("runs"), 2)
    assert len({case.folder for case in cases}) == len(cases)
