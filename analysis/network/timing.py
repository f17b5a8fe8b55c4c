"""The clues in the times of the calls: how much longer than usual each pattern's transfers took."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...trace.columns import Columns, Ints
from ..base.tables import Floats, concat, length, lookup, sums, take
from .clues import Clues, level_of
from .patterns import LOCAL, MEMBER
from .timed import Spans, divide

_NEGLIGIBLE_NS = 10_000  # a cache miss or an interrupt in the library costs as much
_NEGLIGIBLE_SHARE = 0.02  # of the slowest transfers' delay
_ERRORS = 1.5  # standard errors that are taken off a mean, so that one stalled call makes no pattern slow
_FEW_CALLS = 4  # a pattern with so many counts half
_APART = 2  # times the peers' time, where there is no usual one. Places in a program differ by less.


@dataclass(frozen=True)
class Timing:
    """By pattern. Those that involve every host, or none, have no links in `clues`."""

    clues: Clues
    count: Floats
    is_remote: np.ndarray
    has_links: np.ndarray
    is_message: np.ndarray  # as opposed to a collective
    has_usual: bool  # else hosts are held against their peers

    @property
    def excess_ns(self) -> Floats:
        return self.count * np.maximum(self.clues.slow - self.clues.usual, 0) * (self.clues.level > 0) * self.is_remote

    @property
    def whole_ns(self) -> float:
        """By how much all transfers grew; without a usual time, all that they took."""
        return float(self.count @ np.maximum(self.clues.slow - self.clues.usual * self.has_usual, 0))


def time_patterns(calls: Columns, links: Columns, slow: Spans, usual: Spans) -> Timing:
    patterns, codes = np.unique(calls["pattern"], return_inverse=True)
    is_slow, is_usual = divide(calls, slow, usual)

    def totals(rows: np.ndarray, name: str) -> Floats:
        return sums(codes[rows], calls[name][rows], len(patterns))

    count, usual_count = totals(is_slow, "count"), totals(is_usual, "count")
    slow_ns, slack_ns, square_us = (
        totals(is_slow, name) / np.maximum(count, 1) for name in ("time_ns", "slack_ns", "square_us")
    )
    error_ns = np.sqrt(np.maximum(1e6 * square_us - slow_ns**2, 0) / np.maximum(count - 1, 1))

    links = take(links | {"clue": (clue := lookup(patterns, links["pattern"]))}, clue >= 0)
    kind = patterns.copy()
    kind[links["clue"]] = links["kind"]
    if has_usual := bool(usual_count.any()):
        own_ns = totals(is_usual, "time_ns") / np.where(usual_count > 0, usual_count, np.nan)
        # A message that usually arrives in the shadow of other work shows its whole time once its receiver waits.
        usual_ns = np.fmax(own_ns, _quantile(own_ns, kind, 0.5))
    else:
        usual_ns = _quantile(np.where(count >= _FEW_CALLS, slow_ns + slack_ns, np.nan), kind, 0.25)
    usual_ns = np.where(np.isnan(usual_ns), slow_ns, usual_ns)

    is_remote, sure_ns = patterns != LOCAL, slow_ns - _ERRORS * error_ns
    weight = count / (count + _FEW_CALLS)
    gain_ns = np.maximum(sure_ns - usual_ns, 0) * is_remote
    delay_ns = (count @ gain_ns**2) / max(count @ gain_ns, 1)  # of the calls that lost the most time
    level = level_of(sure_ns, usual_ns * (1 if has_usual else _APART), _NEGLIGIBLE_NS + _NEGLIGIBLE_SHARE * delay_ns)
    # A call that came long after its messages would have been quick on a slow link too.
    weight = weight * np.where(level > 0, 1, (delay_ns + 1) / (delay_ns + 1 + slack_ns))

    is_message = np.bincount(links["clue"], links["receiver"] == MEMBER, len(patterns)) == 0
    links = _with_rings(links)
    has_links = np.bincount(links["clue"], minlength=len(patterns)) > 0
    clues = Clues("transfers", 1, slow_ns, usual_ns, level, weight * has_links, links)
    return Timing(clues, count, is_remote, has_links, is_message, has_usual)


def _quantile(values: Floats, kinds: Ints, share: float) -> Floats:
    """For each value, a quantile of the known ones of its kind."""
    return pd.Series(values).groupby(kinds).quantile(share, "lower")[kinds].to_numpy()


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
