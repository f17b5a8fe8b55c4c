"""Corrects the scheduler's samples for the time that it takes to make one."""

import numpy as np

from ...trace.columns import Columns
from ..base.tables import length

_PREEMPTION_NS = 100_000  # far longer than a sample takes


def settle_samples(samples: Columns, calls: Columns) -> None:
    """Moves each absence from the core to the sample whose gap or call holds it.

    A sample's system calls are where the kernel likes to preempt or stop a thread. That falls between the sample and
    the time of its boundary, so the span and the absence in it belong to the neighbouring sample.
    """
    away_ns = np.maximum(samples["span_ns"] - samples["cpu_ns"], samples["queue_ns"])
    rows = np.flatnonzero(away_ns > _PREEMPTION_NS)
    rows = rows[(rows > 0) & (rows < length(samples) - 1)]
    call = samples["call"][[rows - 1, rows, rows + 1]]
    at_return = samples["at_return"][[rows - 1, rows, rows + 1]] > 0
    time_ns = np.where(at_return, calls["exit_ns"][call], calls["enter_ns"][call])
    spans_ns = samples["span_ns"][[rows - 1, rows, rows + 1]]
    same = (calls["rank"][call] == calls["rank"][call[1]]) & (calls["thread"][call] == calls["thread"][call[1]])
    moved_ns = np.minimum(spans_ns[1] - (time_ns[1] - time_ns[0]), away_ns[rows])
    later = time_ns[2] - time_ns[1] - spans_ns[2] > moved_ns // 2
    wanted = same.all(axis=0) & (moved_ns > _PREEMPTION_NS)
    rows, moved_ns, later = rows[wanted], moved_ns[wanted], later[wanted]
    queue_ns = np.maximum(samples["queue_ns"][rows], 0)
    queued_ns = np.minimum(queue_ns, moved_ns)
    slept = (samples["sleeps"][rows] > 0) & (2 * (moved_ns - queued_ns) > away_ns[rows] - queue_ns)
    slept &= moved_ns - queued_ns > _PREEMPTION_NS
    for name, moved in (("span_ns", moved_ns), ("queue_ns", queued_ns), ("sleeps", slept)):
        samples[name][rows] -= moved
        np.add.at(samples[name], np.where(later, rows + 1, rows - 1), moved)
