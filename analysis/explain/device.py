"""Why a GPU's work took longer, or the GPU stood idle for longer."""

import numpy as np

from ...trace.format import Kind
from ..detect.parameters import EXPLAINS, LEAST_SLOWDOWN, MOST
from ..detect.terms import Term
from ..scores.book_device import THROTTLES
from ..segments.category import Category
from .contrast import Contrast
from .finding import Cause
from .pace import work_done
from .words import percent, seconds, times

_SYNC_NS = 100_000  # the most that a GPU idles for one wait of the host, until the next launches reach it
_LATE_STARTS = 0.02  # of the extra time. Long kernels take another process's turns inside their duration.


def _late_starts(seen: Contrast, term: Term, category: Category, subject: str) -> str:
    delay, grid = seen.run.book[f"{category.label}_delay"], seen.run.terms.of_rank[term]
    if term == Term.KERNELS and seen.peers is None:  # a graph takes its own time to start, but no more than usual
        delay = delay + seen.run.book["unstarted"]
    if seen.grown(delay) <= max(_LATE_STARTS * seen.grown(grid), seen.usually(delay) / 2):
        return ""
    share, usual = np.nan_to_num(seen.rates(delay, grid))
    return f"{subject} were ready but had not started for {percent(share)} of their time, against {percent(usual)}."


def kernels(seen: Contrast) -> Cause:
    book, clusters, grid = seen.run.book, seen.run.sums.clusters, seen.run.terms.of_rank[Term.KERNELS]
    extra_ns = max(seen.grown(grid), 1)
    more_ns, proven = work_done(seen, Category.ACCL_CALC)
    if 2 * more_ns * len(seen.ranks) > extra_ns:
        return Cause("more_work", "high", f"{seen.it['It']} ran more kernels than usual, or larger ones.")
    mhz, usual_mhz = seen.rates(book["core_mhz"], book["clock_samples"])
    late = _late_starts(seen, Term.KERNELS, Category.ACCL_CALC, "Kernels")
    explained = seen.inside(grid) * (1 - mhz / usual_mhz) / extra_ns
    if mhz < (1 - LEAST_SLOWDOWN) * usual_mhz and explained > (0.5 if late else EXPLAINS):
        reasons = sorted({word for word in THROTTLES.values() if seen.inside(book[word])})
        why = f", throttled for {' and '.join(reasons)}" if reasons else ""
        return Cause("gpu_slow", "high", f"The GPU ran at {mhz:.0f} MHz in place of {usual_mhz:.0f}{why}.")
    if late:
        return Cause("gpu_contention", "high", late)

    slow, usual = seen.clusters
    grown_ns, long_ns = ((slow[name] - usual[name])[clusters.has_geometry].sum() for name in ("time_ns", "long_ns"))
    shaped = 2 * grown_ns * len(seen.ranks) > extra_ns
    if shaped and long_ns > MOST * grown_ns:  # a slow GPU would stretch them all
        text = "Most kernels kept their time. A few took several times as long, as in another process's turns."
        return Cause("gpu_contention", "medium", text)
    if proven:
        return Cause("gpu_slow", "high", "Kernels with the same critical parameters ran longer.")
    if shaped and (len(seen.ranks) < len(seen.run.recorded)):
        return Cause("gpu_slow", "medium", "Kernels of the same name, grid and block ran longer than on other GPUs.")
    alike = "name, grid and block" if shaped else "name"
    text = f"Kernels of the same {alike} ran longer, but nothing shows that they had the same work."
    return Cause("unknown", "medium", text, wording="kernels")


def turns(seen: Contrast) -> Cause:
    share = seen.inside(seen.run.book["accl_calc_delay"]) / max(seen.inside(seen.run.terms.present), 1)
    return Cause("gpu_contention", "high", f"Kernels were ready but had not started for {percent(share)} of the time.")


def copies(seen: Contrast) -> Cause:
    clusters, nodes, (slow, usual) = seen.run.sums.clusters, seen.run.job.nodes, seen.clusters
    pageable = np.array([node.kind == Kind.COPY and "pageable" in node.name for node in nodes.all])[
        clusters.table["node"]
    ]
    moved = [side["amount"][pageable].sum() for side in (slow, usual)]
    if moved[0] > 2 * moved[1]:
        return Cause("transfer", "high", "More data than usual was copied from or to pageable memory.", "pageable")
    more_ns, _ = work_done(seen, Category.ACCL_MEMCPY)
    if 2 * more_ns * len(seen.ranks) > seen.grown(seen.run.terms.of_rank[Term.COPIES]):
        return Cause("more_work", "high", f"{seen.it['It']} copied more data than usual to or from the GPU.")
    late = _late_starts(seen, Term.COPIES, Category.ACCL_MEMCPY, "Copies")
    return Cause("transfer", "high", late or "Copies of the same size took longer.")


def allocations(seen: Contrast) -> Cause:
    spent_ns = seen.grown(seen.run.book["gpu_memory_calls"]) / len(seen.ranks)
    return Cause("gpu_allocator", "high", f"Allocating and freeing took {seconds(spent_ns)} more, while the GPU idled.")


def after_waits(seen: Contrast) -> Cause | None:
    """The host's work came onto the path, as it no longer ran ahead of the GPU."""
    book, extra_ns = seen.run.book, seen.grown(seen.run.terms.of_rank[Term.COMPUTING])
    if 2 * seen.grown(book["gpu_load_calls"]) > extra_ns > 0:
        return Cause("compilation", "high", "The driver loaded or compiled GPU code, while the GPU idled.")
    waits, usual = seen.inside(book["syncs"]), seen.usually(book["syncs"])
    if waits < 2 * usual or (waits - usual) * _SYNC_NS <= EXPLAINS * extra_ns:
        return None
    often = f"{times(waits / usual)} as often as usual" if usual else f"{waits:,.0f} times, which it usually does not"
    return Cause("gpu_sync", "high", f"The host waited for the GPU {often}, and the GPU then had nothing queued.")
