"""Where a thread's time off its core fell, and how much of that held it up.

A sample is due at the first entry or return after a few ms. So its span is a short *earlier part*, and then one gap
or call of any length, and every long absence lies in the latter.
"""

import numpy as np

from ...native import call, lib, new_table
from ...trace.columns import Columns
from ...trace.format import Kind, Role
from ..base.tables import changes, length, lookup, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import Job
from .category import Category, Segments

LAUNCH_NS: int = lib.GV_LAUNCH_NS


def add_waited(comm: Columns, transfers: Columns, peers: Columns, job: Job) -> None:
    """Adds `waited_ns`: the first part of each call, in which it could not have ended for want of another rank."""
    start_ns, end_ns, ready_ns = comm["start_ns"], comm["end_ns"], comm["ready_ns"]
    # A communication kernel that names no peer spins until one comes, which takes far longer than its transfer.
    spins = (comm["thread"] == DEVICE_THREAD) & (comm["transfers"] == 0)
    unknown = np.flatnonzero(comm["unknown_wait"] | (comm["late_rank"] == comm["rank"]) | spins)
    if len(unknown):
        ready_ns, late = ready_ns.copy(), comm["late_rank"][unknown]
        ready_ns[unknown[late < 0]] = end_ns[unknown[late < 0]]
        # A member that lost its core is the collective's late rank, but its own wait ended with the last entry.
        own = unknown[late == comm["rank"][unknown]]
        rows = np.flatnonzero((transfers["role"] == Role.COLLECTIVE.value) & transfers["completed"])
        found = lookup(transfers["call"][rows], comm["call"][own])
        ready_ns[own[found >= 0]] = peers["post_ns"][rows[found[found >= 0]]]
    if Kind.POLL in job.nodes.kinds and length(comm):
        # Polls wait for what the call after them completes.
        chains = changes(comm["wait_from_ns"], comm["rank"])
        ready_ns = np.maximum.reduceat(ready_ns, np.flatnonzero(chains))[np.cumsum(chains) - 1]
    comm["waited_ns"] = np.maximum(ready_ns, start_ns)
    np.minimum(comm["waited_ns"], end_ns, out=comm["waited_ns"])
    comm["waited_ns"] -= start_ns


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
