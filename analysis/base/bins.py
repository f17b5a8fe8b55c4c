"""The two time axes: the bins of the heatmaps, and the slots in which slowdowns are searched for."""

from dataclasses import dataclass
from typing import Any

from ...errors import GvarpError
from ...native import ffi

MAX_BINS = 1_000_000
MAX_CELLS = 64_000_000


def most_bins(ranks: int) -> int:
    return min(MAX_BINS, MAX_CELLS // ranks)


MS = 1_000_000
USUAL_BIN_NS = 100 * MS
_FINEST_SLOT_NS = USUAL_BIN_NS // 32
# These bound the memory, whatever the run's length: every rank has some sums in every slot and bin.
_SLOT_CELLS, _FEWEST_SLOTS, _MOST_SLOTS = 2_000_000, 128, 4096
_USUAL_BIN_CELLS = 1 << 17


def most_slots(ranks: int) -> int:
    return min(max(_SLOT_CELLS // ranks, _FEWEST_SLOTS), _MOST_SLOTS)


def slot_width_ns(duration_ns: int, ranks: int) -> int:
    """Widths double, so that the sums of a run that goes on can be merged in pairs."""
    return _FINEST_SLOT_NS << (max(duration_ns - 1, 0) // (_FINEST_SLOT_NS * most_slots(ranks))).bit_length()


def bin_width_ns(duration_ns: int, ranks: int) -> int:
    """Where the user names none: the usual one if that fits, and else a slot's."""
    fits = duration_ns <= USUAL_BIN_NS * max(most_slots(ranks), _USUAL_BIN_CELLS // ranks)
    return USUAL_BIN_NS if fits else slot_width_ns(duration_ns, ranks)


@dataclass(frozen=True)
class Axis:
    start_ns: int
    end_ns: int
    width_ns: int

    @property
    def resolution_ms(self) -> int:
        return self.width_ns // MS

    @property
    def native(self) -> Any:
        return ffi.new("struct axis *", (self.start_ns, self.width_ns, self.bins))

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def bins(self) -> int:
        return max(1, -(-self.duration_ns // self.width_ns))

    def check_size(self, ranks: int) -> None:
        most = most_bins(ranks)
        if self.bins > most:
            needed_ms = -(-self.duration_ns // (most * MS))
            raise GvarpError(
                f"{ranks:,} ranks by {self.bins:,} bins is past the limit of {MAX_BINS:,} bins and "
                f"{MAX_CELLS:,} cells. Use --resolution {needed_ms} or more, or leave it out."
            )
