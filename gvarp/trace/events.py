"""The events of one chunk, checked so that no index or time in them can lead astray."""

from typing import Any, NamedTuple

import numpy as np

from ..native import ffi, lib
from .chunks import Chunk, read_payload
from .columns import Columns, Damaged, Ints, Payload, raise_damage
from .files import Process
from .format import MAX_RANKS, Activity, ChunkKind, Encoding, Role, StreamState, Table, Total, Whose

HOST_TABLES = (Table.CALLS, Table.OPERATIONS, Table.SAMPLES, Table.COUNTERS)
DEVICE_TABLES = (Table.DEVICE, Table.DEVICE_SAMPLES)
SUM_TABLES = (Table.SLICES, Table.PASSES, Table.TOTALS)
EVIDENCE_TABLES = (
    Table.THREAD_SAMPLES,
    Table.PROCESS_SAMPLES,
    Table.INTRUDERS,
    Table.ACTIVITIES,
    Table.STACK_SAMPLES,
    Table.CONNECTIONS,
    Table.PORTS,
)

_MAX_SPAN_NS = 1 << 55  # a year
_MAX_ID = (1 << 31) - 1  # of a thread or a core


class Bounds(NamedTuple):
    """What the rows of device and evidence tables must keep within: a span of time, and the highest ids."""

    begin_ns: int
    end_ns: int
    usable_nodes: int
    usable_comms: int
    usable_tasks: int
    usable_labels: int


def read_events(descriptor: int, process: Process, chunk: Chunk) -> dict[Table, Columns]:
    """All the tables of the chunk's kind. Calls gain `exit_ns`. Raises Damaged."""
    payload = open_payload(descriptor, chunk)
    if chunk.kind not in (ChunkKind.HOST, ChunkKind.HOST_WINDOW):
        return _decode_others(payload, process, chunk)
    decode_host(payload, process, chunk)
    tables = {table: payload.table(table) for table in HOST_TABLES}
    calls = tables[Table.CALLS]
    calls["exit_ns"] = np.cumsum(calls["gap_ns"] + calls["duration_ns"]) + chunk.begin_ns
    return tables


def open_payload(descriptor: int, chunk: Chunk) -> Payload:
    if chunk.encoding != Encoding.COLUMNS:
        raise Damaged(f"a chunk has the unknown encoding {chunk.encoding}")
    return Payload(read_payload(descriptor, chunk))


def decode_host(payload: Payload, process: Process, chunk: Chunk) -> Any:
    """Decodes and checks the payload, and returns the chunk's header as the C routines take it."""
    payload.decode()
    header = ffi.new("struct gv_chunk *", chunk)
    raise_damage(lib.gv_check_host(payload.native, header, process.usable_nodes, process.usable_comms))
    return header


def _decode_others(payload: Payload, process: Process, chunk: Chunk) -> dict[Table, Columns]:
    kinds = {ChunkKind.EVIDENCE.value: EVIDENCE_TABLES, ChunkKind.SUMS.value: SUM_TABLES}.get(chunk.kind, DEVICE_TABLES)
    if sum(payload.rows[table] for table in kinds if table != Table.DEVICE_SAMPLES) != chunk.rows:
        raise Damaged("a chunk's tables contradict each other")
    payload.decode()
    tables = {table: payload.table(table) for table in kinds}
    ids = process.usable_nodes, process.usable_comms, process.usable_tasks, process.usable_labels
    check_tables(tables, Bounds(chunk.begin_ns, chunk.end_ns, *ids))
    return tables


def check_tables(tables: dict[Table, Columns], bounds: Bounds) -> None:
    """For the tables of a device, evidence or sums chunk, or of several. Raises Damaged."""
    check = _check_device if Table.DEVICE in tables else _check_sums if Table.SLICES in tables else _check_evidence
    check(tables, bounds)


def _require_within(values: Ints, low: int, high: int, what: str) -> None:
    if len(values) and not low <= values.min() <= values.max() <= high:
        raise Damaged(f"a chunk has an impossible {what}")


def _check_device(tables: dict[Table, Columns], bounds: Bounds) -> None:
    device = tables[Table.DEVICE]
    _require_within(device["start_ns"], bounds.begin_ns, bounds.end_ns, "time")
    _require_within(device["duration_ns"], 0, min(bounds.end_ns - bounds.begin_ns, _MAX_SPAN_NS), "time")
    _require_within(device["node"], 1, bounds.usable_nodes, "kernel")
    _require_within(device["launch_node"], 0, bounds.usable_nodes, "call site")
    _require_within(device["comm"], 0, bounds.usable_comms, "communicator")
    _require_within(device["peer"], -MAX_RANKS, MAX_RANKS, "peer")
    _require_within(device["role"], 0, Role.COLLECTIVE, "operation")
    _require_within(device["bytes"], 0, _MAX_SPAN_NS, "size")
    _require_within(device["device"], 0, 1 << 16, "device")
    _require_within(device["stream_state"], 0, max(StreamState), "state of a stream")
    for column in ("launch_enter_ns", "launch_exit_ns"):
        _require_within(device[column][device["launch_node"] > 0], -_MAX_SPAN_NS, _MAX_SPAN_NS, "time")
    _require_within(tables[Table.DEVICE_SAMPLES]["time_ns"], bounds.begin_ns, bounds.end_ns, "time")


def _check_evidence(tables: dict[Table, Columns], bounds: Bounds) -> None:
    times, spans = (bounds.begin_ns, bounds.end_ns), (0, min(bounds.end_ns - bounds.begin_ns, _MAX_SPAN_NS))
    ranges = {
        **dict.fromkeys(("time_ns", "start_ns"), times),
        **dict.fromkeys(("span_ns", "duration_ns", "busy_ns"), spans),
        **dict.fromkeys(("tid", "thread", "cpu", "allowed"), (-1, _MAX_ID)),
        "task": (1, bounds.usable_tasks),
        "label": (0, bounds.usable_labels),
        "node": (0, bounds.usable_nodes),
        "whose": (min(Whose), max(Whose)),
        "blocked": (0, 1),
        "kind": (min(Activity), max(Activity)),
    }
    for columns in tables.values():
        for name, values in columns.items():
            _require_within(values, *ranges.get(name, (-1, _MAX_SPAN_NS)), f"`{name}`")
        for edge_ns in span_edges(columns):
            _require_within(edge_ns, *times, "time")
    activities = tables[Table.ACTIVITIES]
    _require_within(activities["duration_ns"] - activities["busy_ns"], *spans, "`busy_ns`")


def _check_sums(tables: dict[Table, Columns], bounds: Bounds) -> None:
    times, nodes = (bounds.begin_ns, bounds.end_ns), (0, bounds.usable_nodes)
    ranges = {
        "time_ns": times,
        **dict.fromkeys(("thread", "cpu"), (-1, _MAX_ID)),
        **dict.fromkeys(("node", "previous", "source"), nodes),
        "comm": (0, bounds.usable_comms),
        "kind": (min(Total), max(Total)),
    }
    for columns in tables.values():
        for name, values in columns.items():
            _require_within(values, *ranges.get(name, (0, _MAX_SPAN_NS)), f"`{name}`")
        _require_within(span_edges(columns)[0], *times, "time")
    slices, passes = tables[Table.SLICES], tables[Table.PASSES]
    in_calls_ns: Ints = np.sum([slices[f"{kind}_ns"] for kind in ("comm", "device_wait", "io", "setup", "lost")], 0)
    for rest_ns in (slices["span_ns"] - in_calls_ns, passes["span_ns"] - passes["last_ns"] - passes["gap_ns"]):
        _require_within(rest_ns, 0, _MAX_SPAN_NS, "sum of times")
    _require_within(passes["count"], 1, 1 << 40, "`count`")


def span_edges(evidence: Columns) -> tuple[Ints, Ints]:
    """When each row of an evidence table begins and ends."""
    if "start_ns" in evidence:
        return evidence["start_ns"], evidence["start_ns"] + evidence["duration_ns"]
    return evidence["time_ns"] - evidence["span_ns"], evidence["time_ns"]
