"""Commands take their rank from every launcher that the tracer knows."""

import os
import re
import sys

import pytest

from gvarp import launch
from tests.support import ROOT


def test_both_know_the_same_launchers_in_the_same_order():
    listed = re.findall(r'  {"(\w+)", (?:"(\w+)"|NULL), ', (ROOT / "tracer/core/launchers.c").read_text())
    assert tuple(listed) == launch._LAUNCHERS


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"FLUX_TASK_RANK": 2, "FLUX_JOB_SIZE": 3, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1}, (2, 3)),
        ({"RANK": 1, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": "none", "PMI_RANK": 0, "PMI_SIZE": 1}, (1, 2)),
        ({"RANK": 1, "WORLD_SIZE": 2}, (0, 1)),
    ],
)
def test_the_innermost_launcher_counts(monkeypatch, env, expected):
    monkeypatch.setattr(os, "environ", {name: str(value) for name, value in env.items()})
    assert launch.launched_as() == expected


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_a_launcher_that_tells_no_size_leaves_it_to_mpi(mpi):
    script = (
        "import os; from gvarp.launch import *; mpi_world(False);"
        "os.environ['PALS_RANKID'] = os.environ.pop('PMI_RANK');"
        "os.write(1, b'%d/%d ' % launched_as())"
    )
    assert sorted(mpi.run(2, sys.executable, "-c", script).stdout.split()) == ["0/2", "1/2"]
