"""Ranks that share a GPU or a core for the whole run. No baseline shows that, but placement and the scheduler do."""

from collections import defaultdict

import numpy as np

from ..base.bins import Axis
from ..base.tables import Floats
from ..base.words import number_list, rank_list
from ..detect.departures import Departures
from ..detect.suspects import Pattern, Suspect
from ..read.job import Job
from ..scores.evidence import Observed
from ..scores.normalize import Scores
from ..segments.category import Category
from .causes import Cause
from .finding import Finding

_CROWDED_SHARE = 0.2  # of computation spent waiting for a core, even in the rank's best times
_BUSY_SHARE = 0.05  # of the run in computation, for that share to mean anything
_COSTLY_SHARE = 0.02  # of the run: with no GPU idle, sharing one may be what the user wants


def _whole_run(
    category: Category, groups: list[list[int]], cause: Cause, held_ns: Floats, scores: Scores, axis: Axis
) -> Finding:
    """`held_ns` is by rank."""
    ranks = np.unique(np.concatenate(groups))
    time_ns, baseline_ns = (float(grid[ranks].sum(dtype=float)) for grid in (scores.time_ns, scores.baseline_ns))
    lost_ns = min(max(time_ns - baseline_ns, float(held_ns[ranks].sum())), 0.999 * time_ns)
    suspect = Suspect(category, Pattern.THROUGHOUT, ranks, np.arange(axis.bins))
    if len(groups) > 1:
        more = "one more group" if len(groups) == 2 else f"{len(groups) - 1:,} more groups"
        cause = cause._replace(evidence=f"{cause.evidence} The same holds for {more} of ranks.")
    performance = 1 - lost_ns / max(time_ns, 1)
    return Finding(suspect, cause, "high", 0, axis.duration_ns, performance, lost_ns / len(ranks), placed=True)


def shared_cores(scores: Scores, calc: Departures, observed: Observed, axis: Axis, job: Job) -> list[Finding]:
    queue_ns = observed.grid("queue_ns") + observed.grid("stolen_ns")
    held_ns = queue_ns.sum(axis=1, dtype=float)
    users: dict[tuple[str, tuple[int, ...]], list[int]] = defaultdict(list)
    for rank, member in sorted(job.run.members.items()):
        users[member.properties.host, tuple(member.properties.cpus)].append(rank)
    pinned = {place: ranks for place, ranks in users.items() if 0 < len(place[1]) < len(ranks)}
    found = []
    if pinned:
        (host, cpus), ranks = next(iter(pinned.items()))
        cores = f"core{'s' * (len(cpus) > 1)} {number_list(cpus)}"
        text = f"{rank_list(ranks).capitalize()} may run only on {cores} of {host}."
        found.append(
            _whole_run(Category.CALC, [*pinned.values()], Cause("cpu_contention", True, text), held_ns, scores, axis)
        )

    share = (queue_ns * calc.quiet).sum(axis=1) / np.maximum((calc.time_ns * calc.quiet).sum(axis=1), 1)
    crowded = np.flatnonzero((share > _CROWDED_SHARE) & (calc.time_ns.sum(axis=1) > _BUSY_SHARE * axis.duration_ns))
    if others := np.setdiff1d(crowded, [rank for ranks in pinned.values() for rank in ranks]).tolist():
        subject = "It was" if len(others) == 1 else "They were"
        text = f"{subject} runnable but waited for a core for {min(share[others].mean(), 1):.0%} of the time."
        found.append(_whole_run(Category.CALC, [others], Cause("cpu_contention", True, text), held_ns, scores, axis))
        found[-1].placed = False
    return found


def shared_gpus(scores: Scores, observed: Observed, axis: Axis, job: Job) -> list[Finding]:
    users: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank, devices in sorted(observed.used.items()):
        for uuid in sorted({device.uuid for device in devices} - {""}):
            users[job.hosts[rank], uuid].append(rank)
    held_ns = observed.grid("accl_calc_delay_ns").sum(axis=1, dtype=float)
    groups: dict[bool, list[list[int]]] = defaultdict(list)  # by whether a GPU of the host is idle
    texts: dict[bool, str] = {}
    for (host, uuid), ranks in users.items():
        if len(ranks) > 1:
            idle = sorted(gpu.pci or gpu.uuid for gpu in observed.listed[host] if (host, gpu.uuid) not in users)
            groups[bool(idle)].append(ranks)
            spare = f"while no rank used {', '.join(idle)}" if idle else "which has no idle GPU"
            texts.setdefault(bool(idle), f"{rank_list(ranks).capitalize()} ran kernels on {uuid} of {host}, {spare}.")
            # Long kernels hold the others' turns inside their duration, but a GPU has only so much time in a bin.
            beyond_ns = np.maximum(scores.time_ns[ranks].sum(axis=0, dtype=float) - axis.width_ns, 0).sum()
            held_ns[ranks] = np.maximum(held_ns[ranks], beyond_ns / len(ranks))
    found = {
        avoidable: _whole_run(
            Category.ACCL_CALC, sharers, Cause("shared_gpu", True, texts[avoidable]), held_ns, scores, axis
        )
        for avoidable, sharers in groups.items()
    }
    return [f for avoidable, f in found.items() if avoidable or f.lost_ns > _COSTLY_SHARE * axis.duration_ns]
