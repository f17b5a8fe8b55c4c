"""What lies before a window of a thinned trace is not known, so its first events must not seem to follow the last."""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import StreamState
from ..base.tables import changes, combine, lookup, take
from .job import NO_NODE, Nodes

# A GPU's window ends at a multiple of the first in Unix time. It never holds the moment that lies the second after one.
_MARK_NS, _OUTSIDE_NS = 500_000_000, 75_000_000
# Of a window's kernels. A few launches at its edges have no record, nor those of a graph's capture.
_MOST_MISSING = 0.05


def cut_calls(calls: Columns) -> None:
    """The first call of each window gets no gap and no call before it."""
    began_ns = calls["enter_ns"] - calls["gap_ns"]
    first = changes(calls["rank"], calls["thread"]) | (began_ns != np.roll(calls["exit_ns"], 1))
    calls["previous"][first], calls["gap_ns"][first] = NO_NODE, 0


def _window_at(time_ns: Ints) -> Ints:
    return (time_ns - _OUTSIDE_NS) // _MARK_NS


def _window_of(device: Columns) -> Ints:
    """A number for the window in which each operation was launched."""
    return _window_at(device["start_ns"] - device["launch_enter_ns"])


def cut_streams(device: Columns) -> None:
    """The first operation of a stream in each window may have waited for unseen ones."""
    order = np.lexsort([device[name] for name in ("start_ns", "stream", "device", "rank")])
    first = changes(*(device[name][order] for name in ("rank", "device", "stream")), _window_of(device)[order])
    device["stream_state"][order[first]] = StreamState.UNKNOWN


def in_whole_windows(device: Columns, begun: Columns, nodes: Nodes) -> np.ndarray:
    """By operation, whether its window has the kernels that the host launched meanwhile. Missing ones would pass for
    time in which the GPU served somebody else. After a rest, CUPTI may have lost sight of a thread's kernels."""
    launched_ns = device["start_ns"] - device["launch_enter_ns"]
    keys, first, window = np.unique(combine(device["rank"], _window_at(launched_ns)), True, True)
    from_ns, to_ns = launched_ns[first], launched_ns[first]
    np.minimum.at(from_ns, window, launched_ns)
    np.maximum.at(to_ns, window, launched_ns)
    launches_kernel = np.array([node.name.startswith("cuLaunch") for node in nodes.all])
    launches = take(begun, launches_kernel[begun["node"]], ("rank", "tag", "post_ns"))
    own = lookup(keys, combine(launches["rank"], _window_at(launches["post_ns"])))
    inside = (own >= 0) & (launches["post_ns"] >= from_ns[own]) & (launches["post_ns"] <= to_ns[own])
    tags = device["correlation"] & np.iinfo(np.int32).max  # a launch's tag holds only these bits
    found = lookup(combine(device["rank"], tags), combine(launches["rank"], launches["tag"]))
    missing, launched = (np.bincount(own[rows], minlength=len(keys)) for rows in (inside & (found < 0), inside))
    return (missing <= _MOST_MISSING * launched)[window]


def device_windows(device: Columns) -> Columns:
    """The rank, start_ns and end_ns of each window's operations, in that order and without overlaps."""
    window = _window_of(device)
    order = np.lexsort((window, device["rank"]))
    firsts, start_ns = np.flatnonzero(changes(device["rank"][order], window[order])), device["start_ns"][order]
    spans = {"rank": device["rank"][order[firsts]], "start_ns": np.minimum.reduceat(start_ns, firsts)}
    spans["end_ns"] = np.maximum.reduceat(start_ns + device["duration_ns"][order], firsts)
    next_ns = np.where(np.roll(changes(spans["rank"]), -1), spans["end_ns"], np.roll(spans["start_ns"], -1))
    return spans | {"end_ns": np.minimum(spans["end_ns"], next_ns)}
