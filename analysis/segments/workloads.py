"""Says of each segment what work it did. Equal keys mean equal work, once scaled by `amount`."""

from collections.abc import Sequence

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import MAX_COUNTERS, Kind, Role
from ..base.tables import Array, combine, integer_sums, length, take
from ..read.blocks import Block
from ..read.job import Job
from .category import Category, Segments

METRIC_STEP = 1.05  # counts within about 5% are the same work
UNMEASURED = -1
METRICS = tuple(f"metric{i}" for i in range(MAX_COUNTERS))
GEOMETRY = ("grid0", "grid1", "grid2", "block0", "block1", "block2")

# The columns that make a key, besides node and previous.
FIELDS = {
    Category.CALC: ("context", "size", *METRICS),
    Category.COMM: ("size", "transfers", "remote", "comm_shape", "root", "progressed", "overlapped"),
    Category.ACCL_CALC: ("size", "concurrent", "parameters", *GEOMETRY),
    Category.ACCL_MEMCPY: ("size", "concurrent"),
}
# A transfer's fixed cost equals that of moving about this many bytes.
LATENCY_BYTES = {Category.COMM: 16 << 10, Category.ACCL_CALC: 1 << 20, Category.ACCL_MEMCPY: 64 << 10}


def add_workloads(segments: Segments, block: Block, job: Job, metrics: Sequence[str], score_async: bool) -> Segments:
    """The segments that can be scored, with FIELDS, key, amount, from_ns (where the scored part starts) and time_ns.

    Sizes count by the octave and scale the time within it: exact sizes drift as a program runs, which would
    make a slow period its own baseline.
    """
    kind = job.nodes.kind
    calc, comm = segments[Category.CALC], segments[Category.COMM]
    calc = take(calc, ~calc["idle"]) if calc["idle"].any() else dict(calc)
    calc["from_ns"] = calc["start_ns"] - calc["delay_ns"] if "delay_ns" in calc else calc["start_ns"]
    _add_host_work(calc, block, job, metrics)

    scored = np.isin(kind, (Kind.COMM, Kind.IO, Kind.COMM_KERNEL))[comm["node"]] & (comm["transfers"] > 0)
    scored &= ~comm["unknown_wait"] & (score_async | ~comm["asynchronous"])
    kept = ("rank", "node", "previous", "start_ns", "end_ns", "ready_ns", "bytes", *FIELDS[Category.COMM])
    comm = take(comm, scored, [name for name in kept if name in comm])
    comm["from_ns"] = np.maximum(comm["start_ns"], comm["ready_ns"])

    result = {Category.CALC: calc, Category.COMM: comm}
    for category in (Category.ACCL_CALC, Category.ACCL_MEMCPY):
        result[category] = segments[category] | {
            "from_ns": segments[category]["start_ns"] - segments[category]["delay_ns"]
        }
    for category, table in result.items():
        if category != Category.CALC:
            table["amount"] = (table["bytes"] + LATENCY_BYTES[category]) / LATENCY_BYTES[category]
            table["size"] = _octave(table["amount"])
        table["time_ns"] = np.maximum(table["end_ns"] - table["from_ns"], 1)
        fields = [table.get(name, 0) for name in FIELDS[category]]
        table["key"] = combine(table["node"], table["previous"], int(category), *fields)
    return result


def _octave(values: Array) -> Ints:
    """0 for 0, and n for 2**(n-1) up to 2**n."""
    return np.frexp(values)[1].astype(np.int64)


def _add_host_work(calc: Columns, block: Block, job: Job, metrics: Sequence[str]) -> None:
    calc["amount"] = np.ones(length(calc))
    stated = calc["stated_work"] > 0
    if stated.any():
        calc["amount"][stated] = calc["stated_work"][stated]
        calc["size"] = _octave(calc["stated_work"] * stated)
    for field, metric in zip(METRICS, metrics, strict=False):
        counts = np.full(length(block.calls), UNMEASURED)
        counts[block.counters["call"]] = block.counters[metric]
        counts = counts[calc["call"]]
        calc[field] = np.where(counts < 0, UNMEASURED, np.log1p(np.maximum(counts, 0)) / np.log(METRIC_STEP) + 0.5)
        calc[field] = calc[field].astype(np.int64)
        if field == METRICS[0]:
            calc["amount"] = np.where(counts < 0, calc["amount"], counts + 1.0)
    if job.nodes.interpreted.any():
        # Every call of a Python program has the same native site, so its arguments must stand in for it.
        operations = block.operations
        begins = operations["role"] <= Role.POST_OTHER
        argument = combine(operations["comm_shape"], _octave(operations["bytes"]) // 2) * begins
        arguments = integer_sums(operations["call"], argument, length(block.calls))
        arguments *= job.nodes.interpreted[block.calls["node"]]
        calc["context"] = combine(arguments[calc["call"]], arguments[calc["call"] - 1])
