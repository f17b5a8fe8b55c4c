"""The analysis of real traces: examples/gpu's solver on an H200, disturbed from 3.5 to 5.5 s.

Each folder of h200/ is one run. `short` is the run with --short-kernels, of which only the chunks around the
disturbance's start are kept; `doubling` has --double-halfway and --kernel-params.
"""

import functools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gvarp.cli.main import main
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Kind
from tests.support import unpacked

TRACES = Path(__file__).with_name("h200")
DEVICE_MAPS = {"accl_calc", "accl_memcpy"}
BEFORE, DURING, AFTER = slice(10, 34), slice(37, 54), slice(57, 62)  # bins of 100 ms


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    @functools.cache
    def analyse(name):
        trace = unpacked(TRACES / name, tmp_path_factory.mktemp(name))
        result = tmp_path_factory.mktemp("result") / "variance"
        assert main(["analyze", "-i", str(trace), "-o", str(result)]) == 0
        heat = {
            category: np.loadtxt(result / f"{category}_heat.csv", delimiter=",", skiprows=1, ndmin=2)[0, 1:]
            for category in ("calc", *DEVICE_MAPS)
        }
        summary = json.loads((result / "summary.json").read_text())
        return SimpleNamespace(trace=trace, result=result, heat=heat, **summary)

    return analyse


@pytest.mark.parametrize(
    ("name", "printed"), [("normal", (4920, 2461)), ("graphs", (824, 413)), ("shared", (2288, 1146))]
)
def test_counts_are_those_that_the_solver_printed(analysed, name, printed):
    run = analysed(name)
    assert (run.kernels, run.copies) == printed
    (warning,) = run.warnings  # format 1 has no names of sites, and the solver is not here
    assert "call sites show addresses" in warning


@pytest.mark.parametrize("name", ["normal", "graphs", "doubling"])
def test_an_undisturbed_gpu_is_flat(analysed, name):
    run = analysed(name)
    assert [finding["cause"] for finding in run.findings] == ["more_work"] * (name == "doubling")
    assert np.nanmin(run.heat["accl_calc"]) > 0.98 and np.nanmin(run.heat["accl_memcpy"]) > 0.9


@pytest.mark.parametrize(
    ("name", "category", "cause"),
    [
        ("device_computation", "accl_calc", "gpu_contention"),
        ("transfer", "accl_memcpy", "transfer"),
        ("host_computation", "calc", "cpu_contention"),
    ],
)
def test_an_injection_shows_in_its_own_category_and_window(analysed, name, category, cause):
    run = analysed(name)
    heat = run.heat[category]
    assert heat[DURING].max() < 0.55
    assert heat[BEFORE].mean() > 0.9 and heat[AFTER].mean() > 0.9
    for other in DEVICE_MAPS - {category}:
        assert np.nanmin(run.heat[other]) > 0.93
    (finding,) = [found for found in run.findings if found["category"] == category]
    others = [found for found in run.findings if found is not finding]
    # The copying process really slowed the host's work too, to 0.67.
    side_effects = {("calc", "low")} if name == "transfer" else set()
    assert {(other["category"], other["confidence"]) for other in others} <= side_effects
    assert (finding["category"], finding["cause"], finding["confidence"]) == (category, cause, "high")
    assert (finding["start_s"], finding["end_s"]) == pytest.approx((3.55, 5.55), abs=0.15)


def test_interference_shows_with_kernels_under_200_us(analysed):
    run = analysed("short")
    device = tables(read_process(run.trace / "0.gvt"))["device"].sort_values("start_ns")
    undisturbed = device[device["kind"] == Kind.KERNEL][:10_000]
    assert undisturbed["duration_ns"].max() < 200_000
    assert np.nanmin(run.heat["accl_calc"][:9]) > 0.98 and np.nanmax(run.heat["accl_calc"][11:]) < 0.55
    (finding,) = (found for found in run.findings if found["confidence"] != "low")
    assert (finding["category"], finding["cause"]) == ("accl_calc", "gpu_contention")
    assert finding["start_s"] == pytest.approx(1.0, abs=0.15)


def test_two_ranks_on_one_gpu_are_named(analysed):
    (finding,) = analysed("shared").findings
    assert (finding["cause"], finding["ranks"]) == ("shared_gpu", [0, 1])


def test_a_doubled_loop_count_is_another_workload(analysed):
    clusters = pd.read_csv(analysed("doubling").result / "clusters.csv")
    react = clusters[(clusters["category"] == "accl_calc") & clusters["site"].str.startswith("react")]
    baseline_ns = dict(zip(react["workload"].str.split("parameters ").str[1], react["baseline_ns"], strict=True))
    assert baseline_ns[hex(16000)] / baseline_ns[hex(8000)] == pytest.approx(2, rel=0.02)
