"""Finds when the job lost time: in steps that took longer than usual, and in pauses that were measured."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, starmap

import numpy as np
from scipy.ndimage import find_objects, label

from ..base.bins import USUAL_BIN_NS, Axis
from ..base.spans import NEVER, Spans, edges_of, joined, shares_of_bins, total_ns, union, without
from ..base.tables import Floats, changes, weighted_quantile
from .parameters import ALIKE, EARLY, FEWEST_STEPS, LEAST_SLOWDOWN, MINOR_NS, MOST, STEADY, UNEXPLAINED
from .search import dispersion, levels_of, means
from .steps import Phase
from .terms import Term

_FEWEST_BLOCKS = 128
_MOST_DRIFT_NS = MINOR_NS / ALIKE**2  # a larger dispersion would hide minor findings
_STATED = 0.2  # the share of the steps for which the sensitivity is stated
_SLOWDOWNS = (0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 4)  # that it is tried with


@dataclass(eq=False)
class Episode:
    slow: Spans
    usual: Spans  # what it is compared with
    excess_ns: float  # of the slow time over the usual pace
    lost_ns: float  # that, and its level's part in the episodes within it
    parent: "Episode | None" = None
    term: Term | None = None  # the pause that was measured, where no step shows the loss
    reach: Spans = field(default_factory=NEVER.copy)  # with the episodes within it
    pace_ns: float = 0  # of a step without it

    @property
    def slowdown(self) -> float:
        """By how much of a usual step's time its steps were longer."""
        return self.excess_ns / max(total_ns(self.slow) - self.excess_ns, 1)

    @property
    def extent(self) -> tuple[int, int]:
        spans = self.reach if len(self.reach) else self.slow
        return int(spans[0, 0]), int(spans[-1, 1])


def slow_steps(phase: Phase, least_ns: float, pauses_ns: list[Floats]) -> list[Episode]:
    """Also sets the phase's usual step. Losses under `least_ns` that follow each other closely are one episode.

    `pauses_ns` are measured by row: the path's, and then others, which show edges that the steps' noise hides.
    """
    phase.usual_ns, found = phase.median_ns, []
    bounds_ns, time_ns, weight, paused_ns, *pauses_ns = _blocks(phase, *pauses_ns)
    if len(time_ns) < FEWEST_STEPS:
        return []
    levels = (_pause_levels_ns(each, weight, least_ns) for each in pauses_ns)
    level_ns = means(changes(_levels_ns(time_ns, weight), *levels), time_ns, weight)
    least_inner_ns = min(least_ns / ALIKE**2, MINOR_NS)

    def split(part: slice, parent: Episode | None) -> np.ndarray:
        """Finds the episodes within these rows, and returns the other rows."""
        slow = _slow_rows(time_ns[part], weight[part], level_ns[part], least_ns, parent is None)
        base_ns = _base_ns(weight[part], level_ns[part], parent is None)
        usual = np.zeros(len(time_ns), bool)
        usual[part] = ~slow & (level_ns[part] * (1 + LEAST_SLOWDOWN) >= base_ns)
        if not usual.any() or (parent and part.stop - part.start < FEWEST_STEPS):
            usual[part], slow = True, slow & False
        usual_ns, pause_ns = (values[usual].sum() / weight[usual].sum() for values in (time_ns, paused_ns))
        phase.usual_ns = phase.usual_ns if parent else float(usual_ns)
        runs = [run for (run,) in find_objects(label(slow)[0])]
        for run in _pieces(runs, weight[part], level_ns[part]):
            if parent and time_ns[part][run].sum() - usual_ns * weight[part][run].sum() < least_inner_ns:
                slow[run] = False  # it is too small to be told from the episode around it
                continue
            run = slice(part.start + run.start, part.start + run.stop)
            found.append(episode := Episode(NEVER, union(*bounds_ns[usual].T), 0, 0, parent))
            episode.reach = union(bounds_ns[run][:1, 0], bounds_ns[run][-1:, 1])
            own = split(run, episode)
            # The slowdown around it may not go on beneath it, so it costs at least its own pauses.
            working_ns = (time_ns - paused_ns)[run].sum() / weight[run].sum() + pause_ns
            beneath_ns = max(min(usual_ns, working_ns), phase.usual_ns)
            episode.slow, episode.pace_ns = union(*bounds_ns[own].T), beneath_ns
            episode.excess_ns = time_ns[own].sum() - beneath_ns * weight[own].sum()
            whole_ns = time_ns[run].sum() - beneath_ns * weight[run].sum()
            episode.lost_ns += whole_ns
            if parent:
                parent.lost_ns -= whole_ns
        return part.start + np.flatnonzero(~slow)

    split(slice(0, len(time_ns)), None)
    return [episode for episode in found if episode.lost_ns > 0 or episode.parent]


def _pieces(runs: list[slice], weight: Floats, level_ns: Floats) -> Iterator[slice]:
    """A deeper part at the edge of a slow stretch may lie beside it and not on top, so that is cut off."""
    for run in runs:
        base_ns = _base_ns(weight[run], level_ns[run], False)
        mild = run.start + np.flatnonzero(level_ns[run] <= (1 + UNEXPLAINED) * base_ns)
        pieces = list(starmap(slice, pairwise(sorted({run.start, int(mild[0]), int(mild[-1]) + 1, run.stop}))))
        is_whole = len(pieces) == 1 or run.stop - run.start < FEWEST_STEPS
        yield from [run] if is_whole else _pieces(pieces, weight, level_ns)


def _blocks(phase: Phase, *columns: Floats) -> tuple[np.ndarray, ...]:
    """From one meeting of the ranks to the next: the start and end, the time, the weight and the columns' sums."""
    stops = np.flatnonzero(phase.meets) + 1
    firsts = np.append(0, stops[:-1])
    known = np.logical_and.reduceat(phase.known, firsts)
    totals = (np.add.reduceat(values, firsts)[known] for values in (phase.time_ns, phase.weight, *columns))
    return np.column_stack((phase.edges_ns[firsts], phase.edges_ns[stops]))[known], *totals


def _pause_levels_ns(paused_ns: Floats, weight: Floats, least_ns: float) -> Floats:
    """A long run's pauses drift over minutes. That counts as noise only so far that it hides no minor finding."""
    drift = min(max(dispersion(paused_ns, weight), least_ns / ALIKE), _MOST_DRIFT_NS)
    return levels_of(paused_ns, weight, max(dispersion(paused_ns, weight, 0), drift))


def _levels_ns(time_ns: Floats, weight: Floats) -> Floats:
    """Steps that scatter widely, or make up for one another as a master's do, are searched in blocks."""

    def in_blocks(rows: int) -> tuple[Floats, Floats]:
        firsts = np.arange(0, len(time_ns), rows)
        return np.add.reduceat(time_ns, firsts), np.add.reduceat(weight, firsts)

    block = 1
    while True:
        times_ns, weights = in_blocks(block)
        noise, usual_ns = dispersion(times_ns, weights, 0), max(float(np.median(times_ns)), 1)
        evens_out = noise > UNEXPLAINED**2 * usual_ns and dispersion(*in_blocks(2 * block), 0) < MOST * noise
        if (noise < (1 - MOST) ** 2 * usual_ns and not evens_out) or len(times_ns) < _FEWEST_BLOCKS:
            break
        block *= 2
    # Where the steps have hardly any noise, changes far below the least slowdown must not cut the series to pieces.
    noise = max(noise, (LEAST_SLOWDOWN / ALIKE) ** 2 * usual_ns)
    drift = max(noise, dispersion(times_ns, weights, LEAST_SLOWDOWN))
    level_ns = levels_of(times_ns, weights, drift)
    # A pace that drifts over minutes must not hide a few seconds that are far slower than any drift.
    if drift > (noise := max(noise, _MOST_DRIFT_NS)):
        brief_ns = levels_of(times_ns, weights, noise)
        level_ns = np.where(brief_ns > (1 + ALIKE * UNEXPLAINED) * level_ns, brief_ns, level_ns)
    return np.repeat(level_ns, block)[: len(time_ns)]


def _base_ns(weight: Floats, level_ns: Floats, is_phase: bool) -> float:
    """The level of the quickest quarter of the steps; or of the first tenth, if all later ones are far slower."""
    base_ns = weighted_quantile(level_ns, weight, 1 - MOST)
    early_ns = np.quantile(level_ns[: max(round(EARLY * len(weight)), FEWEST_STEPS)], MOST, method="higher")
    return float(early_ns if is_phase and early_ns < MOST * base_ns else base_ns)


def _slow_rows(time_ns: Floats, weight: Floats, level_ns: Floats, least_ns: float, is_phase: bool) -> np.ndarray:
    base_ns = _base_ns(weight, level_ns, is_phase)
    slow = level_ns > (1 + LEAST_SLOWDOWN) * base_ns
    slow[1:-1] |= slow[:-2] & slow[2:]  # one quick step ends no slowdown
    # A daemon, or an intruder that works in short turns, slows every few steps by a little.
    runs = [run for (run,) in find_objects(label(slow)[0])]
    excess_ns = [time_ns[run].sum() - base_ns * weight[run].sum() for run in runs]
    for before, after, *both_ns in zip(runs, runs[1:], excess_ns, excess_ns[1:], strict=False):
        between = slice(before.stop, after.start)
        if is_phase and LEAST_SLOWDOWN * time_ns[between].sum() < min(both_ns) and max(both_ns) < least_ns:
            slow[between] = True
    return slow


def sensitivity(phase: Phase, least_ns: float) -> tuple[float | None, float]:
    """The least slowdown of a fifth of the steps that is found wherever it begins, and how long those steps take."""
    _, time_ns, weight = _blocks(phase)
    rows = int(np.ceil(_STATED * len(time_ns)))
    length_ns = phase.usual_ns * weight.sum() * _STATED
    if len(time_ns) < FEWEST_STEPS:
        return None, length_ns
    pace_ns = np.convolve(time_ns, np.ones(rows), "valid") / np.convolve(weight, np.ones(rows), "valid")
    firsts = {int(np.argmin(pace_ns)), *np.linspace(0, len(pace_ns) - 1, FEWEST_STEPS).astype(int).tolist()}

    def shows(slowdown: float, first: int) -> bool:
        slowed_ns, window = time_ns.copy(), slice(first, first + rows)
        slowed_ns[window] *= 1 + MOST * slowdown  # the margin is for the places that are not tried
        level_ns = _levels_ns(slowed_ns, weight)
        base_ns = _base_ns(weight, level_ns, True)
        return bool(
            ((level_ns - base_ns) * weight)[window][level_ns[window] > (1 + UNEXPLAINED) * base_ns].sum() > least_ns
        )

    return next((each for each in _SLOWDOWNS if all(shows(each, first) for first in firsts)), None), length_ns


def measured_pauses(term: Term, paused_ns: Floats, slots: Axis, taken: Spans, step_ns: float) -> list[Episode]:
    """The stretches in which the critical path paused. `taken` is time that is accounted for already."""
    edges_ns, free = edges_of(slots), shares_of_bins(taken, slots) == 0
    # A pause in every step is one long stretch, and not many short ones, so the blocks hold a few steps.
    block_ns = min(max(USUAL_BIN_NS, 2 * step_ns), STEADY * slots.duration_ns)
    firsts = np.arange(0, slots.bins, max(round(block_ns / slots.width_ns), 1))
    lost_ns, time_ns = (np.add.reduceat(values * free, firsts) for values in (paused_ns, np.diff(edges_ns)))
    bounds_ns, rows = np.append(edges_ns[firsts], slots.end_ns), np.flatnonzero(time_ns > 0)
    if not (lost_ns > STEADY * time_ns).any():
        return []
    lost_ns, time_ns = lost_ns[rows], time_ns[rows].astype(float)
    level = levels_of(lost_ns, time_ns, max(dispersion(lost_ns, time_ns), STEADY**2 * block_ns))
    found = []
    for (run,) in find_objects(label(level > STEADY)[0]):
        paused = rows[run][lost_ns[run] > STEADY * level[run] * time_ns[run]]
        whole = union(bounds_ns[paused[:1]], bounds_ns[paused[-1:] + 1])
        found.append(Episode(without(whole, taken), NEVER, lost_ns[run].sum(), lost_ns[run].sum(), term=term))
    return [episode for episode in found if total_ns(episode.slow)]


def merged(episodes: list[Episode]) -> Episode:
    """One loss, against what was usual outside all of its parts."""
    slow, lost_ns = joined(*(each.slow for each in episodes)), sum(each.lost_ns for each in episodes)
    outermost = [each for each in episodes if each.parent not in episodes]
    usual = without(joined(*(each.usual for each in outermost)), slow)

    def excess_ns(episode: Episode) -> float:
        outer = episode
        while outer.parent and outer.parent in episodes:
            outer = outer.parent
        needed_ns = total_ns(episode.slow) - episode.excess_ns
        return episode.excess_ns + (needed_ns * (1 - outer.pace_ns / episode.pace_ns) if outer is not episode else 0)

    term = max(episodes, key=lambda each: each.lost_ns).term
    reach = joined(slow, *(each.reach for each in episodes))
    return Episode(slow, usual, sum(map(excess_ns, episodes)), lost_ns, outermost[0].parent, term, reach)
