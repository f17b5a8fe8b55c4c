import tempfile
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvarp.trace.columns import decode_tables
from gvarp.trace.definitions import Device, Frame, Properties
from gvarp.trace.dump import tables
from gvarp.trace.files import Pending, read_process
from gvarp.trace.format import MAX_NAME_BYTES, Kind, Role, Table
from gvarp.trace.parts import encode_parts
from gvarp.trace.writer import CHUNK_NS, TraceWriter

EPOCH_NS = 1_800_000_000_123_456_789
INT64 = st.integers(-(1 << 63), (1 << 63) - 1)
SPAN = st.integers(0, 300) | st.integers(0, 3 * CHUNK_NS)
CALL = st.fixed_dictionaries(
    {
        "gap": SPAN,
        "duration": SPAN,
        "node": st.integers(1, 3),
        "tags": st.lists(INT64, max_size=5),
        "sampled": st.sets(st.integers(0, 1)).map(sorted),
        "counted": st.lists(INT64, max_size=1),
    }
)


def rows(frame, *names):
    return list(zip(*(frame[name].tolist() for name in names), strict=True))


def columns(tuples, *names):
    return {name: [row[i] for row in tuples] for i, name in enumerate(names)}


@given(st.lists(st.tuples(st.integers(0, 2), st.lists(CALL, max_size=8)), max_size=5), st.integers(1, 9))
def test_calls_come_back_however_they_are_batched_and_chunked(batches, chunk_rows):
    now, expected = dict.fromkeys(range(3), EPOCH_NS), {"calls": [], "operations": [], "samples": [], "counters": []}
    with tempfile.TemporaryDirectory() as directory:
        with TraceWriter(directory, Properties(start_ns=EPOCH_NS), chunk_rows) as writer:
            for name in "abc":
                writer.node(Kind.COMM, name)
            for thread, batch in batches:
                calls, first = [], len(expected["calls"])
                for call in batch:
                    enter = now[thread] + call["gap"]
                    now[thread] = enter + call["duration"]
                    calls.append((enter, now[thread], call["node"], thread))
                operations = [(i, tag) for i, call in enumerate(batch) for tag in call["tags"]]
                samples = [(2 * i + side, i + 7) for i, call in enumerate(batch) for side in call["sampled"]]
                counters = [(i, value) for i, call in enumerate(batch) for value in call["counted"]]
                writer.write_calls(
                    columns(calls, "enter_ns", "exit_ns", "node"),
                    columns(operations, "call", "tag") | {"role": Role.SEND},
                    columns(samples, "boundary", "span_ns"),
                    columns(counters, "call", "value2"),
                    thread,
                )
                expected["calls"] += calls
                expected["operations"] += [(first + i, tag) for i, tag in operations]
                expected["samples"] += [(first + at // 2, at % 2, span) for at, span in samples]
                expected["counters"] += [(first + i, value) for i, value in counters]
        process = read_process(writer.path)
        read = tables(process)
    assert not process.damage
    assert rows(read["calls"], "enter_ns", "exit_ns", "node", "thread") == expected["calls"]
    assert rows(read["operations"], "call", "tag") == expected["operations"]
    samples = read["samples"].assign(side=read["samples"]["boundary"] % 2)
    assert rows(samples, "call", "side", "span_ns") == expected["samples"]
    assert rows(read["counters"], "call", "value2") == expected["counters"]
    for thread in range(3):
        numbers = read["operations"]["number"][read["operations"]["thread"] == thread]
        assert numbers.tolist() == list(range(len(numbers)))
        chunks = [chunk for chunk in process.chunks if chunk.thread == thread]
        node_ending_at = [0, *(node for _, _, node, of in expected["calls"] if of == thread)]
        starts = np.cumsum([0, *(chunk.rows for chunk in chunks)])[:-1]
        assert [chunk.previous_node for chunk in chunks] == [node_ending_at[start] for start in starts]
        assert all(chunk.rows <= chunk_rows for chunk in chunks)


@given(
    st.lists(st.tuples(SPAN, SPAN, INT64), max_size=12), st.lists(st.tuples(SPAN, INT64), max_size=6), st.integers(1, 9)
)
def test_device_rows_come_back_from_any_order(kernels, clocks, chunk_rows):
    with tempfile.TemporaryDirectory() as directory:
        with TraceWriter(directory, Properties(), chunk_rows) as writer:
            device = columns(kernels, "start_ns", "duration_ns", "parameters") | {"node": writer.node(Kind.KERNEL, "k")}
            writer.write_device(device, columns(clocks, "time_ns", "core_mhz"))
        read = tables(read_process(writer.path))
    assert sorted(rows(read["device"], "start_ns", "duration_ns", "parameters")) == sorted(kernels)
    assert sorted(rows(read["device_samples"], "time_ns", "core_mhz")) == sorted(clocks)


def test_definitions_and_status_come_back(tmp_path):
    properties = Properties(host="../nœud 7", pid=5, start_ns=10, command=["a b", 'c"\n'], cpus=[2, 3])
    properties.options = {"record_args": True}
    stack, gpu = (Frame("/bin/app", "ab", 16), Frame("/lib/m.so", "", 32)), Device("GPU-1", "0000:01:00.0", "H100")
    with TraceWriter(tmp_path, properties) as writer:
        ids = [writer.node(Kind.COMM, "MPI_Send", stack, region="step") for _ in range(2)]
        long = writer.node(Kind.KERNEL, "é" * MAX_NAME_BYTES)
        comm, device = writer.comm("evens", 3, [(0, 3, 2)]), writer.device(gpu)
        writer.warn("no counters")
        writer.update_process(rank=4)
        writer.close("running", [Pending(0, ids[0], 50, comm, 2)], time_ns=99)
    process = read_process(writer.path)
    properties.rank = 4
    assert writer.path.parent == tmp_path
    assert process.properties == properties
    assert ids == [1, 1]
    assert process.nodes[1][1:6] == (Kind.COMM, "MPI_Send", stack, "", "step")
    assert process.nodes[long].name == "é" * (MAX_NAME_BYTES // 2)
    assert (process.comms[comm].ranks(), process.devices[device], process.warnings) == ([0, 2, 4], gpu, ["no counters"])
    assert process.status[:3] == ("running", 99, (Pending(0, 1, 50, 1, 2),))


@pytest.mark.parametrize(
    ("enter", "exit_", "calls"),
    [([30], [29], []), ([19], [40], []), ([30, 35], [36, 40], []), ([30], [31], [1]), ([30, 40], [31, 41], [1, 0])],
)
def test_impossible_calls_are_refused_and_the_rest_is_kept(tmp_path, enter, exit_, calls):
    with pytest.raises(ValueError, match="must"), TraceWriter(tmp_path, Properties()) as writer:
        node = writer.node(Kind.COMM, "MPI_Send")
        writer.write_calls({"enter_ns": 10, "exit_ns": 20, "node": node})
        writer.write_calls({"enter_ns": enter, "exit_ns": exit_, "node": node}, {"call": calls, "role": Role.SEND})
    process = read_process(writer.path)
    assert rows(tables(process)["calls"], "enter_ns", "exit_ns") == [(10, 20)]
    assert process.status.state == "running"


def test_a_file_is_never_overwritten(tmp_path):
    TraceWriter(tmp_path, Properties()).close()
    with pytest.raises(FileExistsError):
        TraceWriter(tmp_path, Properties())


@given(st.lists(st.integers(0, 500) | INT64, min_size=1, max_size=30), st.booleans(), st.data())
def test_parts_of_a_table_decode_alone(values, rising, data):
    values = sorted(values) if rising else values  # rising columns are stored as differences
    edges = [0, *sorted(data.draw(st.lists(st.integers(0, len(values)), max_size=4))), len(values)]
    parts = encode_parts(Table.OPERATIONS, {"tag": np.array(values)}, edges)
    decoded = [decode_tables(part)[Table.OPERATIONS]["tag"].tolist() if part else [] for part in parts]
    assert decoded == [values[first:stop] for first, stop in pairwise(edges)]
