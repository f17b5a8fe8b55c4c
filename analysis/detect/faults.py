"""Slow computation that its own noise hides, but whose window the page faults show."""

import numpy as np

from ..scores.expected import Layer
from .loss import Loss, Patch
from .terms import Signal, Terms

FAULT_NS = 2000  # a minor fault takes 0.5 us on bare metal, and up to 3 under a hypervisor


def fault_time(terms: Terms, found: list[Loss]) -> Signal | None:
    """The time that page faults are taken to cost, outside the losses that are known."""
    if "minor_faults" not in terms.accounts:
        return None
    unknown = np.ones(terms.on_core.shape, bool)
    for loss in found:
        unknown[loss.ranks] &= ~loss.mask
    scored_ns = terms.on_core * unknown
    time_ns = np.minimum(terms.accounts["minor_faults"] * FAULT_NS, scored_ns)
    return Signal("faults", Layer.CALC, time_ns, scored_ns)


def felt(faults: Loss, calc: Signal) -> Loss | None:
    """What computation lost in that window, if it is at least the faults' time. It is taken out of `calc`."""
    patches = []
    for ranks, first, lost_ns in faults.patches:
        cells, outside = (ranks, slice(first, first + lost_ns.shape[1])), ~faults.times_mask
        usual = calc.value_ns[ranks][:, outside].sum() / max(calc.exposure_ns[ranks][:, outside].sum(), 1)
        share = 1 - usual * calc.exposure_ns[cells].sum() / max(calc.value_ns[cells].sum(), 1)
        patches.append(Patch(ranks, first, calc.value_ns[cells] * np.float32(max(share, 0))))
    loss = Loss(calc, patches, faults.pattern, faults.times)
    if loss.total_ns < faults.total_ns:
        return None
    for patch in patches:
        calc.value_ns[patch.cells] -= patch.lost_ns
    return loss
