"""The work of a thinned span, as the cells take it. Computation and kernels come from the sums, one row for many
segments. Transfers come from the windows, as only there can they be told from waiting."""

from collections.abc import Sequence

import numpy as np

from ...trace.columns import Columns
from ...trace.format import Kind
from ..base.tables import combine, length, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE, Job
from .category import Category, Segments
from .workloads import FIELDS

SUMMED = (
    -1
)  # the `size` of such work, or less where it has an amount. Its means must not be compared with single times.


def summed_work(block: Block, job: Job, metrics: Sequence[str]) -> Segments:
    """Like `with_workloads`. Each row also has `passes` and the `busy_ns` that they took between its two times."""
    passes, kind = block.passes, job.nodes.kind
    if not length(passes):
        return {}
    on_device = passes["thread"] == DEVICE_THREAD
    is_work = ~on_device & (passes["gap_ns"] > 0) & (passes["previous"] != NO_NODE)
    is_work &= (kind[passes["previous"]] != Kind.LOST) & (kind[passes["node"]] != Kind.LOST)
    # A further thread that mostly sleeps between two calls waits for its next task.
    is_work &= (passes["thread"] == 0) | (2 * passes["off_ns"] < passes["gap_ns"])
    if job.size > 1 and job.nodes.kinds.isdisjoint((Kind.COMM, Kind.COMM_KERNEL)):
        # Ranks that talk through an untraced library wait in their gaps. Only their stated work is sure to be work.
        stated = passes["work"] > 0
        is_work &= stated | ~np.isin(passes["rank"], passes["rank"][stated])
    calc, kernels = take(passes, is_work), take(passes, on_device & (kind[passes["node"]] == Kind.KERNEL))
    amount = calc["work"] / calc["count"]
    if metrics and metrics[0] == job.counters[0]:
        amount = np.where(calc["counted_gaps"] > 0, 1 + calc["counted"] / np.maximum(calc["counted_gaps"], 1), amount)
    calc["time_ns"] = calc["time_ns"] - calc["last_ns"]
    calc["span_ns"] = calc["span_ns"] - calc["last_ns"]
    kernels["previous"] = 0 * kernels["previous"]
    tables = {
        Category.CALC: _work(calc, Category.CALC, calc["gap_ns"], amount),
        Category.ACCL_CALC: _work(kernels, Category.ACCL_CALC, kernels["duration_ns"], 0.0 * kernels["count"]),
    }
    return {category: table for category, table in tables.items() if length(table)}


def _work(rows: Columns, category: Category, busy_ns: np.ndarray, amount: np.ndarray) -> Columns:
    start_ns = rows["time_ns"] - rows["span_ns"]
    table = take(rows, slice(None), ("rank", "node", "previous", "off_ns"))
    table |= {"start_ns": start_ns, "from_ns": start_ns, "end_ns": rows["time_ns"]}
    table |= {"passes": rows["count"], "busy_ns": busy_ns, "amount": np.maximum(amount, 1)}
    table["size"] = SUMMED - np.frexp(amount)[1].clip(0).astype(np.int64)
    return table | {"fields": combine(*(table.get(name, 0) for name in FIELDS[category]))[: len(start_ns)]}


def scored_in_windows(segments: Segments, job: Job) -> Segments:
    """Those of a window's segments that `summed_work` does not stand for."""
    kernels = segments[Category.ACCL_CALC]
    rested = [rank for rank in np.unique(kernels["rank"]).tolist() if job.processes[rank].properties.rested_ns]
    kept = {category: segments[category] for category in (Category.COMM, Category.ACCL_MEMCPY)}
    return kept | {Category.ACCL_CALC: take(kernels, np.isin(kernels["rank"], rested))}
