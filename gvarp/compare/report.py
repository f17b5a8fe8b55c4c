"""What a comparison prints and writes."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from ..probe.words import table_lines
from ..version import VERSION
from .metrics import IMPROVEMENT, MIN_IMPACT_PERCENT, REGRESSION, Comparison, Metric
from .verdict import explanation, explanation_lines, step_time_of, verdict

KIND, FORMAT = "gvarp compare", 1
_MOST_SEGMENTS = 10  # besides the regressions
_MOST_LONE = 4
_MOST_CHARACTERS = 200  # of a value of the environment


def as_json(comparison: Comparison, old: Path, new: Path, threshold_percent: float) -> dict[str, Any]:
    metrics = [metric.as_json(threshold_percent) for metric in comparison.metrics]
    step = step_time_of(comparison)
    return {
        "kind": KIND,
        "format": FORMAT,
        "gvarp": VERSION,
        "of": comparison.of,
        "old": str(old),
        "new": str(new),
        "threshold_percent": threshold_percent,
        "verdict": verdict(comparison, threshold_percent),
        "explanation": explanation(step) if step else [],
        "inner": comparison.changes.inner,
        "step_terms_s": comparison.changes.step_terms_s or None,
        "functions": comparison.changes.functions,
        "flame": comparison.changes.flame,
        "regressions": sum(metric["verdict"] == REGRESSION for metric in metrics),
        "environment": {name: {"old": a, "new": b} for name, (a, b) in comparison.environment.items()},
        "only_old": [lone.name for lone in comparison.only_old],
        "only_new": [lone.name for lone in comparison.only_new],
        "notes": comparison.notes,
        "metrics": metrics,
    }


def report_lines(comparison: Comparison, threshold_percent: float) -> list[str]:
    judged = [(metric, metric.verdict(threshold_percent)) for metric in comparison.metrics]
    weighted = comparison.of == "results"
    shown = [
        (metric, outcome)
        for place, (metric, outcome) in enumerate(judged)
        if not weighted
        or not place
        or outcome == REGRESSION
        or (place < _MOST_SEGMENTS and abs(metric.impact_percent or 0) >= MIN_IMPACT_PERCENT)
    ]
    # A segment's row of means adds nothing to that of its slowest rank, if both have the same verdict.
    by_slowest = {(metric.name, outcome) for metric, outcome in shown if weighted and metric.slowest}
    shown = [
        (metric, outcome) for metric, outcome in shown if metric.slowest or (metric.name, outcome) not in by_slowest
    ]
    lines = [verdict(comparison, threshold_percent)]
    if step := step_time_of(comparison):
        lines += explanation_lines(step, comparison.changes)
    lines += ["", *comparison.notes] if comparison.notes else []
    header = ["verdict", "old", "new", "unit", "change", "noise", *["of run"] * weighted, "metric"]
    lines += ["", *table_lines([header, *(_row(*pair) for pair in shown)], left=(0, 3, len(header) - 1))]
    if len(shown) < len(judged):
        lines.append(f"{len(judged) - len(shown)} further metrics are left out; --json has them all.")
    if comparison.environment:
        lines += ["", "The environment differs:"]
        lines += [f"  {name}: {_cut(old)} -> {_cut(new)}" for name, (old, new) in comparison.environment.items()]
    for label, lone in (("old", comparison.only_old), ("new", comparison.only_new)):
        if names := [name for name, notable in lone if notable]:
            lines += ["", f"Only in the {label} one:", *(f"  {name}" for name in names[:_MOST_LONE])]
            lines += [f"  and {len(names) - _MOST_LONE} more"] * (len(names) > _MOST_LONE)
    counts = Counter(outcome for _, outcome in judged)
    found = [
        f"{counts[outcome] or 'no'} {outcome}{'s' * (counts[outcome] != 1)}" for outcome in (REGRESSION, IMPROVEMENT)
    ]
    others = [
        f"{count} {outcome}" for outcome, count in counts.most_common() if outcome not in (REGRESSION, IMPROVEMENT)
    ]
    rest = f" The others: {', '.join(others)}." if others else ""
    return [*lines, "", f"Beyond {threshold_percent:g}% and the noise: {', '.join(found)}.{rest}"]


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."


def _text(value: float, layout: str, suffix: str = "") -> str:
    return format(value, layout) + suffix if math.isfinite(value) else "-"


def _row(metric: Metric, outcome: str) -> list[str]:
    return [
        outcome.upper() if outcome == REGRESSION else outcome,
        *(_text(reading.value, ".3f" if reading.value >= 1 else "#.4g") for reading in (metric.old, metric.new)),
        metric.unit,
        _text(metric.change_percent, "+.3f", "%"),
        ">999%" if metric.noise_percent > 999 else _text(metric.noise_percent, ".1f", "%"),
        *([] if metric.impact_percent is None else [_text(metric.impact_percent, "+.1f", "%")]),
        metric.label,
    ]
