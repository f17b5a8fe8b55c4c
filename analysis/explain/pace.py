"""Why computation took longer on its core: a slower core, memory, or more work."""

import re

import numpy as np

from ..base.tables import combine, group, sums
from ..detect.parameters import ALIKE, EXPLAINS, LEAST_SLOWDOWN, UNEXPLAINED
from ..detect.terms import Term
from ..segments.category import Category
from .contrast import Contrast
from .finding import Cause
from .loop_names import grown_loop
from .words import percent, size, times

_FAULT_NS = 2000  # a minor fault takes 0.5 us on bare metal, and several under a hypervisor
_OUTPUT_BYTES = 1 << 20  # less is a log
_MISS_NS = 80  # one access to DRAM
_MISSES = re.compile(r"PAPI_(L3_\w+M|TLB_\w+)$|MISS", re.IGNORECASE)


def on_core(seen: Contrast) -> Cause:
    """Each kind of evidence claims a share of the extra time, and the largest claim names the cause."""
    computing = seen.run.terms.of_rank[Term.COMPUTING]
    extra_ns = max(seen.grown(computing), 1)
    more, proven = work_done(seen, Category.CALC)
    claims = [
        _slower_core(seen, seen.inside(computing), extra_ns),
        _memory(seen, extra_ns),
        _memory_traffic(seen, seen.inside(computing), extra_ns),
        _more_work(seen, more * len(seen.ranks) / extra_ns, proven),
    ]
    (share, cause), *lesser = sorted(claims, key=lambda claim: -claim[0])
    if share >= EXPLAINS:
        # What a page fault costs is known only to within a few times.
        cause.confidence = cause.confidence if 2 * share > 1 or cause.name == "memory" else "medium"
        rest = [(each.name, min(part, 1 - share)) for part, each in lesser if each.name != cause.name]
        cause.others = {name: part for name, part in rest if part > LEAST_SLOWDOWN}
        return cause
    it, growth, some_grew = seen.it, seen.growth, some_functions_grew(seen)
    # A batch's size tells of the model's work alone, and not of the other code in a step.
    if proven and (seen.run.metrics or not (some_grew or "elements" in seen.run.book)):
        measure = f"count of {seen.run.metrics[0]}" if seen.run.metrics else "stated work"
        return Cause("cpu_slow", "high", f"{it['It']} took longer for the same {measure}, with a core all the time.")
    if (written := seen.grown(seen.run.book["written"])) > max(seen.usually(seen.run.book["written"]), _OUTPUT_BYTES):
        text = f"{it['It']} wrote {size(written)} more to files than usual, and needed more CPU time meanwhile."
        return Cause("more_work", "medium", text, "output", {"written": size(written)})
    if some_grew:
        return Cause("more_work", "high", f"Some functions took longer while the rest kept their pace.{_growth(seen)}")
    if (sent := seen.ratio(seen.run.book["sent"])) - 1 > EXPLAINS * (seen.ratio(computing) - 1) > 0:
        return Cause("more_work", "medium", f"{it['It']} sent {times(sent)} as much data in a step.{_growth(seen)}")
    if not seen.inside(seen.run.book["sampled"]):
        return Cause("unknown", "medium", "The trace has no samples of the scheduler.")
    text = f"{it['It']} needed more CPU time, with no more sleep, queueing or page faults than usual."
    if not np.isnan(seen.slowness("reference")):
        text += f" A fixed loop on {it['its']} core{it['s']} kept its speed."
    if growth.uniform:
        return Cause("unknown", "medium", f"{text} All functions slowed alike.", wording="alike")
    return Cause("unknown", "medium", text, wording="on_core")


def some_functions_grew(seen: Contrast) -> bool:
    """Whether the extra time lies in some functions, and is not spread over all as a slower machine would spread it."""
    growth = seen.growth
    if growth.uniform is not None or not growth.functions or not len(seen.episode.usual):
        return growth.uniform is False
    name = growth.functions[0]["function"]
    times_s = np.array([(each["usual_s"], each["slow_s"]) for each in growth.flame])
    own = np.array([any(place["function"] == name for place in each["stack"]) for each in growth.flame])
    (usual_s, slow_s), (all_usual_s, all_slow_s) = times_s[own].sum(axis=0), times_s.sum(axis=0)
    # It holds a good part of the extra time, and far more than its part of a usual step.
    extra = (slow_s - usual_s) / max(all_slow_s - all_usual_s, 1e-12)
    return bool(extra > max(EXPLAINS, ALIKE * usual_s / max(all_usual_s, 1e-12)))


def work_done(seen: Contrast, category: Category) -> tuple[float, bool]:
    """The time per rank that more segments, instructions or stated work account for; and whether most of the rest of
    the extra time lay in segments whose work is proven."""
    clusters, (slow, usual) = seen.run.sums.clusters, seen.clusters
    rows = np.flatnonzero(clusters.table["category"] == category)
    # A kernel of another geometry is other work, but a host's edge is the same code whatever its amount.
    edge = (
        combine(clusters.table["node"][rows], clusters.table["previous"][rows]) if category == Category.CALC else rows
    )
    code, edges = group(edge)
    (time_ns, amount), (usual_ns, usual_amount) = (
        [sums(code, values[rows], len(edges)) for values in (side["time_ns"] - side["off_ns"], side["amount"])]
        for side in (slow, usual)
    )
    pace = np.where(usual_amount > 0, usual_ns / np.maximum(usual_amount, 1e-30), time_ns / np.maximum(amount, 1e-30))
    slower_ns = time_ns - amount * pace
    is_proven = sums(code, clusters.proven[rows] * slow["time_ns"][rows], len(edges)) > time_ns / 2
    return float(((amount - usual_amount) * pace).sum()), bool(2 * slower_ns[is_proven].sum() > slower_ns.sum() > 0)


def _slower_core(seen: Contrast, time_ns: float, extra_ns: float) -> tuple[float, Cause]:
    it, book, terms = seen.it, seen.run.book, seen.run.terms
    speed = float(np.nan_to_num(1 / seen.slowness("reference"), nan=1))
    text = f"A fixed loop on {it['its']} core{it['s']} ran at {percent(speed)} of its usual speed."
    ghz, usual_ghz = seen.rates(book["PAPI_TOT_CYC"], np.maximum(book["counted"] - terms.held - terms.asleep, 0))
    if ghz / usual_ghz < speed:
        speed, text = ghz / usual_ghz, f"The clock ran at {ghz:.2f} GHz in place of {usual_ghz:.2f}."
    # Functions feel a slower core unequally. But new code may slow the loop by itself, as wide vectors do, so where
    # only some functions grew, the core must explain most of it.
    share = time_ns * (1 - speed) / extra_ns
    counts = speed < 1 - LEAST_SLOWDOWN and (2 * share > 1 or not some_functions_grew(seen))
    return counts * share, Cause("cpu_slow", "high", text)


def _memory_traffic(seen: Contrast, time_ns: float, extra_ns: float) -> tuple[float, Cause]:
    """The job's own traffic slows the probe too, so it counts only where no function grew by itself."""
    hosts = seen.run.job.host_index
    neighbours = np.flatnonzero(np.isin(hosts, hosts[seen.ranks])) if seen.peers is None else seen.ranks
    slowness = float(np.nan_to_num(seen.on(neighbours, seen.peers).slowness("memory_latency"), nan=1))
    counts = slowness > 1 + UNEXPLAINED and not some_functions_grew(seen)
    text = f"A load from memory took {times(slowness)} as long as usual."
    return counts * time_ns * (1 - 1 / slowness) / extra_ns, Cause("memory", "medium", text, "traffic")


def _memory(seen: Contrast, extra_ns: float) -> tuple[float, Cause]:
    it, book = seen.it, seen.run.book
    # More work that allocates has more faults too, so they are compared per instruction or per time.
    per = book["PAPI_TOT_INS"] if "PAPI_TOT_INS" in book else seen.run.terms.of_rank[Term.COMPUTING]

    def surplus(term: str) -> float:
        rate, usual = np.nan_to_num(seen.rates(book[term], per))
        return float(max(rate - usual, 0) * seen.inside(per))

    faults = seen.inside(book["minor_faults"])
    lost_ns, wording = surplus("minor_faults") * _FAULT_NS, ""
    text = f"{it['It']} had {faults:,.0f} page faults, against {seen.usually(book['minor_faults']):,.0f} as a rule."
    if lost_ns > EXPLAINS * extra_ns:
        # Pages that are touched for the first time, while the process does not grow, were given back in between.
        levels = _resident_bytes(seen)
        kept = np.ptp(levels) if len(levels) else np.inf
        wording = "allocator" if faults * 4096 / len(seen.ranks) > ALIKE * kept else ""
    for name in filter(_MISSES.search, book.grids):
        if (missed_ns := surplus(name) * _MISS_NS) > LEAST_SLOWDOWN * extra_ns and "PAPI_TOT_INS" in book:
            rate, usual = seen.rates(book[name], per)
            lost_ns += missed_ns
            text += f" {name} per 1,000 instructions rose from {usual * 1e3:.3g} to {rate * 1e3:.3g}."
    if (in_allocator_ns := seen.growth.runtime.get("allocator", 0) * 1e9 * len(seen.ranks)) > lost_ns:
        lost_ns, wording = in_allocator_ns, "allocator"
        text = (
            f"By the sampled stacks, {percent(min(lost_ns / extra_ns, 1))} of the extra time went to malloc and free."
        )
    return lost_ns / extra_ns, Cause("memory", "high", text, wording)


def _more_work(seen: Contrast, share: float, proven: bool) -> tuple[float, Cause]:
    run, it = seen.run, seen.it
    if share >= EXPLAINS and (loop := grown_loop(seen)):
        values = {"loop": loop[0], "iterations": f"{loop[1]:,.0f}", "usual": f"{loop[2]:,.0f}"}
        text = f"At their usual pace, the further calls account for {percent(min(share, 1))} of the extra time."
        return share, Cause("more_work", "high", text, "iterations", values)
    if run.metrics:
        text = f"{it['Its']} count of {run.metrics[0]} was {times(seen.ratio(run.book[run.metrics[0]]))} the usual."
    elif seen.ratio(run.book["elements"]) > 1 + LEAST_SLOWDOWN:
        text = f"{it['Its']} batches had {times(seen.ratio(run.book['elements']))} as many elements."
    else:
        text = f"{it['It']} ran other code than usual, ran it more often, or stated more work."
    is_sure = run.metrics or proven or some_functions_grew(seen)
    return share, Cause("more_work", "high" if is_sure else "medium", text + _growth(seen))


def _resident_bytes(seen: Contrast) -> np.ndarray:
    levels = seen.run.book["resident_bytes"][seen.ranks[0], seen.slow > 0]
    return levels[levels > 0]


def _growth(seen: Contrast) -> str:
    levels = _resident_bytes(seen)
    grew = len(levels) > 1 and levels[-1] > (1 + EXPLAINS) * levels[0]
    return f" {seen.it['Its']} memory grew from {size(levels[0])} to {size(levels[-1])}." if grew else ""
