"""Writes one process's file, for the simulator and the importers. The tracer has its own writer, in C."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from types import TracebackType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .columns import Columns, Ints, layout
from .definitions import Device, Failure, Frame, Location, Properties, PythonFrame
from .events import EVIDENCE_TABLES, SUM_TABLES, span_edges
from .files import Pending
from .format import (
    CHUNK_HEADER,
    CHUNK_MAGIC,
    FILE_HEADER,
    FILE_MAGIC,
    FORMAT_VERSION,
    MAX_CHUNK_BYTES,
    MAX_NAME_BYTES,
    MAX_TABLE_ROWS,
    SUFFIX,
    ChunkKind,
    Encoding,
    Kind,
    Table,
)
from .parts import encode_parts

# Readers hold a chunk at a time and pick chunks by their times, so one holds about as much as one of the tracer's.
CHUNK_ROWS = 1 << 16
CHUNK_NS = 1_000_000_000
_DEFINITIONS_BYTES = 1 << 20

_FILE, _CHUNK = layout(FILE_HEADER), layout(CHUNK_HEADER)

Rows = Mapping[str, ArrayLike]

# Columns of evidence that are not 0 when left out: most are then unknown.
_EVIDENCE_DEFAULTS: dict[Table, Rows] = {
    Table.THREAD_SAMPLES: dict.fromkeys(("thread", "queue_ns", "cpu", "allowed"), -1),
    Table.PROCESS_SAMPLES: dict.fromkeys(
        ("throttled_ns", "steal_ns", "interrupt_ns", "resident_bytes", "read_bytes", "swapped_bytes"), -1
    ),
    Table.PORTS: {"wait_ticks": -1, "link_mbit_s": -1},
    Table.STACK_SAMPLES: {"whose": 1},
    Table.ACTIVITIES: {"calls": 1},
}


class _Thread(NamedTuple):
    """Where a thread's next chunk goes on."""

    exit_ns: int
    operations: int = 0
    node: int = 0


class TraceWriter:
    """Creates a file in `directory` and appends to it; it never overwrites one.

    Tables are mappings from the format's column names to arrays. A column that is left out is 0, and a scalar stands
    for a constant one. Leaving a `with` block ends the process, unless by an exception: then it reads as cut short.
    """

    def __init__(
        self, directory: str | Path, properties: Properties, chunk_rows: int = CHUNK_ROWS, chunk_ns: int = CHUNK_NS
    ) -> None:
        host = re.sub(r"[^\w-]", "_", properties.host, flags=re.ASCII)[:64]
        self.path = Path(directory) / f"{host}.{properties.pid}.{properties.start_ns}{SUFFIX}"
        self._chunk_rows, self._chunk_ns = chunk_rows, chunk_ns
        self._latest_ns = properties.start_ns
        self._ids: dict[str, dict[str, int]] = {}
        self._threads: dict[int, _Thread] = {}
        self._definitions = bytearray()
        self._file = self.path.open("xb")
        self._file.write(_sealed(_FILE.pack(FILE_MAGIC, FORMAT_VERSION, 0)))
        self.update_process(**vars(properties) | {"command": properties.shown_command()})

    def __enter__(self) -> "TraceWriter":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close("running" if error else "ended")

    def update_process(self, **properties: object) -> None:
        self._append(json.dumps({"type": "process", **properties}))

    def warn(self, text: str) -> None:
        self._append(json.dumps({"type": "warning", "text": _cut(text)}))

    def fail(self, failure: Failure) -> None:
        stack = [(self._id("module", path=at.path, build_id=at.build_id), at.offset) for at in failure.stack]
        self._append(json.dumps({"type": "failure", **failure._asdict(), "stack": stack}))

    def node(
        self, kind: Kind, name: str, stack: Iterable[Frame] = (), **keys: str | bool | Sequence[PythonFrame]
    ) -> int:
        """The node's id, which is defined if it is new; likewise `comm`, `device`, `task` and `label`."""
        frames = [(self._id("module", path=frame.path, build_id=frame.build_id), frame.offset) for frame in stack]
        return self._id("node", kind=int(kind), name=name, stack=frames, **keys)

    def site(self, frame: Frame, location: Location) -> None:
        module = self._id("module", path=frame.path, build_id=frame.build_id)
        self._append(json.dumps({"type": "site", "module": module, "address": frame.offset, **location._asdict()}))

    def comm(self, key: str, size: int, members: Sequence[tuple[int, int, int]] = (), **keys: int | str) -> int:
        return self._id("comm", key=key, size=size, members=members, **keys)

    def device(self, device: Device) -> int:
        return self._id("device", **device._asdict())

    def task(self, pid: int, name: str, own: bool = False) -> int:
        return self._id("task", pid=pid, name=name, own=own)

    def label(self, text: str) -> int:
        return self._id("label", text=text)

    def stack(self, frames: Iterable[Frame | PythonFrame]) -> int:
        """The id of a sampled stack, whose frames are given outermost first."""
        stack = 0
        for frame in frames:
            if isinstance(frame, PythonFrame):
                owner, at = -self._id("code", function=frame.function, file=frame.file), frame.line
            else:
                owner, at = self._id("module", path=frame.path, build_id=frame.build_id), frame.offset
            stack = self._id("stack", caller=stack, frames=[(owner, at)])
        return stack

    def function(self, start: Frame, size_bytes: int, name: str) -> None:
        """Names the addresses of sampled stacks in this function."""
        module = self._id("module", path=start.path, build_id=start.build_id)
        record = {"type": "function", "module": module, "address": start.offset, "bytes": size_bytes, "name": name}
        self._append(json.dumps(record, separators=(",", ":")))

    def write_calls(
        self,
        calls: Rows,
        operations: Rows | None = None,
        samples: Rows | None = None,
        counters: Rows | None = None,
        thread: int = 0,
        window_at: int | None = None,
    ) -> None:
        """Appends to a thread's calls, which have `enter_ns`, `exit_ns`, `node` and optionally `work`.

        Operations and counters are ordered by a column `call`, and samples by `boundary`. Both count from the first
        of these calls. With `window_at`, the number of their first operation, they are a window of a thinned process.
        """
        columns = _columns(calls)
        enter, exit_, node = columns.pop("enter_ns"), columns.pop("exit_ns"), columns["node"]
        if not len(enter):
            return
        state, kind = self._threads.get(thread, _Thread(int(enter[0]))), ChunkKind.HOST
        if window_at is not None:
            state, kind = _Thread(int(enter[0]), window_at), ChunkKind.HOST_WINDOW
        columns["duration_ns"] = exit_ - enter
        columns["gap_ns"] = enter - np.concatenate(([state.exit_ns], exit_[:-1]))
        if columns["duration_ns"].min() < 0 or columns["gap_ns"].min() < 0:
            raise ValueError("a thread's calls must be in order and must not overlap")
        operations_of = _ordered(operations, "call", len(enter))
        samples_of = _ordered(samples, "boundary", 2 * len(enter))
        counters_of = _ordered(counters, "call", len(enter))
        columns["operations"] = np.bincount(operations_of.pop("call"), minlength=len(enter))
        if columns["operations"].max() > MAX_TABLE_ROWS:
            raise ValueError(f"a call may have at most {MAX_TABLE_ROWS} operations")
        before = np.concatenate(([0], np.cumsum(columns["operations"])))
        edges = self._split(exit_, before)
        tables = (
            encode_parts(Table.CALLS, columns, edges.tolist()),
            encode_parts(Table.OPERATIONS, operations_of, before[edges].tolist()),
            _encode_rebased(Table.SAMPLES, samples_of, "boundary", 2 * edges),
            _encode_rebased(Table.COUNTERS, counters_of, "call", edges),
        )
        for (first, stop), *parts in zip(pairwise(edges.tolist()), *tables, strict=True):
            end_ns, added = int(exit_[stop - 1]), int(before[stop] - before[first])
            self._write_events(kind, b"".join(parts), stop - first, state.exit_ns, end_ns, thread, *state[1:])
            state = self._threads[thread] = _Thread(end_ns, state.operations + added, int(node[stop - 1]))

    def write_device(self, rows: Rows | None = None, samples: Rows | None = None) -> None:
        """Appends rows of the device and device_samples tables, in any order."""
        device, sampled = _by_time(rows, "start_ns"), _by_time(samples, "time_ns")
        starts, times = device["start_ns"], sampled["time_ns"]
        ends = starts + device.get("duration_ns", 0)
        if (ends < starts).any():
            raise ValueError("a device operation must not end before it starts")
        order = np.argsort(np.concatenate((starts, times)), kind="stable")
        merged = np.concatenate((starts, times))[order]
        rows_before = np.concatenate(([0], np.cumsum(order < len(starts))))
        edges = self._split(merged, rows_before)
        tables = (
            encode_parts(Table.DEVICE, device, rows_before[edges].tolist()),
            encode_parts(Table.DEVICE_SAMPLES, sampled, (edges - rows_before[edges]).tolist()),
        )
        for (first, stop), *parts in zip(pairwise(edges.tolist()), *tables, strict=True):
            low, high = int(rows_before[first]), int(rows_before[stop])
            end_ns = int(ends[low:high].max(initial=merged[stop - 1]))
            self._write_events(ChunkKind.DEVICE, b"".join(parts), high - low, int(merged[first]), end_ns)

    def write_evidence(
        self,
        thread_samples: Rows | None = None,
        process_samples: Rows | None = None,
        intruders: Rows | None = None,
        activities: Rows | None = None,
        **others: Rows,
    ) -> None:
        """Appends rows in any order. A column that is left out is unknown if it can be; `busy_ns` is the duration.

        The other tables of an evidence chunk go by their names too.
        """
        activities = activities and {"busy_ns": activities["duration_ns"], **activities}
        given = dict(zip(EVIDENCE_TABLES, (thread_samples, process_samples, intruders, activities), strict=False))
        given |= {Table[name.upper()]: rows for name, rows in others.items()}
        tables = {
            table: _columns({**_EVIDENCE_DEFAULTS.get(table, {}), **rows}) for table, rows in given.items() if rows
        }
        self._write_spans(ChunkKind.EVIDENCE, tables)

    def write_sums(self, slices: Rows, passes: Rows, totals: Rows) -> None:
        """Appends the sums of a thinned process, in any order."""
        given = zip(SUM_TABLES, (slices, passes, totals), strict=True)
        self._write_spans(ChunkKind.SUMS, {table: _columns(rows) for table, rows in given if rows})

    def _write_spans(self, kind: ChunkKind, tables: dict[Table, Columns]) -> None:
        if not tables:
            return
        spans = [span_edges(columns) for columns in tables.values()]
        starts, ends = (np.concatenate(edges) for edges in zip(*spans, strict=True))
        if (ends < starts).any():
            raise ValueError("a span must not end before it starts")
        order = np.argsort(ends, kind="stable")
        edges = self._split(ends[order], np.zeros(len(ends) + 1, np.int64))
        encoded, first_row = [], 0
        for (table, columns), (_, table_ends) in zip(tables.items(), spans, strict=True):
            places = np.flatnonzero((order >= first_row) & (order < first_row + len(table_ends)))
            in_order = {name: values[order[places] - first_row] for name, values in columns.items()}
            encoded.append(encode_parts(table, in_order, places.searchsorted(edges).tolist()))
            first_row += len(table_ends)
        for (first, stop), *parts in zip(pairwise(edges.tolist()), *encoded, strict=True):
            begin_ns, end_ns = int(starts[order[first:stop]].min()), int(ends[order[stop - 1]])
            self._write_events(kind, b"".join(parts), stop - first, begin_ns, end_ns)

    def suspend(self) -> None:
        """Gives the file descriptor back until `resume`."""
        self._file.close()

    def resume(self) -> None:
        self._file = self.path.open("ab")

    def close(
        self,
        state: str = "ended",
        pending: Iterable[Pending] = (),
        time_ns: int | None = None,
        python_stack: Sequence[PythonFrame] = (),
        **keys: object,
    ) -> None:
        """Writes the last status. Closing again does nothing."""
        if not self._file.closed:
            with self._file:
                self.write_status(state, pending, time_ns, python_stack=python_stack, **keys)

    def write_status(
        self, state: str = "running", pending: Iterable[Pending] = (), time_ns: int | None = None, **keys: object
    ) -> None:
        """Dated `time_ns`, or else at the last event. Readers can then see all that was written."""
        self._flush_definitions()
        status = {"state": state, "lost_device_records": 0, "pending": [call._asdict() for call in pending], **keys}
        self._write_json(ChunkKind.STATUS, json.dumps(status).encode(), time_ns)
        self._file.flush()

    def _split(self, times: Ints, before: Ints) -> Ints:
        """The rows at which chunks begin and end; `before` counts the further rows that they bring along."""
        edges = [0]
        while (first := edges[-1]) < len(times):
            by_time = int(times.searchsorted(times[first] + self._chunk_ns))
            by_further = int(before.searchsorted(before[first] + 2 * self._chunk_rows, "right")) - 1
            edges.append(max(first + 1, min(first + self._chunk_rows, by_time, by_further)))
        return np.array(edges)

    def _id(self, type_: str, **keys: object) -> int:
        known = self._ids.setdefault(type_, {})
        text = json.dumps({key: _cut(value) if isinstance(value, str) else value for key, value in keys.items()})
        if text not in known:
            known[text] = len(known) + 1
            self._append(f'{{"type":"{type_}","id":{known[text]},{text[1:]}')
        return known[text]

    def _append(self, line: str) -> None:
        self._definitions += f"{line}\n".encode()
        if len(self._definitions) > _DEFINITIONS_BYTES:
            self._flush_definitions()

    def _flush_definitions(self) -> None:
        if self._definitions:
            self._write_json(ChunkKind.DEFINITIONS, bytes(self._definitions))
            self._definitions.clear()

    def _write_json(self, kind: ChunkKind, payload: bytes, time_ns: int | None = None) -> None:
        time_ns = self._latest_ns if time_ns is None else time_ns
        self._write_chunk(kind, Encoding.JSON, payload, 0, 0, time_ns, time_ns, 0, 0)

    def _write_events(
        self,
        kind: ChunkKind,
        payload: bytes,
        rows: int,
        begin_ns: int,
        end_ns: int,
        thread: int = 0,
        first_operation: int = 0,
        previous_node: int = 0,
    ) -> None:
        self._flush_definitions()
        self._latest_ns = max(self._latest_ns, end_ns)
        fields = thread, rows, begin_ns, end_ns, first_operation, previous_node
        self._write_chunk(kind, Encoding.COLUMNS, payload, *fields)

    def _write_chunk(self, kind: ChunkKind, encoding: Encoding, payload: bytes, *fields: int) -> None:
        if len(payload) > MAX_CHUNK_BYTES:
            raise ValueError(f"a chunk may have at most {MAX_CHUNK_BYTES} bytes")
        header = _CHUNK.pack(CHUNK_MAGIC, kind, encoding, len(payload), zlib.crc32(payload), *fields, 0)
        self._file.write(_sealed(header) + payload)


def _sealed(header: bytes) -> bytes:
    """The header, with the checksum in its last field."""
    return header[:-4] + zlib.crc32(header[:-4]).to_bytes(4, "little")


def _cut(name: str) -> str:
    return name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")


def _columns(rows: Rows) -> Columns:
    arrays = {name: np.asarray(values, np.int64) for name, values in rows.items()}
    shape = np.broadcast_shapes((1,), *(values.shape for values in arrays.values()))
    return {name: x if x.shape == shape else np.broadcast_to(x, shape) for name, x in arrays.items()}


def _ordered(rows: Rows | None, by: str, limit: int) -> Columns:
    columns = _columns(rows or {by: ()})
    index = columns[by]
    if len(index) and (index[0] < 0 or index[-1] >= limit or (index[1:] < index[:-1]).any()):
        raise ValueError(f"`{by}` must rise, and lie within the calls")
    return columns


def _by_time(rows: Rows | None, by: str) -> Columns:
    columns = _columns(rows or {by: ()})
    order = np.argsort(columns[by], kind="stable")
    return {name: values[order] for name, values in columns.items()}


def _encode_rebased(table: Table, columns: Columns, by: str, edges: Ints) -> list[bytes]:
    """Parts that begin where column `by` reaches each edge, and count it from there."""
    cuts = columns[by].searchsorted(edges)
    rebased = columns[by] - edges[:-1].repeat(cuts[1:] - cuts[:-1])
    return encode_parts(table, columns | {by: rebased}, cuts.tolist())
