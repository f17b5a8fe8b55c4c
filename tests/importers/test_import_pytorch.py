import gzip
import importlib.util
import json
import sys

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gvarp
from gvarp.importers import convert, flatten, jsonstream, rows
from gvarp.importers.matching import Series, common
from gvarp.importers.output import member_runs, region_name
from gvarp.trace.definitions import Comm
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Activity, Kind, Role
from tests.importers.profiles import (
    EPOCH_US,
    analysed,
    event,
    imported,
    imported_tables,
    kernel,
    sure_findings,
    training,
    write_profile,
)
from tests.support import need, run


@pytest.mark.parametrize(
    "options",
    [{}, {"named": False}, {"first_steps": (3, 0)}, {"first_steps": (0, 2), "skew_us": 2_345_678}],
    ids=["plain", "no communicator", "windows differ", "windows and clocks differ"],
)
def test_the_late_rank_is_blamed(tmp_path, options):
    result = analysed(training(tmp_path / "in", **options), tmp_path / "trace")
    (finding,) = sure_findings(result)
    zero_s = result.summary["start_unix_s"] - EPOCH_US / 1e6
    assert (finding["category"], finding["ranks"], finding["hosts"]) == ("calc", [1], ["node1"])
    assert (zero_s + finding["start_s"], zero_s + finding["end_s"]) == pytest.approx((1.2, 2.28), abs=0.15)
    assert finding["sites"][0]["site"] == "region load"
    assert result.summary["waited_for"][0] == {"rank": 1, "waiting_s": pytest.approx(60 * 0.008, rel=0.03)}
    assert np.nanmin(result.heat["comm"]) > 0.9


def test_waiting_for_gloos_thread_is_not_computation(tmp_path):
    events, start_us = ([], []), EPOCH_US
    for step in range(300):
        load_us = [8000, 8000 + 8000 * (120 <= step < 180)]
        end_us = start_us + max(load_us) + 1000
        for own, loaded_us in zip(events, start_us + np.array(load_us, object), strict=True):
            own += [
                event("user_annotation", f"ProfilerStep#{step}", start_us, end_us - start_us + 20),
                event("user_annotation", "load", start_us, loaded_us - start_us),
                event("cpu_op", "c10d::allreduce_", loaded_us + 5, 30),
                event("user_annotation", "gloo:all_reduce", loaded_us + 20, end_us - loaded_us - 20, tid=2),
            ]
        start_us = end_us + 30
    for rank in (0, 1):
        write_profile(tmp_path / "in" / f"{rank}.json", events[rank], rank, host_name="h")
    (finding,) = sure_findings(analysed(tmp_path / "in", tmp_path / "trace"))
    assert (finding["category"], finding["ranks"], finding["sites"][0]["site"]) == ("calc", [1], "region load")


def test_collectives_have_their_bytes_and_communicator(tmp_path):
    for process in imported(training(tmp_path / "in", steps=4), tmp_path / "trace"):
        rows = tables(process)["device"].query(f"kind == {Kind.COMM_KERNEL:d}")
        assert rows[["name", "bytes", "role"]].values.tolist() == [["ncclAllReduce", 2000, Role.COLLECTIVE]] * 4
        assert process.comms[1].ranks() == [0, 1]
        assert not process.warnings


def test_messages_are_matched(tmp_path):
    for rank, (operation, key) in enumerate([("send", "Dst Rank"), ("recv", "Src Rank")]):
        stated = {"Collective name": operation, key: 1 - rank, "Process Group Name": "3", "Group size": 2}
        begin_us = 400 * (1 - rank)
        events = [
            kernel("ncclDevKernel_SendRecv", EPOCH_US + 1000 * i + begin_us, 500 - begin_us, i + 1, **stated)
            for i in range(5)
        ]
        write_profile(tmp_path / "in" / f"{rank}.json", events, rank, host_name="h")
    imported(tmp_path / "in", tmp_path / "trace")
    receives = gvarp.open_trace(tmp_path / "trace").segments(ranks=[1])
    assert receives[["name", "wait_ns", "late_rank"]].values.tolist() == (
        [["ncclRecv of ncclDevKernel_SendRecv", 400_000, 0]] * 5
    )


@pytest.mark.parametrize("base_ns", [0, 1_700_000_000 * 10**9])
def test_times_are_exact(tmp_path, base_ns):
    path = write_profile(tmp_path / "p.json", [kernel("k", "TS", 0.007, 1)], baseTimeNanoseconds=base_ns)
    path.write_text(path.read_text().replace('"TS"', f"{EPOCH_US + 5 - base_ns // 1000}.123"))
    process, read = imported_tables(path, tmp_path / "trace")
    assert read["device"]["start_ns"][0] + process.properties.unix_offset_ns == EPOCH_US * 1000 + 5123
    assert read["device"]["duration_ns"][0] == 7


def test_old_category_names(tmp_path):
    events = [
        event("Operator", "ProfilerStep#4", 100, 100, "1"),
        event("Operator", "aten::mm", 105, 20, "1"),
        event("Runtime", "cudaLaunchKernel", 110, 5, "1", correlation=8),
        event("Kernel", "gemm", 120, 30, "stream 7", device=0, correlation=8),
        event("Memcpy", "Memcpy HtoD (Pinned -> Device)", 160, 3, "stream 7", device=0, bytes=64),
        event("Memset", "Memset (Device)", 170, 3, "stream 7", device=0, bytes=8),
    ]
    process, read = imported_tables(write_profile(tmp_path / "node3_12.345.pt.trace.json", events), tmp_path / "trace")
    assert read["device"][["name", "stream", "bytes"]].values.tolist() == [
        ["gemm", 7, 0],
        ["HtoD pinned", 7, 64],
        ["memset", 7, 8],
    ]
    assert read["device"].loc[0, ["launch_enter_ns", "launch_exit_ns"]].tolist() == [10_000, 5_000]
    nodes = [process.nodes[node] for node in read["calls"]["node"]]
    assert [(node.name, node.detail, node.region) for node in nodes] == [
        ("region_begin", "ProfilerStep", "ProfilerStep"),
        ("cudaLaunchKernel", "gemm", "ProfilerStep"),
        ("region_end", "ProfilerStep", ""),
    ]
    assert process.properties.host == "node3"


def test_what_is_lacking_reaches_the_analysis(tmp_path):
    events = [event("kernel", "k", 100 * i, 50, 7, device=0) for i in range(20)] + [{"ph": "X", "cat": "kernel"}, 5]
    summary = analysed(write_profile(tmp_path / "p.json", events, rank=5, size=8), tmp_path / "trace").summary
    assert (summary["ranks"], summary["kernels"]) == (8, 19)  # time 0 is a record that was never completed
    for words in ("no host calls", "lacks the grids", "impossible times", "ranks 0-4, 6-7: no trace file"):
        assert any(words in warning for warning in summary["warnings"]), words


def test_a_key_may_have_another_type_on_a_call(tmp_path):
    events = [event("cuda_runtime", "hipLaunchKernel", 5, 2, correlation=1, stream="0x0"), kernel("k", 10, 5, 1)]
    process, read = imported_tables(write_profile(tmp_path / "p.json", events), tmp_path / "trace")
    assert read["device"]["launch_enter_ns"].tolist() == [5000] and not process.warnings


def test_what_profilers_write_beyond_json(tmp_path):
    path = write_profile(tmp_path / "p.json", [kernel("a?b", 10, 5, 1, bandwidth="INF")])
    path.write_bytes(gzip.compress(path.read_bytes().replace(b'"INF"', b"-inf").replace(b"?", b"\xff\t")))
    assert imported_tables(path, tmp_path / "trace")[1]["device"]["name"].tolist() == ["a\ufffd\tb"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from([1.5, -2.5e-7, 1e22]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(max_examples=25)
@given(st.lists(VALUES, max_size=4), st.integers(1, 9), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_a_stream_reads_the_same_wherever_it_is_cut(tmp_path_factory, values, chars, encoding):
    path = tmp_path_factory.mktemp("stream") / "d.json"
    path.write_text(json.dumps({"skipped": {"a": values}, "wanted": values}, indent=1), encoding)
    with pytest.MonkeyPatch.context() as patch, jsonstream.open_json(path) as stream:
        patch.setattr(jsonstream, "READ_CHARS", chars)
        read = [list(stream.items()) if key == "wanted" else stream.skip() for key in stream.keys()]  # noqa: SIM118
    assert json.dumps(read[1], default=float) == json.dumps(values)


LOOKALIKES = [0, float("inf"), '}, {"a": 1}', [{"a": 1}, {"a": 2}], {"a": 3}]


class Record(msgspec.Struct):
    a: int


RECORDS = st.fixed_dictionaries({"a": st.integers(0, 9) | st.none(), "b": st.sampled_from(LOOKALIKES)})


@settings(max_examples=40)
@given(st.lists(RECORDS, max_size=40), st.integers(1, 64), st.sampled_from([None, 1]))
def test_batches_of_records_end_only_between_records(tmp_path_factory, records, chars, indent):
    path = tmp_path_factory.mktemp("records") / "d.json"
    path.write_text(json.dumps({"wanted": records, "later": [{"a": 1}] * 9}, indent=indent))
    with pytest.MonkeyPatch.context() as patch, jsonstream.open_json(path) as stream:
        patch.setattr(jsonstream, "_LEAST_BATCH_CHARS", chars)
        read = {key: sum(stream.records(Record), []) for key in stream.keys()}  # noqa: SIM118
    assert read["wanted"] == [None if record["a"] is None else Record(record["a"]) for record in records]
    assert read["later"] == [Record(1)] * 9


SPANS = st.tuples(st.sampled_from(["user_annotation", "cuda_runtime", "cpu_op"]), *[st.integers(1, 30)] * 2)


@given(st.lists(st.tuples(SPANS, st.integers(1, 2)), min_size=1, max_size=20))
def test_any_overlaps_become_ordered_calls_and_balanced_regions(tmp_path_factory, spans):
    directory = tmp_path_factory.mktemp("spans")
    events = [event(category, "cudaLaunchKernel", ts, dur - 1, tid) for (category, ts, dur), tid in spans]
    _, read = imported_tables(write_profile(directory / "p.json", events), directory / "trace")
    assert read["calls"]["thread"].nunique() == len({tid for _, tid in spans})
    for _, calls in read["calls"].groupby("thread"):
        depth = ((calls["name"] == "region_begin") * 1 - (calls["name"] == "region_end")).cumsum()
        assert depth.min() >= 0 and depth.iloc[-1] == 0


@settings(max_examples=20)
@given(st.lists(st.tuples(SPANS, st.integers(1, 2), st.booleans()), min_size=1, max_size=20), st.integers(1, 4))
def test_the_size_of_a_batch_changes_nothing(tmp_path_factory, spans, batch_rows):
    directory, events = tmp_path_factory.mktemp("batches"), []
    for number, ((category, ts, dur), tid, communicates) in enumerate(spans, 1):
        name = "nccl:broadcast" if communicates and category == "user_annotation" else f"cudaLaunch{number % 3}"
        events.append(event(category, name, ts, dur - 1, tid, correlation=number))
        if category == "cuda_runtime":
            events.append(kernel("ncclDevKernel_AllReduce" if communicates else "k", 100 + number, 1, number))

    def rows_of(trace):
        process, read = imported_tables(write_profile(directory / "p.json", events), directory / trace)
        calls = read["calls"].sort_values("thread", kind="stable")[["thread", "enter_ns", "duration_ns", "node"]]
        device = read["device"][["start_ns", "launch_enter_ns", "role", "node"]]
        named = [(*row, process.nodes[node]) for table in (calls, device) for *row, node in table.values.tolist()]
        return [(*row, node.name, node.detail, node.region) for *row, node in named]

    whole = rows_of("whole")
    with pytest.MonkeyPatch.context() as patch:
        for module in (rows, flatten, convert):
            patch.setattr(module, "BATCH_ROWS", batch_rows)
        assert rows_of("parts") == whole


def test_only_what_all_ranks_recorded_is_matched():
    ends_ns = np.cumsum(np.random.default_rng(0).integers(10**7, 10**8, 40))
    kept = [np.arange(40), np.delete(np.arange(40), [0, 7, 8, 21]), np.arange(3, 38)]
    places = common([Series(ends_ns[rows] - 10**6, ends_ns[rows], rows % 2) for rows in kept])
    expected = [number for number in range(3, 38) if number not in (7, 8, 21)]
    assert [rows[own].tolist() for rows, own in zip(kept, places, strict=True)] == [expected] * 3


@given(st.lists(st.integers(0, 20), unique=True))
def test_member_runs(ranks):
    assert Comm(0, len(ranks), tuple(member_runs(ranks))).ranks() == ranks


def test_names():
    stripped = {"ProfilerStep#16": "ProfilerStep", "train_step 7": "train_step", "epoch_3/iter=12": "epoch/iter"}
    stripped |= {name: name for name in ("layer 3", "Optimizer.step#SGD.step", "conv2d", "## forward ##", "#1")}
    assert {name: region_name(name) for name in stripped} == stripped


RECORD = """
import sys, time, torch
from torch.profiler import ProfilerActivity, profile, record_function, schedule

model, plan = torch.nn.Linear(8, 8), schedule(wait=0, warmup=1, active=6, repeat=1)
print(time.time())
with profile(activities=[ProfilerActivity.CPU], schedule=plan, with_stack=True, record_shapes=True) as profiler:
    for step, _ in enumerate(torch.utils.data.DataLoader(range(7))):
        with record_function(f"batch {step}"):
            model(torch.ones(8))
            time.sleep(0.02)
        profiler.step()
profiler.export_chrome_trace(sys.argv[1])
print(time.time())
"""


def test_a_profile_that_pytorch_records_now(tmp_path):
    need(importlib.util.find_spec("torch"), "PyTorch is not installed")
    before_s, after_s = map(float, run(sys.executable, "-c", RECORD, tmp_path / "p.json.gz").stdout.split())
    summary = analysed(tmp_path / "p.json.gz", tmp_path / "trace").summary
    assert before_s < summary["start_unix_s"] < after_s and summary["duration_s"] > 0.12
    names = gvarp.open_trace(tmp_path / "trace").segments()["name"].value_counts()
    assert [names[f"end of region {name}"] for name in ("ProfilerStep", "batch", "aten::linear")] == [6, 6, 6]
    assert "end of region aten::addmm" not in names  # it runs inside aten::linear
    kinds = tables(read_process(next((tmp_path / "trace").iterdir())))["activities"]["kind"].tolist()
    assert kinds == [Activity.DATA_LOADER, Activity.STEP] * 6
