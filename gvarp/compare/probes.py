"""Compares two probe files."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..errors import UsageError
from ..noise import SIGMAS, spread
from ..probe.outliers import slow_rows
from ..probe.words import hosts_text, ranks_text
from .metrics import Comparison, Lone, Metric, Reading, differences

# For all measurements together: among fifty, one is often three sigmas out by chance.
_FALSE_ALARMS = 0.01


class Measurement(NamedTuple):
    unit: str
    typical: Reading
    slowest: Reading
    who: str  # is the slowest; empty without peers
    noise_among_peers: float | None = None  # if the slowest stands out from them


class Probe(NamedTuple):
    measurements: dict[str, Measurement]
    environment: dict[str, str]


def read_probe(record: dict[str, Any]) -> Probe:
    hosts = [str(rank["host"]) for rank in record["ranks"]]
    environment = {"ranks": str(len(hosts)), "hosts": hosts_text(hosts)}
    environment["cores_per_rank"] = ", ".join(map(str, sorted({len(rank["cores"]) for rank in record["ranks"]})))
    environment |= {name: ", ".join(sorted(values)) for name, values in record["environment"].items()}
    measurements = {}
    for entry in record["measurements"]:
        if "group" in entry:
            peers = [record["groups"][entry["group"]][int(index)] for index in entry["group_indices"]]
        else:
            peers = [[rank] for rank in range(len(hosts))]
        if entry["name"] in measurements:
            raise ValueError(f"it has {entry['name']} twice")
        measurements[str(entry["name"])] = _measurement(entry, peers, hosts)
    return Probe(measurements, environment)


def _measurement(entry: dict[str, Any], peers: Sequence[Sequence[int]], hosts: Sequence[str]) -> Measurement:
    rows = entry["samples"]
    if len(rows) != len(peers) or len({len(row) for row in rows}) != 1 or not rows[0]:
        raise ValueError(f"{entry['name']} lacks some of its samples")
    medians, noises = spread(rows)
    unit, known = str(entry["unit"]), np.flatnonzero(~np.isnan(medians))
    if not len(known):
        return Measurement(unit, Reading(np.nan, np.nan), Reading(np.nan, np.nan), "")
    typical = Reading(float(np.median(medians[known])), float(np.median(noises[known])))
    row = known[medians[known].argmin() if _is_rate(unit) else medians[known].argmax()]
    # One row's few samples can look calm by luck.
    slowest = Reading(float(medians[row]), float(np.fmax(noises[row], typical.noise)))
    ranks = [int(rank) for rank in peers[row]]
    who = f"{ranks_text(ranks)} on {hosts_text(hosts[rank] for rank in ranks)}" if len(peers) > 1 else ""
    times = np.array(rows, np.float64)
    complete = bool((np.isfinite(times) & (times > 0)).all())
    outlier = slow_rows(1 / times if _is_rate(unit) else times).get(int(row)) if complete else None
    return Measurement(unit, typical, slowest, who, outlier.noise if outlier else None)


def _is_rate(unit: str) -> bool:
    return "/" in unit


def _slowest(typical: Metric, before: Measurement, after: Measurement) -> Metric:
    if after.noise_among_peers is None or before.noise_among_peers is not None:
        return replace(typical, old=before.slowest, new=after.slowest, slowest=after.who)
    # A new outlier's peers vouch for the machine, so what disturbed them all is no excuse for it.
    old, new = before.slowest._replace(noise=0), after.slowest._replace(noise=after.noise_among_peers)
    return replace(typical, old=old, new=new, slowest=after.who, sigmas=SIGMAS)


def compare_probes(old: Probe, new: Probe) -> Comparison:
    environment = differences(old.environment, new.environment)
    if "device" in environment:
        raise UsageError(
            "one probe ran on {} and the other on {}; give both one --device".format(*environment["device"])
        )
    metrics, shared = [], old.measurements.keys() & new.measurements.keys()
    sigmas = max(SIGMAS, -NormalDist().inv_cdf(_FALSE_ALARMS / max(len(shared), 1)))
    for name, before in old.measurements.items():
        if after := new.measurements.get(name):
            if before.unit != after.unit:
                raise UsageError(f"{name} is in {before.unit} in one probe and in {after.unit} in the other; run again")
            metric = Metric(name, after.unit, before.typical, after.typical, _is_rate(after.unit), sigmas=sigmas)
            metrics.append(metric)
            if after.who:
                metrics.append(_slowest(metric, before, after))
    if not metrics:
        raise UsageError("the probes have no measurement in common; run both with the same tasks, sizes and ranks")
    only_old = [Lone(name) for name in old.measurements if name not in new.measurements]
    only_new = [Lone(name) for name in new.measurements if name not in old.measurements]
    return Comparison("probes", metrics, only_old, only_new, environment)
