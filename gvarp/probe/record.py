"""The probe file's content; docs/checking.md describes it."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..version import VERSION
from . import FORMAT, KIND
from .collectives import bandwidths_gb_s, true_bytes
from .environment import merge, oddities
from .outliers import find_outliers
from .rounds import CollectiveTask, LocalTask
from .words import size_text

_TAIL_PERCENT = 99

# Of one rank: a rate per local task and round; and per collective task, each round's median, the tail and the calls.
Samples = tuple[list[list[float]], list[tuple[list[float], float, int] | None]]


def own_samples(local: Sequence[LocalTask], collective: Sequence[CollectiveTask]) -> Samples:
    latencies: list[tuple[list[float], float, int] | None] = [None] * len(collective)
    for index, task in enumerate(collective):
        if task.supported and task.group.rank == 0:
            calls_us = np.concatenate(task.times_us)
            medians_us = [float(np.median(times_us)) for times_us in task.times_us]
            latencies[index] = (medians_us, float(np.percentile(calls_us, _TAIL_PERCENT)), len(calls_us))
    return [task.samples for task in local], latencies


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")


def _values(rows: Sequence[Sequence[float]]) -> dict[str, Any]:
    samples = [[_rounded(value) for value in row] for row in rows]
    return {"median": _rounded(np.median(np.median(samples, axis=1))), "samples": samples}


def local_measurements(tasks: Sequence[LocalTask], samples: Sequence[Samples]) -> list[dict[str, Any]]:
    return [
        {"name": f"{task.workload.task} {task.workload.variant}", "task": task.workload.task}
        | {"unit": task.workload.unit, **_values([own[0][index] for own in samples])}
        for index, task in enumerate(tasks)
    ]


def collective_measurements(
    tasks: Sequence[CollectiveTask], groups: dict[str, list[list[int]]], samples: Sequence[Samples]
) -> list[dict[str, Any]]:
    """One for each task and size of group, since only groups of one size are peers."""
    found: dict[str, dict[str, Any]] = {}
    for index, task in enumerate(tasks):
        for members in sorted({len(ranks) for ranks in groups[task.grouping]} - {1}) if task.supported else ():
            peers = [i for i, ranks in enumerate(groups[task.grouping]) if len(ranks) == members]
            latencies = [latency for i in peers if (latency := samples[groups[task.grouping][i][0]][1][index])]
            size, values = true_bytes(task.task, task.size, members), _values([row for row, _, _ in latencies])
            algorithm, bus = bandwidths_gb_s(task.task, size, members, values["median"])
            name = f"{task.task}{f' {size_text(size)}' if size else ''}, {task.grouping}, {members} ranks"
            measurement = {"name": name, "task": task.task, "unit": "us", "bytes": size, "members": members}
            measurement |= {"group": task.grouping, "group_indices": peers, "calls": latencies[0][2]}
            measurement |= {"p99_us": _rounded(max(tail_us for _, tail_us, _ in latencies))}
            measurement |= {"algbw_gb_s": _rounded(algorithm), "busbw_gb_s": _rounded(bus)}
            found.setdefault(name, measurement | values)  # small sizes can round to the same
    return list(found.values())


def make_record(
    start_unix_s: float,
    settings: dict[str, Any],
    ranks: Sequence[dict[str, Any]],
    environments: Sequence[dict[str, str]],
    groups: dict[str, list[list[int]]],
    measurements: list[dict[str, Any]],
    warnings: list[str],
) -> dict[str, Any]:
    merged = merge(environments)
    return {
        "kind": KIND,
        "format": FORMAT,
        "gvarp": VERSION,
        "start_unix_s": round(start_unix_s, 3),
        "duration_s": round(time.time() - start_unix_s, 3),
        "settings": settings,
        "warnings": warnings + oddities(ranks, merged),
        "outliers": find_outliers(measurements, groups, [rank["host"] for rank in ranks]),
        "environment": merged,
        "ranks": list(ranks),
        "groups": groups,
        "measurements": measurements,
    }
