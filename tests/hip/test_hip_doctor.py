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


def test_rocprofiler_sdk_is_checked_also_without_a_usable_roctracer(check, rocm7):
    result = check(**rocm7.env, STANDIN_OTHER_VERSION=1)
    assert result[:2] == (State.OK, "rocprofiler-sdk 1.2 reported 3 kernels and a copy to jsirun --accl")


def test_records_that_the_sdk_drops_are_a_fault_with_a_way_round(check, rocm7):
    result = check(**rocm7.env, STANDIN_DROP=3)
    assert result.state == State.LIMITED and "2 kernels" in result.detail and "GVARP_HIP_SOURCE" in result.remedy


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
