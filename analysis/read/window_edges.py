"""What lies before a window of a thinned trace is not known, so its first events must not seem to follow the last."""

import numpy as np

from ...trace.columns import Columns
from ...trace.format import StreamState
from ..base.tables import changes
from .job import NO_NODE

APART_NS = 100_000_000  # windows lie further apart than this


def cut_calls(calls: Columns) -> None:
    """The first call of each window gets no gap and no call before it."""
    began_ns = calls["enter_ns"] - calls["gap_ns"]
    first = changes(calls["rank"], calls["thread"]) | (began_ns != np.roll(calls["exit_ns"], 1))
    calls["previous"][first], calls["gap_ns"][first] = NO_NODE, 0


def cut_streams(device: Columns) -> None:
    """The first operation of a stream in each window may have waited for unseen ones."""
    order = np.lexsort([device[name] for name in ("start_ns", "stream", "device", "rank")])
    start_ns, end_ns = device["start_ns"][order], (device["start_ns"] + device["duration_ns"])[order]
    first = changes(*(device[name][order] for name in ("rank", "device", "stream")))
    first |= start_ns - np.roll(end_ns, 1) > APART_NS
    device["stream_state"][order[first]] = StreamState.UNKNOWN
