"""Where a thread's time off its core fell, and how much of that held it up.

A sample is due at the first entry or return after a few ms. So its span is a short *earlier part*, and then one gap
or call of any length, and every long absence lies in the latter.
"""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Role
from ..base.tables import changes, length, lookup, take
from ..read.blocks import Block
from ..read.job import Job
from .category import Category, Segments
from .host import off_cpu

LAUNCH_NS = 50_000  # a launch takes 3 to 10 us, and several times that under a tracer on a slow host


def add_waited(comm: Columns, transfers: Columns, peers: Columns, job: Job) -> None:
    """Adds `waited_ns`: the first part of each call, in which it could not have ended for want of another rank."""
    start_ns, end_ns, ready_ns = comm["start_ns"], comm["end_ns"], comm["ready_ns"]
    unknown = np.flatnonzero(comm["unknown_wait"] | (comm["late_rank"] == comm["rank"]))
    if len(unknown):
        ready_ns, late = ready_ns.copy(), comm["late_rank"][unknown]
        ready_ns[unknown[late < 0]] = end_ns[unknown[late < 0]]
        # A member that lost its core is the collective's late rank, but its own wait ended with the last entry.
        own = unknown[late == comm["rank"][unknown]]
        rows = np.flatnonzero((transfers["role"] == Role.COLLECTIVE.value) & transfers["completed"])
        found = lookup(transfers["call"][rows], comm["call"][own])
        ready_ns[own[found >= 0]] = peers["post_ns"][rows[found[found >= 0]]]
    if (job.nodes.kind == Kind.POLL).any() and length(comm):
        # Polls wait for what the call after them completes.
        chains = changes(comm["wait_from_ns"], comm["rank"])
        ready_ns = np.maximum.reduceat(ready_ns, np.flatnonzero(chains))[np.cumsum(chains) - 1]
    comm["waited_ns"] = np.clip(ready_ns, start_ns, end_ns) - start_ns


def absences(block: Block, segments: Segments, job: Job) -> Columns:
    """A row per sample that saw time off the core. Also adds `off_ns` to the host's segments.

    Each row has rank, thread, `in_call`, `idle`, `span_from_ns`, and `start_ns` and `end_ns` of its last gap or call.
    Of that last part are `queue_ns`, `stolen_ns` and `asleep_ns`, and of these `held_ns` (without a core) and
    `frozen_ns` (asleep in a transfer) delayed the thread. `earlier_queue_ns` and `earlier_asleep_ns` lay in the gaps
    before it.
    """
    calls, calc, comm = block.calls, segments[Category.CALC], segments[Category.COMM]
    samples = take(block.samples, block.samples["span_ns"] > block.samples["cpu_ns"])
    call, in_call, off = samples["call"], samples["at_return"] > 0, off_cpu(samples)
    enter_ns = calls["enter_ns"][call]
    start_ns = np.where(in_call, enter_ns, enter_ns - calls["gap_ns"][call])
    end_ns = np.where(in_call, calls["exit_ns"][call], enter_ns)
    span_ns = np.maximum(samples["span_ns"], 1)
    last_ns = np.minimum(end_ns - start_ns, span_ns)
    earlier_ns = span_ns - last_ns

    def in_last(amount_ns: Ints) -> Ints:
        """An absence is one stretch, so one that is longer than the earlier part is not there at all."""
        evenly_ns = (amount_ns * (last_ns / span_ns)).astype(np.int64)
        return np.minimum(np.where(amount_ns > earlier_ns, amount_ns, evenly_ns), last_ns)

    table = take(calls, call, ("rank", "thread")) | {"in_call": in_call, "start_ns": start_ns, "end_ns": end_ns}
    table |= {name: in_last(off[name]) for name in ("queue_ns", "stolen_ns", "asleep_ns")}
    table["span_from_ns"] = end_ns - span_ns
    preempted_ns = table["queue_ns"] + table["stolen_ns"]

    earlier_gaps_ns = np.minimum(_gaps_since(block, call, in_call), earlier_ns)
    table["earlier_queue_ns"] = (
        (off["preempted_ns"] - preempted_ns) * (earlier_gaps_ns / np.maximum(earlier_ns, 1))
    ).astype(np.int64)
    # Libraries that block sleep in their calls, so only the sleep that those cannot hold is the program's.
    table["earlier_asleep_ns"] = np.maximum(off["asleep_ns"] - table["asleep_ns"] - (earlier_ns - earlier_gaps_ns), 0)

    gap, inner = _row_of(calc, call), _row_of(comm, call)
    table["idle"] = ~in_call & ((gap < 0) | _at(calc, "idle", gap).astype(bool))
    kind = job.nodes.kind[calls["node"][call]]
    room_ns = np.where(in_call, last_ns - _at(comm, "waited_ns", inner), last_ns) * ~table["idle"]
    waits = in_call & np.isin(kind, (Kind.WAIT, Kind.SETUP))
    on_device = in_call & job.nodes.calls_device[calls["node"][call]]
    late_ns = _at(calc, "delay_ns", _row_of(calc, call + 1))
    # A launch that returns at once is work for the host. One that blocks waits for the device.
    blocks = on_device & (waits | (last_ns - preempted_ns > LAUNCH_NS))
    table["held_ns"] = np.clip(np.where(blocks, late_ns, room_ns * ~waits), 0, preempted_ns)
    moves = in_call & np.isin(kind, (Kind.COMM, Kind.POLL))
    table["frozen_ns"] = np.clip((room_ns - table["held_ns"]) * moves, 0, table["asleep_ns"])

    calc["off_ns"] = calc["delay_ns"].copy() if "delay_ns" in calc else np.zeros(length(calc), np.int64)
    rows = np.flatnonzero(~in_call & (gap >= 0))
    calc["off_ns"][gap[rows]] += np.minimum(preempted_ns + table["asleep_ns"], last_ns)[rows]
    comm["off_ns"] = np.zeros(length(comm), np.int64)
    rows = np.flatnonzero(in_call & (inner >= 0))
    comm["off_ns"][inner[rows]] = table["held_ns"][rows]
    return table


def _gaps_since(block: Block, call: Ints, in_call: np.ndarray) -> Ints:
    """The time in gaps from each sample's start to its last gap or call."""
    calls, samples = block.calls, block.samples
    before_ns = np.append(0, np.cumsum(calls["gap_ns"]))
    # The span began at the sample before, unless that was another thread's or lies in an earlier block.
    place = np.searchsorted(2 * samples["call"] + samples["at_return"], 2 * call + in_call) - 1
    first = samples["call"][np.maximum(place, 0)] + 1
    same = (calls["rank"][first - 1] == calls["rank"][call]) & (calls["thread"][first - 1] == calls["thread"][call])
    gaps_ns = before_ns[call + in_call] - before_ns[np.minimum(first, call + in_call)]
    return np.where(same & (place >= 0), gaps_ns, 0)


def _row_of(table: Columns, call: Ints) -> Ints:
    """The segment that belongs to each call, or -1."""
    if not length(table):
        return np.full(len(call), -1)
    rows = np.minimum(np.searchsorted(table["call"], call), length(table) - 1)
    return np.where(table["call"][rows] == call, rows, -1)


def _at(table: Columns, name: str, rows: Ints) -> Ints:
    return table[name][rows] * (rows >= 0) if name in table and length(table) else np.zeros(len(rows), np.int64)
