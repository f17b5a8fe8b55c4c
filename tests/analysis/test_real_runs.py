"""Runs that scripts/benchmarks/real_runs recorded on virtual machines, model-labelled from what it planted."""

import json
from pathlib import Path

import pytest

import gvarp
from scripts.benchmarks.real_runs.marks import mark
from tests.support import unpacked

RUNS = Path(__file__).with_name("runs")


def analysed(name, folder):
    return json.loads((RUNS / name / "truth.json").read_text()), gvarp.open_trace(
        unpacked(RUNS / name, folder)
    ).analyze().summary


@pytest.mark.parametrize("name", sorted(run.name for run in RUNS.iterdir()))
def test_rank_window_cause_and_cost(tmp_path, name):
    marks = mark(*analysed(name, tmp_path))
    marks.pop("judged", None)
    assert not marks.pop("wrong") and all(marks.values())


def test_atoms_being_added_are_more_work(tmp_path):
    first = analysed("lammps-growing", tmp_path)[1]["findings"][0]
    assert (first["cause"], first["pattern"], first["ranks"]) == ("more_work", "trend", [0, 1])


def test_a_slow_file_is_named(tmp_path):
    finding = analysed("lammps-slow_file", tmp_path)[1]["findings"][0]
    assert finding["cause"] == "io" and "opening" in finding["evidence"] and "state" in finding["evidence"]


@pytest.mark.parametrize(("name", "cause"), [("gloo-none", None), ("gloo-busy", "cpu_contention")])
def test_gloo_s_own_threads_are_no_fault_and_hide_none(tmp_path, name, cause):
    summary = gvarp.open_trace(unpacked(RUNS.with_name("gloo_runs") / name, tmp_path)).analyze().summary
    alarms = [
        (f["cause"], f["ranks"], f["intruders"][0]["name"]) for f in summary["findings"] if f["confidence"] != "low"
    ]
    assert alarms == ([(cause, [1], "sh")] if cause else [])
    assert "helper threads on its core" in {each["label"] for each in summary["expected"]}


def test_a_stop_that_arrives_during_a_sample_counts_once(tmp_path):
    finding = analysed("lammps-stop_in_sample", tmp_path)[1]["findings"][0]
    assert finding["lost_s"] == pytest.approx(finding["end_s"] - finding["start_s"], rel=0.05)
