"""A rank that has no core when its GPU is done goes on late. That counts against its next computation."""

import numpy as np

from ..trace.columns import Ints
from .blocks import Block
from .job import Job
from .tables import changes, length, take


def ends_a_long_call(block: Block) -> np.ndarray:
    """Per sample, whether most of its span lies in the call at whose return it was taken."""
    samples, call = block.samples, block.samples["call"]
    took_ns = block.calls["exit_ns"][call] - block.calls["enter_ns"][call]
    return (samples["at_return"] > 0) & (2 * took_ns > samples["span_ns"])


def late_starts_ns(block: Block, job: Job, preempted_ns: Ints) -> Ints:
    """Per call, how much later the gap before it began for want of a core. `preempted_ns` is by sample."""
    calls, device, call = block.calls, block.device, block.samples["call"]
    followed = np.append(~changes(calls["rank"], calls["thread"])[1:], False)
    wanted = ends_a_long_call(block) & (preempted_ns > 0) & followed[call] & job.nodes.calls_device[calls["node"][call]]
    held = take(calls, call[wanted], ("rank", "enter_ns", "exit_ns"))
    held |= {"call": call[wanted], "preempted_ns": preempted_ns[wanted]}
    late_ns = np.zeros(length(calls), np.int64)
    for rank in np.intersect1d(held["rank"], device["rank"]):
        ends_ns = np.sort((device["start_ns"] + device["duration_ns"])[device["rank"] == rank])
        # What a call before or after these operations waited for may be in another block.
        own = take(held, (held["rank"] == rank) & (held["exit_ns"] > ends_ns[0]) & (held["exit_ns"] < ends_ns[-1]))
        done_ns = np.maximum(ends_ns[np.searchsorted(ends_ns, own["exit_ns"], "right") - 1], own["enter_ns"])
        late_ns[own["call"] + 1] = np.minimum(own["preempted_ns"], own["exit_ns"] - done_ns)
    return late_ns
