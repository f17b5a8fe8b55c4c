"""The slower computation that comes with a pause, on the paused ranks and on those that waited for them."""

import numpy as np

from ..detect.loss import Loss, Patch
from ..detect.parameters import ALIKE
from ..detect.search import Search


def aftermath(loss: Loss, search: Search) -> Loss | None:
    """Caches go cold and clocks change. That is too little to stand out, but its window is known, so each rank's pace
    in it is compared with that on either side. What is found is taken out of the signal, so it counts only once."""
    calc, (first, stop) = search.signal, loss.window
    around = np.r_[max(first - loss.slots, 0) : first, stop : min(stop + loss.slots, calc.value_ns.shape[1])]
    time_ns, expected_ns = (grid[:, around].sum(axis=1, dtype=float) for grid in (calc.value_ns, calc.exposure_ns))
    inside_ns = calc.value_ns[:, first:stop]
    total_ns = inside_ns.sum(axis=1, dtype=float)
    extra_ns = total_ns - calc.exposure_ns[:, first:stop].sum(axis=1) * time_ns / np.maximum(expected_ns, 1)
    # The other ranks' common part is taken, as their differences are the noise that the job has at any time.
    others = np.setdiff1d(np.flatnonzero(expected_ns), loss.ranks)
    extra_ns[others] = extra_ns[others].mean() if len(others) else 0
    most_ns = loss.by_rank_ns.max() / ALIKE
    # The noisier the run, the less of the difference is believed.
    noise_ns2 = (
        2 * search.dispersion_ns * total_ns / np.where(np.isin(np.arange(len(total_ns)), others), len(others), 1)
    )
    extra_ns *= most_ns**2 / (most_ns**2 + 4 * noise_ns2 + 1)
    share = np.clip(extra_ns, -most_ns, most_ns) * (expected_ns > 0) / np.maximum(total_ns, 1)
    lost_ns = inside_ns * np.clip(share, -0.5, 0.5)[:, None].astype(np.float32)
    inside_ns -= lost_ns
    return Loss(calc, [Patch(np.arange(len(lost_ns)), first, lost_ns)]) if share.any() else None
