"""The time axis of the heatmaps, and how an interval is spread over its bins."""

from dataclasses import dataclass

import numpy as np

from ..errors import GvarpError
from ..trace.columns import Ints
from .tables import Array, Floats, places_within

MAX_BINS = 1_000_000
MAX_CELLS = 64_000_000


def most_bins(ranks: int) -> int:
    return min(MAX_BINS, MAX_CELLS // ranks)


@dataclass(frozen=True)
class Axis:
    start_ns: int
    end_ns: int
    resolution_ms: int

    @property
    def width_ns(self) -> int:
        return self.resolution_ms * 1_000_000

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def bins(self) -> int:
        return max(1, -(-self.duration_ns // self.width_ns))

    def check_size(self, ranks: int) -> None:
        most = most_bins(ranks)
        if self.bins > most:
            needed_ms = -(-self.duration_ns // (most * 1_000_000))
            raise GvarpError(
                f"{ranks:,} ranks by {self.bins:,} bins is past the limit of {MAX_BINS:,} bins and "
                f"{MAX_CELLS:,} cells. Use --resolution {needed_ms} or more."
            )

    def bin_of(self, times_ns: Ints) -> Ints:
        return np.clip((times_ns - self.start_ns) // self.width_ns, 0, self.bins - 1)


class Spread:
    """Intervals cut at the bin edges: first a piece for every interval, then the further pieces of the long ones."""

    def __init__(self, axis: Axis, start_ns: Ints, end_ns: Ints) -> None:
        first = axis.bin_of(start_ns)
        further = axis.bin_of(end_ns - 1) - first
        self._long = np.flatnonzero(further > 0)
        further, start_ns, end_ns = further[self._long], start_ns[self._long], end_ns[self._long]
        edge_ns = axis.start_ns + (first[self._long] + 1) * axis.width_ns
        self._first_share = (edge_ns - start_ns) / (end_ns - start_ns)
        owner, step = np.repeat(np.arange(len(further)), further), places_within(further)
        self._rows = self._long[owner]
        left_ns = end_ns[owner] - edge_ns[owner] - step * axis.width_ns
        self._share = np.minimum(left_ns, axis.width_ns) / (end_ns - start_ns)[owner]
        self.bin = np.concatenate((first, first[self._rows] + step + 1))

    def repeat(self, labels: Array) -> Array:
        return np.concatenate((labels, labels[self._rows]))

    def divide(self, amounts: Array) -> Floats:
        pieces = np.concatenate((amounts, amounts[self._rows] * self._share), dtype=np.float64)
        pieces[self._long] *= self._first_share
        return pieces
