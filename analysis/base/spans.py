"""Sets of times, as sorted and disjoint pairs of a start and an end in ns."""

import numpy as np

from ...trace.columns import Ints
from .bins import Axis
from .tables import Floats

Spans = Ints  # of shape (n, 2)
NEVER: Spans = np.empty((0, 2), np.int64)


def union(start_ns: Ints, end_ns: Ints) -> Spans:
    """Of intervals in any order. Those that touch become one."""
    order = np.argsort(start_ns, kind="stable")
    order = order[end_ns[order] > start_ns[order]]
    start_ns, end_ns = start_ns[order], np.maximum.accumulate(end_ns[order])
    first = np.flatnonzero(np.append(True, start_ns[1:] > end_ns[:-1])) if len(order) else order
    return np.column_stack((start_ns[first], end_ns[np.roll(first, -1) - 1])).astype(np.int64)


def joined(*sets: Spans) -> Spans:
    return union(*np.concatenate([NEVER, *sets]).T)


def without(spans: Spans, others: Spans) -> Spans:
    edges_ns = np.unique(np.concatenate([spans, others]))
    start_ns, end_ns = edges_ns[:-1], edges_ns[1:]
    kept = holds(spans, start_ns) & ~holds(others, start_ns)
    return union(start_ns[kept], end_ns[kept])


def holds(spans: Spans, time_ns: Ints) -> np.ndarray:
    return np.searchsorted(spans.ravel(), time_ns, "right") % 2 == 1


def total_ns(spans: Spans) -> int:
    return int((spans[:, 1] - spans[:, 0]).sum())


def overlap_ns(spans: Spans, start_ns: Ints, end_ns: Ints) -> Ints:
    """How much of each interval lies in the spans."""
    if not len(spans):
        return np.zeros(len(start_ns), np.int64)
    lengths_ns = spans[:, 1] - spans[:, 0]
    before_ns = np.cumsum(lengths_ns) - lengths_ns

    def so_far_ns(time_ns: Ints) -> Ints:
        row = np.maximum(np.searchsorted(spans[:, 0], time_ns, "right") - 1, 0)
        return before_ns[row] + np.clip(time_ns - spans[row, 0], 0, lengths_ns[row])

    return so_far_ns(end_ns) - so_far_ns(start_ns)


def edges_of(axis: Axis) -> Ints:
    return np.minimum(axis.start_ns + axis.width_ns * np.arange(axis.bins + 1), axis.end_ns)


def shares_of_bins(spans: Spans, axis: Axis) -> Floats:
    edges_ns = edges_of(axis)
    return overlap_ns(spans, edges_ns[:-1], edges_ns[1:]) / np.maximum(np.diff(edges_ns), 1)
