"""Turns a thinned rank's sums by edge back into times of passes, for the step clock.

Only the beats, and the edges that take much time, have a row every few passes. These are the guides. Another edge's row
tells when its first and last pass were, and how many lay between. Those are placed in proportion to a guide's progress:
of one that was passed a whole number of times for each of theirs, or else of the one with the nearest count.
"""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Total
from ..base.tables import Array, Floats, changes, concat, length, sums, take
from ..segments.tiling import FOREVER

LATEST_NS = 250_000_000_000  # a row reaches back less far than this
_BEAT_NS = 50_000_000  # a beat's rows lie at least this far apart
_SLACK_PARTS = 20  # a guide may begin or end this part of a row away from it, or one of its passes
_HEAVY_ROWS, _SHORT_NS = 8, 4 * _BEAT_NS  # so many short rows make an edge a guide
_BLUR_WEIGHT = 3  # too few known times weigh more than a count that is off by the same factor
_WHOLE_WEIGHT = 0.05  # a count that is off by a whole factor hardly weighs
_BURST = 30  # a quick pass is taken to come this many times sooner than the mean
_GOLDEN = (5**0.5 - 1) / 2  # the fractions of its multiples are evenly spread in any stretch
_QUICK = ("quick", "quick_calls")
_NAMES = (
    "thread",
    "previous",
    "node",
    "time_ns",
    "span_ns",
    "count",
    "gap_ns",
    "duration_ns",
    "beat",
    "call",
    "calls",
    *_QUICK,
)
_NO_ROWS: Columns = dict.fromkeys(_NAMES, np.empty(0, np.int64))


class SummedPasses:
    """Holds one rank's rows until all rows that tell of the same time have come."""

    def __init__(self, most_passes: int) -> None:
        self._rows, self._most_passes = _NO_ROWS, most_passes
        self._first_ns: int | None = None
        self._given_ns = 0
        self._begun_ns = FOREVER  # the start of the earliest row
        self._closed_ns: list[int] = []  # the times at which the tracer ended the rows of all edges

    def add(self, passes: Columns) -> None:
        rows = take(passes, passes["thread"] >= 0, _NAMES)
        if not rows["call"].any():  # time stands in for calls that were not counted
            rows |= {"call": rows["time_ns"], "calls": rows["time_ns"] - _first_ns(rows)}
        self._rows = concat([self._rows, rows])
        self._begun_ns = int(_first_ns(rows).min(initial=self._begun_ns))
        if self._first_ns is None and length(self._rows):
            self._first_ns = int(self._rows["time_ns"].min())

    def add_totals(self, totals: Columns) -> None:
        self._closed_ns += np.unique(totals["time_ns"][totals["kind"] != Total.COLLECTIVES]).tolist()

    def exact_ns(self, from_ns: int) -> tuple[int, int]:
        """Rows that reach back before `from_ns` can only be divided by guessing. And where the trace is cut off, as a
        running job's is, most edges lack their last row."""
        first_ns = min((each for each in self._closed_ns if each > from_ns), default=FOREVER)
        last_ns = max(self._closed_ns, default=self._begun_ns)
        is_cut = (self._rows["time_ns"] > last_ns).any()
        return first_ns if self._begun_ns < from_ns else 0, last_ns if is_cut else FOREVER

    def settled(self) -> Columns:
        """Like `rest`, for the time that no later row can tell of. Each pass is given once."""
        until_ns = int(self._rows["time_ns"].max(initial=0)) - LATEST_NS
        if until_ns < max(self._given_ns, self._first_ns or 0) + LATEST_NS:
            return {}
        passes, self._given_ns = self.rest(), until_ns
        self._rows = take(self._rows, self._rows["time_ns"] > until_ns - LATEST_NS)
        return take(passes, passes["time_ns"] <= until_ns)

    def rest(self) -> Columns:
        """The thread, previous, node, time_ns, call and `passes` of rows that are in time order, with the shares of
        those that were `quick` along the edge and `quick_calls` of the node."""
        rows = take(self._rows, np.lexsort([self._rows[name] for name in ("time_ns", "node", "previous", "thread")]))
        guides = _guides(rows)
        rows = take(rows, rows["time_ns"] > self._given_ns)
        if not length(rows):
            return {}
        # The clock keeps only so many passes of an edge.
        spacing_ns = max(_BEAT_NS, (int(rows["time_ns"].max()) - (self._first_ns or 0)) // (2 * self._most_passes))
        passes = _spread(rows, guides, spacing_ns, self._given_ns)
        return take(passes, np.argsort(passes["time_ns"], kind="stable"))


def in_bursts(since_ns: Ints, quick: Floats, ordinal: Ints) -> Ints:
    """Makes that share of evenly spread passes follow closely on the one before, and gives their time to the others."""
    is_quick = ordinal * _GOLDEN % 1 < quick
    return (since_ns / np.where(is_quick, _BURST, 1 - quick.clip(0, 1 - 1 / _BURST))).astype(np.int64)


def _first_ns(rows: Columns) -> Ints:
    """When each row's first pass ended, if it took as long as the others."""
    start_ns = rows["time_ns"] - rows["span_ns"]
    return np.minimum(start_ns + (rows["gap_ns"] + rows["duration_ns"]) // rows["count"], rows["time_ns"])


def _ends(rows: Columns) -> dict[str, tuple[Ints, Ints]]:
    """What the two clocks read at each row's first pass, and at its last."""
    return {"time_ns": (_first_ns(rows), rows["time_ns"]), "call": (rows["call"] - rows["calls"], rows["call"])}


def _guides(rows: Columns) -> list[Columns]:
    """For each, the time_ns and call of its rows' first and last passes, and the passes `made` by then."""
    edge, ends = np.cumsum(changes(rows["thread"], rows["previous"], rows["node"])), _ends(rows)
    is_heavy = sums(edge, (rows["time_ns"] - ends["time_ns"][0] < _SHORT_NS) & (rows["count"] > 1), 0) > _HEAVY_ROWS
    guides = []
    for number in np.unique(edge[((rows["beat"] > 0) | is_heavy[edge]) & (rows["thread"] == 0)]).tolist():
        own = slice(*edge.searchsorted([number, number + 1]))
        made = np.cumsum(count := rows["count"][own])
        pairs = {clock: (first[own], last[own]) for clock, (first, last) in ends.items()}
        pairs["made"] = made - count + 1, made
        table = {name: np.column_stack(pair).ravel() for name, pair in pairs.items()}
        table |= {clock: np.maximum.accumulate(table[clock]) for clock in ends}
        guides.append(take(table, np.roll(changes(table["made"]), -1)))
    return guides


def _spread(rows: Columns, guides: list[Columns], spacing_ns: int, given_ns: int) -> Columns:
    """The rows are divided the same way each time only while `spacing_ns` stays, so `given_ns` counts by passes."""
    count, ends = rows["count"], _ends(rows)
    parts = np.minimum(count, (rows["time_ns"] - ends["time_ns"][0]) // spacing_ns + 1)
    row = np.repeat(np.arange(len(count)), parts)
    part = np.arange(len(row)) - (np.cumsum(parts) - parts)[row] + 1
    made = part * count[row] // parts[row]
    share = (made - 1) / np.maximum(count - 1, 1)[row]
    table = take(rows, row, ("thread", "previous", "node"))
    table |= {name: (rows[name] * (count > 1) / count)[row] for name in _QUICK}  # a single pass has its true time
    table |= {"passes": made - (part - 1) * count[row] // parts[row], "guessed": made < count[row]}
    chosen = np.full(len(count), -1)
    divided = np.flatnonzero((parts > 1) & (rows["thread"] == 0))  # other threads have other calls
    chosen[divided] = _best_guides(take(rows, divided), parts[divided], guides)
    spans = {clock: (first[row], last[row]) for clock, (first, last) in ends.items()}
    table |= {clock: first + np.rint(share * (last - first)).astype(np.int64) for clock, (first, last) in spans.items()}
    for index in np.unique(chosen[chosen >= 0]).tolist():
        guide, own = guides[index], np.flatnonzero((chosen == index)[row])
        progress = [_progress(guide, call[own]) for call in spans["call"]]
        for clock, (first, last) in spans.items():
            table[clock][own] = _along(guide, clock, progress, (first[own], last[own]), count[row[own]], made[own])
    for clock, (first, last) in spans.items():
        table[clock] = np.where(table["guessed"], table[clock].clip(first, last), last)
    return take(table, table["time_ns"] > given_ns)


def _progress(guide: Columns, calls: Ints) -> Floats:
    """The passes that the guide had made at these calls."""
    return np.interp(calls - guide["call"][0], guide["call"] - guide["call"][0], guide["made"])


def _best_guides(rows: Columns, parts: Ints, guides: list[Columns]) -> Ints:
    """By row; -1 where none was passed all through its span. One that knows a time for each part comes first."""
    count, ends = rows["count"], _ends(rows)
    first_ns, last_ns = ends["time_ns"]
    best, least = np.full(len(count), -1), np.full(len(count), np.inf)
    slack_ns = (last_ns - first_ns) // np.clip(count - 1, 1, _SLACK_PARTS)
    for index, guide in enumerate(guides):
        first, last = (_progress(guide, call) for call in ends["call"])
        ratio = (last - first) / (count - 1)
        is_whole = np.abs(ratio - np.maximum(ratio.round(), 1)) * (count - 1) < 1
        distance = np.abs(np.log((last - first + 1) / count)) * np.where(is_whole, _WHOLE_WEIGHT, 1)
        known = guide["time_ns"].searchsorted(last_ns) - guide["time_ns"].searchsorted(first_ns) + 1
        distance += _BLUR_WEIGHT * np.log(np.maximum(parts / known, 1))
        lasted = (guide["time_ns"][0] <= first_ns + slack_ns) & (guide["time_ns"][-1] >= last_ns - slack_ns)
        better = lasted & (known > 1) & (distance < least)
        best[better], least[better] = index, distance[better]
    return best


def _along(
    guide: Columns, clock: str, progress: list[Floats], ends: tuple[Ints, Ints], count: Ints, made: Ints
) -> Ints:
    """What the clock read when an edge had `made` some of `count` passes. It read `ends` at the first and the last of
    them, when the guide had come as far as `progress`."""
    zero, (first, last) = guide[clock][0], progress

    def at(passes: Array) -> Ints:
        return zero + np.rint(np.interp(passes, guide["made"], guide[clock] - zero)).astype(np.int64)

    in_proportion = at(first + (last - first) * (made - 1) / (count - 1))
    # Where the counts are equal, each pass follows one of the guide's, by the shorter of the two delays that are known.
    before: Array = np.floor(last).astype(np.int64) - count
    delay = np.minimum(ends[0] - at(before + 1), ends[1] - at(before + count))
    in_step = at(before + made) + np.maximum(delay, 0)
    return np.where((np.abs(last - first - count + 1) < 1) & (last < guide["made"][-1]), in_step, in_proportion)
