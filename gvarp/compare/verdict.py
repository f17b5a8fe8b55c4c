"""A comparison's first lines: the verdict, and for results what explains it."""

import math
from typing import Any

from .metrics import DISTURBED, IMPROVEMENT, MIN_IMPACT_PERCENT, NOISE, REGRESSION, SAME, UNKNOWN, Comparison, Metric
from .steps import COUNT, DEVICE, PACE, REST, WAITING, Shift, StepTime, on_host

_MOST_SEGMENTS = 3  # under each part
_MEANINGS = {
    COUNT: "how often segments ran",
    PACE: "how long each took",
    WAITING: "waiting for other ranks",
    DEVICE: "waiting for the GPU",
    REST: "work that does not repeat, and passing disturbances",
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
    what = "a step takes" if step.steps else "the same steps take"
    by = f"{abs(change):.0f}% {'longer' if change > 0 else 'less time'}" if abs(change) >= 0.5 else "as long"
    text = f"{what} {by} ({_time(step.old_ns, step)} before, {_time(step.old_ns * (1 + change / 100), step)} now)"
    if overall in (REGRESSION, IMPROVEMENT):
        text = f"{'Slower' if overall == REGRESSION else 'Faster'}: {text}. {_reason(step)}"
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


def _largest(metrics: list[Metric], kind: str) -> str:
    first = max(metrics, key=lambda metric: abs(metric.impact_percent or metric.change_percent))
    count = f"one {kind}," if len(metrics) == 1 else f"{len(metrics)} {kind}s, the largest"
    return f"{count} {first.change_percent:+.0f}% in {first.label}."


def _reason(step: StepTime) -> str:
    slower = step.change_percent > 0
    part = (max if slower else min)(step.parts_ns, key=step.parts_ns.__getitem__)
    more = "more" if slower else "less"
    return {
        COUNT: f"Above all, the program does some work {more} often.",
        PACE: f"Above all, the same segments take {more} time.",
        WAITING: f"Above all, the ranks wait {more} for {slower and step.waited_for or 'one another'}.",
        DEVICE: f"Above all, the ranks wait {more} for the GPU.",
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


def explanation_lines(step: StepTime) -> list[str]:
    lines = []
    for part in explanation(step):
        name, change = part["part"], part["change_percent"]
        if name in (DEVICE, REST) and abs(change) < MIN_IMPACT_PERCENT:
            continue
        lines.append(f"  {name:<8}{_signed(change)}  {_MEANINGS[name]}")
        for entry in part["segments"][:_MOST_SEGMENTS]:
            lines.append(f"{'':12}{_signed(entry['change_percent'])}  {entry['what']}: {entry['name']}")
    return lines


def _signed(percent: float) -> str:
    return f"{round(percent, 1) + 0.0:+7.1f}%"


def _counts(shifts: list[Shift], step: StepTime) -> list[dict[str, Any]]:
    def often(count: float) -> str:
        count /= step.steps or 1
        return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"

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
    power = min(max(int(math.log10(max(time_ns, 1)) // 3), 0), 3)
    value = time_ns / 1000**power
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f} {('ns', 'us', 'ms', 's')[power]}"
