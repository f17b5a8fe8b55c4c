"""Corrects the scheduler's samples for the time that it takes to make one."""

import numpy as np

from ...trace.columns import Columns
from ..base.tables import length

_PREEMPTION_NS = 100_000  # far longer than a sample takes


def settle_samples(samples: Columns, calls: Columns) -> None:
    """Moves each wait for a core to the sample whose gap or call holds it.

    A sample's system calls are where the kernel likes to preempt a thread. That falls between the sample and the time
    of its boundary, so the span and the wait in it belong to the neighbouring sample.
    """
    rows = np.flatnonzero(samples["queue_ns"] > _PREEMPTION_NS)
    rows = rows[(rows > 0) & (rows < length(samples) - 1)]
    call = samples["call"][[rows - 1, rows, rows + 1]]
    at_return = samples["at_return"][[rows - 1, rows, rows + 1]] > 0
    time_ns = np.where(at_return, calls["exit_ns"][call], calls["enter_ns"][call])
    spans_ns = samples["span_ns"][[rows - 1, rows, rows + 1]]
    same = (calls["rank"][call] == calls["rank"][call[1]]) & (calls["thread"][call] == calls["thread"][call[1]])
    moved_ns = np.minimum(spans_ns[1] - (time_ns[1] - time_ns[0]), samples["queue_ns"][rows])
    later = time_ns[2] - time_ns[1] - spans_ns[2] > moved_ns // 2
    wanted = same.all(axis=0) & (moved_ns > _PREEMPTION_NS)
    rows, moved_ns, later = rows[wanted], moved_ns[wanted], later[wanted]
    for name in ("span_ns", "queue_ns"):
        samples[name][rows] -= moved_ns
        np.add.at(samples[name], np.where(later, rows + 1, rows - 1), moved_ns)
