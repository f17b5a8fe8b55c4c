"""A metric in two runs, and the verdict on its change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..noise import SIGMAS

REGRESSION, IMPROVEMENT, SAME = "regression", "improvement", "same"
NOISE, DISTURBED, MINOR, OUTWEIGHED, UNKNOWN = "within noise", "disturbed", "minor", "outweighed", "unknown"
# Of the old run's duration. Calls of a few microseconds differ from run to run by more than any one run's noise.
MIN_IMPACT_PERCENT = 1


class Reading(NamedTuple):
    value: float
    noise: float  # the standard deviation of the value's logarithm; nan if unknown

    @property
    def usable(self) -> bool:
        return 0 < self.value < math.inf


def total(counted: Sequence[tuple[float, Reading]]) -> Reading:
    """Noise is averaged, not added in squares: what disturbs one segment disturbs its neighbours too."""
    whole = sum(count * reading.value for count, reading in counted)
    known = [(count * reading.value, reading.noise) for count, reading in counted if not math.isnan(reading.noise)]
    judged = sum(value for value, _ in known)
    return Reading(whole, sum(value * noise for value, noise in known) / judged if judged > whole / 2 else math.nan)


def change_percent(old: float, new: float) -> float:
    return (new - old) / old * 100


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    old: Reading
    new: Reading
    higher_is_better: bool = False
    slowest: str = ""  # for the slowest of several ranks or groups, which it is in the new run
    impact_percent: float | None = None  # for a segment, the time that its change adds, over the old run's duration
    sigmas: float = SIGMAS
    outweighed_by: "Metric | None" = None  # for a segment, the step: more and cheaper iterations may be a loss

    @property
    def label(self) -> str:
        return f"{self.name} (slowest: {self.slowest})" if self.slowest else self.name

    @property
    def change_percent(self) -> float:
        return change_percent(self.old.value, self.new.value) if self.old.usable and self.new.usable else math.nan

    @property
    def noise_percent(self) -> float:
        """The largest change in this one's direction that noise explains."""
        margin = min(self.sigmas * math.hypot(self.old.noise, self.new.noise), 100)
        return abs(math.expm1(margin if self.new.value >= self.old.value else -margin)) * 100

    def verdict(self, threshold_percent: float) -> str:
        change = self.change_percent
        if not math.isfinite(change):
            return UNKNOWN
        if abs(change) <= threshold_percent or math.isclose(abs(change), threshold_percent):
            return SAME
        if self.impact_percent is not None and abs(self.impact_percent) < MIN_IMPACT_PERCENT:
            return MINOR
        if math.isnan(self.noise_percent):
            return UNKNOWN
        if abs(change) <= self.noise_percent:
            return NOISE
        own, opposite = (
            (IMPROVEMENT, REGRESSION) if (change > 0) == self.higher_is_better else (REGRESSION, IMPROVEMENT)
        )
        whole = self.outweighed_by
        return OUTWEIGHED if whole and whole.verdict(threshold_percent) == opposite else own

    def as_json(self, threshold_percent: float) -> dict[str, Any]:
        numbers = {"old": self.old.value, "new": self.new.value, "change_percent": self.change_percent}
        numbers |= {"noise_percent": self.noise_percent}
        numbers |= {} if self.impact_percent is None else {"impact_percent": self.impact_percent}
        return {
            "name": self.name,
            "slowest": self.slowest or None,
            "unit": self.unit,
            "higher_is_better": self.higher_is_better,
            **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
            "verdict": self.verdict(threshold_percent),
        }


@dataclass
class Changes:
    """What differs within a step of two results. Each is empty where a result cannot tell."""

    inner: list[dict[str, Any]] = field(default_factory=list)  # site, and iterations per step: old and new
    step_terms_s: dict[str, dict[str, float]] = field(default_factory=dict)  # the old as `usual`, the new as `slow`
    functions: list[dict[str, Any]] = field(default_factory=list)
    flame: list[dict[str, Any]] = field(default_factory=list)
    finding: str = ""  # the sentence of the slower run's finding that accounts for most of the change


class Lone(NamedTuple):
    """A segment or measurement that only one of the two has."""

    name: str
    notable: bool = True


@dataclass
class Comparison:
    of: str  # "probes" or "results"
    metrics: list[Metric]
    only_old: list[Lone]
    only_new: list[Lone]
    environment: dict[str, tuple[str, str]]  # what differs
    notes: list[str] = field(default_factory=list)
    changes: Changes = field(default_factory=Changes)


def differences(old: dict[str, str], new: dict[str, str]) -> dict[str, tuple[str, str]]:
    pairs = {name: (old.get(name) or "none", new.get(name) or "none") for name in old | new}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
