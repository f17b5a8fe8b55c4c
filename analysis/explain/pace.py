"""Why computation took longer on its core: a slower core, memory, or more work."""

import re

import numpy as np

from ..base.tables import Grid
from ..detect.core_speed import coupling
from ..detect.faults import FAULT_NS
from ..detect.loss import Loss, Pattern
from ..detect.parameters import ALIKE, EXPLAINS, LEAST_SLOWDOWN, MOST
from ..scores.expected import Layer
from .finding import Cause
from .run import Run
from .words import percent, pronouns, size

_MISS_NS = 80  # one access to DRAM
_MISSES = re.compile(r"PAPI_(L3_\w+M|TLB_\w+)$|MISS", re.IGNORECASE)
_SAMPLED_RANKS = 64
# The loop does not see a neighbour's traffic in the caches and memory, which slows real programs by up to this much.
_UNSEEN = 0.2


class Comparison:
    """A loss beside its ranks' undisturbed times, or beside the other ranks if it is steady."""

    def __init__(self, run: Run, loss: Loss) -> None:
        self._run, self._loss = run, loss
        on_core_ns = run.terms.on_core
        others = np.setdiff1d(np.flatnonzero(on_core_ns.any(axis=1)), loss.ranks) if loss.steady else loss.ranks
        self.rows = others[:: -(-len(others) // _SAMPLED_RANKS) or 1]
        # The search took every loss out of the signal, so it is unchanged just where there was none.
        self.quiet = loss.signal.value_ns[self.rows] >= (1 - LEAST_SLOWDOWN) * on_core_ns[self.rows]
        self.time_ns = max(loss.inside(on_core_ns), 1)
        self.slowness = loss.total_ns / max(self.time_ns - loss.total_ns, 1)

    def usual(self, grid: Grid) -> float:
        return float((grid[self.rows] * self.quiet).sum(dtype=float))

    def rates(self, term: str, per: Grid) -> tuple[float, float]:
        """Inside the loss and otherwise; nan where unknown."""
        grid = self._run.book[term]
        return self._loss.inside(grid) / (self._loss.inside(per) or np.nan), self.usual(grid) / (
            self.usual(per) or np.nan
        )

    def extra(self, term: str, per: Grid) -> float:
        inside, usual = self.rates(term, per)
        return float(np.nan_to_num((inside - usual) * self._loss.inside(per)))

    def core_slowness(self) -> float:
        """The logarithm of how much longer the reference loop took; nan if that is not known."""
        run, loss = self._run, self._loss
        if loss.steady:
            usual = (
                np.nanmedian(run.terms.reference(self.rows, self.quiet, axis=1))
                if self.usual(run.book["reference"])
                else np.nan
            )
            return float(run.terms.reference(loss.ranks, loss.mask) - usual)
        mask = loss.mask[np.searchsorted(loss.ranks, self.rows)]
        changes = run.terms.reference(self.rows, mask, axis=1) - run.terms.reference(self.rows, self.quiet, axis=1)
        return float(np.nanmean(changes)) if not np.isnan(changes).all() else np.nan


def on_core(run: Run, loss: Loss, proven: float) -> Cause:
    """`proven` is the share of the loss in work that counters or the program vouch for."""
    seen, it, book = Comparison(run, loss), pronouns(loss), run.book
    counted = proven > 0.5 and bool(run.metrics)
    total_ns, slowness = max(loss.total_ns, 1), float(np.log1p(seen.slowness))
    shares, texts = {"cpu_slow": 0.0, "memory": 0.0}, {}

    core = seen.core_slowness()
    if core > LEAST_SLOWDOWN / 2:
        shares["cpu_slow"] = float(
            np.expm1(coupling(run.terms, loss.ranks, run.step_ns, loss.times_mask) * core) / np.expm1(slowness)
        )
        texts["cpu_slow"] = (
            f"A fixed loop on {it['its']} core{it['s']} ran at {percent(np.exp(-core))} of its usual speed."
        )
    ghz, usual_ghz = seen.rates("PAPI_TOT_CYC", np.maximum(book["counted"] - run.terms.held - run.terms.asleep, 0))
    if ghz < (1 - LEAST_SLOWDOWN) * usual_ghz:
        shares["cpu_slow"] = max(shares["cpu_slow"], (usual_ghz / ghz - 1) / seen.slowness)
        texts["cpu_slow"] = f"The clock ran at {ghz:.2f} GHz in place of {usual_ghz:.2f}."

    # More work that allocates has more faults too, so without counters they are compared per time and not per work.
    faults = seen.extra(
        "minor_faults", book["PAPI_TOT_INS"] if counted and "PAPI_TOT_INS" in book else run.terms.on_core
    )
    shares["memory"] = max(faults, 0) * FAULT_NS / total_ns
    texts["memory"] = (
        f"{it['It']} had {loss.inside(book['minor_faults']):,.0f} page faults, {faults:,.0f} more than usual."
    )
    for name in filter(_MISSES.search, book.grids):
        if (misses := seen.extra(name, book["PAPI_TOT_INS"]) * _MISS_NS / total_ns) > LEAST_SLOWDOWN:
            rate, usual = seen.rates(name, book["PAPI_TOT_INS"])
            shares["memory"] += misses
            texts["memory"] += f" {name} per 1,000 instructions rose from {usual * 1e3:.3g} to {rate * 1e3:.3g}."

    scale = max(sum(shares.values()), 1)
    shares = {name: share / scale for name, share in shares.items()}
    best = max(shares, key=shares.__getitem__)
    rest = 1 - sum(shares.values())
    more_work = not counted and not np.isnan(core) and rest * seen.slowness > _UNSEEN
    if shares[best] >= EXPLAINS and not (more_work and best == "cpu_slow" and rest > shares[best]):
        sure = (
            counted
            or shares[best] >= 0.5
            or (best == "memory" and faults > (ALIKE - 1) * (loss.inside(book["minor_faults"]) - faults))
        )
        share = shares.pop(best)
        return Cause(best, "high" if sure else "medium", texts[best], share, others=shares)
    if counted:
        text = (
            f"{it['It']} took longer for the same count of {run.metrics[0]}, on {it['its']} core{it['s']} all the time."
        )
        return Cause("cpu_slow", "high", text, 1 - shares.pop("memory"))
    if more_work:
        return _more_work(run, loss, rest, shares)
    return _unproven(run, loss, proven, core)


def departs_from_peers(run: Run, loss: Loss) -> bool:
    """What all ranks do together, or one does now and then, the program's own course explains as well."""
    alone = len(loss.ranks) < MOST * len(run.job.run.members)
    return alone and loss.pattern in (Pattern.WINDOW, Pattern.TREND)


def _more_work(run: Run, loss: Loss, share: float, others: dict[str, float]) -> Cause:
    it = pronouns(loss)
    text = f"{it['It']} needed more CPU time, and a fixed loop shows no slower core that would explain it."
    text += " Traffic in the caches and memory was not measured." + memory_growth(run, loss)
    confidence = "medium" if departs_from_peers(run, loss) else "low"
    return Cause("more_work", confidence, text, share, observed=False, others=others)


def memory_growth(run: Run, loss: Loss) -> str:
    levels = run.book["resident_bytes"][loss.ranks[np.argmax(loss.by_rank_ns)], slice(*loss.window)]
    levels = levels[levels > 0]
    grew = len(levels) > 1 and levels[-1] > 1.25 * levels[0]
    return f" {pronouns(loss)['Its']} memory grew from {size(levels[0])} to {size(levels[-1])}." if grew else ""


def _unproven(run: Run, loss: Loss, proven: float, core: float) -> Cause:
    it = pronouns(loss)
    confidence = "medium" if departs_from_peers(run, loss) else "low"
    if not loss.inside(run.book["sampled"]):
        return Cause("unknown", confidence, "The trace has no scheduler samples.", observed=False)
    text = f"{it['It']} needed more CPU time, with no more sleep, queueing or page faults than usual."
    if not np.isnan(core):
        text += " A fixed loop kept its speed, so it was a little more work, or traffic in the caches and memory."
        return Cause("unknown", "low", text, observed=False, wording="on_core")
    if proven > 0.5:
        return Cause("cpu_slow", confidence, f"{text} The program stated the same work.", observed=False)
    text += " This trace cannot tell a slower core from more work."
    return Cause("unknown", confidence, text, observed=False, wording="on_core")


def stated_work(run: Run, loss: Loss) -> Cause:
    more = loss.total_ns / max(loss.inside(run.terms.work[Layer.CALC].expected_ns) - loss.total_ns, 1)
    measure = f"By {run.metrics[0]}" if run.metrics else "By the size that the program stated"
    text = f"{measure}, the same code had {percent(more)} more work than usual.{memory_growth(run, loss)}"
    return Cause("more_work", "high" if departs_from_peers(run, loss) else "low", text)


def slower_core(run: Run, loss: Loss) -> Cause:
    """A loss that the reference loop predicts. It is sure where the program's repeated work took as much longer."""
    it, calc = pronouns(loss), run.terms.work.get(Layer.CALC)
    slowness = float(
        np.nanmean(
            run.terms.reference(loss.ranks, loss.mask, axis=1) - run.terms.reference(loss.ranks, ~loss.mask, axis=1)
        )
    )
    text = f"A fixed loop on {it['its']} core{it['s']} ran at {percent(np.exp(-slowness))} of its usual speed."
    if not calc or 2 * loss.inside(run.terms.on_core) < loss.inside(loss.signal.value_ns):
        text += " The work does not repeat, so its loss is taken to be the loop's."
        return Cause("cpu_slow", "low", text, observed=False)
    inside = np.array([loss.inside(grid) for grid in (run.terms.on_core, calc.expected_ns)])
    outside = np.array([grid[loss.ranks].sum(dtype=float) for grid in (run.terms.on_core, calc.expected_ns)]) - inside
    felt_ns = inside[0] - inside[1] * outside[0] / max(outside[1], 1)
    return Cause("cpu_slow", "high" if 2 * felt_ns > loss.total_ns else "medium" if felt_ns > 0 else "low", text)
