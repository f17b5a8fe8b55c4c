"""Runs of scripts/benchmarks/training_job.py on a quiet machine, under PyTorch 2.11 and Python 3.12."""

import json
import runpy
from pathlib import Path

import pytest

import gvarp
from tests.support import ROOT, unpacked

RECORDED = Path(__file__).with_name("recorded")
judge = runpy.run_path(str(ROOT / "scripts/benchmarks/training_runs.py"))["judge"]


@pytest.mark.parametrize("fault", ["download", "gc", "longer", "stuck"])
def test_rank_steps_cause_line_and_cost_are_right(tmp_path, fault):
    summary = gvarp.open_trace(unpacked(RECORDED / fault / "trace", tmp_path)).analyze().summary
    met = judge(json.loads((RECORDED / fault / "truth.json").read_text()), summary)
    assert [criterion for criterion in met if not met[criterion]] == [], summary["verdict"]
