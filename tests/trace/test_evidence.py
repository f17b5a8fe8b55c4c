"""Evidence chunks, from the Python writer through the reader."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gvarp.trace.columns import Damaged
from gvarp.trace.definitions import Properties, PythonFrame
from gvarp.trace.dump import tables
from gvarp.trace.files import Pending, read_process
from gvarp.trace.format import Activity, Kind
from gvarp.trace.writer import TraceWriter

SPANS = st.lists(st.tuples(st.integers(0, 5 * 10**9), st.integers(0, 2 * 10**9)), max_size=30)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(SPANS, SPANS, st.integers(1, 40))
def test_rows_come_back_however_they_are_cut(tmp_path_factory, sampled, active, chunk_rows):
    samples, activities = (np.array(spans, np.int64).reshape(-1, 2) for spans in (sampled, active))
    with TraceWriter(tmp_path_factory.mktemp("trace"), Properties(), chunk_rows) as writer:
        writer.write_evidence(
            thread_samples={"time_ns": samples[:, 0], "span_ns": samples[:, 1], "tid": np.arange(len(samples))},
            activities={"start_ns": activities[:, 0], "duration_ns": activities[:, 1], "kind": Activity.GC},
        )
    read = tables(read_process(writer.path))
    assert read["thread_samples"].sort_values("tid")[["time_ns", "span_ns"]].values.tolist() == samples.tolist()
    assert sorted(read["activities"][["start_ns", "busy_ns"]].values.tolist()) == sorted(activities.tolist())
    assert (read["thread_samples"]["queue_ns"] == -1).all()


def test_tasks_labels_and_python_stacks(tmp_path):
    stack = (PythonFrame("load", "/src/train.py", 22), PythonFrame("<module>", "/src/train.py", 40))
    writer = TraceWriter(tmp_path, Properties())
    nodes = [writer.node(Kind.COMM, "all_reduce", python_stack=frames) for frames in (stack, stack[1:])]
    writer.write_evidence(
        intruders={"time_ns": 9, "span_ns": 5, "task": writer.task(4711, "stress-ng"), "cpu_ns": 3},
        activities={"start_ns": 1, "duration_ns": 2, "kind": Activity.FILE_SYNC, "label": writer.label("out.dat")},
    )
    writer.close("running", [Pending(0, nodes[0], 5, 0, -1, stack)], python_stack=stack[1:])
    process = read_process(writer.path)
    read = tables(process)
    assert read["intruders"][["pid", "name", "own"]].values.tolist() == [[4711, "stress-ng", False]]
    assert read["activities"]["text"].tolist() == ["out.dat"]
    assert process.nodes[1].python_stack == process.status.pending[0].python_stack == stack
    assert process.status.python_stack == stack[1:]
    assert process.nodes[1].key != process.nodes[2].key


@pytest.mark.parametrize("wrong", [{"label": 1}, {"node": 1}, {"kind": 0}, {"busy_ns": 3}, {"bytes": -2}])
def test_an_impossible_activity_is_damage(tmp_path, wrong):
    with TraceWriter(tmp_path, Properties()) as writer:
        writer.write_evidence(activities={"start_ns": 1, "duration_ns": 2, "kind": Activity.GC} | wrong)
    with pytest.raises(Damaged, match=f"impossible `{min(wrong)}`"):
        tables(read_process(writer.path))
