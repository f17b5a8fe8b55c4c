"""Finds the stretches of one series whose level is above its usual one."""

from typing import NamedTuple

import numpy as np

from ...native import call, lib
from ..base.tables import Array, Floats, Grid
from ..scores.expected import USUAL_QUANTILE
from .parameters import ALIKE, FALSE_ALARMS, LEAST_SHARE, LEAST_SLOWDOWN, MOST, NOISE_QUANTILE

_NORMAL_AT_QUANTILE = 1.645  # of the absolute value, at NOISE_QUANTILE
_FEWEST_CHANGES = 24  # with fewer, the quantile is one of the largest two, which a single slowdown supplies
_NOISE_ROWS = 256
_TREND_PARTS, _TREND_POWERS = 48, (1, 1.3, 2)  # a speed that falls evenly makes the time rise ever faster
_BACKGROUND = 0.001  # stands in for a level of zero, which nothing could be compared with


def bar_for(looks: int) -> float:
    """The deviance that noise passes in FALSE_ALARMS of all runs, if it is tried in this many places."""
    return 2 * float(np.log(looks / FALSE_ALARMS))


def dispersion_ns(value_ns: Grid, exposure_ns: Grid) -> float:
    """The variance of a window's sum per ns in it, at the length of window where that is largest.

    A real machine's speed wanders, so long windows scatter far more than single segments would suggest.
    """
    rows = slice(None, None, -(-len(value_ns) // _NOISE_ROWS))
    value, exposure, largest = value_ns[rows].astype(float), exposure_ns[rows].astype(float), 0.0
    while value.shape[1] >= 4:
        a, b, x, y = value[:, 1:], value[:, :-1], exposure[:, 1:], exposure[:, :-1]
        known = (a > 0) & (b > 0) & (x > 0) & (y > 0)
        if a.shape[1] < 2 * _FEWEST_CHANGES:  # a deep slowdown's edges would reach the quantile, and hide it
            known &= (a * y < ALIKE * b * x) & (b * x < ALIKE * a * y)
        changes = np.divide(a * y - b * x, np.sqrt((a + b) * x * y), np.zeros_like(a), where=known)
        if changes.shape[1] < _FEWEST_CHANGES and len(changes) > 2:  # a slowdown of the whole job would be all of them
            changes -= np.median(changes, axis=0) * known
        counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
        squares = (changes - changes.sum(axis=1, keepdims=True) / counts) ** 2 * known  # a trend is no noise
        by_row = (squares / counts).sum(axis=1)
        if known.any():  # nor is what makes a few ranks far more restless than the others
            known &= (by_row <= ALIKE**2 * np.quantile(by_row[known.any(axis=1)], 0.5, method="lower"))[:, None]
        if np.count_nonzero(known) >= _FEWEST_CHANGES:
            largest = max(largest, float(np.quantile(squares[known], NOISE_QUANTILE)) / _NORMAL_AT_QUANTILE**2)
        even = value.shape[1] // 2 * 2
        value, exposure = (grid[:, :even:2] + grid[:, 1:even:2] for grid in (value, exposure))
    return largest


def partition(value: Grid, exposure: Grid, bar: float) -> Array:
    """Per row, where its stretches of constant level begin and end. Both grids are in units of their dispersion."""
    rows, slots = value.shape
    cuts = np.zeros((rows, slots + 1), bool)
    call(lib.gv_partition, value, exposure, rows, slots, bar, cuts, np.empty(2 * slots + 2))
    return cuts


def deviance(value: Array | float, exposure: Array | float, level: Array | float) -> Array:
    """How surprising this much is, at that level."""
    expected = np.maximum(exposure * level, 1e-12)
    return 2 * (value * np.log(np.maximum(value, 1e-12) / expected) - value + expected)


class Episode(NamedTuple):
    first: int
    stop: int
    base: float  # the level around it
    levels: Floats  # fitted, by slot
    trend: bool = False


class Series:
    """One row, in units of its dispersion, and the pieces that `partition` cut it into."""

    def __init__(self, value: Array, exposure: Array, cuts: Array, bar: float, measured: bool) -> None:
        self.value, self.exposure, self.bar, self.measured = value, exposure, bar, measured
        self._edges = np.flatnonzero(cuts)
        self._value, self._exposure = (np.add.reduceat(row, self._edges[:-1], dtype=float) for row in (value, exposure))
        self._level = self._value / np.maximum(self._exposure, 1e-12)

    def episodes(self, trends: bool = True) -> list[Episode]:
        """An episode that lies within another comes before it."""
        trend = self._trend() if trends and not self.measured and len(self._level) > 2 else None
        return self._in_trend(trend) if trend else self._above(np.arange(len(self._level)), None)

    def _usual(self, pieces: Array) -> float:
        """The low quantile of these pieces' levels, pooled with those that do not differ from it."""
        level, exposure = self._level[pieces], self._exposure[pieces]
        order = np.argsort(level)
        low = level[order][
            np.searchsorted(np.cumsum(exposure[order]), exposure.sum() * USUAL_QUANTILE / (2 if self.measured else 1))
        ]
        alike = np.abs(level - low) <= self._least_step(low)
        return float(self._value[pieces][alike].sum() / max(exposure[alike].sum(), 1e-12))

    def _least_step(self, base: float) -> float:
        return max(LEAST_SHARE, base / 2) if self.measured else LEAST_SLOWDOWN * base

    def _above(self, pieces: Array, outer: float | None) -> list[Episode]:
        """Within an episode over the level `outer`, only what is several times as deep is one of its own."""
        base = self._usual(pieces)
        step = max(self._least_step(base), 0 if outer is None else (ALIKE - 1) * (base - outer))
        high = self._level[pieces] > base + step
        found: list[Episode] = []
        rest = self._exposure[pieces][~high].sum()
        for run in (part for whole in self._runs(pieces, high) for part in self._without_tails(whole, base, step)):
            levels = np.repeat(self._level[run], np.diff(self._edges)[run])
            first, stop = int(self._edges[run[0]]), int(self._edges[run[-1] + 1])
            episode = Episode(first, stop, base, levels)
            if not self._stands_out(episode, rest):
                continue
            inner = self._above(run, base) if outer is None and len(run) > 1 and high[run - pieces[0]].all() else []
            for each in inner:
                levels[each.first - first : each.stop - first] = each.base
            if inner and not self._stands_out(episode, rest):  # noise beside a deep episode is no episode
                found += [each._replace(base=base) for each in inner]
            else:
                found += [*inner, self._trimmed(episode)]
        return found

    def _stands_out(self, episode: Episode, rest: float) -> bool:
        exposure = self.exposure[episode.first : episode.stop]
        total = float(exposure.sum(dtype=float))
        surprise = deviance(float(exposure @ episode.levels), total, max(episode.base, _BACKGROUND))
        # The usual level is itself known only as well as the rest of the series tells.
        return bool(surprise * (1 if self.measured else rest / (rest + total)) >= self.bar)

    def _runs(self, pieces: Array, high: Array) -> list[Array]:
        """Neighbouring high pieces, with the pauses that are brief beside what they separate."""
        begins = np.flatnonzero(high & ~np.append(False, high[:-1]))
        ends = np.flatnonzero(high & ~np.append(high[1:], False)) + 1
        runs: list[list[int]] = []
        for begin, end in zip((begins + pieces[0]).tolist(), (ends + pieces[0]).tolist(), strict=True):
            before, pause, after = np.diff(self._edges[[*runs[-1], begin, end]]) if runs else (0, 1, 0)
            if pause <= min(before, after, (before + after) / (2 * ALIKE)):
                runs[-1][1] = end
            else:
                runs.append([begin, end])
        return [np.arange(*run) for run in runs]

    def _without_tails(self, run: Array, base: float, step: float) -> list[Array]:
        """What comes in bursts has no inner episodes. Its far shallower ends are set apart from it here."""
        rise = self._level[run] - base
        if (rise > step).all():
            return [run]
        deep = np.flatnonzero(ALIKE**2 * rise >= np.median(rise[rise > step]))
        parts = np.split(run, [deep[0], deep[-1] + 1])
        highs = [part[self._level[part] > base + step] for part in parts]
        return [np.arange(high[0], high[-1] + 1) for high in highs if len(high)]

    def _trimmed(self, episode: Episode) -> Episode:
        """Slots without evidence belong to neither side."""
        seen = np.flatnonzero(self.exposure[episode.first : episode.stop] > 0)
        low, high = int(seen[0]), int(seen[-1]) + 1
        return episode._replace(first=episode.first + low, stop=episode.first + high, levels=episode.levels[low:high])

    def _trend(self) -> Episode | None:
        """A level that rises from some point to the end, if that fits far better than any one window does."""
        place = (np.cumsum(self.exposure, dtype=float) - self.exposure / 2) / self.exposure.sum()
        part = np.minimum(place * _TREND_PARTS, _TREND_PARTS - 1).astype(int)
        weight = np.bincount(part, self.exposure, _TREND_PARTS)
        level = np.bincount(part, self.value, _TREND_PARTS) / np.maximum(weight, 1e-12)
        middles, starts = (
            (np.arange(_TREND_PARTS) + 0.5) / _TREND_PARTS,
            np.arange(int(_TREND_PARTS * MOST)) / _TREND_PARTS,
        )
        first, stop = np.triu_indices(_TREND_PARTS + 1, 1)
        windows = (np.arange(_TREND_PARTS) >= first[:, None]) & (np.arange(_TREND_PARTS) < stop[:, None])
        start, power = (grid.ravel() for grid in np.meshgrid(starts, _TREND_POWERS))
        index, base, slope, error = _best_fit(np.maximum(middles - start[:, None], 0) ** power[:, None], level, weight)
        rise = slope * (1 - start[index]) ** power[index]
        if base <= 0 or rise < 2 * LEAST_SLOWDOWN * base or 2 * error > _best_fit(windows, level, weight)[3]:
            return None
        begin = int(np.searchsorted(place, start[index]))
        return self._trimmed(
            Episode(
                begin,
                len(place),
                base,
                base + slope * np.maximum(place[begin:] - start[index], 0) ** power[index],
                True,
            )
        )

    def _in_trend(self, trend: Episode) -> list[Episode]:
        """The trend, after what rises above it by a good part of its own height."""
        fitted = np.full(len(self.value), trend.base)
        fitted[trend.first : trend.stop] = trend.levels
        exposure = self.exposure * fitted
        cuts = partition(self.value[None], exposure[None], self.bar)[0]
        found = Series(self.value, exposure, cuts, self.bar, False).episodes(trends=False)
        height = trend.levels[-1] - trend.base
        deep = [e for e in found if ALIKE * (e.levels.mean() - e.base) * fitted[e.first] > height]
        scaled = [
            e._replace(base=e.base * fitted[e.first : e.stop].mean(), levels=e.levels * fitted[e.first : e.stop].mean())
            for e in deep
        ]
        return [*scaled, trend]


def _best_fit(shapes: Array, level: Floats, weight: Array) -> tuple[int, float, float, float]:
    """Of the least-squares fits of a constant plus one shape: the best one's row, constant, factor and error."""
    share = weight / weight.sum()
    mean, centres = share @ level, shapes @ share
    covariance, variance = shapes @ (share * (level - mean)), (shapes * shapes) @ share - centres**2
    factors = covariance / np.maximum(variance, 1e-12) * (variance > 1e-9)
    best = int(np.argmax(factors * covariance))
    error = share @ (level - mean) ** 2 - factors[best] * covariance[best]
    return best, float(mean - factors[best] * centres[best]), float(factors[best]), float(error)
