"""Finds which of the ranks' transfers are the same one.

The analysis pairs the n-th transfer of a channel on each rank. A profile is a window of a run, and the windows of two
ranks seldom begin at the same transfer, so only those that all ranks recorded may be counted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..trace.columns import Ints

_MAX_SHIFT = 64  # how many transfers one window may begin before another, beyond what the clocks say
_COMPARED = 512
_END_SPREAD_NS = 200_000  # the members of even the shortest collective leave it within this time


class Series(NamedTuple):
    """One rank's transfers on one channel, by start."""

    start_ns: Ints
    end_ns: Ints
    signature: Ints  # equal on all members of a transfer


def common(series: Sequence[Series]) -> list[Ints]:
    """Per rank, the places of the transfers that every rank has."""
    partners = [np.arange(len(series[0].end_ns)), *(_partners(series[0], other) for other in series[1:])]
    everywhere = np.all([places >= 0 for places in partners], axis=0)
    return [places[everywhere] for places in partners]


def _partners(ours: Series, theirs: Series) -> Ints:
    """For each of our transfers the place of theirs, or -1."""
    places = _by_order(ours, theirs)
    return _by_time(ours, theirs) if places is None else places


def _by_order(ours: Series, theirs: Series) -> Ints | None:
    """Members leave a collective together, so at the right shift their ends differ by a constant: the clocks' error."""
    count, their_count = len(ours.end_ns), len(theirs.end_ns)
    by_clock = int(theirs.end_ns.searchsorted(ours.end_ns[0]) - ours.end_ns.searchsorted(theirs.end_ns[0]))
    tolerance_ns = _END_SPREAD_NS + np.median(np.concatenate([s.end_ns - s.start_ns for s in (ours, theirs)])) / 2
    candidates = []
    for shift in {base + step for base in (0, by_clock) for step in range(-_MAX_SHIFT, _MAX_SHIFT + 1)}:
        first, stop = max(0, -shift), min(count, their_count - shift)
        if 2 * (stop - first) <= min(count, their_count):
            continue
        if not np.array_equal(ours.signature[first:stop], theirs.signature[first + shift : stop + shift]):
            continue
        rows = np.arange(first, min(stop, first + _COMPARED))
        apart_ns = theirs.end_ns[rows + shift] - ours.end_ns[rows]
        error_ns = np.median(apart_ns)
        spread_ns = np.abs(apart_ns - error_ns).mean()
        # One or two transfers fit at any shift, so they need the clocks to agree.
        if spread_ns <= tolerance_ns and (len(rows) > 2 or abs(error_ns) <= tolerance_ns):
            candidates.append((spread_ns, abs(error_ns), shift))
    if not candidates:
        return None
    # In a very regular program a whole step's shift fits as well. Then the clocks decide, or else the least shift.
    fitting = [rest for spread_ns, *rest in candidates if spread_ns <= 2 * min(candidates)[0]]
    error_ns, shift = min(fitting)
    if error_ns > tolerance_ns:
        shift = min((shift for _, shift in fitting), key=abs)
    places = np.arange(count) + shift
    return np.where((places >= 0) & (places < their_count), places, -1)


def _by_time(ours: Series, theirs: Series) -> Ints:
    """Where records are missing in between: those that overlap and end nearest to each other."""
    places = np.full(len(ours.end_ns), -1)
    taken = 0
    reached_ns = np.maximum.accumulate(theirs.end_ns)
    for place, (start_ns, end_ns, signature) in enumerate(zip(*ours, strict=True)):
        first, stop = max(taken, int(reached_ns.searchsorted(start_ns))), theirs.start_ns.searchsorted(end_ns, "right")
        fits = (theirs.signature[first:stop] == signature) & (theirs.end_ns[first:stop] >= start_ns)
        if len(rows := first + np.flatnonzero(fits)):
            places[place] = rows[np.abs(theirs.end_ns[rows] - end_ns).argmin()]
            taken = places[place] + 1
    return places
