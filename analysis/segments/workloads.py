"""Says of each segment what work it did. Equal nodes and fields mean equal work, once scaled by `amount`."""

from collections.abc import Sequence

import numpy as np

from ...native import call, lib
from ...trace.columns import Columns, Ints
from ...trace.format import MAX_COUNTERS, Kind
from ..base.tables import Array, changes, combine, length, take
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


def with_workloads(segments: Segments, block: Block, job: Job, metrics: Sequence[str], score_async: bool) -> Segments:
    """The tables that have rows, with `from_ns`, where the scored part starts, and where they apply: `fields` (a hash
    of FIELDS), `amount` and `unscored`.

    Sizes count by the octave and scale the time within it: exact sizes drift as a program runs, which would
    make a slow period its own baseline.
    """
    result = {category: dict(table) for category, table in segments.items() if length(table)}
    for category, table in result.items():
        if category == Category.COMM:
            _add_transfer_work(table, job, score_async)
            continue
        table["from_ns"] = table["start_ns"] - table["delay_ns"] if "delay_ns" in table else table["start_ns"]
        if category == Category.CALC:
            _add_host_work(table, block, metrics)
        else:
            table["amount"] = table["bytes"] / LATENCY_BYTES[category] + 1
            table["size"] = _octave(table["amount"])
        if not table.keys().isdisjoint(FIELDS[category]):
            table["fields"] = combine(*(table.get(name, 0) for name in FIELDS[category]))
    return result


def fields_at(table: Columns, category: Category, rows: Ints) -> list[Ints]:
    """The FIELDS of these rows."""
    known = {name: table[name][rows] for name in FIELDS[category] if name in table}
    if category == Category.COMM:
        known["size"] = _octave(table["amount"][rows])
    return [known.get(name, 0 * rows).astype(np.int64) for name in FIELDS[category]]


def _octave(values: Array) -> Ints:
    """0 for 0, and n for 2**(n-1) up to 2**n."""
    return np.frexp(values)[1].astype(np.int64)


def _add_transfer_work(comm: Columns, job: Job, score_async: bool) -> None:
    scored_nodes = job.nodes.are(Kind.COMM, Kind.IO, Kind.COMM_KERNEL)
    dtypes = {"from_ns": np.int64, "fields": np.int64, "amount": np.float64, "unscored": np.bool_}
    added: Columns = {name: np.empty(length(comm), dtype) for name, dtype in dtypes.items()}
    call(lib.gv_comm_work, comm, scored_nodes, score_async, LATENCY_BYTES[Category.COMM], *added.values())
    comm |= added


def _add_host_work(calc: Columns, block: Block, metrics: Sequence[str]) -> None:
    if calc["idle"].any():
        calc["unscored"] = calc["idle"]
    if np.count_nonzero(calc["stated_work"]):
        stated = np.maximum(calc["stated_work"], 0)
        calc["amount"], calc["size"] = np.maximum(stated, 1).astype(np.float64), _octave(stated)
    for field, metric in zip(METRICS, metrics, strict=False):
        counts = np.full(len(block.counters["call"]) + 1, UNMEASURED)
        counts[:-1] = block.counters[metric]
        steps = np.where(counts < 0, UNMEASURED, np.log1p(np.maximum(counts, 0)) / np.log(METRIC_STEP) + 0.5)
        row = np.full(length(block.calls), -1)
        row[block.counters["call"]] = np.arange(len(counts) - 1)
        row = row[calc["call"]]
        calc[field] = steps.astype(np.int64)[row]
        if field == METRICS[0]:
            calc["amount"] = np.where(calc[field] == UNMEASURED, calc.get("amount", 1.0), (counts + 1.0)[row])


class Contexts:
    """Every call of a Python program may have the same site, so the arguments of a gap's two calls stand in for it."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._last: dict[tuple[int, int], int] = {}  # by rank and thread, those of its last call so far

    def add(self, calc: Columns, block: Block) -> None:
        """Adds `context` in an interpreted job."""
        if not len(block.arguments):
            return
        calls = take(block.calls, slice(len(block.arguments)), ("rank", "thread", "node"))
        arguments = block.arguments * self._job.nodes.interpreted[calls["node"]]
        before, firsts = np.roll(arguments, 1), np.flatnonzero(changes(calls["rank"], calls["thread"])).tolist()
        for first, end in zip(firsts, [*firsts[1:], len(arguments)], strict=True):
            thread = int(calls["rank"][first]), int(calls["thread"][first])
            before[first], self._last[thread] = self._last.get(thread, 0), int(arguments[end - 1])
        calc["context"] = combine(arguments, before)[calc["call"]]
