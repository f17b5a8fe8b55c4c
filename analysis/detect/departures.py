"""Finds where a rank ran slower than the run's own noise explains. Works on one category's scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...trace.columns import Columns
from ..base.tables import Array, Floats, Grid, concat, sums, take
from ..scores.normalize import Scores

# Slowness is the logarithm of time over baseline: 0.22 is a slowdown of 20%, and 0.69 half speed.
LEAST_SLOWNESS = 0.18  # 16%: ordinary machines drift by less than that all the time
SUSTAINED_BINS = 5
_SIGMAS = 5  # noise has heavier tails than a normal distribution, and a large job has a million cells
_MAD_TO_SIGMA = 1.4826
_BURST_MARGIN = 3  # times the slowest rank's slowness, in the run's calmer times
_DEEPEST_BURST = 0.3  # 26%: more is worth telling, however often it comes
_BRIDGED_BINS = 2
SHORTEST_WINDOW = 3  # in bins, or in segments if they are longer
_SHORTEST_BESIDE = 8  # beside a deeper window, whose ragged edges are not a second one
STALL_SLOWNESS = np.log(2)
_NOISE_ROWS = 1024
_ALONG_TIME = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]])


@dataclass
class Departures:
    """How one category's cells depart from their rank's usual state."""

    time_ns: Grid
    usual_ns: Grid  # what the cell's segments take on that rank when nothing disturbs it
    slowness: Grid  # 0 without evidence
    telling: Grid  # the cells with enough evidence
    quiet: Grid  # the cells that show the usual state
    scale: int  # how many bins a typical segment covers
    sigma: float  # of a bin's slowness
    sustained_sigma: float  # of the mean of SUSTAINED_BINS

    def threshold(self, bins: Array | float) -> Floats:
        """The slowness that stands out if it lasts this long."""
        length = np.maximum(bins, self.scale) / (SUSTAINED_BINS * self.scale)
        # Noise comes in bursts, so it averages out only so far, and a short spell must lose more time in all.
        noise = _SIGMAS * self.sustained_sigma / np.sqrt(np.clip(length, 1, 6))
        return np.maximum(LEAST_SLOWNESS, noise) / np.minimum(length, 1) ** 1.5

    def split(self, held_ns: Grid) -> tuple["Departures", "Departures"]:
        """The part of the slowness that this measured time explains, beyond its usual share, and the rest."""
        running_ns = np.maximum(self.time_ns - held_ns, 0)
        rate = (held_ns * self.quiet).sum(axis=1) / np.maximum((running_ns * self.quiet).sum(axis=1), 1)
        explained_ns = np.maximum(np.minimum(held_ns - rate[:, None] * running_ns, self.time_ns - self.usual_ns), 0)
        # A milder slowdown must not run through the explained one, or it would take that one's cause and cost.
        dominant = explained_ns > np.maximum(
            self.time_ns - self.usual_ns - explained_ns, LEAST_SLOWNESS * self.usual_ns
        )
        rest_ns = np.where(dominant, self.usual_ns, self.time_ns - explained_ns)
        return self._with(self.usual_ns + explained_ns), self._with(rest_ns)

    def _with(self, time_ns: Grid) -> "Departures":
        with np.errstate(divide="ignore", invalid="ignore"):
            level = np.where(self.telling, np.log(time_ns / self.usual_ns), np.nan)
        sigma, sustained_sigma = _noise(level, self.scale)
        return replace(
            self, time_ns=time_ns, slowness=np.nan_to_num(level), sigma=sigma, sustained_sigma=sustained_sigma
        )


def row_quantile(values: Grid, quantile: float) -> Floats:
    """Ignores nan, and is 0 for a row of nothing else."""
    place = ((np.count_nonzero(~np.isnan(values), axis=1) - 1) * quantile).astype(np.int64)
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), np.maximum(place, 0)[:, None], 1)[:, 0])


def find_departures(scores: Scores, scale: int) -> Departures:
    with np.errstate(divide="ignore", invalid="ignore"):
        level = np.log(scores.time_ns / scores.own_baseline_ns)
    # A bin that holds only a sliver of the category, as at the run's ends, says little.
    typical_ns = row_quantile(np.where(scores.time_ns > 0, scores.time_ns, np.nan), 0.5)
    level[scores.time_ns < 0.1 * typical_ns[:, None]] = np.nan
    sigma, sustained_sigma = _noise(level, scale)
    quiet = level <= (_undisturbed(level) + np.clip(4 * sigma, 0.8 * LEAST_SLOWNESS, 0.4))[:, None]
    usual = row_quantile(np.where(quiet, level, np.nan), 0.5).astype(np.float32)[:, None]
    usual_ns = scores.own_baseline_ns * np.exp(usual)
    slowness, telling = np.nan_to_num(level - usual), ~np.isnan(level)
    return Departures(scores.time_ns, usual_ns, slowness, telling, quiet, scale, sigma, sustained_sigma)


def best_levels(level: Grid) -> Floats:
    return row_quantile(level, 0.1)


def _undisturbed(level: Grid) -> Floats:
    """Each rank's best level, unless it beat its peers there: that does not make it slow the rest of the time."""
    best, seen = best_levels(level), ~np.isnan(level).all(axis=1)
    of_peers = np.quantile(best[seen], 0.5, method="lower") if seen.any() else 0
    return np.maximum(best, np.minimum(row_quantile(level, 0.5), of_peers))


def _noise(level: Grid, scale: int) -> tuple[float, float]:
    sample, sustained = level[:: -(-len(level) // _NOISE_ROWS)], SUSTAINED_BINS * scale
    sigma = _spread_of_steps(sample, 1, scale)
    # In a short run, the edges of a real slowdown would pass for slow noise.
    most = sigma * (2 if level.shape[1] > 12 * sustained else 1)
    sustained_sigma = min(_spread_of_steps(sample, sustained, sustained) or most, most)
    return sigma, max(sustained_sigma, _bursts(level, sustained) / _SIGMAS)


def _bursts(level: Grid, width: int) -> float:
    """The slowness that bursts of noise reach somewhere in the job. It grows with the ranks, as the chances do."""
    centred = np.nan_to_num(level - row_quantile(level, 0.5).astype(level.dtype)[:, None])
    worst = ndimage.uniform_filter1d(centred, width, axis=1).max(axis=0)[~np.isnan(level).all(axis=0)]
    return min(_BURST_MARGIN * float(np.quantile(worst, 0.25)), _DEEPEST_BURST) if len(worst) else 0.0


def _spread_of_steps(level: Grid, width: int, lag: int) -> float:
    """The noise of means over `width` bins, from differences, so that a lasting slowdown does not count."""
    if level.shape[1] < width + lag:
        return 0.0
    present = ~np.isnan(level)
    totals, counts = (
        np.pad(np.cumsum(a, axis=1, dtype=float), ((0, 0), (1, 0))) for a in (np.nan_to_num(level), present)
    )
    counts = counts[:, width:] - counts[:, :-width]
    means = (totals[:, width:] - totals[:, :-width]) / np.where(2 * counts > width, counts, np.nan)
    steps = np.abs(means[:, lag:] - means[:, :-lag])
    steps = steps[~np.isnan(steps)]
    return float(np.median(steps)) * _MAD_TO_SIGMA / np.sqrt(2) if len(steps) else 0.0


def runs_along_time(mask: Grid, bridge: int) -> tuple[Grid, Columns]:
    """Labels from 1 for the runs along time, joined across short gaps; and each run's rank, first and stop."""
    if bridge:
        padded = np.pad(mask, ((0, 0), (bridge, bridge)))
        mask = ndimage.binary_closing(padded, np.ones((1, bridge + 1), bool))[:, bridge:-bridge]
    edges = np.diff(mask.astype(np.int8), prepend=0, append=0, axis=1)
    (rank, first), stop = np.nonzero(edges > 0), np.nonzero(edges < 0)[1]
    return ndimage.label(mask, _ALONG_TIME)[0], {"rank": rank, "first": first, "stop": stop}


def _measure(departures: Departures, labels: Grid, runs: Columns) -> Columns:
    cells = np.flatnonzero(labels)
    label, count = labels.ravel()[cells] - 1, len(runs["rank"])
    time_ns, usual_ns = (sums(label, grid.ravel()[cells], count) for grid in (departures.time_ns, departures.usual_ns))
    return runs | {"lost_ns": time_ns - usual_ns, "slowness": np.log(time_ns / usual_ns)}


def find_spells(departures: Departures) -> tuple[Columns, Columns]:
    """Each rank's slow windows, and its brief spikes outside them: rank, first, stop (bins), lost_ns and slowness."""
    slowness, scale = _across_gaps(departures), departures.scale
    before, after = np.pad(slowness, ((0, 0), (1, 0)))[:, :-1], np.pad(slowness, ((0, 0), (0, 1)))[:, 1:]
    steady = np.maximum(np.minimum(before, after), np.minimum(np.maximum(before, after), slowness))  # the median
    floor = float(departures.threshold(2 * SUSTAINED_BINS * scale)) / 2
    labels, runs = runs_along_time(steady > floor, _BRIDGED_BINS * scale)
    # A window ends where it falls to half its own depth, so that milder noise beside it does not stretch it.
    depth = np.maximum(steady, 0).ravel()
    count = len(runs["rank"]) + 1
    weight = sums(labels.ravel(), depth, count)
    deepest = sums(labels.ravel(), depth**2, count) / np.maximum(weight, 1e-9)
    np.maximum.at(deepest, labels.ravel(), ndimage.minimum_filter1d(steady, SUSTAINED_BINS * scale, axis=1).ravel())
    half = np.minimum(deepest, 2 * STALL_SLOWNESS) / 2
    slow, cores = labels > 0, runs_along_time((labels > 0) & (steady >= half[labels]), _BRIDGED_BINS * scale)
    windows, in_window = _standing_out(departures, steady, *cores, SHORTEST_WINDOW * scale)
    # What was cut off is a window of its own if it lasts, as when a second disturbance comes during a milder one.
    beside = runs_along_time(slow & (cores[0] == 0), 0)
    milder, in_milder = _standing_out(departures, steady, *beside, _SHORTEST_BESIDE * scale)

    in_window = ndimage.binary_dilation(in_window | in_milder, np.ones((1, 3), bool))
    spiky = (departures.slowness > max(_SIGMAS * departures.sigma, LEAST_SLOWNESS / 2)) & ~in_window
    return concat([windows, milder]), _measure(departures, *runs_along_time(spiky, 0))


def _standing_out(
    departures: Departures, steady: Grid, labels: Grid, runs: Columns, least_bins: int
) -> tuple[Columns, Grid]:
    """The runs that are long and slow enough, and their cells."""
    windows, count = _measure(departures, labels, runs), len(runs["rank"]) + 1
    bins = sums(labels.ravel(), departures.telling.ravel(), count)[1:]
    needed = departures.threshold(windows["stop"] - windows["first"] + 0.5)
    # The median of three keeps one spike from carrying a window of noise.
    sustained = sums(labels.ravel(), steady.ravel(), count)[1:] / (windows["stop"] - windows["first"])
    keep = (bins >= least_bins) & (np.minimum(windows["slowness"], sustained) > needed)
    return take(windows, keep), np.append(False, keep)[labels]


def _across_gaps(departures: Departures) -> Grid:
    """A bin without evidence between two slow ones, as when calls come only now and then, does not end a window."""
    slowness, seen = departures.slowness, departures.telling
    if seen.all():
        return slowness
    place = np.arange(seen.shape[1], dtype=np.int32)
    previous = np.maximum.accumulate(np.where(seen, place, 0), axis=1)
    following = np.minimum.accumulate(np.where(seen, place, place[-1])[:, ::-1], axis=1)[:, ::-1]
    between = np.minimum(np.take_along_axis(slowness, previous, 1), np.take_along_axis(slowness, following, 1))
    return np.where(seen | (following - previous > 4 * SUSTAINED_BINS), slowness, between)
