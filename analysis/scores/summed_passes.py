"""Turns a thinned rank's sums by edge back into times of passes, for the step clock.

Only the beats have a row at each pass. Another edge's row tells when its first and last pass were, and how many lay
between. Those are placed by the beat whose count is nearest to theirs: at its times if the two are equal, and else in
proportion to its progress.
"""

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import changes, concat, length, take

LATEST_NS = 250_000_000_000  # a row reaches back less far than this
_BEAT_NS = 50_000_000  # a beat's rows lie at least this far apart
_NAMES = ("thread", "previous", "node", "time_ns", "span_ns", "count", "gap_ns", "duration_ns", "beat")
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
        """The thread, previous, node, time_ns and `passes` of rows that are in time order."""
        rows = take(self._rows, np.lexsort([self._rows[name] for name in ("time_ns", "node", "previous", "thread")]))
        beats = _beats(rows)
        rows = take(rows, rows["time_ns"] > self._given_ns)
        if not length(rows):
            return {}
        # The clock keeps only so many passes of an edge.
        spacing_ns = max(_BEAT_NS, (int(rows["time_ns"].max()) - (self._first_ns or 0)) // (2 * self._most_passes))
        passes = _spread(rows, beats, spacing_ns, self._given_ns)
        return take(passes, np.argsort(passes["time_ns"], kind="stable"))


def _beats(rows: Columns) -> list[Columns]:
    """For each edge that was a beat at some time, its rows' time_ns, `beat`, and the passes `made` by then."""
    firsts = np.flatnonzero(changes(rows["thread"], rows["previous"], rows["node"]))
    edges = (take(rows, slice(*ends)) for ends in zip(firsts, [*firsts[1:], None], strict=False))
    return [
        take(own, slice(None), ("time_ns", "beat")) | {"made": np.cumsum(own["count"])}
        for own in edges
        if own["beat"].any()
    ]


def _spread(rows: Columns, beats: list[Columns], spacing_ns: int, given_ns: int) -> Columns:
    """The rows are divided the same way each time only while `spacing_ns` stays, so `given_ns` counts by passes."""
    count, last_ns = rows["count"], rows["time_ns"]
    first_ns = np.minimum(last_ns - rows["span_ns"] + (rows["gap_ns"] + rows["duration_ns"]) // count, last_ns)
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
    return take(table, time_ns > given_ns)


def _progress(beat: Columns, time_ns: Ints) -> np.ndarray:
    zero_ns = beat["time_ns"][0]
    return np.interp(time_ns - zero_ns, beat["time_ns"] - zero_ns, beat["made"])


def _nearest_beats(first_ns: Ints, last_ns: Ints, count: Ints, beats: list[Columns]) -> Ints:
    """By row; -1 where no edge was a beat for most of its span."""
    guide, least = np.full(len(count), -1), np.full(len(count), np.inf)
    for index, beat in enumerate(beats):
        zero_ns, as_beat_ns = beat["time_ns"][0], np.cumsum(np.diff(beat["time_ns"], prepend=0) * beat["beat"])
        known_ns = np.diff(
            np.interp([first_ns - zero_ns, last_ns - zero_ns], beat["time_ns"] - zero_ns, as_beat_ns - as_beat_ns[0]),
            axis=0,
        )[0]
        made = _progress(beat, last_ns) - _progress(beat, first_ns)
        distance = np.abs(np.log((made + 1) / count))
        better = (2 * known_ns > last_ns - first_ns) & (distance < least)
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
