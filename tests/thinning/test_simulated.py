"""A simulated run that is thinned has the counts, the graph and the slow cells of the same run with every event."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gvarp
from gvarp.simulate import Scenario, Slowdown, simulate


def both(folder, scenario, slice_s):
    for name, own in (("full", scenario), ("thinned", replace(scenario, slice_s=slice_s))):
        shutil.rmtree(folder / name, ignore_errors=True)
        simulate(folder / name, own)
        yield gvarp.open_trace(folder / name)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    pattern=st.sampled_from(["halo", "collective", "pipeline"]),
    ranks=st.integers(2, 5),
    steps=st.integers(20, 600),
    slice_s=st.sampled_from([0.001, 0.01, 0.1]),
    file_bytes=st.sampled_from([0, 1000]),
)
def test_the_graph_is_that_of_the_full_trace(tmp_path_factory, slice_s, **fields):
    scenario = Scenario(ranks_per_host=5, **fields)
    full, thinned = (trace.graph() for trace in both(tmp_path_factory.mktemp("run"), scenario, slice_s))
    assert dict(thinned.nodes(data=True)) == dict(full.nodes(data=True))
    assert [*thinned.edges(data=True)] == [*full.edges(data=True)]


def test_windows_have_the_waits_of_the_full_trace(tmp_path):
    scenario = Scenario(ranks=6, steps=800, imbalance=0.3, ranks_per_host=6)
    full, thinned = (trace.segments().query("category == 'comm'") for trace in both(tmp_path, scenario, 0.002))
    same = thinned.merge(full, on=["rank", "start_ns"], validate="1:1")
    assert len(same) == len(thinned) < len(full) / 2
    assert (same["wait_ns_x"] == same["wait_ns_y"]).mean() > 0.95 and (same["wait_ns_x"] <= same["wait_ns_y"]).all()
    assert (same["late_rank_x"] >= 0).sum() > 100


def test_a_slow_rank_shows_in_the_heatmap(tmp_path):
    scenario = Scenario(ranks=4, steps=1500, slowdowns=[Slowdown("cpu_contention", [2], 3, 5)], slice_s=0.1)
    truth = simulate(tmp_path, scenario)
    result = gvarp.open_trace(tmp_path).analyze(resolution_ms=200)
    calc = result.heat["calc"]
    assert result.summary["calls"] == truth.calls
    assert calc[2, 16:24] == pytest.approx(0.5, abs=0.08)
    assert np.nanmin(np.delete(calc, 2, axis=0)) > 0.9 and np.nanmin(calc[2, :13]) > 0.9


def test_a_late_fault_of_a_long_run_has_its_rank_and_its_whole_cost(tmp_path):
    fault = Slowdown("cpu_contention", [2], 1500, 1502)
    scenario = Scenario(ranks=4, steps=18_000, step_s=0.1, slowdowns=[fault], slice_s=0.1, chunk_s=60)
    (planted,) = simulate(tmp_path, scenario, job_lost=True).slowdowns
    summary = gvarp.open_trace(tmp_path).analyze().summary
    (finding,) = summary["findings"] + summary["minor_findings"]
    assert (finding["cause"], finding["ranks"]) == ("cpu_contention", [2])
    assert finding["job_lost_s"] == pytest.approx(planted.job_lost_s, rel=0.15)
