"""What lies before a window of a thinned trace is not known, so its first events must not seem to follow the last."""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import StreamState
from ..base.tables import changes
from .job import NO_NODE

# A GPU's window ends at a multiple of the first in Unix time. It never holds the moment that lies the second after one.
_MARK_NS, _OUTSIDE_NS = 500_000_000, 75_000_000


def cut_calls(calls: Columns) -> None:
    """The first call of each window gets no gap and no call before it."""
    began_ns = calls["enter_ns"] - calls["gap_ns"]
    first = changes(calls["rank"], calls["thread"]) | (began_ns != np.roll(calls["exit_ns"], 1))
    calls["previous"][first], calls["gap_ns"][first] = NO_NODE, 0


def _window_of(device: Columns) -> Ints:
    """A number for the window in which each operation was launched."""
    return (device["start_ns"] - device["launch_enter_ns"] - _OUTSIDE_NS) // _MARK_NS


def cut_streams(device: Columns) -> None:
    """The first operation of a stream in each window may have waited for unseen ones."""
    order = np.lexsort([device[name] for name in ("start_ns", "stream", "device", "rank")])
    first = changes(*(device[name][order] for name in ("rank", "device", "stream")), _window_of(device)[order])
    device["stream_state"][order[first]] = StreamState.UNKNOWN


def device_windows(device: Columns) -> Columns:
    """The rank, start_ns and end_ns of each window's operations, in that order and without overlaps."""
    window = _window_of(device)
    order = np.lexsort((window, device["rank"]))
    firsts, start_ns = np.flatnonzero(changes(device["rank"][order], window[order])), device["start_ns"][order]
    spans = {"rank": device["rank"][order[firsts]], "start_ns": np.minimum.reduceat(start_ns, firsts)}
    spans["end_ns"] = np.maximum.reduceat(start_ns + device["duration_ns"][order], firsts)
    next_ns = np.where(np.roll(changes(spans["rank"]), -1), spans["end_ns"], np.roll(spans["start_ns"], -1))
    return spans | {"end_ns": np.minimum(spans["end_ns"], next_ns)}
