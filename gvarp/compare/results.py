"""Compares two analysis results, segment by segment."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import UsageError
from ..probe.words import hosts_text
from ..report.heat_csv import read_hosts
from .clusters import Segment, read_segments
from .metrics import Comparison, Metric, Reading, differences

CLUSTERS = "clusters.csv"
_WELL_MATCHED = 0.9  # of a run's time in segments; below it, a note says how much the verdict leaves out


class Run(NamedTuple):
    segments: dict[str, Segment]  # by signature
    ranks: int
    duration_ns: float
    hosts: dict[int, str]
    environment: dict[str, str]


def read_result(summary: dict[str, Any], directory: Path) -> Run:
    hosts = read_hosts(directory / "host.csv") if (directory / "host.csv").exists() else {}
    environment = {name: str(summary.get(name, "")) for name in ("gvarp", "mpi")}
    environment |= {name: " ".join(summary.get(name, ())) for name in ("command", "workload_metrics")}
    environment["hosts"] = hosts_text(filter(None, hosts.values()))
    ranks, duration_ns = int(summary["ranks"]), float(summary["duration_s"]) * 1e9
    if not (ranks > 0 and 0 < duration_ns < math.inf):
        raise UsageError(f"{directory} is of a run without ranks or duration; trace a longer run")
    return Run(read_segments(directory / CLUSTERS), ranks, duration_ns, hosts, environment)


def compare_results(old: Run, new: Run) -> Comparison:
    if old.ranks != new.ranks:
        raise UsageError(
            f"the runs have {old.ranks} and {new.ranks} ranks, so their segments did different work; "
            "compare runs of one size"
        )
    pairs = [(segment, new.segments[key]) for key, segment in old.segments.items() if key in new.segments]
    if not pairs:
        raise UsageError(
            "the results have no segment in common; compare runs of one program, traced with the same options, "
            "and analyse each before rebuilding it"
        )
    metrics = [metric for pair in pairs for metric in _segment_metrics(*pair, old, new)]
    metrics.sort(key=lambda metric: -abs(np.nan_to_num(metric.impact_percent or 0)))
    notes = [f"The runs took {old.duration_ns / 1e9:.2f} s and {new.duration_ns / 1e9:.2f} s."]
    for side, (label, run) in enumerate((("old", old), ("new", new))):
        share = sum(pair[side].total_ns for pair in pairs) / _total_ns(run)
        if share < _WELL_MATCHED:
            notes.append(f"Only {share:.0%} of the {label} run's time in segments has a match, and is judged.")
    if any(math.isnan(metric.noise_percent) and abs(metric.impact_percent or 0) > 1 for metric in metrics):
        notes.append("A segment in fewer than three bins has no known noise; analyse with a smaller --resolution.")
    environment = differences(old.environment, new.environment)
    return Comparison("results", _totals(pairs, old) + metrics, _only(old, new), _only(new, old), environment, notes)


def _in_us(pace: Reading) -> Reading:
    return Reading(pace.value / 1e3, pace.noise)


def _segment_metrics(before: Segment, after: Segment, old: Run, new: Run) -> list[Metric]:
    """The average rank's, and the slowest rank's, which the others usually wait for."""
    name, weight = f"{after.category} {after.name}", after.count / old.duration_ns * 100
    impact = (after.pace.value - before.pace.value) * weight / new.ranks
    metrics = [Metric(name, "us", _in_us(before.pace), _in_us(after.pace), impact_percent=impact)]
    if new.ranks > 1 and after.ranks >= 1 and after.slowest_rank >= 0:
        rank, paces = int(after.slowest_rank), (before.slowest_pace, after.slowest_pace)
        who = f"rank {rank} on {new.hosts[rank]}" if new.hosts.get(rank) else f"rank {rank}"
        impact = (paces[1].value - paces[0].value) * weight / after.ranks
        metrics.append(Metric(name, "us", _in_us(paces[0]), _in_us(paces[1]), slowest=who, impact_percent=impact))
    return metrics


def _totals(pairs: Sequence[tuple[Segment, Segment]], old: Run) -> list[Metric]:
    """Per category, the new run's segments at either run's pace: many small changes add up."""
    metrics = []
    for category in sorted({after.category for _, after in pairs}):
        usable = [(a, b) for a, b in pairs if b.category == category and a.pace.usable and b.pace.usable and b.count]
        if len(usable) > 1:
            counts = np.array([after.count for _, after in usable]) / old.ranks
            before, after = (_total([pair[side].pace for pair in usable], counts) for side in (0, 1))
            impact = (after.value - before.value) * 1e6 / old.duration_ns * 100
            metrics.append(Metric(f"{category}, all matched segments", "ms", before, after, impact_percent=impact))
    return metrics


def _total(paces: Sequence[Reading], counts: np.ndarray) -> Reading:
    """Noise is averaged, not added in squares: what disturbs one segment disturbs its neighbours too."""
    values, noises = np.array(paces).T
    times_ms, known = values * counts / 1e6, ~np.isnan(noises)
    mostly_known = times_ms[known].sum() > times_ms.sum() / 2
    noise = np.average(noises[known], weights=times_ms[known]) if mostly_known else np.nan
    return Reading(float(times_ms.sum()), float(noise))


def _total_ns(run: Run) -> float:
    return max(sum(segment.total_ns for segment in run.segments.values()), 1)


def _only(run: Run, other: Run) -> list[str]:
    lone = sorted((s for key, s in run.segments.items() if key not in other.segments), key=lambda s: -s.total_ns)
    return [f"{s.category} {s.name} ({s.total_ns / run.ranks / run.duration_ns:.1%} of the run)" for s in lone]
