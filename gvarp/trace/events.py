"""The events of one chunk, checked so that no index or time in them can lead astray."""

import numpy as np

from .columns import Columns, Damaged, Ints, decode_tables, empty_table
from .files import Chunk, Process, read_payload
from .format import MAX_RANKS, ChunkKind, Encoding, Role, Table

HOST_TABLES = (Table.CALLS, Table.OPERATIONS, Table.SAMPLES, Table.COUNTERS)
DEVICE_TABLES = (Table.DEVICE, Table.DEVICE_SAMPLES)

_MAX_SPAN_NS = 1 << 55  # a year


def read_events(descriptor: int, process: Process, chunk: Chunk) -> dict[Table, Columns]:
    """All the tables of the chunk's kind. Calls gain `exit_ns`. Raises Damaged."""
    if chunk.encoding != Encoding.COLUMNS:
        raise Damaged(f"a chunk has the unknown encoding {chunk.encoding}")
    decoded = decode_tables(read_payload(descriptor, chunk))
    on_host = chunk.kind == ChunkKind.HOST
    tables = {table: decoded.get(table) or empty_table(table) for table in (HOST_TABLES if on_host else DEVICE_TABLES)}
    (_check_host if on_host else _check_device)(tables, process, chunk)
    return tables


def _require_within(values: Ints, low: int, high: int, what: str) -> None:
    if len(values) and not low <= values.min() <= values.max() <= high:
        raise Damaged(f"a chunk has an impossible {what}")


def _check_host(tables: dict[Table, Columns], process: Process, chunk: Chunk) -> None:
    calls, operations, samples = tables[Table.CALLS], tables[Table.OPERATIONS], tables[Table.SAMPLES]
    rows, span_ns = len(calls["node"]), min(chunk.end_ns - chunk.begin_ns, _MAX_SPAN_NS)
    nodes = process.usable_nodes
    _require_within(calls["gap_ns"], 0, span_ns, "time")
    _require_within(calls["duration_ns"], 0, span_ns, "time")
    _require_within(calls["node"], 1, nodes, "call site")
    _require_within(calls["operations"], 0, len(operations["role"]), "number of operations")
    if rows != chunk.rows or chunk.previous_node > nodes or calls["operations"].sum() != len(operations["role"]):
        raise Damaged("a chunk's tables contradict each other")
    elapsed = np.cumsum(calls["gap_ns"] + calls["duration_ns"])
    _require_within(elapsed, 0, span_ns, "time")
    if rows and elapsed[-1] != chunk.end_ns - chunk.begin_ns:
        raise Damaged("a chunk's calls do not add up to its time")
    calls["exit_ns"] = elapsed + chunk.begin_ns
    _require_within(operations["role"], min(Role), max(Role), "operation")
    _require_within(operations["comm"], 0, process.usable_comms, "communicator")
    _require_within(operations["peer"], -MAX_RANKS, max(MAX_RANKS, nodes), "peer")
    _require_within(operations["bytes"], 0, _MAX_SPAN_NS, "size")
    _require_within(samples["boundary"], 0, 2 * rows - 1, "sample")
    _require_within(samples["span_ns"], 0, _MAX_SPAN_NS, "sample")
    for column in ("cpu_ns", "queue_ns", "sleeps", "minor_faults", "major_faults"):
        _require_within(samples[column], -_MAX_SPAN_NS, _MAX_SPAN_NS, "sample")
    _require_within(operations["tag"][operations["role"] >= Role.POLLS], 0, _MAX_SPAN_NS, "number of calls")
    _require_within(tables[Table.COUNTERS]["call"], 0, rows - 1, "counter row")


def _check_device(tables: dict[Table, Columns], process: Process, chunk: Chunk) -> None:
    device = tables[Table.DEVICE]
    if len(device["node"]) != chunk.rows:
        raise Damaged("a chunk's tables contradict each other")
    _require_within(device["start_ns"], chunk.begin_ns, chunk.end_ns, "time")
    _require_within(device["duration_ns"], 0, min(chunk.end_ns - chunk.begin_ns, _MAX_SPAN_NS), "time")
    _require_within(device["node"], 1, process.usable_nodes, "kernel")
    _require_within(device["launch_node"], 0, process.usable_nodes, "call site")
    _require_within(device["comm"], 0, process.usable_comms, "communicator")
    _require_within(device["peer"], -MAX_RANKS, MAX_RANKS, "peer")
    _require_within(device["role"], 0, Role.COLLECTIVE, "operation")
    _require_within(device["bytes"], 0, _MAX_SPAN_NS, "size")
    _require_within(device["device"], 0, 1 << 16, "device")
    for column in ("launch_enter_ns", "launch_exit_ns"):
        _require_within(device[column][device["launch_node"] > 0], -_MAX_SPAN_NS, _MAX_SPAN_NS, "time")
    _require_within(tables[Table.DEVICE_SAMPLES]["time_ns"], chunk.begin_ns, chunk.end_ns, "time")
