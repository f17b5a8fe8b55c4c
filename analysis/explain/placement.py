"""Ranks that share a GPU or a core for the whole run. No usual step shows that, but their placement does."""

from collections import defaultdict

import numpy as np

from ...trace.definitions import Device
from ..base.words import number_list, rank_list
from ..detect.parameters import STEADY
from ..detect.terms import Term
from ..segments.category import Category
from .contrast import Contrast
from .finding import Cause, Finding
from .run import Run


def gpus(run: Run, fact: str) -> dict[tuple, Device]:
    """Those `used`, by rank and uuid, or those `listed`, by host and uuid."""
    facts = run.book.facts.items()
    return dict(sorted((key[1:], gpu) for key, gpu in facts if isinstance(gpu, Device) and key[0] == fact))


def _of_groups(seen: Contrast, groups: list[list[int]], term: Term, cause: Cause, lost_ns: float) -> Finding:
    if len(groups) > 1:
        more = "one more group" if len(groups) == 2 else f"{len(groups) - 1:,} more groups"
        cause.evidence += f" The same holds for {more} of ranks."
    return Finding(seen.on(np.unique(np.concatenate(groups))), term, cause, lost_ns)


def shared_cores(whole: Contrast, found: list[Finding]) -> list[Finding]:
    """Names the cause of a measured wait for a core. Without such measurements, the cost is estimated."""
    run = whole.run
    users: dict[tuple[str, tuple[int, ...]], list[int]] = defaultdict(list)
    for rank, member in sorted(run.job.run.members.items()):
        users[member.properties.host, tuple(member.properties.cpus)].append(rank)
    pinned = {place: ranks for place, ranks in users.items() if 0 < len(place[1]) < len(ranks)}
    if not pinned:
        return []
    (host, cpus), ranks = next(iter(pinned.items()))
    text = f"{rank_list(ranks).capitalize()} may run only on core{'s' * (len(cpus) > 1)} {number_list(cpus)} of {host}."
    for finding in found:
        fits = finding.cause.name == "oversubscribed" or finding.cause.wording == "unseen"
        if fits and finding.seen.episode.term == Term.QUEUE and ranks[0] in finding.ranks:
            finding.cause = Cause("oversubscribed", "high", f"{finding.cause.evidence} {text}")
    if "sampled" in run.book:
        return []
    lost_ns = whole.on(np.array(ranks)).inside(run.terms.of_rank[Term.COMPUTING]) / len(ranks)
    cause = Cause("oversubscribed", "high", text)
    return [_of_groups(whole, [*pinned.values()], Term.QUEUE, cause, lost_ns * (1 - len(cpus) / len(ranks)))]


def shared_gpus(whole: Contrast) -> list[Finding]:
    run, listed = whole.run, gpus(whole.run, "listed")
    users: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank, uuid in gpus(run, "used"):
        if uuid:
            users[run.job.hosts[rank], uuid].append(rank)
    sharing = {place: ranks for place, ranks in users.items() if len(ranks) > 1}
    if not sharing or Term.KERNELS not in run.terms.of_rank:
        return []
    kernels_ns, delay_ns = (run.terms.of_rank[term] @ whole.slow for term in (Term.KERNELS, Term.GPU_QUEUE))
    kernels_ns += delay_ns
    peers_ns = run.shared_work_ns[1, Category.ACCL_CALC].sum(axis=0)
    alone = np.setdiff1d(np.flatnonzero(peers_ns), np.concatenate([*sharing.values()]))
    lost_ns = 0.0
    for ranks in sharing.values():
        # Long kernels hold the others' turns inside their duration. Ranks with a GPU of their own show how much that
        # is, and in any case a GPU has only so much time in a slot.
        beyond_ns = np.maximum(run.book["device_busy"][ranks].sum(axis=0) - run.slots.width_ns, 0) @ whole.slow
        lost_ns = max(lost_ns, beyond_ns / len(ranks), delay_ns[ranks].mean())
        if len(alone):
            lost_ns = max(lost_ns, kernels_ns[ranks].mean() - np.median(kernels_ns[alone]))
    (host, uuid), ranks = next(iter(sharing.items()))
    idle = sorted(gpu.pci or gpu.uuid for place, gpu in listed.items() if place[0] == host and place not in users)
    if not idle and lost_ns < STEADY * whole.time_ns:
        return []  # with no GPU idle, sharing one may be what the user wants
    spare = f"while no rank used {', '.join(idle)}" if idle else "which has no idle GPU"
    cause = Cause("shared_gpu", "high", f"{rank_list(ranks).capitalize()} ran kernels on {uuid} of {host}, {spare}.")
    return [_of_groups(whole, [*sharing.values()], Term.KERNELS, cause, lost_ns)]
