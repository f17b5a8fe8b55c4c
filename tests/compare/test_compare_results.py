import shutil

import pandas as pd
import pytest

from gvarp.cli.main import main
from gvarp.simulate import Scenario, Slowdown, simulate
from tests.support import ROOT

PACED = ROOT / "scripts/benchmarks/paced.c"


def analysed(trace, result):
    assert main(["analyze", "-i", str(trace), "-o", str(result), "--no-heatmap", "--workers", "1"]) == 0
    return result


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    def make(**scenario):
        folder = tmp_path_factory.mktemp("run")
        simulate(folder / "trace", Scenario(**{"ranks": 32, "steps": 300} | scenario))
        return analysed(folder / "trace", folder / "result")

    return make


@pytest.fixture(scope="module")
def clean(result):
    return result()


def regressions(content):
    return [metric for metric in content["metrics"] if metric["verdict"] == "regression"]


def test_a_repeat_with_a_passing_disturbance_is_no_regression(result, clean, compared):
    code, _, content = compared(clean, result(seed=1, slowdowns=[Slowdown("cpu_slow", None, 0.5, 0.9)]))
    assert code == 0 and len(content["metrics"]) > 4


def test_one_slow_rank_of_many_is_not_averaged_away(result, clean, compared):
    code, text, content = compared(clean, result(seed=2, slowdowns=[Slowdown("cpu_slow", [21], speed=1 / 1.5)]))
    found = [metric for metric in regressions(content) if metric["name"].startswith("calc")]
    assert code == 1 and all(metric["slowest"].startswith("rank 21 on") for metric in found)
    assert found[0]["change_percent"] == pytest.approx(50, abs=3) and found[0]["name"] in text


def test_a_slowdown_of_every_rank_for_the_whole_run(result, clean, compared):
    code, _, content = compared(clean, result(seed=3, slowdowns=[Slowdown("cpu_slow", speed=0.8)]))
    total = next(metric for metric in regressions(content) if metric["name"] == "calc, all matched segments")
    assert code == 1 and total["change_percent"] == pytest.approx(25, abs=1)


def test_more_instructions_are_the_same_segment(result, compared):
    old, new = (result(ranks=4, counters=True, step_s=step_s) for step_s in (0.005, 0.01))
    code, _, content = compared(old, new)
    assert code == 1 and regressions(content)[0]["change_percent"] == pytest.approx(100, abs=3)


def test_gpu_kernels_are_matched(result, compared):
    old, new = (result(ranks=2, pattern="gpu", slowdowns=slow) for slow in ([], [Slowdown("gpu_slow", speed=0.5)]))
    code, _, content = compared(old, new)
    assert code == 1 and any(m["name"].startswith("accl_calc ") and "grid" in m["name"] for m in regressions(content))


def test_a_table_that_a_spreadsheet_saved(clean, compared, tmp_path):
    saved = shutil.copytree(clean, tmp_path / "saved")
    table = pd.read_csv(saved / "clusters.csv")
    table["total_ns"] = table["total_ns"].map(lambda value: f"{value:,}".replace(",", "."))
    table["pace_ns"] = table["pace_ns"].map(lambda value: f"{value:_.1f}".replace(".", ",").replace("_", "."))
    (saved / "clusters.csv").write_text("My run\n\n" + table.to_csv(sep=";", decimal=",", index=False), "utf-8-sig")
    assert compared(clean, saved)[1] == compared(clean / "summary.json", clean / "clusters.csv")[1]


def test_what_cannot_be_compared(result, clean, compared, tmp_path):
    older = shutil.copytree(clean, tmp_path / "older")
    pd.read_csv(older / "clusters.csv").drop(columns="signature").to_csv(older / "clusters.csv", index=False)
    for other, message in (
        (result(ranks=2), "32 and 2 ranks"),
        (ROOT / "tests/samples/probe1.json", "is a probe and"),
        (clean.with_name("trace"), "is a trace; analyse it first"),
        (older, "lacks the column signature"),
    ):
        code, text, _ = compared(clean, other)
        assert code == 2 and message in text


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
@pytest.mark.parametrize("flags", [(), ("-g0",)])
def test_segments_are_found_again_after_a_rebuild(mpi, jsirun, compared, tmp_path, flags):
    """Every line and offset moves, and the two calls in one function stay apart."""
    edited = tmp_path / "paced.c"
    edited.write_text("\n" * 7 + PACED.read_text().replace("double residual = 1;", "double residual = rand();"))
    for name, source, slow_rank in (("old", PACED, -1), ("new", edited, 1)):
        mpi.run(2, jsirun, "-o", tmp_path / f"{name}-trace", "--", mpi.compile(source, *flags), 12, slow_rank)
        analysed(tmp_path / f"{name}-trace", tmp_path / name)
    old, new = (pd.read_csv(tmp_path / name / "clusters.csv").query("category == 'calc'") for name in ("old", "new"))
    assert not set(old["site"]) & set(new["site"])
    assert list(old["signature"].unique()) == list(new["signature"].unique()) and old["signature"].nunique() == 2
    metrics = compared(tmp_path / "old", tmp_path / "new")[2]["metrics"]
    (slowest,) = (m for m in metrics if m["slowest"] and m["name"] == f"calc {new['site'].iloc[0]}")
    assert slowest["slowest"].startswith("rank 1 ") and slowest["new"] >= 60_000  # spinning never ends early
