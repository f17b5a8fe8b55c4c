"""A comparison's first lines: the verdict, and for results what explains it."""

import os
from typing import Any

from ..analysis.base.words import duration
from .metrics import (
    DISTURBED,
    IMPROVEMENT,
    MIN_IMPACT_PERCENT,
    NOISE,
    REGRESSION,
    SAME,
    UNKNOWN,
    Changes,
    Comparison,
    Metric,
    change_percent,
)
from .steps import COUNT, DEVICE, PACE, REST, WAITING, Shift, StepTime, on_host

_MOST_SEGMENTS = 3  # under each part
_MEANINGS = {
    COUNT: "how often segments ran",
    PACE: "how long each took",
    WAITING: "waiting for other ranks",
    DEVICE: "waiting for the GPU",
    REST: "work that seldom repeats, and disturbances",
}


def step_time_of(comparison: Comparison) -> StepTime | None:
    return next((metric for metric in comparison.metrics if isinstance(metric, StepTime)), None)


def verdict(comparison: Comparison, threshold_percent: float) -> str:
    step = step_time_of(comparison)
    others = [metric for metric in comparison.metrics if metric is not step]
    worse, better = ([m for m in others if m.verdict(threshold_percent) == kind] for kind in (REGRESSION, IMPROVEMENT))
    if not step:
        if worse or better:
            return f"Worse: {_largest(worse, REGRESSION)}" if worse else f"Better: {_largest(better, IMPROVEMENT)}"
        return f"No change: nothing differs beyond {threshold_percent:g}% and the noise."
    overall, change = step.verdict(threshold_percent), step.change_percent
    what = "a step takes" if step.steps else "the same work takes"
    text = (
        f"{what} {_by(change)} ({_time(step.old_ns, step)} before, {_time(step.old_ns * (1 + change / 100), step)} now)"
    )
    if overall == UNKNOWN and not step.scale.is_certain:
        text = (
            f"Not known: the run takes {_by(step.run_percent)}, and its heaviest work runs {step.scale.ratio:.3g} "
            "times as often. These results do not tell whether the steps differ in number, or in their iterations."
        )
    elif overall == IMPROVEMENT and step.run_percent >= 0:
        text = f"Not faster overall: {text}, but the start-up and shut-down lose as much or more."
    elif overall in (REGRESSION, IMPROVEMENT):
        text = f"{'Slower' if overall == REGRESSION else 'Faster'}: {text}. {_reason(step, comparison.changes)}"
    else:
        doubt = {
            SAME: f"within the threshold of {threshold_percent:g}%",
            NOISE: f"within these runs' noise of {step.noise_percent:.0f}%",
            DISTURBED: "which passing disturbances can explain",
            UNKNOWN: "but the runs are too short to tell that from noise",
        }.get(overall, "which is minor")
        text = (
            f"{'No clear change' if overall in (NOISE, DISTURBED, UNKNOWN) else 'No change'} overall: {text}, {doubt}."
        )
    if worse and overall != REGRESSION:
        text += f" But there {'is' if len(worse) == 1 else 'are'} {_largest(worse, REGRESSION)}"
    return text


def _by(percent: float) -> str:
    return f"{abs(percent):.0f}% {'longer' if percent > 0 else 'less time'}" if abs(percent) >= 0.5 else "as long"


def _largest(metrics: list[Metric], kind: str) -> str:
    first = max(metrics, key=lambda metric: abs(metric.impact_percent or metric.change_percent))
    count = f"one {kind}," if len(metrics) == 1 else f"{len(metrics)} {kind}s, the largest"
    return f"{count} {first.change_percent:+.0f}% in {first.label}."


def _reason(step: StepTime, changes: Changes) -> str:
    slower = step.change_percent > 0
    part = (max if slower else min)(step.parts_ns, key=step.parts_ns.__getitem__)
    more = "more" if slower else "less"
    # The outermost loop that changed, as those within it follow.
    loops = sorted(
        (loop for loop in changes.inner if (loop["new"] > loop["old"]) == slower), key=lambda loop: loop["old"]
    )
    if part == COUNT and loops:
        site, before, after = loops[0]["site"], _often(loops[0]["old"]), _often(loops[0]["new"])
        return f"The loop in {site} makes {after} iterations a step in place of {before}."
    if changes.finding:
        return f"In the {'new' if slower else 'old'} run: {changes.finding}"
    change_s = step.change_percent / 100 * step.old_ns / 1e9
    if leading := next((function for function in changes.functions if function["lost_s"] / change_s > 0.5), None):
        return f"Most of that is in {_function(leading)}."
    return {
        COUNT: f"The main reason is work that runs {more} often.",
        PACE: f"The main reason is that the same pieces of code take {more} time.",
        WAITING: f"The main reason is that the ranks wait {more} for {slower and step.waited_for or 'one another'}.",
        DEVICE: f"The main reason is that the ranks wait {more} for the GPU.",
        REST: "Most of that lies outside the work that repeats on the host.",
    }[part]


def explanation(step: StepTime) -> list[dict[str, Any]]:
    """The parts of the change, the largest first, each with the segments that matter in it."""
    host = [shift for shift in step.shifts if on_host(shift)]
    device = [shift for shift in step.shifts if not on_host(shift)]
    details = {COUNT: _counts(host, step), PACE: _paces(host, step)}
    # Without a budget, the wait for the GPU is not known apart from the rest.
    details[DEVICE if step.parts_ns[DEVICE] else REST] = _counts(device, step) + _paces(device, step)
    parts = []
    for name, time_ns in sorted(step.parts_ns.items(), key=lambda part: -abs(part[1])):
        notable = [entry for entry in details.get(name, []) if abs(entry["change_percent"]) >= MIN_IMPACT_PERCENT]
        notable.sort(key=lambda entry: -abs(entry["change_percent"]))
        parts.append({"part": name, "change_percent": time_ns / step.old_ns * 100, "segments": notable})
    return parts


def explanation_lines(step: StepTime, changes: Changes) -> list[str]:
    lines: list[str] = []
    old_s, terms = step.old_ns / 1e9, changes.step_terms_s
    grown_s = (
        {term: terms["slow"].get(term, 0) - terms["usual"].get(term, 0) for term in terms["usual"] | terms["slow"]}
        if terms
        else {}
    )
    sections = {
        "Iterations in a step": [
            (
                change_percent(loop["old"], loop["new"]),
                f"{_often(loop['old'])} -> {_often(loop['new'])}: {loop['site']}",
            )
            for loop in changes.inner
        ],
        "The change by function": [(each["lost_s"] / old_s * 100, _function(each)) for each in changes.functions],
        "The change along the critical path": [(s * step.steps / old_s * 100, term) for term, s in grown_s.items()],
    }
    for title, rows in sections.items():
        notable = sorted((row for row in rows if abs(row[0]) >= MIN_IMPACT_PERCENT), key=lambda row: -abs(row[0]))
        lines += [f"{title}:"] * bool(notable)
        lines += [f"  {_signed(percent)}  {text}" for percent, text in notable[:_MOST_SEGMENTS]]
    parts = [part for part in explanation(step) if abs(part["change_percent"]) >= MIN_IMPACT_PERCENT]
    if parts and step.scale.is_certain:
        lines.append("The change by segment, which is a call or the code between two calls:")
        for part in parts:
            lines.append(f"  {_signed(part['change_percent'])}  {part['part']}: {_MEANINGS[part['part']]}")
            for entry in part["segments"][:_MOST_SEGMENTS]:
                lines.append(f"{'':10}{_signed(entry['change_percent'])}  {entry['what']}: {entry['name']}")
    return ["", *lines] if lines else []


def _function(function: dict[str, Any]) -> str:
    place = ":".join(map(str, filter(None, (os.path.basename(function["file"] or ""), function["line"]))))
    return f"{function['function']} ({place})" if place else str(function["function"])


def _often(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _signed(percent: float) -> str:
    return f"{round(percent, 1) + 0.0:+7.1f}%"


def _counts(shifts: list[Shift], step: StepTime) -> list[dict[str, Any]]:
    def often(count: float) -> str:
        return _often(count / (step.scale.steps or 1))

    per = " a step" if step.steps else ""
    return [
        _entry(shift, shift.count_ns, f"{often(shift.old_count)} -> {often(shift.new_count)} times{per}", step)
        for shift in shifts
    ]


def _paces(shifts: list[Shift], step: StepTime) -> list[dict[str, Any]]:
    return [
        _entry(shift, shift.pace_ns, f"{_duration(shift.old_pace.value)} -> {_duration(shift.new_pace.value)}", step)
        for shift in shifts
    ]


def _entry(shift: Shift, time_ns: float, what: str, step: StepTime) -> dict[str, Any]:
    name = f"{shift.segment.category} {shift.segment.name}"
    return {"name": name, "what": what, "change_percent": time_ns / step.old_ns * 100}


def _time(time_ns: float, step: StepTime) -> str:
    return _duration(time_ns / (step.steps or 1))


def _duration(time_ns: float) -> str:
    return duration(time_ns / 1e9)
