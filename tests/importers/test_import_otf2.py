"""Archives that the official bindings write, and EZTrace."""

import importlib.util
import shutil
from pathlib import Path

import pytest

import gvarp
from gvarp.errors import GvarpError
from gvarp.trace.dump import tables
from gvarp.trace.format import Kind
from tests.importers.profiles import imported
from tests.support import gvarp_cli, need

STEPS = 20


@pytest.fixture
def archive(tmp_path):
    """Three ranks. Rank 2 sends to rank 0 on a communicator that numbers them the other way, and rank 2 is late."""
    need(importlib.util.find_spec("otf2"), "the OTF2 bindings are not installed (pip install otf2)")
    import otf2
    from otf2 import CollectiveOp, GroupType, Paradigm

    with otf2.writer.open(str(tmp_path / "in"), timer_resolution=10**6) as trace:
        define = trace.definitions
        node = define.system_tree_node("n1", class_name="node")
        groups = [define.location_group(f"rank {rank}", system_tree_parent=node) for rank in range(3)]
        places = [define.location("main", group=group) for group in groups]
        define.group("all", GroupType.COMM_LOCATIONS, Paradigm.MPI, members=places)
        world, pair = (
            define.comm(name, define.group(name, GroupType.COMM_GROUP, Paradigm.MPI, members=members))
            for name, members in (("world", [0, 1, 2]), ("pair", [2, 0]))
        )
        member = define.metric_member(
            "PAPI_TOT_INS", metric_mode=otf2.MetricMode.ACCUMULATED_START, value_type=otf2.Type.UINT64
        )
        metric = define.metric_class([member], occurrence=otf2.MetricOccurrence.SYNCHRONOUS_STRICT)
        meter = define.metric_class([define.metric_member("power")], occurrence=otf2.MetricOccurrence.ASYNCHRONOUS)
        define.metric_instance(meter, places[0], scope=node)
        for rank, place in enumerate(places):
            writer = trace.event_writer_from_location(place)

            def call(name, enter_us, exit_us, record=None, *fields, writer=writer):
                writer.metric(enter_us, metric, [3 * enter_us])
                writer.enter(enter_us, define.region(name))
                if record:
                    getattr(writer, record)(exit_us, *fields)
                writer.metric(exit_us, metric, [3 * exit_us])
                writer.leave(exit_us, define.region(name))

            for step in range(STEPS):
                us = 1000 * step + 5
                if rank == 0:
                    call("MPI_Irecv", us, us + 1, "mpi_irecv_request", 1)
                    call("MPI_Comm_rank", us + 2, us + 3)
                    call("MPI_Test", us + 50, us + 51, "mpi_request_test", 1)
                    call("MPI_Wait", us + 100, us + 410, "mpi_irecv", 0, pair, 7, 800, 1)
                if rank == 2:
                    call("MPI_Isend", us + 400, us + 400, "mpi_isend", 1, pair, 7, 800, 1)
                    call("MPI_Wait", us + 400, us + 410, "mpi_isend_complete", 1)
                call(
                    "MPI_Iallreduce", us + 500 + 100 * rank, us + 500 + 100 * rank, "non_blocking_collective_request", 2
                )
                fields = CollectiveOp.ALLREDUCE, world, otf2.CollectiveRoot.NONE.value, 8, 8, 2
                call("MPI_Waitall", us + 500 + 100 * rank, us + 720, "non_blocking_collective_complete", *fields)
    return tmp_path / "in"


@pytest.mark.parametrize("flush_rows", [1, 1000], ids=["requests outlast the buffer", "one buffer"])
def test_requests_are_matched_across_ranks(archive, tmp_path, monkeypatch, flush_rows):
    from gvarp.importers import otf2, otf2_events

    monkeypatch.setattr(otf2, "_RANKS_AT_ONCE", 2)
    monkeypatch.setattr(otf2_events, "_MAX_HELD_ROWS", flush_rows)
    imported(archive, tmp_path / "trace")
    trace = gvarp.open_trace(tmp_path / "trace")
    segments = trace.segments(ranks=[0]).query("category == 'comm'")
    for name, expected in (("MPI_Wait", [800, 300_000, 2]), ("MPI_Waitall", [8, 200_000, 2])):
        assert (
            segments[segments["name"] == name][["bytes", "wait_ns", "late_rank"]].values.tolist() == [expected] * STEPS
        )
    assert trace.hosts == ["n1"] * 3


def test_calls_and_counters(archive, tmp_path):
    process = imported(archive, tmp_path / "trace")[0]
    calls, counters = (tables(process)[name] for name in ("calls", "counters"))
    assert calls["name"][:5].tolist() == ["MPI_Irecv", "MPI_Test", "MPI_Wait", "MPI_Iallreduce", "MPI_Waitall"]
    assert calls["kind"][1] == Kind.POLL
    assert process.properties.counters == ["PAPI_TOT_INS"]
    assert counters["value0"].tolist() == (3 * calls["gap_ns"][1:] // 1000).tolist()


def test_a_mistake_of_the_importer_is_not_called_damage(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("gvarp.importers.otf2_events.Thread._on_Enter", lambda *_: None + 1)
    with pytest.raises(GvarpError, match=r"does not understand \(TypeError: unsupported operand.*fault is gvarp's"):
        imported(archive, tmp_path / "trace")


@pytest.mark.parametrize("name", ["traces/1.evt", "traces.def", "traces.otf2"])
@pytest.mark.parametrize("kept", [0.5, None], ids=["cut", "missing"])
def test_a_damaged_archive_gets_one_error(archive, tmp_path, name, kept):
    path = archive / name
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)]) if kept else path.unlink()
    done = gvarp_cli("import", archive, "-o", tmp_path / "trace", check=False)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    assert ("holds no trace" if name == "traces.otf2" and not kept else "incomplete or damaged") in done.stderr
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_an_archive_that_eztrace_records_now(mpi, tmp_path):
    need(importlib.util.find_spec("otf2"), "the OTF2 bindings are not installed (pip install otf2)")
    need(shutil.which("eztrace"), "EZTrace is not installed (Debian: eztrace)")
    mpi.run(2, "eztrace", "-t", "openmpi", mpi.compile(Path(__file__).with_name("programs") / "late.c"), cwd=tmp_path)
    first, second = imported(tmp_path / "late_trace", tmp_path / "trace")
    assert first.properties.clock != second.properties.clock
    assert tables(first)["calls"].query("name == 'MPI_Waitall'")["kind"].tolist() == [Kind.WAIT] * 10
    assert "lacks the messages of MPI_Irecv, MPI_Isend, MPI_Waitall" in first.warnings[0]
    reductions = gvarp.open_trace(tmp_path / "trace").segments(ranks=[0]).query("category == 'comm'")
    reductions = reductions[reductions["name"] == "MPI_Allreduce"]
    assert len(reductions) == 10 and reductions["late_rank"].mode().tolist() == [1]

    events = tmp_path / "late_trace" / "eztrace_log" / "0.evt"
    events.write_bytes(events.read_bytes()[:-40])
    with pytest.raises(GvarpError, match="0.evt is missing or cut short"):
        imported(tmp_path / "late_trace", tmp_path / "trace")
