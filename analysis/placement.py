"""Faults of placement: ranks that share a GPU or a core. They last the whole run, so no baseline shows them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..trace.columns import Ints
from .evidence import Observed
from .job import Job
from .names import number_list, rank_list


class Sharing(NamedTuple):
    ranks: Ints
    avoidable: bool
    evidence: str


def _sharing(groups: list[list[int]], avoidable: bool, first: str) -> list[Sharing]:
    if not groups:
        return []
    more = f" The same holds for {len(groups) - 1} more groups of ranks." if len(groups) > 1 else ""
    return [
        Sharing(np.unique(np.concatenate(groups)), avoidable, f"{rank_list(groups[0]).capitalize()} {first}.{more}")
    ]


def shared_gpus(observed: Observed, job: Job) -> list[Sharing]:
    users: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank, devices in sorted(observed.used.items()):
        for uuid in sorted({device.uuid for device in devices} - {""}):
            users[job.hosts[rank], uuid].append(rank)
    found: dict[bool, list[list[int]]] = {True: [], False: []}
    texts: dict[bool, str] = {}
    for (host, uuid), ranks in users.items():
        if len(ranks) > 1:
            idle = sorted(
                device.pci or device.uuid for device in observed.listed[host] if (host, device.uuid) not in users
            )
            found[bool(idle)].append(ranks)
            spare = f", while no rank used {', '.join(idle)}" if idle else ", which has no idle GPU"
            texts.setdefault(bool(idle), f"ran kernels on {uuid} of {host}{spare}")
    return [
        entry for avoidable, groups in found.items() for entry in _sharing(groups, avoidable, texts.get(avoidable, ""))
    ]


def shared_cores(job: Job) -> list[Sharing]:
    users: dict[tuple[str, tuple[int, ...]], list[int]] = defaultdict(list)
    for rank, member in sorted(job.run.members.items()):
        users[member.properties.host, tuple(member.properties.cpus)].append(rank)
    crowded = {place: ranks for place, ranks in users.items() if 0 < len(place[1]) < len(ranks)}
    host, cpus = next(iter(crowded), ("", ()))
    return _sharing(
        list(crowded.values()), True, f"may run only on core{'s' * (len(cpus) > 1)} {number_list(cpus)} of {host}"
    )
