import os

import pytest

from gvarp.doctor import Machine, State
from gvarp.doctor.hip import self_check
from tests.support import environment


@pytest.fixture
def check(jsirun, rocm, monkeypatch):
    def check(**env):
        for name, value in environment(rocm.env | {"PATH": f"{jsirun.parent}:{os.environ['PATH']}"} | env).items():
            monkeypatch.setenv(name, value)
        return self_check(Machine())

    return check


def test_python_and_the_tracer_agree(check):
    result = check()
    assert result[:2] == (State.OK, "roctracer 4.1 reported 3 kernels and a copy, and jsirun --accl recorded the same")


@pytest.mark.parametrize(
    ("fault", "cause", "remedy"),
    [
        ("STANDIN_OTHER_VERSION", "interface 5.1", "ROCm 6 or 7"),
        ("STANDIN_REFUSE", "stand-in refuses", "one ROCm release"),
    ],
)
def test_a_fault_gets_its_cause_and_remedy(check, fault, cause, remedy):
    result = check(**{fault: 1})
    assert result.state == State.LIMITED and cause in result.detail and remedy in result.remedy


def test_hip_without_a_gpu_is_worth_a_line_only_where_there_is_a_driver(check):
    assert bool(check(STANDIN_NO_GPU=1)) == os.path.exists("/dev/kfd")
