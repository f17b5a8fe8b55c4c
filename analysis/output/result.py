"""What an analysis found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ...trace.columns import Columns
from ...trace.files import read_process
from ...trace.format import Kind
from ...version import VERSION
from ..base.bins import USUAL_BIN_NS, Axis
from ..base.options import Options, Span
from ..base.tables import add_up, histogram_quantile, integer_sums, log_bin_centre, sums, take
from ..clusters.cells import AMOUNT_CARRY, AMOUNT_SCALE, QUANTILE_BITS
from ..clusters.modes import MODES
from ..clusters.names import ClusterNames
from ..hangs.overview import Outline
from ..read.names import Names
from ..scores.baselines import Baselines
from ..scores.normalize import Scores
from ..scores.summaries import Summaries
from ..segments.category import Category
from ..segments.kept import thinning_note
from ..segments.sweep import Sweep

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

RESULT_FORMAT = 3
_QUANTILES = {"p05_ns": 0.05, "p25_ns": 0.25, "median_ns": 0.5, "p75_ns": 0.75, "p95_ns": 0.95, "p99_ns": 0.99}


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    """What summary.json holds."""
    hosts: list[str]
    """By rank."""
    heat: dict[str, np.ndarray]
    """Per category, ranks by bins: 1 is full speed, nan is no evidence."""
    clusters: pd.DataFrame
    """What clusters.csv holds."""
    graph: nx.MultiDiGraph
    """The state transition graph."""
    budget: dict[str, np.ndarray] = field(default_factory=dict)
    """Each part of the summary's budget, by rank."""
    steps: dict[str, np.ndarray] = field(default_factory=dict)
    """The columns of steps.csv, in the order of time; empty for a run without steps."""
    stacks: str = ""
    """What stacks.folded holds."""


def summarize(
    sweep: Sweep, outline: Outline, summaries: Summaries, axis: Axis, scores: dict[Category, Scores], names: Names
) -> dict[str, Any]:
    """All of summary.json but the detector's part."""
    totals, warnings = (
        outline.totals,
        outline.warnings + names.warnings() + (outline.ending.warnings(names, axis) if outline.ending else []),
    )
    # The tracer may have said already that the counter is missing.
    if sweep.job.counters or not any(summaries.options.reference_metric in warning for warning in warnings):
        warnings += summaries.metric_warnings
    job, run_time_ns = sweep.job, sweep.lifetimes.run_time_ns(axis.start_ns, min(sweep.reached_ns, sweep.to_ns))
    coverage = {c: round(min(score.covered_ns / max(run_time_ns, 1), 1), 4) for c, score in scores.items()}
    first = job.run.members[min(job.run.members)]
    command = (
        read_process(first.path).command_with_values if summaries.options.record_args else first.properties.command
    )
    return {
        "format": RESULT_FORMAT,
        "gvarp": VERSION,
        "run": job.run.id,
        "command": command,
        "mpi": first.properties.mpi,
        "start_unix_s": axis.start_ns / 1e9,
        "duration_s": axis.duration_ns / 1e9,
        "from_s": (axis.start_ns - sweep.start_ns) / 1e9,
        "resolution_ms": axis.resolution_ms,
        "ranks": job.size,
        "kernels": totals.of_kind(Kind.KERNEL, Kind.COMM_KERNEL),
        "copies": totals.of_kind(Kind.COPY),
        "calls": totals.calls(),
        "workload_metrics": summaries.metrics,
        "coverage": {category.label: coverage.get(category) for category in Category},
        "warnings": warnings,
        "notes": _notes(sweep, axis, summaries.options) + ([thinning_note(outline.thinned)] if outline.thinned else []),
        "thinned": outline.thinned,
        "ending": outline.ending_as_json(names, axis),
    }


def _notes(sweep: Sweep, axis: Axis, options: Options) -> list[str]:
    notes = []
    if options.span != Span():
        from_s, to_s = ((time_ns - sweep.start_ns) / 1e9 for time_ns in (axis.start_ns, axis.end_ns))
        notes.append(f"This is the run from {from_s:,.1f} s to {to_s:,.1f} s. The heatmaps count from the former.")
    if not options.resolution_ms and axis.width_ns > USUAL_BIN_NS:
        notes.append(
            f"The heatmaps' bins were widened to {axis.resolution_ms:,} ms to fit the run's length. "
            "--from and --to look closer at a span."
        )
    return notes


def cluster_table(baselines: Baselines, durations: Columns, names: ClusterNames, paces: Columns) -> pd.DataFrame:
    """A row per cluster that has a baseline, and per longer mode of it that counts as work; the heaviest first."""
    import pandas as pd  # slow, and only worker 0 needs it

    clusters, pace = baselines.clusters, baselines.typical_pace
    unit = clusters.of(durations["key"]) * MODES + durations["mode"]
    unit = np.where(np.isnan(pace[unit]), unit - unit % MODES, unit)
    histogram = add_up(
        {"group": unit, "bin": durations["bin"], "count": durations["count"]}, ["group", "bin"], ["count"]
    )
    count = integer_sums(histogram["group"], histogram["count"], len(pace))
    time_ns = sums(histogram["group"], histogram["count"] * log_bin_centre(histogram["bin"], QUANTILE_BITS), len(pace))
    units = np.flatnonzero(~np.isnan(pace))
    cluster, table = units // MODES, clusters.table
    amount = table["amount_carry"] * AMOUNT_CARRY + table["amount"]
    mean_amount = amount[cluster] / AMOUNT_SCALE / table["count"][cluster]
    columns = {
        "category": [Category(category).label for category in table["category"][cluster]],
        "site": [names.cluster_site(clusters, index) for index in cluster.tolist()],
        "workload": [names.workload(clusters, index) for index in cluster.tolist()],
        "mode": units % MODES,
        "count": count[units],
        "total_ns": time_ns[units].round().astype(np.int64),
        "baseline_ns": (pace[units] * mean_amount).round().astype(np.int64),
    }
    for name, quantile in _QUANTILES.items():
        columns[name] = (
            histogram_quantile(histogram, len(pace), quantile, QUANTILE_BITS)[units].round().astype(np.int64)
        )
    columns["callers"] = [names.stack(node) for node in table["node"][cluster]]
    frame = pd.DataFrame(columns | take(paces, cluster))
    frame = frame.astype({"signature": object, "ranks": "Int64", "slowest_rank": "Int64"})
    return frame.sort_values("total_ns", ascending=False, kind="stable", ignore_index=True)
