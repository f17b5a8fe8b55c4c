"""The clues in the times of the calls: how much longer than usual each pattern's transfers took."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...trace.columns import Columns, Ints
from ..base.spans import Spans, total_ns
from ..base.tables import Floats, add_up, combine, concat, integer_sums, length, lookup, sums, take
from .clues import Clues, level_of
from .patterns import LINK, LOCAL, MEMBER, SIZES, scrambled
from .timed import divide

_NEGLIGIBLE_NS = 10_000  # a cache miss or an interrupt in the library costs as much
_NEGLIGIBLE_SHARE = 0.02  # of the slowest transfers' delay
_ERRORS = 1.5  # standard errors that are taken off a mean, so that one stalled call makes no pattern slow
_FEW_CALLS = 4  # a pattern with so many counts half
_APART = 2  # times the peers' time, where there is no usual one. Places in a program differ by less.


@dataclass(frozen=True)
class Timing:
    """By clue. Those that involve every host, or none, have no links in `clues`."""

    clues: Clues
    count: Floats
    off_ns: Floats  # the calls' time without a core, in which their data may have come
    is_remote: np.ndarray
    has_links: np.ndarray
    is_message: np.ndarray  # as opposed to a collective
    has_usual: bool  # else hosts are held against their peers
    present_ns: int  # the slow time of all ranks together
    patterns: Columns  # not by clue: each one's clue, the logarithm of its size, its count and the time that it gained

    @property
    def gain_ns(self) -> Floats:
        return self.count * np.maximum(self.clues.slow - self.clues.usual, 0) * self.is_remote

    @property
    def excess_ns(self) -> Floats:
        """The gain of the clues that are slow beyond their noise."""
        return self.gain_ns * (self.clues.level > 0)

    @property
    def whole_ns(self) -> float:
        """By how much all transfers grew; without a usual time, all that they took."""
        return float(self.count @ np.maximum(self.clues.slow - self.clues.usual * self.has_usual, 0))


def time_patterns(calls: Columns, links: Columns, slow: Spans, usual: Spans, ranks: int) -> Timing:
    patterns, codes = np.unique(calls["pattern"], return_inverse=True)
    rows = lookup(patterns, links["pattern"])
    links, rows = take(links, rows >= 0), rows[rows >= 0]
    kind = patterns.copy()
    kind[rows] = links["kind"]
    awaits = np.bincount(rows, links["awaited"], len(patterns)) > 0
    totals, has_usual = _totals(calls, codes, kind, awaits, slow, usual)

    # Patterns that await the same links make one clue. A queue spares short messages, and the first of a burst,
    # so a quick pattern does not clear a link on which another is slow.
    keys = scrambled(combine(*(links[name] + 2 for name in LINK if name not in ("pattern", "kind"))))
    of_awaited, of_all = (integer_sums(rows, keys * counts, len(patterns)) for counts in (links["awaited"], 1))
    keys = np.where(of_awaited == 0, of_all, of_awaited)
    keys, clue = np.unique(np.where(keys == 0, patterns, keys), return_inverse=True)
    count = sums(clue, totals["count"], len(keys))
    slow_ns, usual_ns, slack_ns, variance = (
        sums(clue, totals[name], len(keys)) / np.maximum(count, 1)
        for name in ("time_ns", "usual_ns", "slack_ns", "scatter")
    )
    links = add_up(links | {"clue": clue[rows]}, ("clue", "comm", "sender", "receiver", "awaited"), ())

    is_remote, sure_ns = keys != LOCAL, slow_ns - _ERRORS * np.sqrt(variance / np.maximum(count - 1, 1))
    gain_ns = np.maximum(sure_ns - usual_ns, 0) * is_remote
    delay_ns = (count @ gain_ns**2) / max(count @ gain_ns, 1)  # of the calls that lost the most time
    level = level_of(sure_ns, usual_ns * (1 if has_usual else _APART), _NEGLIGIBLE_NS + _NEGLIGIBLE_SHARE * delay_ns)
    # A call that came long after its messages would have been quick on a slow link too.
    weight = count / (count + _FEW_CALLS) * np.where(level > 0, 1, (delay_ns + 1) / (delay_ns + 1 + slack_ns))

    is_message = np.bincount(links["clue"], links["receiver"] == MEMBER, len(keys)) == 0
    links = _with_rings(links)
    has_links = np.bincount(links["clue"], minlength=len(keys)) > 0
    clues = Clues("transfers", 1, slow_ns, usual_ns, level, weight * has_links, links)
    off_ns, gained_ns = sums(clue, totals["off_ns"], len(keys)), totals["time_ns"] - totals["usual_ns"]
    by_pattern = {"clue": clue, "size": kind % SIZES, "count": totals["count"], "gain_ns": gained_ns}
    kinds = is_remote, has_links, is_message
    return Timing(clues, count, off_ns, *kinds, has_usual, ranks * total_ns(slow), take(by_pattern, awaits))


def _totals(
    calls: Columns, codes: Ints, kind: Ints, awaits: np.ndarray, slow: Spans, usual: Spans
) -> tuple[dict[str, Floats], bool]:
    """By pattern, the sums over the slow spans, with the time that they should have taken; and whether that is the
    usual time. Only a pattern that `awaits` data shows how long a transfer takes, since a send may return at once."""
    is_slow, is_usual = divide(calls, slow, usual)

    def total(rows: np.ndarray, name: str) -> Floats:
        return sums(codes[rows], calls[name][rows], len(kind))

    totals = {name: total(is_slow, name) for name in ("count", "time_ns", "slack_ns", "off_ns")}
    count, time_ns, usual_count = totals["count"], totals["time_ns"], total(is_usual, "count")
    if usual_count.any():
        own_ns = total(is_usual, "time_ns") / np.where(usual_count > 0, usual_count, np.nan)
        # A message that usually arrives in the shadow of other work shows its whole time once its receiver waits.
        usual_ns = np.fmax(own_ns, _quantile(np.where(awaits, own_ns, np.nan), kind, 0.5))
    else:
        at_most_ns = (time_ns + totals["slack_ns"]) / np.where(awaits & (count >= _FEW_CALLS), count, np.nan)
        usual_ns = _best_of_any_size(_quantile(at_most_ns, kind, 0.25), kind)
    totals["usual_ns"] = np.where(np.isnan(usual_ns), time_ns, count * usual_ns)
    totals["scatter"] = np.maximum(1e6 * total(is_slow, "square_us") - time_ns**2 / np.maximum(count, 1), 0)
    return totals, bool(usual_count.any())


def _quantile(values: Floats, kinds: Ints, share: float) -> Floats:
    """For each value, a quantile of the known ones of its kind."""
    return np.asarray(pd.Series(values).groupby(kinds).quantile(share, "lower")[kinds], np.float64)


def _best_of_any_size(times_ns: Floats, kinds: Ints) -> Floats:
    """A transfer need take no longer than a larger one, and at most twice as long as one of half its size."""
    functions, function = np.unique(kinds // SIZES, return_inverse=True)
    best_ns = np.full((len(functions), SIZES), np.nan)
    best_ns[function, kinds % SIZES] = times_ns
    for size in range(1, SIZES):
        best_ns[:, size] = np.fmin(best_ns[:, size], 2 * best_ns[:, size - 1])
    best_ns[:, ::-1] = np.fmin.accumulate(best_ns[:, ::-1], axis=1)
    return best_ns[function, kinds % SIZES]


def _with_rings(links: Columns) -> Columns:
    """Gives each collective the links of a ring through its hosts, in both directions. Whatever its algorithm is, it
    needs every member to send and to receive. One that all hosts take part in tells none apart, and gets no links."""
    names, members = ("clue", "sender", "receiver", "awaited"), pd.DataFrame(take(links, links["receiver"] == MEMBER))
    hosts = len(np.setdiff1d(np.append(links["sender"], links["receiver"]), MEMBER))
    parts = [take(links, links["receiver"] != MEMBER, names)]
    for _, rows in members.groupby("comm"):
        ring, clues = np.unique(rows["sender"]), np.unique(rows["clue"])
        if 1 < len(ring) < hosts:
            one, other = np.append(ring, np.roll(ring, 1)), np.append(np.roll(ring, 1), ring)
            part = {"clue": np.repeat(clues, len(one)), "sender": np.tile(one, len(clues))}
            parts.append(part | {"receiver": np.tile(other, len(clues)), "awaited": np.ones(length(part), np.int64)})
    return concat(parts)
