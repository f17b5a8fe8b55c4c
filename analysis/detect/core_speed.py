"""What the reference loop says of a core's speed, and how much of that the program feels."""

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Array
from ..scores.book_calls import REFERENCE_SCALE
from ..scores.expected import USUAL_QUANTILE, Layer
from .loss import Loss
from .parameters import LEAST_SLOWDOWN
from .terms import Signal, Terms

_COMPARED_NS = 100_000_000  # the shortest time over which the loop and the program are compared
_FEWEST_CHANGES = 12  # of the loop's speed; fewer would leave the coupling to the program's noise
_LEAST_WEIGHT = 500  # us of a slot that a reading stands for; the sums of a sliver are mostly rounding
_SAMPLED_RANKS = 64


def coupling(terms: Terms, ranks: Ints, step_ns: float, skipped: Array | None = None) -> float:
    """The program's slowness per slowness of the loop, from the times at which the loop's speed changed; else 1.

    A program that waits for memory feels a slower core less than the loop, and one that runs by the clock not at all.
    """
    book, calc = terms.accounts, terms.work.get(Layer.CALC)
    if not calc:
        return 1.0
    ranks = ranks[:: -(-len(ranks) // _SAMPLED_RANKS)]
    edges = np.arange(0, book.slots.bins, max(round(max(_COMPARED_NS, 2 * step_ns) / book.slots.width_ns), 1))
    grids = terms.on_core, calc.expected_ns, book["reference"], book["reference_weight"]
    time_ns, expected_ns, total, weight = (np.add.reduceat(grid[ranks].astype(float), edges, axis=1) for grid in grids)
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = np.log(time_ns / expected_ns), total / weight / REFERENCE_SCALE
        program, loop = (values[:, 2:] - values[:, :-2] for values in levels)
    changed = np.isfinite(program) & (np.abs(np.nan_to_num(loop)) > 2 * LEAST_SLOWDOWN)
    if skipped is not None:  # a loss's own edges would prove whatever is asked of them
        inside = np.logical_or.reduceat(skipped, edges)
        changed &= inside[2:] == inside[:-2]
    if changed.sum() < _FEWEST_CHANGES:
        return 1.0
    ratios, weights = program[changed] / loop[changed], loop[changed] ** 2
    order = np.argsort(ratios)
    return float(np.clip(ratios[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)], 0, 1))


def slower_core(terms: Terms, found: list[Loss], step_ns: float) -> Signal | None:
    """Computation's time as the loop predicts it, outside the losses that its own time has shown.

    The loop is steadier than most programs, and also runs in work that never repeats.
    """
    book = terms.accounts
    if "reference" not in book:
        return None
    known = book["reference_weight"] > _LEAST_WEIGHT
    for loss in found:
        known[loss.ranks] &= ~loss.mask
    working_ns = (
        np.maximum(terms.computing - book["handed_over"] - terms.held - terms.asleep - terms.asleep_in_activities, 0)
        * known
    )
    slowness = book["reference"] / np.maximum(book["reference_weight"], 1) / REFERENCE_SCALE
    ordered = np.sort(np.where(known, slowness, np.inf), axis=1)
    usual = np.take_along_axis(ordered, (known.sum(axis=1, keepdims=True) * USUAL_QUANTILE).astype(int), axis=1)
    slowness = np.where(known, slowness - np.where(np.isfinite(usual), usual, 0), 0)
    needed_ns = working_ns * np.exp(
        -np.float32(coupling(terms, np.arange(book.ranks), step_ns)) * np.clip(slowness, -3, 3)
    )
    return Signal("core", Layer.CALC, working_ns, needed_ns, book["nothing"])
