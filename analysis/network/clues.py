"""Clues, and how well a suspect explains them.

A clue is a measurement that depends on some links: the time of a pattern of calls, or the round trip between two hosts.
If a suspect is the cause, the clues that touch its links are slow and all others are not. Its score is the share of the
clues' squared levels that this explains, as in a least-squares fit of one number.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Floats, length, sums, take

DIRECTIONS = ("out", "in", "both")
OUT, IN, BOTH = range(3)

# A level is the logarithm of a slowdown. Up to 1.4 times is noise, and beyond 8 times it only says "slow".
_NOISE, _HIGHEST = np.log(1.4), np.log(8)


def level_of(slow: Floats, usual: Floats, negligible: Floats | float) -> Floats:
    """`negligible` is a value so small that it means nothing, even if it is many times the usual one."""
    return np.clip(np.log((np.maximum(slow, 0) + negligible) / (usual + negligible)), _NOISE, _HIGHEST) - _NOISE


class Suspect(NamedTuple):
    """The links out of these hosts, into them, or both. With `ends`, only those whose other end is among them."""

    hosts: tuple[int, ...]
    direction: int = BOTH
    ends: tuple[int, ...] = ()

    def has(self, senders: Ints, receivers: Ints) -> np.ndarray:
        def leads(inner: Ints, outer: Ints) -> np.ndarray:
            return np.isin(inner, self.hosts) & (
                np.isin(outer, self.ends) if self.ends else ~np.isin(outer, self.hosts)
            )

        return (leads(senders, receivers) & (self.direction != IN)) | (
            leads(receivers, senders) & (self.direction != OUT)
        )


@dataclass(frozen=True)
class Clues:
    name: str
    trust: float  # against other kinds of clue
    slow: Floats  # these four are by clue
    usual: Floats
    level: Floats
    weight: Floats  # up to 1; less for one that rests on little, or that would not have shown a fault
    links: Columns  # clue, sender, receiver, awaited. A quick clue clears only the links that it awaited.

    @property
    def energy(self) -> float:
        return float(self.weight @ self.level**2)

    @property
    def say(self) -> float:
        """How much its scores count: nothing if no clue is slow."""
        return self.trust * min(self.energy, float(self.level.max(initial=0)), 1)

    def touched(self, suspect: Suspect) -> np.ndarray:
        has = suspect.has(self.links["sender"], self.links["receiver"])
        return np.bincount(self.links["clue"], has, len(self.level)) > 0

    def without(self, suspect: Suspect) -> "Clues":
        return replace(self, weight=self.weight * ~self.touched(suspect))

    def score(self, suspect: Suspect | None) -> float:
        """None stands for the whole network."""
        links = (
            self.links
            if suspect is None
            else take(self.links, suspect.has(self.links["sender"], self.links["receiver"]))
        )
        return float(self._scores(np.zeros(length(links), np.int64), links["clue"], links["awaited"], 1)[0])

    def scores_of_hosts(self, hosts: int) -> Floats:
        """By host and direction."""
        clue, sender, receiver, awaited = (self.links[name] for name in ("clue", "sender", "receiver", "awaited"))
        suspects = np.concatenate([3 * sender + OUT, 3 * receiver + IN, 3 * sender + BOTH, 3 * receiver + BOTH])
        return self._scores(suspects, np.tile(clue, 4), np.tile(awaited, 4), 3 * hosts).reshape(hosts, 3)

    def _scores(self, suspects: Ints, clues: Ints, awaited: np.ndarray, count: int) -> Floats:
        if not self.energy:
            return np.zeros(count)
        pairs, codes = np.unique(suspects * len(self.level) + clues, return_inverse=True)
        suspects, clues = np.divmod(pairs, len(self.level))
        level = self.level[clues]
        weight = self.weight[clues] * np.where(sums(codes, awaited, len(pairs)) > 0, 1, level / self.level.max())
        return (
            sums(suspects, weight * level, count) ** 2 / np.maximum(sums(suspects, weight, count), 1e-9) / self.energy
        )
