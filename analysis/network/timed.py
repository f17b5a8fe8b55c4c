"""Sums by key and slot of time, whose size does not depend on the run's length."""

from collections.abc import Sequence

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.spans import Spans, overlap_ns
from ..base.tables import Floats, Tally, add_up, concat, lookup
from ..base.team import Team

_FINEST_SLOT_NS = 1 << 22


class TimedSums:
    """Slots double their width whenever the run outgrows `most_slots` of them."""

    def __init__(self, keys: Sequence[str], totals: Sequence[str], from_ns: int, most_slots: int) -> None:
        self._tally, self._from_ns, self._most_slots = Tally((*keys, "slot"), totals), from_ns, most_slots
        self._doublings = 0

    def add(self, table: Columns, times_ns: Ints) -> None:
        if not len(times_ns):
            return
        finest = np.maximum(times_ns - self._from_ns, 0) // _FINEST_SLOT_NS
        self._widen((int(finest.max()) // self._most_slots).bit_length())
        self._tally.add(table | {"slot": finest >> self._doublings})

    def _widen(self, doublings: int) -> None:
        if doublings > self._doublings:
            table, self._tally = self._tally.table(), Tally(self._tally.keys, self._tally.totals)
            self._tally.add(table | {"slot": table["slot"] >> (doublings - self._doublings)})
            self._doublings = doublings

    def collect(self, team: Team) -> Columns:
        """On worker 0, all workers' sums, with the `start_ns` and `end_ns` of each row's slot."""
        self._widen(max(team.share(self._doublings)))
        own = self._tally.table()
        table = add_up(concat(team.collect(own) or [own]), self._tally.keys, self._tally.totals)
        width_ns = _FINEST_SLOT_NS << self._doublings
        start_ns = self._from_ns + table["slot"] * width_ns
        return table | {"start_ns": start_ns, "end_ns": start_ns + width_ns}


class Admitted:
    """The first `most` keys that come. It keeps a program with ever new communicators or peers from filling a table."""

    def __init__(self, most: int) -> None:
        self._most, self._keys = most, np.empty(0, np.int64)

    def admit(self, keys: Ints) -> np.ndarray:
        """Which of them are in."""
        known = lookup(self._keys, keys) >= 0
        if known.all():
            return known
        self._keys = np.append(self._keys, np.unique(keys[~known])[: self._most - len(self._keys)])
        return lookup(self._keys, keys) >= 0


def _covered(table: Columns, spans: Spans) -> Floats:
    """The share of each row's slot that lies in the spans."""
    return overlap_ns(spans, table["start_ns"], table["end_ns"]) / (table["end_ns"] - table["start_ns"])


def divide(table: Columns, slow: Spans, usual: Spans) -> tuple[np.ndarray, np.ndarray]:
    """Which rows stand for the slow spans, and which for the usual ones.

    In a long run a slot can be wider than any slow span. The slots with the most slow time then stand for them.
    """
    slow_share, usual_share = _covered(table, slow), _covered(table, usual)
    most = slow_share.max(initial=0)
    is_slow = (slow_share > 0) & (slow_share >= most / 2)
    return is_slow, (usual_share > 0) & (usual_share >= usual_share.max(initial=0) / 2) & (slow_share <= most / 8)
