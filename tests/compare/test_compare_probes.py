import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvarp.compare.metrics import IMPROVEMENT, REGRESSION, Metric, Reading
from gvarp.noise import spread
from tests.support import ROOT

SAMPLE = ROOT / "tests/samples/probe1.json"
GEMM, ALLREDUCE = "gemm float32 n=512", "allreduce 1 MiB, all, 2 ranks"


@pytest.fixture
def probe(tmp_path):
    """probe(name, {measurement: samples or None}, key=value) writes the stored sample with those changes."""

    def write(name, samples=(), **changes):
        record, samples = json.loads(SAMPLE.read_text()) | changes, dict(samples)
        entries = [
            entry | {"samples": samples.get(entry["name"], entry["samples"])} for entry in record["measurements"]
        ]
        record["measurements"] = [entry for entry in entries if entry["samples"] is not None]
        (tmp_path / name).write_text(json.dumps(record))
        return tmp_path / name

    return write


def verdicts(content, name):
    return [metric["verdict"] for metric in content["metrics"] if metric["name"] == name]


def test_the_stored_sample_is_read(compared):
    code, _, content = compared(SAMPLE, SAMPLE)
    assert code == 0 and not content["environment"]
    medians = {entry["name"]: entry["median"] for entry in json.loads(SAMPLE.read_text())["measurements"]}
    assert {m["name"]: m["old"] for m in content["metrics"] if not m["slowest"]} == pytest.approx(medians, rel=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "change"), [(2000.264, 2697.096, "+34.837%"), (4400.247, 27204.429, "+518.248%")]
)
def test_the_published_arithmetic(probe, compared, old, new, change):
    files = probe("old", {ALLREDUCE: [[old] * 5]}), probe("new", {ALLREDUCE: [[new] * 5]})
    code, text, _ = compared(*files)
    (row,) = (line.split() for line in text.splitlines() if "REGRESSION" in line)
    assert text.startswith(f"Worse: one regression, {float(change[:-1]):+.0f}% in {ALLREDUCE}")
    assert code == 1 and row[1:5] == [str(old), str(new), "us", change]
    assert compared(*files, "--threshold", "600%")[0] == 0
    code, _, content = compared(*reversed(files))
    assert code == 0 and verdicts(content, ALLREDUCE) == ["improvement"]


def test_a_change_within_the_noise_is_no_regression(probe, compared):
    old, new = ({ALLREDUCE: [[factor * t for t in (80, 90, 100, 110, 130)]]} for factor in (1, 1.2))
    code, _, content = compared(probe("old", old), probe("new", new))
    assert code == 0 and verdicts(content, ALLREDUCE) == ["within noise"]


def test_one_slow_rank_shows_through_noise_that_all_share(probe, compared):
    rates = np.array([0.7, 0.8, 1, 1.1, 1.3])
    old, new = probe("old", {GEMM: [[*rates]] * 2}), probe("new", {GEMM: [[*rates], [*rates / 1.5]]})
    code, text, content = compared(old, new)
    assert code == 1 and verdicts(content, GEMM) == ["within noise", "regression"]
    assert f"{GEMM} (slowest: rank 1 on node1)" in text


def test_what_differs_is_listed(probe, compared):
    old = probe("old", {GEMM: None}, environment={"container": {"solver:1": [0, 1]}, "NCCL_ALGO": {"Ring": [0, 1]}})
    new = probe("new", {ALLREDUCE: None}, environment={"container": {"solver:2\x1b[2J": [0, 1]}})
    code, text, content = compared(old, new)
    assert code == 0 and (content["only_old"], content["only_new"]) == ([ALLREDUCE], [GEMM])
    assert "container: solver:1 -> solver:2?[2J" in text and "NCCL_ALGO: Ring -> none" in text


@pytest.mark.parametrize("bad", [0, math.nan, math.inf, None, -1])
def test_values_that_are_no_measurement_are_left_out(probe, compared, bad):
    old = probe("old", {GEMM: [[bad] * 5] * 2, ALLREDUCE: [[100, bad, 100, 100, 100]]})
    code, _, content = compared(old, probe("new", {ALLREDUCE: [[200] * 5]}))
    assert code == 1 and set(verdicts(content, GEMM)) == {"unknown"} and verdicts(content, ALLREDUCE) == ["regression"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_that_an_editor_saved(tmp_path, compared, encoding):
    text = json.dumps(json.loads(SAMPLE.read_text()), sort_keys=True, indent="\t")
    (tmp_path / "saved").write_text(text, encoding, newline="\r\n")
    assert compared(SAMPLE, tmp_path / "saved")[1] == compared(SAMPLE, SAMPLE)[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "has format 2, and this gvarp reads 1"),
        ({"kind": "other"}, "neither a probe nor a result"),
        ({"measurements": []}, "no measurement in common"),
        ({"environment": {"device": {"gpu": [0, 1]}}}, "one probe ran on cpu and the other on gpu"),
        ({"ranks": 3}, "is damaged"),
        ({"samples": {GEMM: [[1, 2, 3]]}}, "lacks some of its samples"),
        ({"samples": {ALLREDUCE: [["fast"]]}}, "is damaged"),
    ],
)
def test_unusable_input_exits_with_2(probe, compared, changes, message):
    code, text, content = compared(SAMPLE, probe("new", **changes))
    assert (code, content) == (2, None) and message in text


def test_a_missing_or_cut_file_exits_with_2(tmp_path, compared):
    (tmp_path / "cut").write_text(SAMPLE.read_text()[:900])
    for name, message in (("absent", "No such file"), ("cut", "cut short"), ("", "holds no summary.json")):
        code, text, _ = compared(SAMPLE, tmp_path / name)
        assert code == 2 and message in text


readings = st.builds(Reading, st.floats(1e-6, 1e9), st.floats(0, 2))


@given(readings, readings, st.booleans())
def test_a_regression_one_way_is_none_the_other_way(old, new, higher_is_better):
    there, back = (Metric("m", "u", *pair, higher_is_better).verdict(0) for pair in ((old, new), (new, old)))
    assert (there == REGRESSION) == (back == IMPROVEMENT)


def test_spread_gives_the_median_and_the_deviation():
    median, noise = spread([np.random.default_rng(1).lognormal(np.log(7), 0.2, 5000), [1, 2, *[np.nan] * 4998]])
    assert median == pytest.approx([7, 1.5], rel=0.02)
    assert noise == pytest.approx([0.2, np.nan], rel=0.05, nan_ok=True)
