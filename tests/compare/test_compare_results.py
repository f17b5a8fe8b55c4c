import json
import lzma
import shutil

import numpy as np
import pandas as pd
import pytest

import gvarp
from gvarp.cli.main import main
from gvarp.simulate import ExtraWork, Scenario, Slowdown, simulate
from gvarp.trace.definitions import Frame, Location, Properties
from gvarp.trace.elf import Line, Symbol
from gvarp.trace.format import Kind
from gvarp.trace.writer import TraceWriter
from tests.support import ROOT, unpacked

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


def edited(result, target, slowed=None, **summary):
    """A copy with these keys in its summary. `slowed` gives a factor for each step, by its number."""
    shutil.copytree(result, target)
    content, steps = json.loads((target / "summary.json").read_text()), pd.read_csv(target / "steps.csv")
    if slowed:
        added_s = steps["duration_s"] * (slowed(np.arange(len(steps))) - 1)
        steps["start_s"] += added_s.cumsum() - added_s
        steps.assign(duration_s=steps["duration_s"] + added_s).to_csv(target / "steps.csv", index=False)
        content["duration_s"] += added_s.sum()
    content["steps"] |= summary.pop("steps", {})
    (target / "summary.json").write_text(json.dumps(content | summary))
    return target


def solver(folder, iterations, iteration_us, steps=40, start_up_s=0.01):
    """The result of a program whose step assembles a system, and iterates until it is solved."""
    random, gaps_us, sites = np.random.default_rng(iterations), [], []
    for _ in range(steps):
        count = iterations + random.integers(-3, 4)
        gaps_us += [*random.normal(300, 3, 3), *random.normal(iteration_us / 2, 1, 2 * count)]
        sites += [1, 2, 3, *[4, 5] * count]
    times_ns = 1000 * np.cumsum([1, start_up_s * 1e6, *gaps_us]).astype(int)
    (folder / "trace").mkdir(parents=True)
    with TraceWriter(folder / "trace", Properties(rank=0, size=1)) as writer:
        frames = [Frame("/app", "", 16 * site) for site in range(7)]
        for frame, function in zip(frames, ["main", *["assemble"] * 3, "solve", "solve", "main"], strict=True):
            writer.site(frame, Location(function))
        nodes = np.array([writer.node(Kind.COMM, "MPI_Allreduce", [frame]) for frame in frames])
        writer.write_calls({"enter_ns": times_ns, "exit_ns": times_ns + 100, "node": nodes[[0, 6, *sites]]})
    return analysed(folder / "trace", folder / "result")


def test_more_steps_of_the_same_are_no_change(result, clean, compared):
    code, text, content = compared(clean, result(seed=4, steps=600))
    assert code == 0 and text.startswith("No change overall")
    assert content["metrics"][0]["change_percent"] == pytest.approx(0, abs=1.5)


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    """The second has three times the iterations at half the cost each."""
    return solver(tmp_path_factory.mktemp("few"), 50, 200), solver(tmp_path_factory.mktemp("many"), 150, 100)


def test_more_and_cheaper_iterations_make_a_slower_step(solved, compared):
    code, text, content = compared(*solved)
    assert code == 1 and content["metrics"][0]["change_percent"] == pytest.approx((15.9 / 10.9 - 1) * 100, abs=2)
    (loop,) = content["inner"]
    assert "solve" in loop["site"] and (loop["old"], loop["new"]) == pytest.approx((50, 150), 0.04)
    assert text.startswith("Slower: a step takes 4") and "iterations a step in place of" in text.splitlines()[0]
    assert next(iter(parts(content))) == "count" and "no improvements" in text
    assert sum(content["step_terms_s"]["slow"].values()) == pytest.approx(content["metrics"][0]["new"] / 1e3, 0.01)

    code, text, content = compared(*solved[::-1])
    assert code == 0 and text.startswith("Faster") and "outweighed" in {m["verdict"] for m in content["metrics"]}


@pytest.mark.parametrize(("per_step", "found"), [(150, 1), (20, 0)])
def test_a_loop_of_another_name_is_the_same_if_the_segments_repeat_with_it(solved, compared, tmp_path, per_step, found):
    new = edited(solved[1], tmp_path / "new", steps={"inner": [{"site": "multiply", "per_step": per_step}]})
    assert len(compared(solved[0], new)[2]["inner"]) == found


@pytest.mark.parametrize("unknown", [{"steps": {"source": "guessed"}}, {"format": 2, "steps": {"source": None}}])
def test_without_real_steps_nothing_is_said_against_the_wall_clock(solved, compared, tmp_path, unknown):
    old, new = (edited(result, tmp_path / result.parent.name, **unknown) for result in solved)
    code, text, content = compared(old, new)
    assert code == 0 and text.startswith("Not known: the run takes 4") and content["metrics"][0]["verdict"] == "unknown"
    # One run with real steps is enough to count the other's.
    for pair in ((old, solved[1]), (solved[0], new)):
        code, text, _ = compared(*pair)
        assert code == 1 and text.startswith("Slower: a step takes 4")


def test_quicker_steps_after_a_far_longer_start_up_are_not_faster(solved, compared, tmp_path):
    code, text, content = compared(solved[0], solver(tmp_path, 50, 150, start_up_s=0.3))
    assert code == 1 and text.startswith("Not faster overall")
    assert [metric["verdict"] for metric in content["metrics"][:2]] == ["improvement", "regression"]


def test_steps_that_count_different_loops_are_not_believed(clean, compared, tmp_path):
    new = edited(
        clean,
        tmp_path / "new",
        steps={"count": 10 * json.loads((clean / "summary.json").read_text())["steps"]["count"]},
    )
    steps = pd.read_csv(new / "steps.csv")
    steps.assign(count=10, duration_s=steps["duration_s"] / 10).to_csv(new / "steps.csv", index=False)
    code, _, content = compared(clean, new)
    assert code == 0 and content["metrics"][0]["change_percent"] == 0


@pytest.mark.parametrize("slowed", [lambda step: 1 + (step >= len(step) / 2), lambda step: 1 + step / len(step)])
def test_a_change_that_lasts_is_no_noise(clean, compared, tmp_path, slowed):
    code, _, content = compared(clean, edited(clean, tmp_path / "new", slowed))
    assert code == 1 and content["metrics"][0]["change_percent"] == pytest.approx(50, abs=3)


def test_steps_that_wander_are_noise(clean, compared, tmp_path):
    new = edited(clean, tmp_path / "new", lambda step: 1 + 0.3 * (step * 9 // len(step) % 2))
    code, _, content = compared(clean, new)
    assert code == 0 and content["metrics"][0]["verdict"] == "within noise"


def test_the_function_that_grew_is_named(clean, compared, tmp_path):
    """A rank spends a third of the old run in each of `solve`, `pack` and MPI. Then `pack` copies for as long again."""
    third_ms = round(json.loads((clean / "summary.json").read_text())["duration_s"] * 32_000 / 3)
    hotspots = [{"function": name, "file": "app.c", "line": 7} for name in ("solve", "pack")]
    stacks = "".join(f"main;{name} {third_ms}\n" for name in ("solve", "pack", "MPI_Wait"))
    for name, factor, more in (
        ("old", 1, ""),
        ("new", 4 / 3, f"main;pack;memcpy {third_ms}\n[other threads];idle 9\n"),
    ):
        result = edited(
            clean, tmp_path / name, lambda step, factor=factor: 0 * step + factor, samples=3000, hotspots=hotspots
        )
        (result / "stacks.folded").write_text(stacks + more)
    code, text, content = compared(tmp_path / "old", tmp_path / "new", "--html", tmp_path / "page.html")
    assert code == 1 and text.splitlines()[0].endswith("Most of that is in pack (app.c:7).")
    (function,) = content["functions"]
    assert function["lost_s"] == pytest.approx(third_ms / 32_000, 0.02) and len(content["flame"]) == 4
    assert "memcpy" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("callers", [{}, {"callers": "solve < run_script < main"}])
def test_the_same_places_match_under_other_signatures_and_callers(clean, compared, tmp_path, callers):
    new = shutil.copytree(clean, tmp_path / "new")
    table = pd.read_csv(new / "clusters.csv")
    table.assign(signature=table["signature"] + "x", **callers).to_csv(new / "clusters.csv", index=False)
    assert compared(clean, new)[1] == compared(clean, clean)[1]


def test_uneven_work_of_the_same_sum_is_waiting(result, compared):
    uneven = [ExtraWork(0, 1, 1.4, [0]), ExtraWork(0, 1, 0.6, [1])]
    code, text, content = compared(result(ranks=2), result(ranks=2, extra_work=uneven))
    assert code == 1 and "ank 0" in text.splitlines()[0]
    assert parts(content)["waiting"] == pytest.approx(36, abs=5) and parts(content)["pace"] == pytest.approx(0, abs=2)


@pytest.mark.skipif(not PAIRS.exists(), reason="needs ../shared/corpus")
def test_real_runs_of_lammps_and_openfoam(compared, tmp_path):
    for trace in PAIRS.iterdir():
        (tmp_path / "trace" / trace.name).mkdir(parents=True)
        for file in trace.iterdir():
            (tmp_path / "trace" / trace.name / file.stem).write_bytes(lzma.decompress(file.read_bytes()))
        analysed(tmp_path / "trace" / trace.name, tmp_path / trace.name)
    repeats = ("rebuilds-13", "rebuilds-13-again")
    assert (
        compared(*(tmp_path / name for name in repeats))[0]
        == compared(*(tmp_path / name for name in repeats[::-1]))[0]
        == 0
    )
    for old, new, by_clock, part, words in (
        ("rebuilds-13", "rebuilds-100", 9.51 / 5.75, "count", "more often"),
        ("rebuilds-13-again", "split-70-30", 7.94 / 5.42, "waiting", "ank 0"),
        ("foam-dic", "foam-diagonal", 13.6 / 9.0, "count", "Foam::PCG"),
        ("foam-dic", "foam-output", 13.1 / 9.0, "pace", "output"),
    ):
        code, _, content = compared(tmp_path / old, tmp_path / new)
        step = content["metrics"][0]
        assert code == 1 and step["verdict"] == "regression" and next(iter(parts(content))) == part
        assert step["new"] / step["old"] == pytest.approx(by_clock, 0.05) and words in content["verdict"]


@pytest.mark.parametrize("sample", sorted(path.name for path in (ROOT / "tests/samples").glob("result*")))
def test_stored_results_match_a_new_analysis_of_their_trace(compared, tmp_path, sample):
    samples = ROOT / "tests/samples"
    trace = unpacked(samples / "format3", tmp_path) if sample == "result3" else samples / "format1"
    code, _, content = compared(samples / sample, analysed(trace, tmp_path / "new"))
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
        ("steps.csv", lambda text: "".join(text.splitlines(True)[:9]), "it has 8 of its"),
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


@pytest.mark.parametrize(
    ("cause", "to_the_end", "verdict"),
    [
        ("cpu_contention", True, "disturbed"),
        ("io", False, "disturbed"),
        ("io", True, "regression"),
        ("gc", False, "regression"),
    ],
)
def test_a_stall_counts_if_it_is_the_programs_own_or_never_passed(
    clean, compared, tmp_path, cause, to_the_end, verdict
):
    steps = pd.read_csv(clean / "steps.csv")
    row = len(steps) - 1 if to_the_end else len(steps) // 2
    start_s, step_s = steps.loc[row, ["start_s", "duration_s"]]
    stall = {
        "cause": cause,
        "confidence": "high",
        "start_s": start_s,
        "end_s": start_s + step_s + 0.5,
        "job_lost_s": 0.5,
    }
    new = edited(
        clean, tmp_path / "new", lambda step: 1 + (step == row) * 0.5 / step_s, findings=[stall], job_lost_s=0.5
    )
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


def test_a_thinned_run_compares_with_a_shorter_full_one(result, compared):
    full = result(ranks=2)
    code, text, content = compared(full, result(ranks=2, steps=600, slice_s=0.1))
    assert code == 0 and text.startswith("No change") and max(map(abs, parts(content).values())) < 2
    code, _, content = compared(full, result(ranks=2, steps=600, slice_s=0.1, step_s=0.0075))
    assert code == 1 and parts(content)["pace"] == pytest.approx(content["metrics"][0]["change_percent"], 0.1)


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
    assert slowest["new"] >= 60_000  # rank 1 never ends its spin early; on a busy machine, rank 0 may be slower still
