"""A damaged trace gives a correct part and a warning, or a clear error."""

import shutil
import tracemalloc
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gvarp
from gvarp.analysis.base import bins, scratch
from gvarp.analysis.read import blocks, job
from gvarp.simulate import Scenario, simulate
from gvarp.trace.columns import Damaged
from gvarp.trace.definitions import Properties
from gvarp.trace.events import read_events
from gvarp.trace.files import Unreadable, read_process
from gvarp.trace.format import FORMAT_VERSION, MAX_RANKS, ChunkKind, Kind
from gvarp.trace.writer import TraceWriter
from tests.analysis.helpers import write_rank
from tests.safety.hostile import analyse_strictly, put_together, take_apart, try_hostile, write_originals
from tests.support import ROOT

SAMPLE = min((ROOT / "tests/samples/format1").iterdir())


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return write_originals(tmp_path_factory.mktemp("originals"))


@pytest.fixture(scope="module")
def whole(originals):
    return {original: analyse_strictly(original) for original in originals}


def harm(data, at, change):
    """Cut at that byte if `change` is 0."""
    return data[:at] + (bytes([data[at] ^ change]) + data[at + 1 :] if change else b"")


def readable_part(path):
    """Each chunk's events by its header, and whether the reader noticed anything."""
    process, part = read_process(path), {}
    with path.open("rb") as file:
        for chunk in process.chunks:
            with suppress(Damaged):
                tables = read_events(file.fileno(), process, chunk).values()
                part[chunk] = [column.tobytes() for table in tables for column in table.values()]
    return process, part


@pytest.mark.parametrize("change", [0, 0x10])
def test_every_byte_of_a_real_trace(tmp_path, change):
    data, path = SAMPLE.read_bytes(), tmp_path / "harmed.gvt"
    original, events = readable_part(SAMPLE)
    for at in range(len(data)):
        path.write_bytes(harm(data, at, change))
        with suppress(Unreadable):
            process, part = readable_part(path)
            assert part.items() <= events.items() and process.nodes.items() <= original.nodes.items()
            noticed = process.damage or process.status.state != "ended" or len(part) < len(process.chunks)
            assert noticed or (part, process.properties) == (events, original.properties)


@settings(max_examples=40)
@given(st.integers(0, 2), st.integers(0, 1), st.integers(0, 2**32), st.just(0) | st.integers(1, 255))
def test_any_cut_or_changed_byte_through_the_analysis(originals, whole, tmp_path_factory, which, rank, place, change):
    trace = shutil.copytree(originals[which], tmp_path_factory.mktemp("harmed") / "trace")
    path = next(path for path in trace.iterdir() if read_process(path).rank == rank)
    data, expected = path.read_bytes(), whole[originals[which]]
    path.write_bytes(harm(data, zlib.crc32(str(place).encode()) % len(data), change))
    summary = analyse_strictly(trace)
    assert any(text.startswith(f"rank {rank}:") for text in set(summary["warnings"]) - set(expected["warnings"])) or (
        which == 2 and summary["ending"] != expected["ending"]  # it was known to end early
    )
    for name, call in summary["calls"].items():
        assert expected["calls"][name]["count"] // 2 <= call["count"] <= expected["calls"][name]["count"]
    assert not [finding for finding in summary["findings"] if finding["confidence"] != "low"]


def test_absurd_values_under_valid_checksums(originals, tmp_path):
    """scripts/checks/hostile_traces.py tries thousands."""
    outcomes = [try_hostile(originals, tmp_path, seed) for seed in range(60)]
    assert sum(isinstance(outcome, dict) and "damaged" in str(outcome["warnings"]) for outcome in outcomes) > 10


@pytest.mark.parametrize("copies", [0, 2])
def test_a_missing_or_repeated_chunk_is_noticed(originals, whole, tmp_path, copies):
    trace = shutil.copytree(originals[1], tmp_path / "trace")
    path = min(trace.iterdir())
    chunks = take_apart(data := path.read_bytes())
    at = [i for i, (header, _) in enumerate(chunks) if header["kind"] == ChunkKind.HOST][1]
    path.write_bytes(put_together(data, chunks[:at] + chunks[at : at + 1] * copies + chunks[at + 1 :]))
    summary = analyse_strictly(trace)
    assert "damaged" in summary["warnings"][0]
    assert (summary["calls"] == whole[originals[1]]["calls"]) == (copies == 2)


def test_a_newer_format_names_both_versions(tmp_path):
    data = SAMPLE.read_bytes()
    header = data[:8] + (FORMAT_VERSION + 6).to_bytes(4, "little")
    (tmp_path / "new.gvt").write_bytes(header + zlib.crc32(header).to_bytes(4, "little") + data[16:])
    with pytest.raises(gvarp.GvarpError, match=f"format {FORMAT_VERSION + 6}, .* up to {FORMAT_VERSION}. Upgrade"):
        gvarp.open_trace(tmp_path)


@pytest.mark.parametrize(
    ("size", "end_s", "remedy"),
    [(MAX_RANKS + 1, 1, "Trace a smaller one"), (10**6, 1, "Gather every host"), (1, 10**6, "--resolution 1000 or")],
)
def test_limits_are_refused_before_any_event_is_read(tmp_path, monkeypatch, size, end_s, remedy):
    write_rank(tmp_path, 0, [("MPI_Put", 0, end_s * 10**9, [])], size=size)
    monkeypatch.delattr(blocks.BlockReader, "read")
    with pytest.raises(gvarp.GvarpError, match=remedy):
        gvarp.open_trace(tmp_path).analyze(resolution_ms=100)


def test_times_since_1970_keep_their_last_digit(tmp_path):
    now_ns = 1_800_000_000_123_456_789
    write_rank(tmp_path, 0, [("MPI_Put", now_ns + 10 * i, now_ns + 10 * i + 3, []) for i in range(4)], size=1)
    comm = gvarp.open_trace(tmp_path).segments().query("category == 'comm'")
    assert comm["start_ns"].tolist() == [now_ns + 10 * i for i in range(4)]
    assert (comm["end_ns"] - comm["start_ns"]).tolist() == [3] * 4


def test_stated_work_may_add_up_past_64_bits(tmp_path):
    with TraceWriter(tmp_path, Properties(rank=0, size=1)) as writer:
        times_ns, node = 10**6 * np.arange(100), writer.node(Kind.REGION, "region_end")
        writer.write_calls({"enter_ns": times_ns, "exit_ns": times_ns, "node": node, "work": 2**62})
    assert gvarp.open_trace(tmp_path).analyze().clusters["baseline_ns"].tolist() == [pytest.approx(10**6, rel=0.03)]


def test_a_rank_with_damaged_events_has_nan_there_and_the_others_keep_their_values(originals, tmp_path):
    trace = shutil.copytree(originals[1], tmp_path / "trace")
    path = next(path for path in trace.iterdir() if read_process(path).rank == 1)
    path.write_bytes(harm(path.read_bytes(), read_process(path).chunks[1].offset, 1))
    before, after = (gvarp.open_trace(folder).analyze().heat["calc"] for folder in (originals[1], trace))
    assert np.isnan(after[1, 12:16]).all() and not np.isnan(before[1, 12:16]).any()
    assert after[0] == pytest.approx(before[0], abs=0.05, nan_ok=True)


def test_memory_does_not_grow_with_the_number_of_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    monkeypatch.setattr(bins, "_MOST_SLOTS", 128)
    monkeypatch.setattr(job, "BLOCK_ROWS", 1 << 14)
    peaks = []
    for steps in (8_000, 32_000):  # both with chunks of about 10,000 calls
        simulate(tmp_path / str(steps), Scenario(ranks=2, steps=steps, step_s=0.0005))
        tracemalloc.start()
        gvarp.open_trace(tmp_path / str(steps)).analyze()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
