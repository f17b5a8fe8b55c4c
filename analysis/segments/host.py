"""Cuts a block into segments. The segment table has a row per interval, and is kept as one table per category.

Every row has rank, thread, node, previous, start_ns and end_ns. Later stages add columns.
"""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind
from ..base.tables import changes, length, row_numbers, take, where, zeros
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE, Job
from .category import Category, Segments
from .device import device_segments

# Of a gap, from another thread's first call in it to its last. A small backward pass has this much; one copy has not.
_TAKEN_OVER = 0.25
_NO_DEVICE_SEGMENTS: Segments = {}  # empty tables with all their columns, made once


def cut(block: Block, job: Job) -> Segments:
    on_host = {Category.CALC: _internal(block, job), Category.COMM: _external(block, job)}
    if length(block.device):
        return on_host | device_segments(block, job)
    if not _NO_DEVICE_SEGMENTS:
        _NO_DEVICE_SEGMENTS.update(device_segments(block, job))
    return on_host | {category: dict(table) for category, table in _NO_DEVICE_SEGMENTS.items()}


def _internal(block: Block, job: Job) -> Columns:
    """From each call's return to the next call. Adds call, stated_work, preempted_ns and idle."""
    calls, kind = block.calls, job.nodes.kind
    count, at_entry = length(calls), np.flatnonzero(block.samples["at_return"] == 0)
    sampled, preempted_ns, idle = (
        block.samples["call"][at_entry],
        np.zeros(count, np.int64),
        _hides_communication(block, job),
    )
    # A segment long enough to hold a time slice always ends with a sample, so that is where the slice was.
    preempted_ns[sampled] = block.off_cpu["preempted_ns"][at_entry]
    if block.is_threaded:
        asleep_ns = np.zeros(count, np.int64)
        asleep_ns[sampled] = block.off_cpu["asleep_ns"][at_entry]
        idle |= _handed_over(block, job, asleep_ns)
    table = take(calls, slice(None), ("rank", "thread", "node", "previous")) | {
        "start_ns": calls["enter_ns"] - calls["gap_ns"],
        "end_ns": calls["enter_ns"],
        "call": row_numbers(count),
        "stated_work": calls["work"],
        "preempted_ns": preempted_ns,
        "idle": idle,
    }
    known = (calls["gap_ns"] > 0) & (calls["previous"] != NO_NODE)
    if Kind.LOST in job.nodes.kinds:
        known &= (kind != Kind.LOST)[calls["previous"]] & (kind != Kind.LOST)[calls["node"]]
    return where(table, known)


def _handed_over(block: Block, job: Job, asleep_ns: Ints) -> np.ndarray:
    """Gaps that a thread slept through while another thread of its process worked, as in a backward pass.

    A stray call of the other thread is not enough: a watchdog or a prefetcher must not hide a starved data loader.
    """
    calls = block.calls
    idle = np.zeros(length(calls), bool)
    on_host = calls["thread"] != DEVICE_THREAD
    threaded = calls["rank"][changes(calls["thread"]) & ~changes(calls["rank"]) & on_host]
    for rank in np.unique(threaded):
        rows = np.flatnonzero((calls["rank"] == rank) & on_host)
        working = rows[~job.nodes.are(Kind.POLL, Kind.WAIT, Kind.SETUP)[calls["node"][rows]]]
        if not len(working):
            continue
        working = working[np.argsort(calls["enter_ns"][working], kind="stable")]
        entered_ns, left_ns = calls["enter_ns"][working], np.maximum.accumulate(calls["exit_ns"][working])
        end_ns, gap_ns = calls["enter_ns"][rows], calls["gap_ns"][rows]
        start_ns = np.maximum(end_ns - gap_ns, entered_ns[0])  # what came before is in another block
        first, stop = np.searchsorted(entered_ns, start_ns), np.searchsorted(entered_ns, end_ns)
        worked_ns = (left_ns[stop - 1] - entered_ns.take(first, mode="clip")) * (stop > first)
        # The end of a worker's communication is enough: it may have begun before the gap that waits for it.
        ended_ns = np.sort(calls["exit_ns"][rows][job.nodes.kind[calls["node"][rows]] == Kind.COMM])
        awaited = np.searchsorted(ended_ns, end_ns) > np.searchsorted(ended_ns, end_ns - gap_ns, "right")
        sampled = (calls["rank"][block.samples["call"]] == rank).any()
        # A thread that never works, such as PyTorch's watchdog for NCCL, only sleeps between its queries.
        watches = ~np.isin(calls["thread"][rows], np.unique(calls["thread"][working]))
        relieved = watches | awaited | (worked_ns > _TAKEN_OVER * (end_ns - start_ns))
        idle[rows] = relieved & ((2 * asleep_ns[rows] > gap_ns) | ~sampled)
    return idle


def _hides_communication(block: Block, job: Job) -> np.ndarray:
    """Ranks that talk through an untraced library wait in their gaps. Only their stated work is sure to be work."""
    if job.size == 1 or not job.nodes.kinds.isdisjoint((Kind.COMM, Kind.COMM_KERNEL)):
        return np.zeros(length(block.calls), bool)
    stated = block.calls["work"] > 0
    return ~stated & np.isin(block.calls["rank"], np.unique(block.calls["rank"][stated]))


def _external(block: Block, job: Job) -> Columns:
    """Calls that communicate, or wait for something that does. Adds call."""
    kinds = (Kind.COMM, Kind.IO, Kind.POLL, Kind.WAIT, Kind.SETUP, Kind.COMM_KERNEL)
    calls, count = block.calls, length(block.calls)
    table = take(calls, slice(None), ("rank", "thread", "node")) | {
        "start_ns": calls["enter_ns"],
        "end_ns": calls["exit_ns"],
        "call": row_numbers(count),
    }
    if not job.nodes.kinds.issubset(kinds):
        table = where(table, job.nodes.are(*kinds)[calls["node"]])
    return table | {"previous": zeros(length(table))}  # NO_NODE
