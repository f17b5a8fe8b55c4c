"""Timelines are read back with the protobuf classes that Perfetto's own package ships."""

import importlib.util
import json
from collections import defaultdict
from typing import NamedTuple

import pytest

import gvarp
from gvarp.cli.main import main
from gvarp.simulate import Scenario, Slowdown, simulate
from gvarp.trace.definitions import Properties
from gvarp.trace.dump import tables
from gvarp.trace.files import Pending, read_process
from gvarp.trace.format import Kind
from gvarp.trace.symbols import demangle
from gvarp.trace.writer import TraceWriter
from tests.importers.profiles import EPOCH_US, event, imported, kernel, training, write_profile
from tests.support import need


class Slice(NamedTuple):
    rank: int
    track: str
    name: str
    start_ns: int
    end_ns: int
    arguments: dict


def export(trace, *options):
    """As Perfetto does it: sorted by time, and each end closes the innermost open slice of its track."""
    need(importlib.util.find_spec("perfetto"), "Perfetto's package is not installed (pip install perfetto)")
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    path = trace.parent / "out.pftrace"
    assert main(["export", "-i", str(trace), "-o", str(path), "-f", *map(str, options)]) == 0
    packets = Trace.FromString(path.read_bytes()).packet
    tracks = {p.track_descriptor.uuid: p.track_descriptor for p in packets if p.HasField("track_descriptor")}
    names = {name.iid: name.name for packet in packets for name in packet.interned_data.event_names}
    texts = {t.iid: t.str.decode() for packet in packets for t in packet.interned_data.debug_annotation_string_values}
    begun, slices = defaultdict(list), []
    for packet in sorted((p for p in packets if p.HasField("track_event")), key=lambda packet: packet.timestamp):
        track = tracks[packet.track_event.track_uuid]
        if packet.track_event.type == TrackEvent.TYPE_SLICE_BEGIN:
            begun[track.uuid].append(packet)
            continue
        assert packet.track_event.type == TrackEvent.TYPE_SLICE_END
        begin = begun[track.uuid].pop()
        arguments = {a.name: texts.get(a.string_value_iid, a.int_value) for a in begin.track_event.debug_annotations}
        rank, name = int(tracks[track.parent_uuid].name.split()[1]), names[begin.track_event.name_iid]
        slices.append(Slice(rank, track.name, name, begin.timestamp, packet.timestamp, arguments))
    assert not any(begun.values())
    return slices


def events_of(slices):
    return sorted((s.rank, s.name, s.start_ns, s.end_ns) for s in slices if s.track != "findings")


def recorded(trace):
    """Straight from the files, counted from the first event."""
    events = []
    for process in map(read_process, trace.iterdir()):
        calls, device = (tables(process)[name] for name in ("calls", "device"))
        columns = [device["name"].map(demangle), device["start_ns"], device["start_ns"] + device["duration_ns"]]
        own = [*zip(*columns, strict=True), *calls[["name", "enter_ns", "exit_ns"]].itertuples(index=False)]
        events += [(process.rank, *row) for row in own]
    zero_ns = min(start_ns for *_, start_ns, _ in events)
    return sorted((rank, name, start_ns - zero_ns, end_ns - zero_ns) for rank, name, start_ns, end_ns in events)


@pytest.fixture(scope="module")
def gpu_trace(tmp_path_factory):
    trace = tmp_path_factory.mktemp("gpu") / "trace"
    slow = Slowdown("gpu_slow", [2], 1.0, 2.0, speed=0.5)
    simulate(trace, Scenario(ranks=4, pattern="gpu", steps=300, step_s=0.01, slowdowns=[slow]))
    return trace


def test_the_same_events_and_times_with_the_finding_marked(gpu_trace):
    slices = export(gpu_trace)
    assert events_of(slices) == recorded(gpu_trace)
    (finding,) = gvarp.open_trace(gpu_trace).analyze().summary["findings"]
    (mark,) = [s for s in slices if s.track == "findings"]
    assert (mark.rank, mark.arguments["sentence"]) == (2, finding["sentence"])
    assert (mark.start_ns / 1e9, mark.end_ns / 1e9) == pytest.approx((finding["start_s"], finding["end_s"]))


def test_ranks_a_span_and_an_earlier_result(gpu_trace, tmp_path):
    assert main(["analyze", "-i", str(gpu_trace), "-o", str(tmp_path), "--no-heatmap", "--workers", "1"]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    summary["findings"][0]["cause"] = "from the file"
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    slices = export(gpu_trace, "--ranks", "0, 2-3,", "--start", 1500, "--time", 100.5, "--result", tmp_path)
    assert events_of(slices) == [e for e in recorded(gpu_trace) if e[0] != 1 and e[2] <= 1.6005e9 and e[3] >= 1.5e9]
    (mark,) = [s for s in slices if s.track == "findings"]
    assert mark.name.endswith("from the file") and (mark.start_ns, mark.end_ns) == (1.5e9, 1.6005e9)


def test_regions_nest_and_overlapping_kernels_keep_their_ends(tmp_path):
    spans = [("outer", 0, 9000), ("first", 0, 1000), ("second", 1000, 9000), ("empty", 5000, 5000)]
    kernels = [("a", 2000, 4000), ("b", 3000, 6000), ("c", 6000, 6000)]
    events = [event("user_annotation", name, EPOCH_US + start, end - start) for name, start, end in spans]
    events += [kernel(name, EPOCH_US + start, end - start, 0) for name, start, end in kernels]
    imported(write_profile(tmp_path / "p.json", events), tmp_path / "trace")
    expected = sorted((0, name, start * 1000, end * 1000) for name, start, end in spans + kernels)
    assert events_of(export(tmp_path / "trace")) == expected
    within = events_of(export(tmp_path / "trace", "--start", 4.2, "--time", 0.1))
    assert within == [row for row in expected if row[1] in ("outer", "second", "b")]


def test_clocks_are_aligned_and_waits_name_the_late_rank(tmp_path):
    imported(training(tmp_path / "in", steps=40, late=[20], skew_us=3_000_000), tmp_path / "trace")
    slices = [s for s in export(tmp_path / "trace") if s.name.startswith("ncclAllReduce")]
    ends_ns = [[s.end_ns for s in slices if s.rank == rank] for rank in (0, 1)]
    assert len(ends_ns[0]) == 40 and ends_ns[0] == pytest.approx(ends_ns[1], abs=1000)
    longest = max(slices, key=lambda s: s.end_ns - s.start_ns)
    assert longest.arguments | {"grid": 0, "block": 0} == pytest.approx(
        {"bytes": 2000, "waited_ns": 8e6, "late_rank": 1, "grid": 0, "block": 0}, rel=0.01
    )


def test_a_call_that_never_returned(tmp_path):
    (tmp_path / "trace").mkdir()
    writer = TraceWriter(tmp_path / "trace", Properties(rank=0, size=1, unix_offset_ns=10**18))
    node = writer.node(Kind.COMM, "MPI_Recv")
    writer.write_calls({"enter_ns": [100], "exit_ns": [200], "node": [node]})
    writer.close("running", [Pending(0, node, 300, 0, -1)], time_ns=10**9 + 100)
    calls = [s[2:] for s in export(tmp_path / "trace") if s.track == "thread 0 calls"]
    assert calls == [("MPI_Recv", 0, 100, {}), ("MPI_Recv", 200, 10**9, {"returned": "no"})]


def test_refusals_keep_the_earlier_file(gpu_trace, tmp_path, capsys):
    path = tmp_path / "out" / "x.pftrace"
    path.parent.mkdir()
    path.write_text("mine")
    (tmp_path / "summary.json").write_text('{"run": "other", "start_unix_s": 1, "findings": []}')
    for words, options in {
        "Replace it with -f": [],
        "has no rank 4": ["-f", "--ranks", "1,4-9"],
        "past the end": ["-f", "--start", "1e300"],
        "result of another run": ["-f", "--result", str(tmp_path)],
        "is not gvarp's summary": ["-f", "--result", str(path.parent)],
        "has no run 'x'": ["-f", "--run", "x"],
    }.items():
        assert main(["export", "-i", str(gpu_trace), "-o", str(path), *options]) == 1
        assert words in capsys.readouterr().err
        assert [file.read_text() for file in path.parent.iterdir()] == ["mine"]
    for ranks in ("3-1", "a", ","):
        with pytest.raises(SystemExit, match="2"):
            main(["export", "-i", str(gpu_trace), "-o", str(path), "--ranks", ranks])
