"""The time axis of the heatmaps, and how an interval is spread over its bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...errors import GvarpError
from ...native import call, ffi, lib
from ...trace.columns import Ints
from .tables import Array, Floats, hash_slots

MAX_BINS = 1_000_000
MAX_CELLS = 64_000_000


def most_bins(ranks: int) -> int:
    return min(MAX_BINS, MAX_CELLS // ranks)


class Spread(NamedTuple):
    """Cells, sorted by label and bin."""

    label: Ints
    bin: Ints
    sums: Floats  # amounts by cells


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

    def spread(self, labels: Array, start_ns: Ints, end_ns: Ints, amounts: Sequence[Array | int]) -> Spread:
        """Divides each interval's amounts among the bins that it covers, and sums them by label and bin."""
        axis = ffi.new("struct axis *", (self.start_ns, self.width_ns, self.bins))
        intervals = {"label": labels, "start_ns": start_ns, "end_ns": end_ns}
        columns = np.empty((len(amounts), len(labels)))
        for column, values in zip(columns, amounts, strict=True):
            column[:] = values
        cells, room = -1, len(labels) // 32 + 256
        while cells < 0:
            room *= 4
            keys, sums = np.empty(room, np.int64), np.zeros((room, len(amounts)))
            cells = call(lib.gv_spread, axis, intervals, columns, len(amounts), hash_slots(room), room, keys, sums)
        order = np.argsort(keys[:cells], kind="stable")
        return Spread(*np.divmod(keys[order], self.bins), sums[order].T)
