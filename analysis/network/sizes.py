"""Tells a link that carries too little from one that is only late: the first spares short messages."""

from typing import NamedTuple

import numpy as np

from .clues import Suspect
from .timing import Timing

_SHORTER = 4  # doublings of the size, from a short message to a long one
# Times as much delay. Even under a mere delay, a long message's handshake and windows give it five times as much.
_SPARED = 8
_FEWEST_CALLS = 10
_TINY = 8  # the size of all messages below 256 bytes, most of which hold a few numbers


class Delays(NamedTuple):
    """How much longer a long message and a short one took than they should."""

    long_bytes: int
    long_ns: float
    short_ns: float

    @property
    def grow_with_size(self) -> bool:
        return self.long_ns > _SPARED * self.short_ns


def delays_by_size(timing: Timing, suspect: Suspect) -> Delays | None:
    """None unless both long and short messages crossed its links. Short collectives of all hosts may stand in."""
    links, patterns = timing.clues.links, timing.patterns
    awaited = suspect.has(links["sender"], links["receiver"]) & (links["awaited"] > 0)
    crosses = ((np.bincount(links["clue"], awaited, len(timing.count)) > 0) & timing.is_message)[patterns["clue"]]
    by_size_ns = np.bincount(patterns["size"], patterns["gain_ns"] * crosses, 1)
    size = int(by_size_ns.argmax())

    def mean_ns(rows: np.ndarray) -> float | None:
        count = patterns["count"] @ rows
        return max(float(patterns["gain_ns"] @ rows / count), 0) if count >= _FEWEST_CALLS else None

    is_short = patterns["size"] <= max(size - _SHORTER, _TINY * (size > _TINY + 1))
    long_ns, short_ns = mean_ns(crosses & (patterns["size"] == size)), mean_ns(crosses & is_short)
    if short_ns is None and timing.has_usual:  # over a whole run, they have nothing to be compared with
        short_ns = mean_ns(~timing.has_links[patterns["clue"]] & is_short)
    return Delays(1 << size, long_ns, short_ns) if long_ns and short_ns is not None else None
