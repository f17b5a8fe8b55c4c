"""Real runs keep their steps and findings when they are thinned. Their truths are model-labelled."""

import json
from pathlib import Path

import pytest

import gvarp
from scripts.benchmarks import thin_stored
from scripts.benchmarks.real_runs.marks import mark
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


def test_a_sleep_is_found_while_the_tracing_of_an_h200_rests(tmp_path):
    """real_runs/inputs/train.py slept 30 ms in each step, from 11.8 to 13.8 s. No window fell into that time."""
    summary = gvarp.open_trace(unpacked(Path(__file__).with_name("h200_sleep"), tmp_path)).analyze().summary
    (finding,) = summary["findings"]
    assert summary["steps"]["count"] == 478 and 3 < summary["thinned"]["gpu_rests_from_s"] < 4
    assert finding["cause"] == "blocked" and "throttle (train.py:33)" in finding["sentence"]
    assert [finding[key] for key in ("start_s", "end_s", "job_lost_s")] == pytest.approx([11.8, 13.8, 0.86], abs=0.1)
