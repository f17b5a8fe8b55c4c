"""A loss: time that some ranks lost to one term, before anything is said about its cause."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Floats, Grid
from .terms import Signal


class Pattern(Enum):
    WINDOW = "window"
    THROUGHOUT = "throughout"
    STALL = "stall"
    PERIODIC = "periodic"
    TREND = "trend"


class Patch(NamedTuple):
    """The time lost in a rectangle of the ledger."""

    ranks: Ints
    first: int
    lost_ns: Grid

    @property
    def stop(self) -> int:
        return self.first + self.lost_ns.shape[1]

    @property
    def cells(self) -> tuple[Ints, slice]:
        return self.ranks, slice(self.first, self.stop)

    def within(self, first: int, stop: int) -> "Patch | None":
        first, stop = max(first, self.first), min(stop, self.stop)
        return (
            Patch(self.ranks, first, self.lost_ns[:, first - self.first : stop - self.first]) if first < stop else None
        )


@dataclass(eq=False)
class Loss:
    signal: Signal
    patches: list[Patch]
    pattern: Pattern = Pattern.WINDOW
    times: int = 1  # how often it came
    steady: bool = False  # it is the ranks' usual state, so only other ranks can be compared with it

    @cached_property
    def ranks(self) -> Ints:
        return np.unique(np.concatenate([patch.ranks for patch in self.patches]))

    @cached_property
    def by_rank_ns(self) -> Floats:
        lost_ns = np.zeros(len(self.ranks))
        for patch in self.patches:
            lost_ns[np.searchsorted(self.ranks, patch.ranks)] += patch.lost_ns.sum(axis=1, dtype=float)
        return lost_ns

    @property
    def total_ns(self) -> float:
        return float(self.by_rank_ns.sum())

    @property
    def mean_ns(self) -> float:
        return self.total_ns / len(self.ranks)

    @cached_property
    def window(self) -> tuple[int, int]:
        """The first slot and the one after the last. Where ranks differ, those that lost the most decide."""
        firsts, stops = np.array([(patch.first, patch.stop) for patch in self.patches]).T
        if self.times > 1 or len(firsts) == 1:
            return int(firsts.min()), int(stops.max())
        weights = np.array([max(float(patch.lost_ns.sum()), 1) for patch in self.patches])
        first, stop = (
            order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 3)]
            for order in (np.argsort(firsts), np.argsort(-stops))
        )
        return int(firsts[first]), int(stops[stop])

    @property
    def in_turn(self) -> bool:
        """Whether it went from rank to rank."""
        return self.times > 1 and self.mask.sum(axis=0).max() * 2 <= len(self.ranks)

    @property
    def slots(self) -> int:
        return max(self.window[1] - self.window[0], 1)

    @cached_property
    def mask(self) -> np.ndarray:
        """Its ranks by all slots: where it lay."""
        mask = np.zeros((len(self.ranks), self.signal.value_ns.shape[1]), bool)
        for patch in self.patches:
            mask[np.searchsorted(self.ranks, patch.ranks), patch.first : patch.stop] = True
        return mask

    @property
    def times_mask(self) -> np.ndarray:
        """The slots in which it lay on any rank."""
        return np.asarray(self.mask.any(axis=0))

    def inside(self, grid: Grid) -> float:
        return float(grid[self.ranks][self.mask].sum(dtype=float))

    def over_time_ns(self) -> Floats:
        lost_ns = np.zeros(self.signal.value_ns.shape[1])
        for patch in self.patches:
            lost_ns[patch.first : patch.stop] += patch.lost_ns.sum(axis=0)
        return lost_ns


def shared_slots(one: Loss, other: Loss) -> int:
    return max(min(one.window[1], other.window[1]) - max(one.window[0], other.window[0]), 0)
