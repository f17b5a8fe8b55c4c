import gzip
import json
import sys

import pytest

import gvarp
from gvarp.cli.main import main
from tests.importers.profiles import event, imported, kernel, training, write_profile
from tests.support import run

GOOD = json.dumps({"traceEvents": [kernel("k", 10 * i + 10, 5, i + 1) for i in range(50)]}).encode()


def refused(capsys, tmp_path, *inputs):
    assert main(["import", *map(str, inputs), "-o", str(tmp_path / "new" / "trace")]) == 1
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and not (tmp_path / "new").exists()
    return err


BAD = {
    "empty": (b"", "is empty"),
    "cut": (GOOD[:3000], "is cut short"),
    "cut at the end": (GOOD[:-1], "is cut short"),
    "cut gzip": (gzip.compress(GOOD)[:-30], "is cut short"),
    "damaged gzip": (gzip.compress(GOOD)[:-8] + bytes(8), "damaged gzip"),
    "broken": (GOOD.replace(b'"ts": 200', b'\n\n"ts" 200'), "line 3, is not a valid profile"),
    "two documents": (GOOD + GOOD, "more follows"),
    "other JSON": (b'{"name": "x"}', "no format that gvarp knows"),
    "binary": (bytes(range(256)), "no format that gvarp knows"),
    "cut database": (b"SQLite format 3\0", "is cut short or damaged"),
    "Nsight report": (b"NVIDIA Tegra Profiler Report 2025", "nsys export --type sqlite"),
    "another tool's events": (json.dumps({"traceEvents": [event("v8", "gc", 1, 1)]}).encode(), "holds no kernels"),
    "times as text": (json.dumps({"traceEvents": [kernel("k", "1", "2", 1)]}).encode(), "text in place of numbers"),
    "no events": (b'{"rocprofiler-sdk-tool": []}', "holds no kernels"),
    "deep": (b'{"traceEvents": [' + b"[" * 100_000, "nests deeper"),
    "rank": (b'{"distributedInfo": {"rank": 4, "world_size": 2},' + GOOD[1:], "impossible rank"),
    "huge job": (b'{"distributedInfo": {"rank": 4, "world_size": 9999999},' + GOOD[1:], "gvarp's limit"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_gets_one_error_and_leaves_nothing(tmp_path, capsys, case):
    content, words = BAD[case]
    (tmp_path / "p.json").write_bytes(content)
    error = refused(capsys, tmp_path, tmp_path / "p.json")
    assert words in error and "p.json" in error


def test_files_of_different_recordings_are_not_mixed(tmp_path, capsys):
    events = [kernel("k", 10, 5, 1)]
    first = write_profile(tmp_path / "a.json", events, rank=0)
    for words, other in {
        "both of rank 0": write_profile(tmp_path / "b.json", events, rank=0),
        "with 2 and 4 ranks": write_profile(tmp_path / "c.json", events, rank=1, size=4),
        "states no rank": write_profile(tmp_path / "d.json", events),
        "hours apart": write_profile(tmp_path / "e.json", events, rank=1, baseTimeNanoseconds=10**15),
        "does not exist": tmp_path / "f.json",
    }.items():
        assert words in refused(capsys, tmp_path, first, other)


def test_a_second_import_is_a_second_run(tmp_path, capsys):
    source, trace = training(tmp_path / "in", steps=3), tmp_path / "trace"
    (source / "README").write_text("ours")
    (source / "config.json").write_text("{}")
    first = imported(source, trace)
    before = {path: path.read_bytes() for path in trace.iterdir()}
    assert main(["import", str(source / "r1.json"), str(source), "-o", str(trace)]) == 0
    out, err = capsys.readouterr()
    assert "config.json is no profile" in err and "README" not in err
    (source / "r1.json").write_bytes(GOOD[:3000])
    assert main(["import", str(source), "-o", str(trace)]) == 1
    assert len(list(trace.iterdir())) == 4 and all(path.read_bytes() == content for path, content in before.items())
    runs = {first[0].properties.run, out.split("--run ")[1].strip()}
    assert [gvarp.open_trace(trace, run=run).analyze().summary["kernels"] for run in runs] == [12, 12]


def test_unranked_files_go_by_their_names(tmp_path):
    for name in ("rank10.json", "rank2.json"):
        write_profile(tmp_path / "in" / name, [kernel("k", 10, 5, 1)])
    assert [process.rank for process in imported(tmp_path / "in", tmp_path / "trace")] == [2, 10]


def test_more_ranks_than_file_descriptors(tmp_path):
    for rank in range(50):
        write_profile(tmp_path / "in" / f"{rank}.json", [kernel("k", 10, 5, 1)], rank, size=50)
    limited = "sh", "-c", 'ulimit -n 30; exec "$@"', "sh", sys.executable, "-m", "gvarp"
    assert "ranks 0-49 of 50" in run(*limited, "import", tmp_path / "in", "-o", tmp_path / "trace").stdout


def test_otf2_without_its_bindings(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "otf2", None)
    monkeypatch.delitem(sys.modules, "gvarp.importers.otf2", raising=False)
    (tmp_path / "traces.otf2").write_bytes(b"\x03BOTF2\0")
    assert "gvarp[otf2]" in refused(capsys, tmp_path, tmp_path / "traces.otf2")
