"""Ranks that share a GPU or a core for the whole run. No baseline shows that, but their placement does."""

from collections import defaultdict

import numpy as np

from ...trace.definitions import Device
from ..base.words import number_list, rank_list
from ..detect.loss import Loss, Patch, Pattern
from ..detect.parameters import LEAST_SHARE
from ..detect.terms import Signal
from ..scores.expected import Layer
from .finding import Cause, Finding
from .run import Run
from .sites import NO_CLUSTERS


def gpus(run: Run, fact: str) -> dict[tuple, Device]:
    """Those `used`, by rank and uuid, or those `listed`, by host and uuid."""
    facts = run.book.facts.items()
    return dict(sorted((key[1:], gpu) for key, gpu in facts if isinstance(gpu, Device) and key[0] == fact))


def _whole_run(signal: Signal, groups: list[list[int]], lost_ns: np.ndarray, cause: Cause) -> Finding:
    ranks = np.unique(np.concatenate(groups))
    if len(groups) > 1:
        more = "one more group" if len(groups) == 2 else f"{len(groups) - 1:,} more groups"
        cause.evidence += f" The same holds for {more} of ranks."
    return Finding(Loss(signal, [Patch(ranks, 0, lost_ns[ranks])], Pattern.THROUGHOUT, steady=True), NO_CLUSTERS, cause)


def shared_cores(run: Run, found: list[Finding]) -> list[Finding]:
    """For traces without the scheduler's view, which would show what it cost."""
    users: dict[tuple[str, tuple[int, ...]], list[int]] = defaultdict(list)
    for rank, member in sorted(run.job.run.members.items()):
        users[member.properties.host, tuple(member.properties.cpus)].append(rank)
    pinned = {place: ranks for place, ranks in users.items() if 0 < len(place[1]) < len(ranks)}
    if not pinned:
        return []
    (host, cpus), ranks = next(iter(pinned.items()))
    text = f"{rank_list(ranks).capitalize()} may run only on core{'s' * (len(cpus) > 1)} {number_list(cpus)} of {host}."
    measured = [f for f in found if f.loss.signal.name == "no_core" and f.loss.steady and ranks[0] in f.loss.ranks]
    for finding in measured:
        if finding.cause.name == "oversubscribed" or finding.cause.wording == "unseen":
            finding.cause = Cause("oversubscribed", "high", f"{finding.cause.evidence} {text}")
    if measured or "sampled" in run.book:
        return []
    signal = Signal("no_core", Layer.CALC, run.terms.held, run.terms.present)
    return [_whole_run(signal, [*pinned.values()], run.terms.held, Cause("oversubscribed", "high", text))]


def shared_gpus(run: Run) -> list[Finding]:
    work, listed = run.terms.work.get(Layer.ACCL_CALC), gpus(run, "listed")
    users: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank, uuid in gpus(run, "used"):
        if uuid:
            users[run.job.hosts[rank], uuid].append(rank)
    sharing = {place: ranks for place, ranks in users.items() if len(ranks) > 1}
    if not sharing or not work:
        return []
    lost_ns = run.book["accl_calc_delay"].copy()
    time_ns = np.maximum(work.time_ns.sum(axis=1, dtype=float), 1)
    alone = np.setdiff1d(np.flatnonzero(work.peers_ns.any(axis=0)), np.concatenate([*sharing.values()]))
    own_ns, peers_ns = work.own_ns.sum(axis=0), work.peers_ns.sum(axis=0)
    pace = float(np.median(own_ns[alone] / peers_ns[alone])) if len(alone) else np.inf
    groups: dict[bool, list[list[int]]] = defaultdict(list)  # by whether a GPU of the host is idle
    texts: dict[bool, str] = {}
    for (host, uuid), ranks in sharing.items():
        idle = sorted(gpu.pci or gpu.uuid for place, gpu in listed.items() if place[0] == host and place not in users)
        groups[bool(idle)].append(ranks)
        spare = f"while no rank used {', '.join(idle)}" if idle else "which has no idle GPU"
        texts.setdefault(bool(idle), f"{rank_list(ranks).capitalize()} ran kernels on {uuid} of {host}, {spare}.")
        # Long kernels hold the others' turns inside their duration. Ranks with a GPU of their own show how much that
        # is, and in any case a GPU has only so much time in a slot.
        beyond_ns = np.maximum(work.time_ns[ranks].sum(axis=0, dtype=float) - run.slots.width_ns, 0).sum() / len(ranks)
        behind_ns = time_ns[ranks] - pace * peers_ns[ranks] if len(alone) else 0
        total_ns = np.maximum(np.maximum(behind_ns, beyond_ns), lost_ns[ranks].sum(axis=1))
        lost_ns[ranks] = work.time_ns[ranks] * np.minimum(total_ns / time_ns[ranks], 0.999)[:, None]
    signal = Signal("accl_calc", Layer.ACCL_CALC, work.time_ns, work.expected_ns, work.variance_ns2)
    found = {
        idle: _whole_run(signal, ranks, lost_ns, Cause("shared_gpu", "high", texts[idle]))
        for idle, ranks in groups.items()
    }
    # With no GPU idle, sharing one may be what the user wants.
    return [f for idle, f in found.items() if idle or f.lost_ns > LEAST_SHARE * run.slots.duration_ns]
