"""How well the ranks share their work in the usual steps, and what sharing it better would gain."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Floats, Grid
from ..detect.parameters import ALIKE, EXPLAINS, FEWEST_STEPS, MOST
from ..detect.terms import Term
from ..segments.category import Category
from .causes import cause_of
from .contrast import Contrast
from .finding import Cause, Finding
from .words import percent, times

_WORK = (Term.COMPUTING, Term.KERNELS, Term.COPIES, Term.GPU_MEMORY)
_BLOCKS = 16  # parts of the run. Work that is uneven over one of them is no noise, and a balancer could follow it.
_UNEVEN = 0.1  # of the time; real programs on healthy machines lose up to this much by chance
_IN_TURNS = 0.2  # the same for ranks that wait for each other within a step
_MACHINE = ("cpu_slow", "memory", "gpu_slow", "gpu_contention", "transfer")


@dataclass
class Balance:
    gain_ns: float = 0  # from spreading the work evenly
    heaviest: tuple[int, ...] = ()
    noise_ns: float = 0  # lost as the ranks took turns at being the slowest, with no sign of uneven work
    finding: Finding | None = None
    in_turns: Finding | None = None


def balance(usual: Contrast, scale: float) -> Balance:
    """`usual` holds the time without slowdowns as its slow side, and `scale` turns that into the whole loop's."""
    run = usual.run
    work_ns: Grid = sum((run.terms.of_rank[term] for term in _WORK if term in run.terms.of_rank), run.book["nothing"])
    total_ns = work_ns @ usual.slow
    ranks = _workers(usual, total_ns)
    if len(ranks) < 2 or not usual.time_ns:
        return Balance()
    blocks_ns, steps_ns = (_by_steps(usual, work_ns[ranks], most) for most in (_BLOCKS, run.slots.bins))
    mean_ns, lasting_ns = total_ns[ranks].mean(), blocks_ns.max(axis=0).sum()
    surplus_ns = total_ns[ranks] - mean_ns
    steady = 2 * surplus_ns.max() > lasting_ns - mean_ns
    heaviest = ranks[(2 * surplus_ns >= surplus_ns.max()) & steady]
    result = Balance(max(lasting_ns - mean_ns, 0) * scale, tuple(heaviest.tolist()))

    # What else lies on the path is work that is uneven in each step by itself, or done by one rank after another.
    rest_ns = float(run.path.of(work_ns) @ usual.slow) - lasting_ns
    waits = usual.on(ranks)
    for_messages = 2 * waits.inside(run.book["wait_in_collectives"]) < waits.inside(
        run.book["wait"] + run.book["side_wait"]
    )
    changing_ns = min(steps_ns.max(axis=0).sum() - lasting_ns, rest_ns)
    if changing_ns > _IN_TURNS * usual.time_ns:
        result.gain_ns, rest_ns = result.gain_ns + changing_ns * scale, rest_ns - changing_ns
    if rest_ns > _IN_TURNS * usual.time_ns and (for_messages or 2 * mean_ns < rest_ns):
        text = (
            f"The critical path holds {times(1 + rest_ns / max(lasting_ns, 1))} the work of the busiest rank. "
            "It passes from rank to rank, as each needs another's result."
        )
        result.in_turns = Finding(waits, Term.COMPUTING, Cause("dependency", "high", text), rest_ns * scale)
    if not len(heaviest) and not _work_changes(usual, ranks, result.gain_ns / scale):
        result.gain_ns, result.noise_ns = surplus_ns.max() * scale, result.gain_ns - surplus_ns.max() * scale
    if result.gain_ns > _UNEVEN * usual.time_ns * scale:
        result.finding = _uneven(usual, ranks, heaviest, total_ns, result.gain_ns, scale)
        if result.finding.cause.name != "imbalance":
            result.gain_ns, result.heaviest = max(result.gain_ns - result.finding.job_lost_ns, 0), ()
    elif result.gain_ns < _UNEVEN * usual.time_ns * scale / FEWEST_STEPS:
        result.heaviest = ()
    return result


def _workers(usual: Contrast, total_ns: Floats) -> Ints:
    """The recorded ranks, but for idle ones that run other code than the busiest, as a master or an output server."""
    run = usual.run
    ranks = run.recorded
    idle = ranks[total_ns[ranks] < (1 - MOST) * np.max(total_ns, initial=0)]
    if not len(idle):
        return ranks
    counts, busy = usual.on(idle, np.argmax(total_ns, keepdims=True)).clusters
    table = run.sums.clusters.table
    calls = counts["count"] * np.isin(table["category"], (Category.CALC, Category.ACCL_CALC))
    shared = np.isin(table["node"], table["node"][busy["count"] > 0])
    return ranks if 2 * calls[shared].sum() >= calls.sum() else np.setdiff1d(ranks, idle)


def _by_steps(usual: Contrast, work_ns: Grid, most: int) -> Grid:
    """Each rank's work in up to that many runs of whole steps. A slot that two of them share is divided."""
    run, slots = usual.run, usual.run.slots
    if run.loop:
        edges_ns = np.concatenate([phase.edges_ns for phase in run.loop.phases])
        fewest = FEWEST_STEPS if most == _BLOCKS else 1
        edges_ns = np.append(edges_ns[: -fewest : max(-(-len(edges_ns) // most), fewest)], edges_ns[-1])
    else:
        edges_ns = run.judged[0]
    slot, part = np.divmod(np.clip((edges_ns - slots.start_ns) / slots.width_ns, 0, slots.bins - 1e-6), 1)
    weighted_ns = work_ns * usual.slow
    made_ns = np.cumsum(weighted_ns, axis=1)[:, slot.astype(int)] - weighted_ns[:, slot.astype(int)] * (1 - part)
    return np.diff(made_ns, axis=1)


def _uneven(usual: Contrast, ranks: Ints, heaviest: Ints, total_ns: Floats, gain_ns: float, scale: float) -> Finding:
    """The heaviest ranks have more work, unless their machine is shown to be slower than the others'."""
    run, others = usual.run, np.setdiff1d(ranks, heaviest)
    waited = usual.on(others).inside(run.terms.of_rank[Term.WAITING]) / max(usual.time_ns * len(others), 1)
    if not len(heaviest) or not len(others):
        text = "The rank with the most work changed from step to step."
        return Finding(usual.on(ranks), Term.COMPUTING, Cause("imbalance", "medium", text, "changing"), gain_ns)
    seen = usual.on(heaviest, others)
    term = max(
        (term for term in _WORK[:3] if term in run.terms.of_rank), key=lambda t: seen.grown(run.terms.of_rank[t])
    )
    cause, hosts = cause_of(term, seen), run.job.host_index[heaviest]
    if cause.name in _MACHINE and len(np.unique(hosts)) <= ALIKE:  # a host among them may just have more work
        parts = (heaviest[hosts == host] for host in np.unique(hosts))
        slower = [part for part in parts if cause_of(term, usual.on(part, others)).name == cause.name]
        seen = usual.on(np.concatenate(slower or [heaviest]), others)
    if cause.name in _MACHINE:
        return Finding(seen, term, cause, (total_ns[seen.ranks].max() - total_ns[others].max()) * scale)
    ratio = total_ns[heaviest].mean() / max(total_ns[others].mean(), 1)
    text = f"{seen.it['It']} worked {times(ratio)} as long as the others, who waited for {percent(waited)} of the time."
    is_checked = cause.name == "more_work" or not np.isnan(seen.slowness("reference")) and term == Term.COMPUTING
    doubt = "" if is_checked else " A slower machine would look the same."
    return Finding(seen, term, Cause("imbalance", "high" if is_checked else "medium", text + doubt), gain_ns)


def _work_changes(usual: Contrast, ranks: Ints, lost_ns: float) -> bool:
    """Whether the slowest rank changes with the work, and not with the speed of the cores. A GPU keeps its speed."""
    book, terms = usual.run.book, usual.run.terms.of_rank
    if Term.KERNELS in terms and usual.inside(terms[Term.KERNELS]) > usual.inside(terms[Term.COMPUTING]):
        return True

    def by_part(grid: Grid) -> Grid:
        return _by_steps(usual, grid[ranks], _BLOCKS**2)

    def follows(values: Grid) -> bool:
        """Whether a rank computed longer than the others where it had the higher value."""
        x, y = (np.nan_to_num(each - each.mean(axis=0)) for each in (by_part(terms[Term.COMPUTING]), values))
        return bool((x * y).sum() > 0.5 * np.sqrt((x * x).sum() * (y * y).sum()))

    if amount := next((name for name in (*usual.run.metrics, "elements") if name in book), None):
        return follows(by_part(book[amount]))
    weight = by_part(book["reference_weight"])
    slowness = by_part(book["reference"]) / np.where(weight > 0, weight, np.nan)
    return lost_ns > EXPLAINS * usual.time_ns and not follows(slowness)


def efficiency(loop: Contrast) -> dict[str, float] | None:
    """The POP factors of that time. Useful time is all that a rank spent outside communication."""
    terms = loop.run.terms.of_rank
    in_calls = (Term.WAITING, Term.TRANSFER, Term.SETUP)
    useful_ns = sum(grid[loop.ranks] @ loop.slow for term, grid in terms.items() if term not in in_calls)
    if not len(loop.ranks) or not np.any(useful_ns):
        return None
    mean_ns, most_ns = np.mean(useful_ns), np.max(useful_ns)
    time_ns = max(loop.time_ns, most_ns)
    ideal_ns = max(time_ns - sum(loop.run.path.terms_ns[term] @ loop.slow for term in in_calls), most_ns)
    factors = {"load_balance": mean_ns / most_ns, "serialization": most_ns / ideal_ns, "transfer": ideal_ns / time_ns}
    return {name: round(float(value), 4) for name, value in ({"parallel": mean_ns / time_ns} | factors).items()}
