"""Compares two probe files."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import UsageError
from ..noise import spread
from ..probe.words import hosts_text, ranks_text
from .metrics import Comparison, Metric, Reading, differences


class Measurement(NamedTuple):
    unit: str
    typical: Reading
    slowest: Reading
    who: str  # is the slowest; empty without peers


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
    return Measurement(unit, typical, slowest, who)


def _is_rate(unit: str) -> bool:
    return "/" in unit


def compare_probes(old: Probe, new: Probe) -> Comparison:
    environment = differences(old.environment, new.environment)
    if "device" in environment:
        raise UsageError(
            "one probe ran on {} and the other on {}; give both one --device".format(*environment["device"])
        )
    metrics = []
    for name, before in old.measurements.items():
        if after := new.measurements.get(name):
            if before.unit != after.unit:
                raise UsageError(f"{name} is in {before.unit} in one probe and in {after.unit} in the other; run again")
            metrics.append(Metric(name, after.unit, before.typical, after.typical, _is_rate(after.unit)))
            if after.who:
                metrics.append(Metric(name, after.unit, before.slowest, after.slowest, _is_rate(after.unit), after.who))
    if not metrics:
        raise UsageError("the probes have no measurement in common; run both with the same tasks, sizes and ranks")
    only_old = [name for name in old.measurements if name not in new.measurements]
    only_new = [name for name in new.measurements if name not in old.measurements]
    return Comparison("probes", metrics, only_old, only_new, environment)
