"""Subtracts the usual steps' critical path from the slow ones'. The terms that grew are the causes."""

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Floats, Grid
from ..detect.parameters import ALIKE, EXPLAINS, FEWEST_STEPS, MOST
from ..detect.terms import PAUSES, Term
from . import device, messages, pace, pauses, scheduler
from .contrast import Contrast
from .finding import OWN_WORK, Cause, Finding
from .patterns import timing
from .words import percent

_EFFECTS = (Term.TRANSFER, Term.WAITING, Term.SETUP)  # these also grow when a peer stands still inside a call
_OF_RUNTIME = {
    "compilation": "compiling",
    "autotuning": "trying algorithms",
    "gpu_allocator": "allocating and freeing GPU memory",
}


def cause_of(term: Term, seen: Contrast) -> Cause:
    match term:
        case Term.QUEUE:
            cause = scheduler.without_core(seen)
            return pauses.of_loader_workers(seen, cause) or cause
        case Term.ASLEEP:
            return pauses.asleep(seen)
        case Term.GC | Term.GIL | Term.LOADER | Term.FILES:
            return pauses.in_activity(seen, term)
        case Term.COMPUTING:
            return device.after_waits(seen) or pace.on_core(seen)
        case Term.KERNELS:
            return device.kernels(seen)
        case Term.GPU_QUEUE:
            return device.turns(seen)
        case Term.COPIES:
            return device.copies(seen)
        case Term.GPU_MEMORY:
            return device.allocations(seen)
        case Term.TRANSFER | Term.WAITING:
            return messages.transfers(seen)
    return Cause("unknown", "medium", f"More time went to {term.value}.")


def growth_by_term(seen: Contrast) -> dict[Term, float]:
    weights = seen.slow - seen.usual
    return {term: float(by_slot @ weights) for term, by_slot in seen.run.path.terms_ns.items()}


def attribute(seen: Contrast) -> list[Finding]:
    """The episode's findings, largest first. Their costs add up to its loss."""
    run, episode = seen.run, seen.episode
    excess_ns = max(episode.excess_ns, 1)
    if episode.term:
        own = seen.on(culprits(seen, run.terms.own(episode.term)))
        return [Finding(own, episode.term, cause_of(episode.term, own), episode.lost_ns)]

    grown_ns = _with_standstills(seen, growth_by_term(seen))
    found: list[Finding] = []
    for term in sorted(grown_ns, key=lambda term: -grown_ns[term]):
        if not found or grown_ns[term] >= EXPLAINS * excess_ns:
            found += _by_host(_finding(seen, term, grown_ns[term] / excess_ns))
    if all(finding.cause.name in ("unknown", "more_work") for finding in found):
        found = _off_the_path(seen, found[0]) or found
    found = _distinct(_of_runtime(found))
    for finding in found:
        finding.job_lost_ns = episode.lost_ns * max(finding.share, 1e-9) / sum(max(f.share, 1e-9) for f in found)
    for finding in found:
        finding.share = float(np.clip(finding.share, 0, 1))
    return found


def culprits(seen: Contrast, grid: Grid) -> Ints:
    """The rank on which the term lengthened the path the most, and those on which it grew about as much."""
    run = seen.run
    grown_ns = seen.by_rank(grid)
    on_path: Floats = np.einsum("rs,rs,s->r", run.path.share, grid, seen.slow) / np.maximum(grid @ seen.slow, 1)
    first = np.argmax(grown_ns * (on_path + 1 / (ALIKE * run.job.size)))
    return np.flatnonzero(grown_ns >= min(grown_ns[first] / ALIKE, grown_ns[first]))


def _with_standstills(seen: Contrast, grown_ns: dict[Term, float]) -> dict[Term, float]:
    """A rank that loses its core inside a call stretches its peers' calls, and the path may run through either."""
    still_ns = seen.run.book["held_in_calls"]
    grown_ns[Term.TRANSFER] += grown_ns.pop(Term.WAITING)
    missed_ns = seen.by_rank(still_ns).max() - seen.run.path.of(still_ns) @ (seen.slow - seen.usual)
    moved_ns = max(min(missed_ns, grown_ns[Term.TRANSFER]), 0)
    # On cores that are always shared, a longer transfer brings its usual share of waiting for a core with it.
    off_ns, on_ns = seen.run.path.of(still_ns), seen.run.path.terms_ns[Term.TRANSFER]
    brought_ns = grown_ns[Term.TRANSFER] * (off_ns @ seen.usual) / max(float(on_ns @ seen.usual), 1)
    if (brought_ns := min(brought_ns, off_ns @ (seen.slow - seen.usual))) > moved_ns:
        moved_ns = -brought_ns
    in_setup_ns = max(min(seen.by_rank(seen.run.terms.queued_in_setup).max(), grown_ns[Term.SETUP]), 0)
    moved = {Term.QUEUE: moved_ns + in_setup_ns, Term.TRANSFER: -moved_ns, Term.SETUP: -in_setup_ns}
    return {term: time_ns + moved.get(term, 0) for term, time_ns in grown_ns.items()}


def _finding(seen: Contrast, term: Term, share: float) -> Finding:
    grid = seen.run.terms.own(term)
    own = seen.on(culprits(seen, grid + seen.run.terms.queued_in_setup if term == Term.QUEUE else grid))
    if term in (Term.COMPUTING, Term.KERNELS):
        # The path holds more work, though no rank has more: the ranks now work one after another.
        in_all_ns = np.maximum(seen.by_rank(grid), 0).sum()
        if 2 * in_all_ns < share * seen.episode.excess_ns and (found := messages.in_turns(seen, share)):
            return found
    return Finding(own, term, cause_of(term, own), share=share)


def _by_host(finding: Finding) -> list[Finding]:
    """A few hosts that lost time in one episode may each have a cause or a time of their own."""
    if finding.cause.name == "network":
        return messages.by_link(finding)
    seen, grid = finding.seen, finding.seen.run.terms.own(finding.term)
    hosts = seen.run.job.host_index[seen.ranks]
    if finding.term in _EFFECTS or finding.cause.name in OWN_WORK or not 1 < len(np.unique(hosts)) <= ALIKE:
        return [finding]
    parts = [seen.on(seen.ranks[hosts == host]) for host in np.unique(hosts)]
    found = [Finding(part, finding.term, cause_of(finding.term, part)) for part in parts]
    starts_ns, ends_ns = np.array([timing(each)[1:3] for each in found]).T
    is_together = ends_ns.min() - starts_ns.max() > MOST * (ends_ns.max() - starts_ns.min())
    is_together |= len(seen.episode.slow) >= FEWEST_STEPS  # stalls go from host to host
    names = {each.cause.name for each in found}
    if (is_together and len(names) < len(found)) or any(each.cause.confidence != "high" for each in found):
        return [finding]
    on_path_ns = np.array([part.inside(seen.run.path.share * grid) for part in parts]) + 1
    for each, share in zip(found, finding.share * on_path_ns / on_path_ns.sum(), strict=True):
        each.share = share
    return found


def _off_the_path(seen: Contrast, on_path: Finding) -> list[Finding]:
    """Ranks that share their work as they go, like a master's workers, all slow down when one of them is held up. And
    where a wait is not matched with its peer, the rank whose work grew as much is the one that was waited for."""
    terms, excess_ns = seen.run.terms.of_rank, max(seen.episode.excess_ns, 1)
    waited = on_path.cause.name == "unknown" and on_path.term in (*_EFFECTS, Term.DEVICE_WAIT)
    kinds = (*PAUSES, Term.COMPUTING, Term.KERNELS) if waited else PAUSES
    grown_ns = {term: seen.by_rank(terms[term]).max() for term in kinds if term in terms}
    term = max(grown_ns, key=grown_ns.__getitem__)
    if grown_ns[term] < (MOST if waited else 1) * excess_ns:
        return []
    found = _finding(seen, term, grown_ns[term] / excess_ns)
    return [found] if waited or found.cause.name != "unknown" else []


def _of_runtime(found: list[Finding]) -> list[Finding]:
    """Compiling and tuning show as computation, sleep, file calls and GPU calls at once. Only the stacks name them."""
    seen = found[0].seen
    if found[0].term in _EFFECTS or found[0].cause.name in ("cpu_contention", "cpu_quota"):
        return found
    spent_s = {name: seen.growth.runtime.get(name, 0) for name in _OF_RUNTIME}
    name = max(spent_s, key=spent_s.__getitem__)
    share = min(spent_s[name] * 1e9 / max(seen.episode.excess_ns, 1), 1)
    if share < EXPLAINS or name == found[0].cause.name:
        return found
    text = f"By the sampled stacks, {percent(share)} of the extra time went to {_OF_RUNTIME[name]}."
    return [Finding(seen, Term.COMPUTING, Cause(name, "high" if 2 * share > 1 else "medium", text), share=share)]


def _distinct(found: list[Finding]) -> list[Finding]:
    """One fault is one finding. It also cools caches and stretches transfers, so what else grew on its ranks, or has
    no cause of its own, is told with it."""
    if found[0].cause.wording == "output":  # formatting it is part of writing a file, which has a name
        found = sorted(found, key=lambda finding: finding.cause.name != "io")
    known = [finding for finding in found if finding.cause.name != "unknown"]
    kept = [finding for finding in found[:1] if finding.term not in _EFFECTS and finding not in known]
    if kept and known and ALIKE * sum(finding.share for finding in known) > 2 * kept[0].share:
        kept = []
    kept = (kept + known) or found[:1]
    for finding in kept[:0:-1]:
        first = kept[0]
        if finding.ranks != first.ranks and (finding.cause.name == "network" or finding.term == first.term):
            continue  # another host's fault
        shared = len(set(finding.ranks) & set(first.ranks)) > 0 and first.cause.name not in ("unknown", *OWN_WORK)
        if finding.cause.name == first.cause.name or (
            shared and "network" not in (first.cause.name, finding.cause.name)
        ):
            kept.remove(finding)
            if finding.cause.name == first.cause.name:
                first.share += finding.share
            else:
                first.cause.others[finding.cause.name] = min(finding.share, 1 - min(first.share, 1))
    return kept
