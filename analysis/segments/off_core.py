"""Where a thread's time off its core fell, and how much of that held it up.

A sample is due at the first entry or return after a few ms. So its span is a short *earlier part*, and then one gap
or call of any length, and every long absence lies in the latter.
"""

import numpy as np

from ...native import call, lib, new_table
from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Role
from ..base.tables import changes, length, lookup, row_numbers, take
from ..read.blocks import Block
from ..read.job import Job
from .category import Category, Segments

LAUNCH_NS: int = lib.GV_LAUNCH_NS


def add_waited(comm: Columns, transfers: Columns, peers: Columns, job: Job) -> None:
    """Adds `waited_ns`: the first part of each call, in which it could not have ended for want of another rank."""
    waited_ns, unknown = np.empty((2, length(comm)), np.int64)
    rows = unknown[: call(lib.gv_time_waits, comm, waited_ns, unknown)]
    ready_ns = _end_of_unknown_waits(comm, rows, transfers, peers) if len(rows) else rows
    if Kind.POLL in job.nodes.kinds and length(comm):
        # Polls wait for what the call after them completes.
        chains, of_all = changes(comm["wait_from_ns"], comm["rank"]), comm["ready_ns"].copy()
        of_all[rows] = ready_ns
        rows, ready_ns = row_numbers(length(comm)), np.maximum.reduceat(of_all, np.flatnonzero(chains))
        ready_ns = ready_ns[np.cumsum(chains) - 1]
    start_ns = comm["start_ns"].take(rows)
    waited_ns[rows] = np.minimum(np.maximum(ready_ns, start_ns), comm["end_ns"].take(rows)) - start_ns
    comm["waited_ns"] = waited_ns


def _end_of_unknown_waits(comm: Columns, rows: Ints, transfers: Columns, peers: Columns) -> Ints:
    calls = take(comm, rows, ("call", "rank", "late_rank", "ready_ns", "end_ns"))
    ready_ns = np.where(calls["late_rank"] < 0, calls["end_ns"], calls["ready_ns"])
    # A member that lost its core is the collective's late rank, but its own wait ended with the last entry.
    if len(own := np.flatnonzero(calls["late_rank"] == calls["rank"])):
        collectives = np.flatnonzero((transfers["role"] == Role.COLLECTIVE.value) & transfers["completed"])
        found = lookup(transfers["call"].take(collectives), calls["call"][own])
        ready_ns[own[found >= 0]] = peers["post_ns"][collectives[found[found >= 0]]]
    return ready_ns


def absences(block: Block, segments: Segments, job: Job) -> Columns:
    """A row per sample that saw time off the core. Also adds `off_ns` to the host's segments.

    Each row has rank, thread, `in_call`, `idle`, `span_from_ns`, and `start_ns` and `end_ns` of its last gap or call.
    Of that last part are `queue_ns`, `stolen_ns` and `asleep_ns`, and of these `held_ns` (without a core) and
    `frozen_ns` (asleep in a transfer) delayed the thread. `earlier_queue_ns` and `earlier_asleep_ns` lay in the gaps
    before it.
    """
    calc, comm, table = segments[Category.CALC], segments[Category.COMM], new_table("absences", length(block.samples))
    calc["off_ns"] = calc["delay_ns"].copy() if "delay_ns" in calc else np.zeros(length(calc), np.int64)
    comm["off_ns"] = np.zeros(length(comm), np.int64)
    gaps, by_node = calc | {"delay_ns": calc.get("delay_ns")}, (job.nodes.kind, job.nodes.calls_device)
    return take(table, slice(call(lib.gv_find_absences, block.samples, block.calls, gaps, comm, *by_node, table)))
