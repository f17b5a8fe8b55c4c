"""Joins the slow spells of single ranks into regions of ranks by time, which may become findings."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.bins import Axis
from ..base.tables import Array, changes, length, take
from ..scores.normalize import Scores
from ..segments.category import Category
from .departures import (
    LEAST_SLOWNESS,
    STALL_SLOWNESS,
    SUSTAINED_BINS,
    Departures,
    best_levels,
    find_spells,
    row_quantile,
)

# What costs less than this share of its own window's wall time is not worth a user's attention.
MATERIAL_SHARE = 0.005
_MATERIAL_STALL_SHARE = 0.005  # of the run, for a single stall
_SAME_WINDOW = 0.6  # intersection over union
# Of the others' loss. A rank that lost less, such as a master whose caches went cold in a wait, is another matter.
_LIKE_LOSS = 0.15
_LIKE_DEPTH = 0.45  # of their slowness: a busy host drifts by 20% while one rank runs at half speed
_MOST = 50  # per category and pattern
_LEAST_STALLS = 6
_REGULAR_SHARE = 0.8  # of the intervals between stalls, that are close to their median


class Pattern(Enum):
    WINDOW = "window"
    STALL = "stall"
    PERIODIC = "periodic"
    THROUGHOUT = "throughout"


@dataclass
class Suspect:
    category: Category
    pattern: Pattern
    ranks: Ints
    bins: Ints  # those that hold the loss: of stalls, not the ones in between
    stalls: int = 0

    @property
    def cells(self) -> tuple[Array, ...]:
        return np.ix_(self.ranks, self.bins)


def find_suspects(category: Category, departures: Departures, axis: Axis, hosts: Ints) -> list[Suspect]:
    windows, spikes = find_spells(departures)
    windows = take(windows, windows["lost_ns"] > MATERIAL_SHARE * (windows["stop"] - windows["first"]) * axis.width_ns)
    alike = 0 if category == Category.COMM else _LIKE_LOSS  # the ends of a slow link lose very different amounts
    suspects = [
        Suspect(category, Pattern.WINDOW, _recruit(ranks, bins, departures, hosts, alike), bins)
        for ranks, bins in same_windows(windows, alike)
    ]
    periodic, spikes = _periodic(category, spikes, axis)
    least_ns = max(_MATERIAL_STALL_SHARE * axis.duration_ns, 0.8 * axis.width_ns)
    needed = max(STALL_SLOWNESS, 2 * float(departures.threshold(SUSTAINED_BINS * departures.scale)))
    stalls = same_windows(take(spikes, (spikes["slowness"] > needed) & (spikes["lost_ns"] > least_ns)))
    return suspects + periodic + _recurring(category, stalls)


def same_windows(spells: Columns, alike: float = 0) -> list[tuple[Ints, Ints]]:
    """Ranks and bins of the spells that coincide, the costliest first."""
    spells = take(spells, np.argsort(-spells["lost_ns"], kind="stable"))
    found: list[tuple[Ints, Ints]] = []
    while length(spells) and len(found) < _MOST:
        first, stop = spells["first"], spells["stop"]
        shared = np.minimum(stop, stop[0]) - np.maximum(first, first[0])
        together = shared >= _SAME_WINDOW * (np.maximum(stop, stop[0]) - np.minimum(first, first[0]))
        if alike:
            together &= spells["lost_ns"] >= alike * spells["lost_ns"][0]
            together &= spells["slowness"] >= _LIKE_DEPTH * spells["slowness"][0]
        ranks, bins = np.unique(spells["rank"][together]), (int(np.median(a[together])) for a in (first, stop))
        found.append((ranks, np.arange(*bins)))
        spells = take(spells, ~together)
    return found


def _recruit(ranks: Ints, bins: Ints, departures: Departures, hosts: Ints, alike: float) -> Ints:
    """Once the window is known, less evidence shows that a rank of the same host, or of a slow job, shared in it."""
    near = np.flatnonzero(np.isin(hosts, hosts[ranks]) | (len(ranks) > max(2, len(hosts) / 4)))
    cells, known = (near, slice(bins[0], bins[-1] + 1)), np.isin(near, ranks)
    time_ns, usual_ns = departures.time_ns[cells].sum(axis=1), departures.usual_ns[cells].sum(axis=1)
    # The median keeps a rank's own, shorter trouble from passing for a share in this one.
    typical = row_quantile(np.where(departures.telling[cells], departures.slowness[cells], np.nan), 0.5)
    slowness = np.minimum(np.log((time_ns + 1) / (usual_ns + 1)), typical)
    shared = slowness > 0.6 * max(np.median(slowness[known]), departures.threshold(len(bins)))
    lost_ns = time_ns - usual_ns
    return np.union1d(ranks, near[shared & (lost_ns >= alike * np.median(lost_ns[known]))])


def _periodic(category: Category, spikes: Columns, axis: Axis) -> tuple[list[Suspect], Columns]:
    """The ranks whose spikes come like clockwork, and the other spikes."""
    by_period: dict[int, list[tuple[int, Ints, int]]] = {}
    left = np.ones(length(spikes), bool)
    firsts = np.flatnonzero(changes(spikes["rank"]))
    for first, end in zip(firsts, [*firsts[1:], len(left)], strict=False):
        lost_ns = spikes["lost_ns"][first:end]
        if len(lost_ns) < _LEAST_STALLS or lost_ns.sum() < 2 * MATERIAL_SHARE * axis.width_ns * len(lost_ns):
            continue
        rows = first + np.flatnonzero(lost_ns > np.sort(lost_ns)[-_LEAST_STALLS] / 2)
        starts, stops = spikes["first"][rows], spikes["stop"][rows]
        gaps = np.diff(starts + stops) / 2
        period, regular = float(np.median(gaps)), _on_the_beat(gaps)
        material = spikes["lost_ns"][rows].sum() > 2 * MATERIAL_SHARE * (stops[-1] - starts[0]) * axis.width_ns
        if regular.mean() >= _REGULAR_SHARE and regular.sum() >= _LEAST_STALLS - 1 and material:
            beat = slice(np.flatnonzero(regular)[0], np.flatnonzero(regular)[-1] + 2)
            bins = np.concatenate([np.arange(a, b) for a, b in zip(starts[beat], stops[beat], strict=True)])
            by_period.setdefault(round(3 * np.log2(period)), []).append(
                (spikes["rank"][first], bins, len(starts[beat]))
            )
            left[first:end] = False
    suspects = []
    for members in by_period.values():
        ranks, beats, stalls = zip(*members, strict=True)
        suspects.append(
            Suspect(category, Pattern.PERIODIC, np.array(ranks), np.unique(np.concatenate(beats)), max(stalls))
        )
    return suspects, take(spikes, left)


def _on_the_beat(gaps: Array) -> Array:
    period = float(np.median(gaps))
    return np.abs(gaps - period) <= max(0.1 * period, min(1, period / 5), 0.5)


def like_clockwork(bins: Ints) -> bool:
    """Whether these bins of stalls are enough, and evenly spaced, to be called periodic."""
    centres = [run.mean() for run in np.split(bins, np.flatnonzero(np.diff(bins) > 1) + 1)]
    return len(centres) >= _LEAST_STALLS and bool(_on_the_beat(np.diff(centres)).all())


def _recurring(category: Category, stalls: list[tuple[Ints, Ints]]) -> list[Suspect]:
    """Stalls of the same ranks are one matter."""
    by_ranks: dict[bytes, Suspect] = {}
    for ranks, bins in stalls:
        suspect = by_ranks.setdefault(ranks.tobytes(), Suspect(category, Pattern.STALL, ranks, bins))
        suspect.bins, suspect.stalls = np.union1d(suspect.bins, bins), suspect.stalls + 1
    return list(by_ranks.values())


def slow_throughout(category: Category, scores: Scores, departures: Departures, axis: Axis) -> list[Suspect]:
    """Ranks that are slower than their peers even in their best times."""
    usual_ns, baseline_ns = (grid.sum(axis=1, dtype=float) for grid in (departures.usual_ns, scores.baseline_ns))
    slowness = np.log((usual_ns + 1) / (baseline_ns + 1))
    slowness += best_levels(np.where(departures.telling, departures.slowness, np.nan))
    if baseline_ns.any():  # baselines come from the best times, which on a noisy machine are no rank's usual ones
        slowness -= np.quantile(slowness[baseline_ns > 0], 0.5, method="lower")
    material = usual_ns - baseline_ns > MATERIAL_SHARE * axis.duration_ns
    ranks = np.flatnonzero((slowness > LEAST_SLOWNESS) & material)
    return [Suspect(category, Pattern.THROUGHOUT, ranks, np.arange(axis.bins))] if len(ranks) else []
