"""Compares the samples of slow steps with those of usual ones, and claims nothing that is within their noise."""

from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Floats, sums

_CHANCE = 0.02  # that any of the functions in one comparison seems to have grown, though none has
_FEWEST_SAMPLES = 5  # a function with fewer can never stand out from the noise, so it does not count as a try
# A function that holds nearly all the time has little noise by the binomial law, but its samples' lengths still vary.
_LEAST_NOISE_SHARE = 0.1


@dataclass(frozen=True)
class Growth:
    """Seconds are per rank, over all the slow steps, beyond what as many usual steps take."""

    functions: list[dict[str, Any]] = field(default_factory=list)
    """function, file, line and lost_s, the largest first. Time in MPI and in waits for the GPU is left out."""
    runtime: dict[str, float] = field(default_factory=dict)
    """Seconds by cause: compilation, autotuning, gpu_allocator or allocator. They are part of the functions' too."""
    uniform: bool | None = None
    """True if all code slowed alike, False if some grew while the rest kept its pace, and None if that is unknown."""
    samples: int = 0
    flame: list[dict[str, Any]] = field(default_factory=list)
    """stack, usual_s and slow_s, per step."""


class Side(NamedTuple):
    """The samples of the slow or the usual steps."""

    rows: Ints
    seconds: Floats  # what each adds, per rank and scaled to the number of slow steps

    def where(self, wanted: np.ndarray) -> "Side":
        """`wanted` goes by row of the profile."""
        return Side(self.rows[wanted[self.rows]], self.seconds[wanted[self.rows]])

    def joined(self, other: "Side") -> "Side":
        return Side(np.append(self.rows, other.rows), np.append(self.seconds, other.seconds))

    def sums(self, groups: Ints, count: int) -> Floats:
        """By group, where -1 is none."""
        return sums(groups[self.rows] + 1, self.seconds, count + 1)[1:]

    def variances(self, groups: Ints, count: int) -> Floats:
        """Samples come at a steady rate, so their total is exact, and only its division into groups is by chance."""
        others = 1 - self.sums(groups, count) / max(self.seconds.sum(), 1e-12)
        return sums(groups[self.rows] + 1, self.seconds**2, count + 1)[1:] * np.maximum(others, _LEAST_NOISE_SHARE)


def _sigmas(slow: Side, groups: Ints) -> float:
    """The more groups are compared, the further one must stand out."""
    tries = int((np.bincount(groups[slow.rows] + 1)[1:] >= _FEWEST_SAMPLES).sum())
    return NormalDist().inv_cdf(1 - _CHANCE / max(tries, 2))


def certain_growth(slow: Side, usual: Side, groups: Ints, count: int) -> Floats:
    """By group; 0 unless it is beyond the noise."""
    grown = slow.sums(groups, count) - usual.sums(groups, count)
    noise = slow.variances(groups, count) + usual.variances(groups, count)
    # What few usual samples have missed altogether may still be there.
    noise += usual.seconds.mean() ** 2 if len(usual.seconds) else 0
    return np.where(grown > _sigmas(slow, groups) * np.sqrt(noise), grown, 0)


def is_uniform(slow: Side, usual: Side, groups: Ints, count: int) -> bool | None:
    """Whether the groups kept their shares of the time while it grew."""
    slow_s, usual_s = slow.sums(groups, count), usual.sums(groups, count)
    if not 0 < usual_s.sum() < slow_s.sum():
        return None
    # If shares were kept, both sides' samples come from the same mixture.
    counted = [side.where(groups >= 0) for side in (slow, usual)]
    errors = [float((side.seconds**2).sum() / side.seconds.sum() ** 2) for side in counted]
    shares = slow_s / slow_s.sum(), usual_s / usual_s.sum()
    pooled = (shares[0] / errors[0] + shares[1] / errors[1]) / (1 / errors[0] + 1 / errors[1])
    risen = shares[0] - shares[1] > _sigmas(slow, groups) * np.sqrt(pooled * (1 - pooled) * sum(errors)) + 1e-9
    # One function that slowed tells nothing. It is the rest that has kept its pace, or has slowed too.
    rest = ~risen if risen.any() else np.arange(count) != (slow_s - usual_s).argmax()
    half_as_much_s = (slow_s.sum() / usual_s.sum() - 1) * usual_s[rest].sum() / 2
    if slow_s[rest].sum() - usual_s[rest].sum() < half_as_much_s:
        return False if risen.any() else None
    of_rest = np.where((groups >= 0) & rest[groups], 0, -1)
    return True if certain_growth(slow, usual, of_rest, 1)[0] else None
