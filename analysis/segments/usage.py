"""Each segment's core, CPU time and wait in the run queue, from the scheduler's samples around it.

A sample's span is a few ms of short segments, which share its times evenly, and then one segment of any length.
"""

import numpy as np

from ...trace.columns import Columns
from ..base.tables import Floats, changes, combine, length, take
from ..read.blocks import Block

USAGE_COLUMNS = ("core", "cpu_ns", "queue_ns")


def sampled_spans(block: Block) -> Columns:
    """Per sample: rank, thread, `start_ns`, `last_ns` (where its last segment begins), `end_ns` and USAGE_COLUMNS."""
    samples, in_call = block.samples, block.samples["at_return"] > 0
    calls = take(block.calls, samples["call"])
    end_ns = np.where(in_call, calls["exit_ns"], calls["enter_ns"])
    start_ns, last_ns = end_ns - samples["span_ns"], calls["enter_ns"] - calls["gap_ns"] * ~in_call
    spans = {"start_ns": start_ns, "last_ns": np.maximum(last_ns, start_ns), "end_ns": end_ns, "core": samples["cpu"]}
    return take(calls, slice(None), ("rank", "thread")) | spans | take(samples, slice(None), ("cpu_ns", "queue_ns"))


def usage(segments: Columns, spans: Columns) -> Columns:
    """USAGE_COLUMNS as floats, with nan where no sample tells."""
    result: Columns = {name: np.full(length(segments), np.nan) for name in USAGE_COLUMNS}
    if not length(spans):
        return result
    spans = take(spans, np.lexsort((spans["end_ns"], spans["thread"], spans["rank"])))
    thread = combine(segments["rank"], segments["thread"])
    order = np.argsort(thread, kind="stable")
    thread, firsts = thread[order], np.flatnonzero(changes(spans["rank"], spans["thread"])).tolist()
    for first, end in zip(firsts, [*firsts[1:], None], strict=True):
        own = take(spans, slice(first, end))
        key = combine(own["rank"][:1], own["thread"][:1])[0]
        rows = order[thread.searchsorted(key) : thread.searchsorted(key, "right")]
        rows = rows[
            (segments["start_ns"][rows] >= own["start_ns"][0]) & (segments["end_ns"][rows] <= own["end_ns"][-1])
        ]
        start_ns, end_ns = (segments[name][rows] - own["start_ns"][0] for name in ("start_ns", "end_ns"))
        sample = own["end_ns"].searchsorted(segments["end_ns"][rows])
        off_ns = np.maximum(own["end_ns"] - own["start_ns"] - own["cpu_ns"], 0)
        result["core"][rows] = np.where(own["core"] < 0, np.nan, own["core"])[sample]
        result["cpu_ns"][rows] = np.maximum(end_ns - start_ns - _within(own, off_ns, start_ns, end_ns), 0)
        queue_ns = _within(own, np.maximum(own["queue_ns"], 0), start_ns, end_ns)
        result["queue_ns"][rows] = np.where(own["queue_ns"][sample] < 0, np.nan, queue_ns)
    return result


def _within(spans: Columns, absent_ns: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray) -> Floats:
    """The part of one thread's absences between each two times, which count from its first span's start."""
    earlier_ns, last_ns = spans["last_ns"] - spans["start_ns"], spans["end_ns"] - spans["last_ns"]
    # An absence is one stretch, so one that is longer than the earlier part is not there at all.
    evenly_ns = absent_ns * (last_ns / np.maximum(earlier_ns + last_ns, 1))
    in_last_ns = np.minimum(np.where(absent_ns > earlier_ns, absent_ns, evenly_ns), last_ns)
    times_ns = np.column_stack([spans[name] for name in ("start_ns", "last_ns", "end_ns")]) - spans["start_ns"][0]
    steps_ns = np.column_stack([0 * in_last_ns, np.minimum(absent_ns - in_last_ns, earlier_ns), in_last_ns])
    line = np.maximum.accumulate(times_ns.ravel()), np.cumsum(steps_ns)
    return np.rint(np.interp(end_ns, *line) - np.interp(start_ns, *line))
