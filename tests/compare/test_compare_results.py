import json
import lzma
import shutil

import numpy as np
import pandas as pd
import pytest

import gvarp
from gvarp.cli.main import main
from gvarp.simulate import ExtraWork, Scenario, Slowdown, simulate
from gvarp.trace.definitions import Frame, Properties
from gvarp.trace.elf import Line, Symbol
from gvarp.trace.format import Kind
from gvarp.trace.writer import TraceWriter
from tests.support import ROOT

PACED = ROOT / "scripts/benchmarks/paced.c"
PAIRS = ROOT.parent / "shared" / "corpus" / "pairs"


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


def parts(content):
    """The explanation's parts, which always add up to the change."""
    found = {part["part"]: part["change_percent"] for part in content["explanation"]}
    assert sum(found.values()) == pytest.approx(content["metrics"][0]["change_percent"])
    return found


def edited(result, target, counts=(), noise=0.3, **summary):
    """A copy, with these keys in its summary, and with the heaviest segments run so many times as often."""
    shutil.copytree(result, target)
    content, table = json.loads((target / "summary.json").read_text()), pd.read_csv(target / "clusters.csv")
    for signature, factor in zip(table["signature"].unique(), counts, strict=False):
        rows = table["signature"] == signature
        content["duration_s"] += (factor - 1) * table["total_ns"][rows].sum() / 1e9 / content["ranks"]
        table.loc[rows, ["count", "total_ns"]] *= factor
    table.assign(noise=noise).to_csv(target / "clusters.csv", index=False)
    (target / "summary.json").write_text(json.dumps(content | summary))
    return target


def test_more_steps_of_the_same_are_no_change(result, clean, compared):
    code, text, content = compared(clean, result(seed=4, steps=600))
    assert code == 0 and text.startswith("No change overall")
    assert content["metrics"][0]["change_percent"] == pytest.approx(0, abs=1.5)


def test_work_done_more_often_is_a_regression_however_noisy_its_pace(clean, compared, tmp_path):
    steps = {"count": 300, "median_s": 0.005}
    old, new = (edited(clean, tmp_path / str(factor), [factor], steps=steps) for factor in (1, 2))
    code, text, content = compared(old, new)
    step = content["metrics"][0]
    assert code == 1 and step["name"] == "time per step" and 30 < step["change_percent"] < step["noise_percent"]
    assert parts(content)["count"] == pytest.approx(step["change_percent"], abs=1)
    assert text.startswith("Slower: a step takes") and " times a step: calc " in text
    assert compared(new, old)[1].startswith("Faster")


def test_steps_that_count_different_loops_are_not_believed(clean, compared, tmp_path):
    old, new = (edited(clean, tmp_path / str(count), steps={"count": count}) for count in (300, 30))
    code, _, content = compared(old, new)
    assert code == 0 and content["metrics"][0]["change_percent"] == 0


def test_the_same_places_match_when_a_further_call_changed_their_signatures(clean, compared, tmp_path):
    new = shutil.copytree(clean, tmp_path / "new")
    table = pd.read_csv(new / "clusters.csv")
    table.assign(signature=table["signature"] + "x").to_csv(new / "clusters.csv", index=False)
    assert compared(clean, new)[1] == compared(clean, clean)[1]


def test_uneven_work_of_the_same_sum_is_waiting(result, compared):
    uneven = [ExtraWork(0, 1, 1.4, [0]), ExtraWork(0, 1, 0.6, [1])]
    code, text, content = compared(result(ranks=2), result(ranks=2, extra_work=uneven))
    assert code == 1 and "wait more for rank 0" in text.splitlines()[0]
    assert parts(content)["waiting"] == pytest.approx(36, abs=5) and parts(content)["pace"] == pytest.approx(0, abs=2)


@pytest.mark.skipif(not PAIRS.exists(), reason="needs ../shared/corpus")
def test_real_runs_of_lammps(compared, tmp_path):
    for trace in PAIRS.iterdir():
        (tmp_path / "trace" / trace.name).mkdir(parents=True)
        for file in trace.iterdir():
            (tmp_path / "trace" / trace.name / file.stem).write_bytes(lzma.decompress(file.read_bytes()))
        analysed(tmp_path / "trace" / trace.name, tmp_path / trace.name)
    for old, repeat in (("rebuilds-13", "rebuilds-13-again"), ("rebuilds-13-again", "rebuilds-13")):
        assert compared(tmp_path / old, tmp_path / repeat)[0] == 0
        for new, duration_s, part in (("rebuilds-100", 9.51, "count"), ("split-70-30", 7.94, "waiting")):
            code, _, content = compared(tmp_path / old, tmp_path / new)
            step = content["metrics"][0]
            assert code == 1 and step["verdict"] == "regression" and next(iter(parts(content))) == part
            assert step["new"] / step["old"] == pytest.approx(duration_s / (5.42 if "again" in old else 5.75), 0.01)


@pytest.mark.parametrize("sample", sorted(path.name for path in (ROOT / "tests/samples").glob("result*")))
def test_stored_results_match_a_new_analysis_of_their_trace(compared, tmp_path, sample):
    code, _, content = compared(
        ROOT / "tests/samples" / sample, analysed(ROOT / "tests/samples/format1", tmp_path / "new")
    )
    assert code == 0 and content["only_old"] == [] and parts(content)["count"] == pytest.approx(0, abs=1)
    assert content["metrics"][0]["change_percent"] == pytest.approx(0, abs=1)


def test_results_compare_whether_or_not_libc_has_names(compared, tmp_path, monkeypatch):
    def with_debug_symbols(path, build_id, addresses):
        names = ("__libc_start_call_main", "__libc_start_main_impl") if "libc.so" in path else ()
        found = list(zip(sorted(addresses), names, strict=False))
        return {at: Symbol(name, at) for at, name in found}, {at: Line("libc-start.c", 58) for at, _ in found}

    results = []
    for look_up in (lambda *_: ({}, {}), with_debug_symbols):
        monkeypatch.setattr("gvarp.trace.symbols._look_up", look_up)
        results.append(analysed(ROOT / "tests/samples/format1", tmp_path / str(len(results))))
    plain, named = (pd.read_csv(result / "clusters.csv") for result in results)
    assert "libc.so.6+0x" in plain["callers"][0] and "__libc_start_call_main" in named["callers"][0]
    assert plain["signature"].equals(named["signature"])
    for old in (results[0], ROOT / "tests/samples/result1", ROOT / "tests/samples/result2"):
        code, _, content = compared(old, results[1])
        assert code == 0 and content["only_old"] == content["only_new"] == []


def test_another_libc_changes_no_signature(tmp_path):
    signatures = []
    for libc, offsets in (("/lib/libc-2.28.so", [0x23493]), ("/usr/lib/libc.so.6", [0x2724A, 0x27305])):
        (trace := tmp_path / str(len(offsets))).mkdir()
        with TraceWriter(trace, Properties(rank=0, size=1)) as writer:
            start_up = [Frame(libc, "", offset) for offset in offsets]
            nodes = [writer.node(Kind.COMM, "MPI_Barrier", [Frame("/app", "", at), *start_up]) for at in (16, 32)]
            times_ns = 10**6 * np.arange(1, 41)
            writer.write_calls({"enter_ns": times_ns, "exit_ns": times_ns + 100, "node": nodes * 20})
        signatures.append(set(gvarp.open_trace(trace).analyze().clusters["signature"]))
    assert len(signatures[0]) == 2 and signatures[0] == signatures[1]


def test_a_stored_result_matches_that_of_a_rebuilt_program(compared, tmp_path):
    old = ROOT / "tests/samples/result2"
    table = pd.read_csv(shutil.copytree(old, tmp_path / "new") / "clusters.csv").replace(r"\+0x1", "+0x2", regex=True)
    table.assign(signature=table["signature"] + "x")[::-1].to_csv(tmp_path / "new/clusters.csv", index=False)
    content = compared(old, tmp_path / "new")[2]
    assert content["only_old"] == [] and {metric["change_percent"] for metric in content["metrics"]} == {0}


@pytest.mark.parametrize(
    ("name", "kept", "sign"),
    [
        ("clusters.csv", lambda text: "".join(text.splitlines(True)[:3]), "it has 2 of its"),
        ("clusters.csv", lambda text: text[:-30], "ends in the middle of line"),
        ("host.csv", lambda text: "".join(text.splitlines(True)[:20]), "it lists 20 of 32 ranks"),
        ("host.csv", lambda text: text[:-2], "without a line break"),
    ],
)
def test_a_table_that_was_cut_short_is_damaged(clean, compared, tmp_path, name, kept, sign):
    path = shutil.copytree(clean, tmp_path / "cut") / name
    path.write_text(kept(path.read_text()))
    code, text, _ = compared(clean, path.parent)
    assert code == 2 and f"{name} is damaged" in text and sign in text


def test_a_repeat_with_a_passing_disturbance_is_no_regression(result, clean, compared):
    code, _, content = compared(clean, result(seed=1, slowdowns=[Slowdown("cpu_slow", None, 0.5, 0.9)]))
    assert code == 0 and len(content["metrics"]) > 4


@pytest.mark.parametrize(("cause", "verdict"), [("cpu_contention", "disturbed"), ("gc", "regression")])
def test_a_stall_counts_only_if_it_is_the_programs_own(clean, compared, tmp_path, cause, verdict):
    stall = {"cause": cause, "confidence": "high", "start_s": 1, "end_s": 1.5, "job_lost_s": 0.5}
    duration_s = json.loads((clean / "summary.json").read_text())["duration_s"] + 0.5
    new = edited(clean, tmp_path / "new", noise=0.01, duration_s=duration_s, findings=[stall], job_lost_s=0.5)
    assert compared(clean, new)[2]["metrics"][0]["verdict"] == verdict


def test_one_slow_rank_of_many_is_not_averaged_away(result, clean, compared):
    code, text, content = compared(clean, result(seed=2, slowdowns=[Slowdown("cpu_slow", [21], speed=1 / 1.5)]))
    found = [metric for metric in regressions(content) if metric["name"].startswith("calc")]
    assert code == 1 and all(metric["slowest"].startswith("rank 21 on") for metric in found)
    assert found[0]["change_percent"] == pytest.approx(50, abs=3) and found[0]["name"] in text


def test_a_slowdown_of_every_rank_for_the_whole_run(result, clean, compared):
    code, _, content = compared(clean, result(seed=3, slowdowns=[Slowdown("cpu_slow", speed=0.8)]))
    total = next(metric for metric in regressions(content) if metric["name"] == "calc, all matched segments")
    assert code == 1 and total["change_percent"] == pytest.approx(25, abs=1)
    assert parts(content)["pace"] == pytest.approx(23, abs=2) and content["verdict"].startswith("Slower")


def test_more_instructions_are_the_same_segment(result, compared):
    old, new = (result(ranks=4, counters=True, step_s=step_s) for step_s in (0.005, 0.01))
    code, _, content = compared(old, new)
    assert code == 1 and regressions(content)[1]["change_percent"] == pytest.approx(100, abs=3)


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
