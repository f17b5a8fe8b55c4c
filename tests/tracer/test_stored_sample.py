"""Real traces of every format keep opening. Never record one again: a new format gets a sample of its own."""

import gvarp
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Activity
from tests.support import ROOT, unpacked

SAMPLE = ROOT / "tests" / "samples" / "format1"


def test_format_1_is_analysed_with_exact_counts():
    trace = gvarp.open_trace(SAMPLE)
    summary = trace.analyze(reference_metric="perf::PAGE-FAULTS").summary
    assert (trace.run, trace.hosts) == ("sample", ["node1", "node1"])
    (warning,) = summary["warnings"]  # format 1 has no names of sites, and the program is not here
    assert "call sites show addresses" in warning
    assert summary["workload_metrics"] == ["perf::PAGE-FAULTS"]
    assert {name: (call["count"], call["bytes"]) for name, call in summary["calls"].items()} == {
        "MPI_Init": (2, 0),
        "MPI_Irecv": (80, 80 * 800),
        "MPI_Send": (80, 80 * 800),
        "MPI_Wait": (80, 0),
        "MPI_Allreduce": (80, 80 * 8),
        "MPI_Finalize": (2, 0),
    }


def test_format_1_keeps_its_tables():
    processes = [read_process(path) for path in sorted(SAMPLE.glob("*.gvt"))]
    assert [(p.rank, p.status.state, p.damage) for p in processes] == [(0, "ended", []), (1, "ended", [])]
    read = [tables(process) for process in processes]
    for rank, found in enumerate(read):
        sends = found["operations"].query("name == 'MPI_Send'")
        assert sends[["peer", "tag", "bytes"]].to_numpy().tolist() == [[1 - rank, 7, 800]] * 40
    rows = [[len(found[name]) for name in ("calls", "operations", "samples", "counters")] for found in read]
    assert rows == [[162, 161, 7, 77], [162, 161, 6, 77]]
    assert [found["calls"]["duration_ns"].sum() for found in read] == [60729697, 60662141]
    assert [(p.version, p.properties.evidence, p.evidence_chunks) for p in processes] == [(1, [], [])] * 2


def test_format_2_keeps_its_evidence():
    sample = SAMPLE.with_name("format2")
    assert gvarp.open_trace(sample).analyze().summary["calls"]["MPI_Allreduce"]["count"] == 40
    first, second = read = [tables(read_process(path)) for path in sorted(sample.glob("*.gvt"))]
    names = "samples", "thread_samples", "process_samples", "intruders", "activities"
    assert [[len(found[name]) for name in names] for found in read] == [[39, 50, 45, 3, 4], [35, 46, 43, 43, 0]]
    assert [found["samples"]["reference_ps"].sum() for found in read] == [20917016, 21980406]
    assert second["intruders"].groupby(["name", "cpu", "own"])["cpu_ns"].sum()["hog", 1, False] == 171097705
    written = first["activities"].groupby(["kind", "text"])["bytes"].sum()
    assert written[Activity.FILE_WRITE, "/tmp/sample/checkpoint"] == 2093056


def test_format_3_keeps_its_sums_and_its_native_stacks(tmp_path):
    trace = unpacked(SAMPLE.with_name("format3"), tmp_path)
    processes = [read_process(path) for path in trace.glob("*.gvt")]
    assert [(p.version, p.properties.thinned_ns > 0, p.damage) for p in processes] == [(3, True, [])] * 2
    summary = gvarp.open_trace(trace).analyze().summary
    counts = {name: call["count"] for name, call in summary["calls"].items()}
    assert counts == {"MPI_Init": 2, "MPI_Allreduce": 80_000, "MPI_Barrier": 800, "MPI_Finalize": 2}
    assert summary["steps"]["count"] == 400
    assert summary["hotspots"][0].items() >= {"function": "relax", "file": "thinned.c", "line": 5}.items()


def test_format_3_keeps_pythons_stacks_and_its_failure(tmp_path):
    summary = gvarp.open_trace(unpacked(SAMPLE.with_name("format3-python"), tmp_path)).analyze().summary
    assert summary["hotspots"][0].items() >= {"function": "forward", "full_name": "Model.forward", "line": 8}.items()
    assert summary["attempts"][0]["first_failure"]["how"] == "ValueError at failing.py:16"
