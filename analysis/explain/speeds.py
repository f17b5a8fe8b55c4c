"""Each host's and each GPU's usual pace against its peers', for comparisons over many jobs."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..scores.book_calls import REFERENCE_SCALE
from ..segments.category import Category
from .placement import gpus
from .run import Run


def _speeds(run: Run, category: Category, groups: list[list[int]]) -> list[dict[str, Any]]:
    """The median over a group's ranks leaves out one with other duties."""
    own_ns, peers_ns = run.shared_work_ns[:, category]
    if not own_ns.any() or len(groups) < 2:
        return [{"speed": None, "proven": False} for _ in groups]
    proven = [bool(2 * own_ns[1, ranks].sum() > own_ns[:, ranks].sum()) for ranks in groups]
    with np.errstate(invalid="ignore"):
        by_rank = peers_ns.sum(axis=0) / own_ns.sum(axis=0), peers_ns[1] / own_ns[1]
    speeds = _relative([_median(by_rank[sure][ranks]) for ranks, sure in zip(groups, proven, strict=True)])
    return [{"speed": speed, "proven": sure} for speed, sure in zip(speeds, proven, strict=True)]


def _median(values: np.ndarray) -> float:
    known = sorted(value for value in values.tolist() if value == value)
    return (known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2 if known else np.nan


def _relative(values: list[float]) -> list[float | None]:
    """Against the upper median, as the faster of two is the healthy one."""
    known = sorted(value for value in values if not np.isnan(value))
    return [None if np.isnan(value) or len(known) < 2 else round(value / known[len(known) // 2], 4) for value in values]


def host_speeds(run: Run) -> list[dict[str, Any]]:
    hosts = defaultdict(list)
    for rank in sorted(run.job.run.members):
        hosts[run.job.hosts[rank]].append(rank)
    total, weight = (run.book[term].sum(axis=1, dtype=float) for term in ("reference", "reference_weight"))
    by_rank_ps = np.exp(total / np.where(weight > 0, weight * REFERENCE_SCALE, np.nan))
    times_ps = [_median(by_rank_ps[ranks]) for ranks in hosts.values()]
    rows = zip(
        hosts.items(),
        _speeds(run, Category.CALC, [*hosts.values()]),
        times_ps,
        _relative([1 / t for t in times_ps]),
        strict=True,
    )
    return [
        {"host": host, "ranks": len(ranks), **speed, "reference_ps": None if np.isnan(time_ps) else round(time_ps)}
        | {"reference_speed": relative, "cpu": getattr(run.job.run.members[ranks[0]].properties, "processor", "")}
        for (host, ranks), speed, time_ps, relative in rows
    ]


def gpu_speeds(run: Run) -> list[dict[str, Any]]:
    users = defaultdict(list)
    for (rank, uuid), gpu in gpus(run, "used").items():
        users[run.job.hosts[rank], uuid, gpu.name].append(rank)
    rows = zip(users.items(), _speeds(run, Category.ACCL_CALC, [*users.values()]), strict=True)
    return [
        {"host": host, "uuid": uuid, "name": name, "ranks": ranks, **speed}
        for ((host, uuid, name), ranks), speed in rows
    ]
