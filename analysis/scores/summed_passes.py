"""Turns a thinned rank's sums by edge back into times of passes, for the step clock.

Only the beats have a row at each pass. Another edge's row tells when its first and last pass were, and how many lay
between. Those are placed by the beat whose count is nearest to theirs: at its times if the two are equal, and else in
proportion to its progress.
"""

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Floats, changes, concat, length, take

LATEST_NS = 250_000_000_000  # a row reaches back less far than this
_BEAT_NS = 50_000_000  # a beat's rows lie at least this far apart
_SLACK_PARTS = 20  # a beat may begin or end this part of a row away from it, or one of its passes
_EXACT_NS = 4 * _BEAT_NS
_BURST = 30  # a quick pass is taken to come this many times sooner than the mean
_GOLDEN = (5**0.5 - 1) / 2  # the fractions of its multiples are evenly spread in any stretch
_QUICK = ("quick", "quick_calls")
_NAMES = ("thread", "previous", "node", "time_ns", "span_ns", "count", "gap_ns", "duration_ns", "beat", *_QUICK)
_NO_ROWS: Columns = dict.fromkeys(_NAMES, np.empty(0, np.int64))


class SummedPasses:
    """Holds one rank's rows until all rows that tell of the same time have come."""

    def __init__(self, most_passes: int) -> None:
        self._rows, self._most_passes = _NO_ROWS, most_passes
        self._first_ns: int | None = None
        self._given_ns = 0

    def add(self, passes: Columns) -> None:
        self._rows = concat([self._rows, take(passes, passes["thread"] >= 0, _NAMES)])
        if self._first_ns is None and length(self._rows):
            self._first_ns = int(self._rows["time_ns"].min())

    def settled(self) -> Columns:
        """Like `rest`, for the time that no later row can tell of. Each pass is given once."""
        until_ns = int(self._rows["time_ns"].max(initial=0)) - LATEST_NS
        if until_ns < max(self._given_ns, self._first_ns or 0) + LATEST_NS:
            return {}
        passes, self._given_ns = self.rest(), until_ns
        self._rows = take(self._rows, self._rows["time_ns"] > until_ns - LATEST_NS)
        return take(passes, passes["time_ns"] <= until_ns)

    def rest(self) -> Columns:
        """The thread, previous, node, time_ns and `passes` of rows that are in time order, with the shares of those
        that were `quick` along the edge and `quick_calls` of the node."""
        rows = take(self._rows, np.lexsort([self._rows[name] for name in ("time_ns", "node", "previous", "thread")]))
        beats = _beats(rows)
        rows = take(rows, rows["time_ns"] > self._given_ns)
        if not length(rows):
            return {}
        # The clock keeps only so many passes of an edge.
        spacing_ns = max(_BEAT_NS, (int(rows["time_ns"].max()) - (self._first_ns or 0)) // (2 * self._most_passes))
        passes = _spread(rows, beats, spacing_ns, self._given_ns)
        return take(passes, np.argsort(passes["time_ns"], kind="stable"))


def in_bursts(since_ns: Ints, quick: Floats, ordinal: Ints) -> Ints:
    """Makes that share of evenly spread passes follow closely on the one before, and gives their time to the others."""
    is_quick = ordinal * _GOLDEN % 1 < quick
    return (since_ns / np.where(is_quick, _BURST, 1 - quick.clip(0, 1 - 1 / _BURST))).astype(np.int64)


def _first_ns(rows: Columns) -> Ints:
    """When each row's first pass ended, if it took as long as the others."""
    start_ns = rows["time_ns"] - rows["span_ns"]
    return np.minimum(start_ns + (rows["gap_ns"] + rows["duration_ns"]) // rows["count"], rows["time_ns"])


def _beats(rows: Columns) -> list[Columns]:
    """For each edge that was a beat at some time, the time_ns of its rows' first and last passes, the passes `made` by
    then, and whether the time just before is `exact`: its rows are short, or have one pass."""
    edge = np.cumsum(changes(rows["thread"], rows["previous"], rows["node"]))
    beats = []
    for number in np.unique(edge[rows["beat"] > 0]).tolist():
        own = take(rows, slice(*edge.searchsorted([number, number + 1])))
        made = np.cumsum(own["count"])
        pairs = {"time_ns": (_first_ns(own), own["time_ns"]), "made": (made - own["count"] + 1, made)}
        table = {name: np.column_stack(pair).ravel() for name, pair in pairs.items()}
        table["exact"] = np.column_stack([made > 0, own["time_ns"] - pairs["time_ns"][0] < _EXACT_NS]).ravel()
        table["time_ns"] = np.maximum.accumulate(table["time_ns"])
        beats.append(take(table, np.roll(changes(table["made"]), -1)))
    return beats


def _spread(rows: Columns, beats: list[Columns], spacing_ns: int, given_ns: int) -> Columns:
    """The rows are divided the same way each time only while `spacing_ns` stays, so `given_ns` counts by passes."""
    count, first_ns, last_ns = rows["count"], _first_ns(rows), rows["time_ns"]
    parts = np.minimum(count, (last_ns - first_ns) // spacing_ns + 1)
    row = np.repeat(np.arange(len(count)), parts)
    part = np.arange(len(row)) - (np.cumsum(parts) - parts)[row] + 1
    made = part * count[row] // parts[row]
    passes = made - (part - 1) * count[row] // parts[row]
    share = (made - 1) / np.maximum(count - 1, 1)[row]
    time_ns = first_ns[row] + (share * (last_ns - first_ns)[row]).astype(np.int64)
    guide = _nearest_beats(first_ns, last_ns, count, beats)
    for index in np.unique(guide[(guide >= 0) & (parts > 1)]).tolist():
        own = np.flatnonzero((guide == index)[row])
        time_ns[own] = _along(beats[index], first_ns[row[own]], last_ns[row[own]], count[row[own]], made[own])
    time_ns = np.where(made == count[row], last_ns[row], time_ns.clip(first_ns[row], last_ns[row]))
    table = take(rows, row, ("thread", "previous", "node")) | {"time_ns": time_ns, "passes": passes}
    table |= {name: (rows[name] / count)[row] for name in _QUICK}
    return take(table, time_ns > given_ns)


def _progress(beat: Columns, time_ns: Ints) -> np.ndarray:
    zero_ns = beat["time_ns"][0]
    return np.interp(time_ns - zero_ns, beat["time_ns"] - zero_ns, beat["made"])


def _nearest_beats(first_ns: Ints, last_ns: Ints, count: Ints, beats: list[Columns]) -> Ints:
    """By row; -1 where no beat was passed all through its span. One whose times are known there comes first."""
    guide, least = np.full(len(count), -1), np.full(len(count), np.inf)
    for index, beat in enumerate(beats):
        zero_ns, as_beat_ns = beat["time_ns"][0], np.cumsum(np.diff(beat["time_ns"], prepend=0) * beat["exact"])
        known_ns = np.diff(
            np.interp([first_ns - zero_ns, last_ns - zero_ns], beat["time_ns"] - zero_ns, as_beat_ns - as_beat_ns[0]),
            axis=0,
        )[0]
        made = _progress(beat, last_ns) - _progress(beat, first_ns)
        unknown = 1 - known_ns / np.maximum(last_ns - first_ns, 1)
        distance = np.abs(np.log((made + 1) / count)) + _SLACK_PARTS * unknown
        slack_ns = (last_ns - first_ns) // np.clip(count - 1, 1, _SLACK_PARTS)
        lasted = (zero_ns <= first_ns + slack_ns) & (beat["time_ns"][-1] >= last_ns - slack_ns)
        better = lasted & (known_ns > 0) & (distance < least)
        guide[better], least[better] = index, distance[better]
    return guide


def _along(beat: Columns, first_ns: Ints, last_ns: Ints, count: Ints, made: Ints) -> Ints:
    """When the edge had made this many of the `count` passes between its first and its last."""
    zero_ns = beat["time_ns"][0]

    def time_of(progress: np.ndarray) -> Ints:
        return zero_ns + np.interp(progress, beat["made"], beat["time_ns"] - zero_ns).astype(np.int64)

    first, last = _progress(beat, first_ns), _progress(beat, last_ns)
    in_proportion_ns = time_of(first + (last - first) * (made - 1) / np.maximum(count - 1, 1))
    # Each of its passes follows one of the beat's, by the shorter of the two delays that are known.
    delay_ns = np.minimum(first_ns - time_of(np.floor(last) - count + 1), last_ns - time_of(np.floor(last)))
    in_step_ns = time_of(np.floor(last) - count + made) + np.maximum(delay_ns, 0)
    in_step = (np.abs(last - first - count + 1) < 1) & (last < beat["made"][-1])
    return np.where(in_step, in_step_ns, in_proportion_ns)
