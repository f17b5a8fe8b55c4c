"""A rank that has no core when its GPU is done, or its collective full, begins its next computation late."""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Role
from ..base.tables import changes, length, lookup, take
from ..read.blocks import Block
from ..read.job import Job


def _ends_a_long_call(samples: Columns, calls: Columns) -> np.ndarray:
    """Per sample, whether most of its span lies in the call at whose return it was taken."""
    took_ns = calls["exit_ns"][samples["call"]] - calls["enter_ns"][samples["call"]]
    return (samples["at_return"] > 0) & (2 * took_ns > samples["span_ns"])


def add_late_starts(calc: Columns, block: Block, transfers: Columns, peers: Columns, job: Job) -> None:
    """Adds `delay_ns` if any segment has one: how much later it began for want of a core."""
    calls, preempted_ns = block.calls, block.off_cpu["preempted_ns"]
    stretched = np.flatnonzero(transfers["role"] == Role.COLLECTIVE.value)
    stretched = stretched[peers["progress_ns"].take(stretched) > peers["post_ns"].take(stretched)]
    collectives = {"call": transfers["call"].take(stretched), "full_ns": peers["post_ns"].take(stretched)}
    may_be_late = np.full(length(calls), length(block.device) > 0)
    may_be_late[collectives["call"]] = True
    rows = np.flatnonzero(may_be_late.take(block.samples["call"]) & (preempted_ns > 0))
    rows = rows[_ends_a_long_call(take(block.samples, rows, ("call", "at_return", "span_ns")), calls)]
    if not len(rows):
        return
    call = block.samples["call"][rows]
    held = take(calls, call, ("rank", "node", "enter_ns", "exit_ns")) | {"call": call}
    held["preempted_ns"] = np.minimum(preempted_ns[rows], held["exit_ns"] - held["enter_ns"])
    late_ns = np.maximum(_after_the_device(held, block.device, job), _after_the_members(held, collectives))
    if late_ns.any():
        delay_ns = np.zeros(length(calls) + 1, np.int64)
        delay_ns[call + 1] = late_ns
        calc["delay_ns"] = (delay_ns[:-1] * ~changes(calls["rank"], calls["thread"]))[calc["call"]]


def _after_the_device(held: Columns, device: Columns, job: Job) -> Ints:
    late_ns, exit_ns = np.zeros(length(held), np.int64), held["exit_ns"]
    for rank in np.intersect1d(held["rank"], device["rank"]) if length(device) else ():
        ends_ns = np.sort((device["start_ns"] + device["duration_ns"])[device["rank"] == rank])
        # What a call before or after these operations waited for may be in another block.
        within = (held["rank"] == rank) & (exit_ns > ends_ns[0]) & (exit_ns < ends_ns[-1])
        own = np.flatnonzero(within & job.nodes.calls_device[held["node"]])
        done_ns = ends_ns[np.searchsorted(ends_ns, exit_ns[own], "right") - 1]
        late_ns[own] = np.minimum(held["preempted_ns"][own], exit_ns[own] - done_ns)
    return late_ns


def _after_the_members(held: Columns, collectives: Columns) -> Ints:
    """What does not fit into the wait for the last member. A collective that it stretched is not scored."""
    found = lookup(collectives["call"], held["call"])
    own = np.flatnonzero(found >= 0)
    waited_ns = np.maximum(collectives["full_ns"][found[own]] - held["enter_ns"][own], 0)
    late_ns = np.zeros(length(held), np.int64)
    late_ns[own] = np.maximum(held["preempted_ns"][own] - waited_ns, 0)
    return late_ns
