"""One process's tables as they were written, whole and in memory: for tests, self-checks and debugging."""

import numpy as np
import pandas as pd

from .columns import empty_table
from .definitions import Task
from .events import read_events
from .files import Process
from .format import ChunkKind, Table


def tables(process: Process) -> dict[str, pd.DataFrame]:
    """DataFrames `calls`, `operations`, `samples`, and one for each other table of the format.

    Beyond the format's columns, host tables have `thread`; calls have `enter_ns`, `exit_ns`, `name` and `kind`;
    operations, samples and counters have `call`, a row of `calls`; operations have `number` and their call's `name`;
    device rows and passes have `name` and `kind`; intruders have their task's `pid`, `name` and `own`; activities,
    thread samples and ports have their label's `text`. The host and device tables include a thinned trace's windows.
    """
    parts: dict[Table, list[pd.DataFrame]] = {table: [] for table in Table}
    first_call = 0
    with open(process.path, "rb") as file:
        for chunk in [*process.newest_chunks(*ChunkKind)][::-1]:
            events = {t: pd.DataFrame(columns) for t, columns in read_events(file.fileno(), process, chunk).items()}
            if chunk.kind in (ChunkKind.HOST, ChunkKind.HOST_WINDOW):
                operations = events[Table.OPERATIONS]
                operations["call"] = first_call + np.repeat(np.arange(chunk.rows), events[Table.CALLS]["operations"])
                operations["number"] = chunk.first_operation + np.arange(len(operations))
                events[Table.SAMPLES]["call"] = first_call + events[Table.SAMPLES]["boundary"] // 2
                events[Table.COUNTERS]["call"] += first_call
                first_call += chunk.rows
                events = {table: frame.assign(thread=chunk.thread) for table, frame in events.items()}
            for table, frame in events.items():
                parts[table].append(frame)
    missing = dict.fromkeys(("thread", "call", "number", "exit_ns"), np.empty(0, np.int64))
    result = {
        table.name.lower(): pd.concat(frames or [pd.DataFrame(missing | empty_table(table))], ignore_index=True)
        for table, frames in parts.items()
    }
    calls = result["calls"]
    calls["enter_ns"] = calls["exit_ns"] - calls["duration_ns"]
    for frame in (calls, result["device"], result["passes"]):
        frame["name"] = frame["node"].map({i: node.name for i, node in process.nodes.items()})
        frame["kind"] = frame["node"].map({i: int(node.kind) for i, node in process.nodes.items()})
    result["operations"]["name"] = calls["name"].to_numpy()[result["operations"]["call"].to_numpy()]
    for field in Task._fields:
        values = {i: getattr(task, field) for i, task in process.tasks.items()}
        result["intruders"][field] = result["intruders"]["task"].map(values)
    for frame in (result["activities"], result["thread_samples"], result["ports"]):
        frame["text"] = frame["label"].map({0: ""} | process.labels)
    return result
