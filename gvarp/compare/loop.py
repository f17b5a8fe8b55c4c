"""What a result says of its main loop, where that is known to be the program's real step."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..noise import MIN_SAMPLES, Floats
from ..report.spreadsheet import cut_short
from ..report.steps import read_steps
from ..report.stored import amount

STEPS = "steps.csv"
_REAL_SOURCES = ("marked", "loop", "named")
_WINDOWS = 9
# Of normal values' absolute differences, the mean without the largest quarter is this many standard deviations.
_TRIMMED_MEAN = 0.79


class Loop(NamedTuple):
    """The rows of steps.csv."""

    site: str
    total: float  # the number of all steps
    warm_up: float  # how many of the first steps belong to the start-up
    counts: Floats  # by row
    times_s: Floats  # of all of a row's steps
    explained_s: Floats  # the time that the analysis accounts for: as expected, and within a finding by its mean factor
    phase: np.ndarray
    end_s: float
    inner: list[tuple[str, float]]  # each inner loop's site, and its iterations per step

    def after(self, steps: float) -> "Loop":
        """Without so many of its first steps, if those are less than half."""
        kept = (self.counts.cumsum() > steps) | (2 * steps >= self.total)
        return self._replace(
            **{name: getattr(self, name)[kept] for name in ("counts", "times_s", "explained_s", "phase")}
        )

    def phase_sums(self) -> tuple[Floats, Floats]:
        """The steps and the time of each phase that has any."""
        counts, times_s = (np.bincount(self.phase, values) for values in (self.counts, self.times_s))
        return counts[counts > 0].astype(float), times_s[counts > 0].astype(float)

    def scatter(self, windows: int) -> Floats:
        """The logarithm of the time over the explained time, in stretches of equally many steps."""
        edges, made = np.linspace(0, self.counts.sum(), windows + 1).round(), np.append(0, self.counts.cumsum())
        taken_s, explained_s = (
            np.diff(np.interp(edges, made, np.append(0, each.cumsum()))) for each in (self.times_s, self.explained_s)
        )
        return np.log(taken_s / explained_s)


def read_loop(summary: dict[str, Any], directory: Path) -> Loop | None:
    """None where the steps were guessed, and for formats 1 and 2, whose steps may be a solver's iterations."""
    steps = summary.get("steps") or {}
    if steps.get("source") not in _REAL_SOURCES:
        return None
    rows, count = read_steps(directory / STEPS), amount(steps["count"])
    if rows["count"].sum() < count:
        raise cut_short(directory / STEPS, f"it has {rows['count'].sum():,} of its {count:,.0f} steps")
    start_s, times_s = rows["start_s"], rows["count"] * rows["duration_s"]
    if not times_s.sum() > 0:
        return None
    middles_s = start_s + times_s / 2
    warm_s = max(
        (e["end_s"] for e in summary["expected"] if e["start_s"] < middles_s[0] and e["end_s"] < np.median(start_s)),
        default=0,
    )
    explained_s = rows["count"] * np.where(rows["expected_s"] > 0, rows["expected_s"], rows["duration_s"])
    within = np.zeros(len(times_s), int)  # each row's shortest finding, counted from 1
    for number, finding in enumerate(sorted(summary["findings"], key=lambda f: f["start_s"] - f["end_s"]), 1):
        within[(middles_s > finding["start_s"]) & (middles_s < finding["end_s"])] = number
    explained_s *= (np.bincount(within, times_s) / np.maximum(np.bincount(within, explained_s), 1e-12))[within]
    kept = times_s > 0
    return Loop(
        site=str(steps.get("site", "")),
        total=count,
        warm_up=float(rows["count"][middles_s < warm_s].sum()),
        counts=rows["count"][kept].astype(float),
        times_s=times_s[kept],
        explained_s=explained_s[kept],
        phase=np.searchsorted([phase["start_s"] for phase in steps.get("phases", [])[1:]], middles_s[kept]),
        end_s=float((start_s + times_s).max()),
        inner=[(str(loop["site"]), amount(loop["per_step"])) for loop in steps.get("inner", [])],
    )


def noise_between(old: Loop, new: Loop) -> float:
    """The standard deviation of the logarithm of the new step's time over the old one's, or nan.

    It is taken from the changes between neighbouring stretches of the runs, without the largest. So a change that lasts
    is no noise, nor is a finding, regular output, or a pattern that both runs have.
    As in noise.py, it does not shrink with the number of steps.
    """
    windows = int(min(_WINDOWS, old.counts.sum(), new.counts.sum()))
    if windows < MIN_SAMPLES:
        return np.nan
    changes = np.sort(np.abs(np.diff(new.scatter(windows) - old.scatter(windows))))
    return float(changes[: len(changes) - len(changes) // 4].mean() / _TRIMMED_MEAN)
