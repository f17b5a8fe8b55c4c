"""Tells which collectives of two hosts are the same ones, in the middle of a run, where they cannot be counted.

No two steps take quite the same time. But all members leave a barrier together, so the uneven intervals between their
exits are the same on every host, whatever its clock says.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...trace.columns import Columns
from ..base.tables import Floats, changes, combine, concat, length, take

_PATTERN = 32  # intervals that are compared
_FEWEST_INTERVALS = 6  # fewer may agree by chance
_CLEARER = 4  # how much better than the second best the right place fits


def with_keys(samples: Columns, rough_ns: Floats, error_ns: Floats) -> Columns:
    """The samples (comm, clock, exit_ns) that could be placed, with a `key` that is equal for the same collective.

    By clock, `rough_ns` is the correction that is known so far, and `error_ns` how wrong that may be.
    """
    samples = take(samples, np.lexsort([samples[name] for name in ("exit_ns", "clock", "comm")]))
    firsts = np.flatnonzero(changes(samples["comm"], samples["clock"])).tolist()
    parts: list[Columns] = []
    first: Columns = {}
    for begin, end in zip(firsts, [*firsts[1:], None], strict=True):
        own = take(samples, slice(begin, end))
        if not first or first["comm"][0] != own["comm"][0]:
            first = own
        ours, theirs = own["clock"][0], first["clock"][0]
        times_ns = own["exit_ns"] + rough_ns[ours], first["exit_ns"] + rough_ns[theirs]
        shift = 0 if own is first else _shift(*times_ns, error_ns[ours] + error_ns[theirs])
        if shift is not None:
            parts.append(own | {"key": combine(own["comm"], np.arange(length(own)) + shift)})
    return concat(parts)


def _shift(own_ns: Floats, theirs_ns: Floats, error_ns: float) -> int | None:
    """What to add to a place among our exits, to get the same one among theirs."""
    # The pattern comes from the middle, as either list may begin earlier.
    count = min(_PATTERN + 1, (min(len(own_ns), len(theirs_ns)) + 1) // 2)
    first = (min(len(own_ns), len(theirs_ns)) - count) // 2
    errors_ns = sliding_window_view(theirs_ns, count) - own_ns[first : first + count]
    places = np.flatnonzero(np.abs(errors_ns[:, 0]) <= error_ns)
    if len(places) == 1 and 0 < places[0] < len(errors_ns) - 1:  # its neighbours are there, and too far off
        return int(places[0]) - first
    if len(places) < 2 or count <= _FEWEST_INTERVALS:
        return None
    misfits_ns = np.median(np.abs(np.diff(errors_ns[places], axis=1)), axis=1)
    best, second = np.argsort(misfits_ns, kind="stable")[:2]
    return int(places[best]) - first if _CLEARER * misfits_ns[best] < misfits_ns[second] else None
