"""Searches one signal: the whole job first, then each host, then each rank, each in what the last left over."""

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Array, Floats, Grid
from .levels import Episode, Series, bar_for, deviance, dispersion_ns, partition
from .loss import Loss, Patch, Pattern
from .parameters import ALIKE, MOST
from .terms import Signal

_LARGE_JOB = 64
_SIGNALS = 4  # that noise could raise an alarm in


class Search:
    def __init__(self, signal: Signal, least_ns: float) -> None:
        self.signal = signal
        self.bar = bar_for(signal.value_ns.size * _SIGNALS)
        if signal.variance_ns2 is None:
            # What is measured needs no proof. The bar only keeps a fault's bursts together, and passes the least loss.
            self.dispersion_ns = 2 * least_ns / self.bar
            self._weight: Grid = np.broadcast_to(np.float32(1 / self.dispersion_ns), signal.value_ns.shape)
        else:
            self.dispersion_ns = max(dispersion_ns(signal.value_ns, signal.exposure_ns), 1)
            self._weight = 1 / np.maximum(signal.variance_ns2 / np.maximum(signal.exposure_ns, 1), self.dispersion_ns)

    def run(self, host_index: Ints) -> list[Loss]:
        """Takes what it finds out of the signal."""
        active = np.flatnonzero(self.signal.exposure_ns.any(axis=1))
        order = active[np.argsort(host_index[active], kind="stable")]
        hosts = np.split(order, np.flatnonzero(np.diff(host_index[order])) + 1)
        # What is measured shows on each rank by itself. Only a large job is searched as a whole, to save time.
        found = self._among([active]) if len(active) > (_LARGE_JOB if self.signal.measured else 1) else []
        if not self.signal.measured:
            found += self._among([ranks for ranks in hosts if 1 < len(ranks) < len(active)])
        return found + self._among(list(active[:, None]))

    def weighted(self, grid: Grid) -> Grid:
        return grid * self._weight

    def _among(self, groups: list[Ints]) -> list[Loss]:
        if not groups:
            return []
        signal, sizes = self.signal, np.array([len(ranks) for ranks in groups])
        value, exposure = (
            self.weighted(grid)[np.concatenate(groups)] for grid in (signal.value_ns, signal.exposure_ns)
        )
        if sizes.max() > 1:
            value, exposure = (np.add.reduceat(grid, np.cumsum(sizes) - sizes) for grid in (value, exposure))
            # Ranks share much of their noise, so their sum is seldom as steady as that of independent ones.
            scale = sizes[:, None] if signal.measured else max(dispersion_ns(value, exposure), 1)
            value, exposure = value / scale, exposure / scale
        cuts, found = partition(value, exposure, self.bar), []
        for row in np.flatnonzero(cuts.sum(axis=1) > 2):
            episodes = Series(value[row], exposure[row], cuts[row], self.bar, signal.measured).episodes()
            quiet = np.ones(value.shape[1], bool)
            for episode in episodes:
                quiet[episode.first : episode.stop] = False
            for episode in episodes:
                shared = (
                    self._shared(groups[row], episode, quiet)
                    if sizes[row] > 1
                    else (groups[row], np.ones(1), np.ones(1))
                )
                if shared:
                    found.append(self._take(episode, *shared))
        return found

    def _levels(self, ranks: Ints, slots: Array | slice) -> tuple[Floats, Floats]:
        """Each rank's level in these slots, which is nan without evidence, and its exposure."""
        weight = self._weight[ranks][:, slots] if isinstance(slots, np.ndarray) else self._weight[ranks, slots]
        value, exposure = (
            ((grid[ranks][:, slots] if isinstance(slots, np.ndarray) else grid[ranks, slots]) * weight).sum(
                axis=1, dtype=float
            )
            for grid in (self.signal.value_ns, self.signal.exposure_ns)
        )
        return value / np.where(exposure > 0, exposure, np.nan), exposure

    def _shared(self, ranks: Ints, episode: Episode, quiet: Array) -> tuple[Ints, Floats, Floats] | None:
        """If most of a group's ranks have its episode: those, with their base and depth as factors of the group's."""
        first, stop = episode.first, episode.stop
        inside, exposure = self._levels(ranks, slice(first, stop))
        flank = (stop - first + 1) // 2
        around = np.fmax(
            *(self._levels(ranks, side)[0] for side in (slice(max(first - flank, 0), first), slice(stop, stop + flank)))
        )
        if episode.trend:
            around = self._levels(ranks, slice(0, first + flank // 2))[0]
        seen, base = ~np.isnan(inside), np.nan_to_num(around, nan=episode.base)
        if not seen.any():
            return None
        rise = inside - base
        typical = float(np.median(rise[seen]))
        depth = float(episode.levels.mean()) - episode.base
        # A rank is left out only if it clearly lacks the slowdown, and not if its noise may hide it.
        lacks = (ALIKE * rise < typical) & (
            self.signal.measured | (deviance(inside * exposure, exposure, base + typical) > self.bar / 2)
        )
        members = seen & ~lacks
        if (
            2 * typical < depth
            or members.sum() < max(MOST * len(ranks), 2)
            or np.quantile(rise[seen], 1 - MOST) * ALIKE < typical
        ):
            return None
        usual = (
            np.fmin(self._levels(ranks, quiet)[0], base) if self.signal.measured else np.full(len(ranks), episode.base)
        )
        if not self.signal.measured and not episode.trend:
            usual = np.where(
                np.abs(base - episode.base) * ALIKE > depth, np.fmin(base, self._levels(ranks, quiet)[0]), usual
            )
        own = np.clip(inside - usual, 0, None)
        own = np.where(own > ALIKE * typical, typical, own)
        return ranks[members], (usual / max(episode.base, 1e-9))[members], (own / depth)[members]

    def _take(self, episode: Episode, ranks: Ints, bases: Floats, depths: Floats) -> Loss:
        signal, cells = self.signal, (ranks, slice(episode.first, episode.stop))
        base, rise = episode.base * bases[:, None], (episode.levels - episode.base) * depths[:, None]
        share = np.clip(rise / np.maximum(base + rise, 1e-9), -1, 1).astype(np.float32)
        lost_ns = signal.value_ns[cells] * share
        signal.value_ns[cells] -= lost_ns
        if signal.harm_ns is not None:
            lost_ns = signal.harm_ns[cells] * share
            signal.harm_ns[cells] -= lost_ns
        return Loss(signal, [Patch(ranks, episode.first, lost_ns)], Pattern.TREND if episode.trend else Pattern.WINDOW)
