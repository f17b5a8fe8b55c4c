"""From the terms to the losses in them, and to the smallest slowdown that would have been one."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Ints
from ..scores.expected import Layer
from ..segments.category import Category
from .core_speed import slower_core
from .faults import fault_time, felt
from .joining import join, with_rhythm
from .levels import deviance
from .loss import Loss
from .parameters import LEAST_SLOWDOWN, STEADY_OF_RUN, least_loss_ns
from .search import Search
from .steady import behind_peers, remainder
from .terms import Signal, Terms
from .waking import join_wakings

_POWER = 3  # times the bar, which noise then hardly ever pulls a slowdown under
_SLOWDOWNS = np.arange(1, 100) / 100


@dataclass
class Detection:
    losses: list[Loss]
    searches: dict[str, Search]
    least_ns: float

    def sensitivity(self, slots: int, first: int) -> dict[Category, float]:
        """Per category, the mildest slowdown of this many slots that shows in nine of ten windows after `first`."""
        found = {}
        for layer in Layer:
            search = self.searches.get(layer.name.lower())
            if search and layer != Layer.MPI_IO and (mildest := self._mildest(search, slots, first)):
                found[layer.category] = mildest
        return found

    def _mildest(self, search: Search, slots: int, first: int) -> float | None:
        exposure_ns = search.signal.exposure_ns
        rows = np.flatnonzero(exposure_ns.any(axis=1))
        edges = np.arange(first, exposure_ns.shape[1] - slots + 1, slots)
        if not len(edges) or not len(rows):
            return None
        sums = [
            np.add.reduceat(grid[rows, : edges[-1] + slots], edges, axis=1)
            for grid in (exposure_ns, search.weighted(exposure_ns))
        ]
        if not sums[0].any():
            return None
        plain_ns, weighted = (float(np.quantile(values[sums[0] > 0], 0.1)) for values in sums)
        # In a window of fixed length, a slowdown leaves room for less work.
        shows = deviance(weighted, weighted * (1 - _SLOWDOWNS), 1) > _POWER * search.bar
        shows &= (plain_ns * _SLOWDOWNS > 1.5 * self.least_ns) & (_SLOWDOWNS >= 1.5 * LEAST_SLOWDOWN)
        return float(_SLOWDOWNS[shows][0]) if shows.any() else None


def detect(terms: Terms, host_index: Ints, step_ns: float) -> Detection:
    slots = terms.accounts.slots
    detection = Detection([], {}, least_loss_ns(slots))

    def search(signal: Signal) -> list[Loss]:
        detection.searches[signal.name] = Search(signal, detection.least_ns)
        peers = terms.accounts.tables.get("peers") if signal.layer == Layer.COMM else None
        return join(detection.searches[signal.name].run(host_index), slots.width_ns, host_index, peers)

    for signal in terms.signals():
        detection.losses += search(signal)
        if signal.measured:
            # A main thread that sleeps while its workers run is how a threaded program goes.
            excused_ns = terms.covered(signal.value_ns, terms.accounts["worker_cpu"]) if signal.name == "asleep" else 0
            steady = remainder(signal, STEADY_OF_RUN * slots.duration_ns, excused_ns)
            detection.losses += [with_rhythm(steady, slots.width_ns)] if steady else []
        elif signal.name != "work":
            vouched, bar = int(signal.layer == Layer.ACCL_CALC), detection.searches[signal.name].bar
            loops = terms.reference(slice(None), axis=1) if signal.layer == Layer.CALC else None
            detection.losses += filter(None, [behind_peers(signal, terms.work[signal.layer], vouched, bar, loops)])
    detection.losses = join_wakings(detection.losses)
    # After a pause the loop runs cold, and says little about the core.
    shown = [loss for loss in detection.losses if loss.signal.layer == Layer.CALC and not loss.steady]
    if core := slower_core(terms, shown, step_ns):  # its time is an estimate, so it must be twice as large
        detection.losses += [loss for loss in search(core) if loss.mean_ns > least_loss_ns(slots, 2)]
    if "calc" in detection.searches and (faults := fault_time(terms, shown)):
        detection.losses += filter(None, [felt(loss, detection.searches["calc"].signal) for loss in search(faults)])
    return detection
