"""Compares two analysis results: their steps, and then segment by segment."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..analysis.base.words import duration
from ..errors import UsageError
from .changes import changes_within
from .clusters import Segment
from .metrics import MIN_IMPACT_PERCENT, Comparison, Lone, Metric, Reading, differences, total
from .places import matched_by_place
from .runs import Run
from .scale import scale_of
from .steps import MOST_NOISE_RATIO, outside_steps, step_time

_WIDE_SPREAD = 0.3
_WELL_MATCHED = 0.9  # of a run's time in segments; below it, a note says so


def compare_results(old: Run, new: Run) -> Comparison:
    if old.ranks != new.ranks:
        raise UsageError(
            f"the runs have {old.ranks} and {new.ranks} ranks, so their segments did different work; "
            "compare runs of one size"
        )
    if old.thinned or new.thinned:
        old, new = old.as_if_thinned(), new.as_if_thinned()
    new = new._replace(segments=matched_by_place(old.segments, new.segments))
    pairs = [(segment, new.segments[key]) for key, segment in old.segments.items() if key in new.segments]
    if not pairs:
        raise UsageError(
            "the results have no segment in common; compare runs of one program, traced with the same options, "
            "and analyse each before rebuilding it"
        )
    metrics = [metric for pair in pairs for metric in _segment_metrics(*pair, old, new)]
    metrics.sort(key=lambda metric: -abs(np.nan_to_num(metric.impact_percent or 0)))
    if old.loop and new.loop:
        warm_up = max(old.loop.warm_up, new.loop.warm_up)
        old, new = old._replace(loop=old.loop.after(warm_up)), new._replace(loop=new.loop.after(warm_up))
    scale = scale_of(old, new)
    step = step_time(old, new, scale)
    took = f"The old run took {duration(old.duration_ns / 1e9)}, and the new one {duration(new.duration_ns / 1e9)}"
    if scale.steps:
        before, after = f"{scale.steps:,.0f}", f"{scale.steps * scale.ratio:,.0f}"
        notes = [f"{took}, for {before} steps each." if before == after else f"{took}, for {before} and {after} steps."]
    else:
        notes = [f"{took}. Their steps are not known: analyse both traces again, if need be with `--step`."]
    for side, (label, run) in enumerate((("old", old), ("new", new))):
        if run.hung:
            notes.append(f"The {label} run hung; its report says where.")
        if run.passing_ns >= MIN_IMPACT_PERCENT / 100 * run.duration_ns:
            notes.append(f"Passing disturbances cost the {label} run {duration(run.passing_ns / 1e9)}.")
        share = sum(pair[side].total_ns for pair in pairs) / _total_ns(run)
        if share < _WELL_MATCHED:
            notes.append(f"Segments that only the {label} run has take {1 - share:.0%} of its measured time.")
    if any(math.isnan(metric.noise_percent) and abs(metric.impact_percent or 0) > 1 for metric in metrics):
        notes.append("A segment in fewer than three bins has no known noise; analyse with a smaller --resolution.")
    environment = differences(old.environment, new.environment)
    metrics = [replace(metric, outweighed_by=step) for metric in (*_totals(pairs, old), *metrics)]
    overall: list[Metric] = [step] if step else []
    overall += [outside_steps(old, new)] if scale.same_loop else []
    comparison = Comparison("results", overall + metrics, _only(old, new), _only(new, old), environment, notes)
    if step:
        comparison.changes = changes_within(step, old, new)
    return comparison


def _in_us(before: Reading, after: Reading) -> tuple[Reading, Reading]:
    """A wide spread that only one of the runs has is a change within that run, and no noise."""
    most = max(MOST_NOISE_RATIO * min(before.noise, after.noise), _WIDE_SPREAD)
    return Reading(before.value / 1e3, min(before.noise, most)), Reading(after.value / 1e3, min(after.noise, most))


def _segment_metrics(before: Segment, after: Segment, old: Run, new: Run) -> list[Metric]:
    """The average rank's, and the slowest rank's, which the others usually wait for."""
    name, weight = f"{after.category} {after.name}", after.count / old.duration_ns * 100
    impact = (after.pace.value - before.pace.value) * weight / new.ranks
    metrics = [Metric(name, "us", *_in_us(before.pace, after.pace), impact_percent=impact)]
    if new.ranks > 1 and after.ranks >= 1 and after.slowest_rank >= 0:
        rank, paces = int(after.slowest_rank), (before.slowest_pace, after.slowest_pace)
        impact = (paces[1].value - paces[0].value) * weight / after.ranks
        metrics.append(Metric(name, "us", *_in_us(*paces), slowest=new.who(rank), impact_percent=impact))
    return metrics


def _totals(pairs: Sequence[tuple[Segment, Segment]], old: Run) -> list[Metric]:
    """Per category, the new run's segments at either run's pace: many small changes add up."""
    metrics = []
    for category in sorted({after.category for _, after in pairs}):
        usable = [(a, b) for a, b in pairs if b.category == category and a.pace.usable and b.pace.usable and b.count]
        if len(usable) > 1:
            before, after = (
                total([(pair[1].count / old.ranks / 1e6, pair[side].pace) for pair in usable]) for side in (0, 1)
            )
            impact = (after.value - before.value) * 1e6 / old.duration_ns * 100
            metrics.append(Metric(f"{category}, all matched segments", "ms", before, after, impact_percent=impact))
    return metrics


def _total_ns(run: Run) -> float:
    return max(sum(segment.total_ns for segment in run.segments.values()), 1)


def _only(run: Run, other: Run) -> list[Lone]:
    lone = sorted((s for key, s in run.segments.items() if key not in other.segments), key=lambda s: -s.total_ns)
    percents = (s.total_ns / run.ranks / run.duration_ns * 100 for s in lone)
    return [
        Lone(f"{s.category} {s.name} ({percent:.1f}% of the run)", percent >= MIN_IMPACT_PERCENT)
        for s, percent in zip(lone, percents, strict=True)
    ]
