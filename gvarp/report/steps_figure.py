"""steps.png: the time per step over the run, with the usual step and the findings' numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

from ..analysis.base.words import duration
from .look import NO_DATA, numbered_findings
from .steps import Columns, Steps, axis_top_s, in_columns, marks_of

_COLUMNS, _MOST_NUMBERS = 960, 20
_STEP, _LONGEST, _INK = "#7fa6d1", "#d3e1f0", "#1b2230"
_TONES = {"loss": "#cf340a", "own": "#7443b6", "faint": "#6b7385"}  # as in page/theme.css
_LABEL_SHARE, _NUMBER_SHARE = 0.1, 0.028  # of the axis, which a label and a finding's number need


def steps_figure(steps: Steps, summary: Mapping[str, Any]) -> Figure:
    """Its axis of time lies where the heatmaps have theirs."""
    duration_s, top_s = max(summary["duration_s"], 1e-9), 1.15 * axis_top_s(steps)
    columns, edges_s = in_columns(steps, duration_s, _COLUMNS), np.linspace(0, duration_s, _COLUMNS + 1)
    unit, scale = ("s", 1) if top_s >= 2 else ("ms", 1e3) if top_s >= 2e-3 else ("µs", 1e6)
    figure = Figure(figsize=(9.3, 3.2))
    axes = figure.add_axes((0.9 / 9.3, 0.6 / 3.2, 8 / 9.3, 1.95 / 3.2))
    mean, longest, expected = (values * scale for values in columns)
    line: dict[str, Any] = {"baseline": None, "fill": False, "linestyle": "dashed", "zorder": 2}
    usual = StepPatch(expected, edges_s, color=_INK, **line)
    areas = [
        StepPatch(values, edges_s, color=colour, linewidth=0) for values, colour in ((longest, _LONGEST), (mean, _STEP))
    ]
    for patch in (*areas, usual):
        axes.add_artist(patch)  # `stairs` would take a tenth of a second to find each one's limits
    legend: dict[str, Artist] = {"step": areas[1], "usual step": usual}
    above: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
    for finding in summary.get("minor_findings", ()):
        if finding["pattern"] != "throughout":
            middle_s = (finding["start_s"] + finding["end_s"]) / 2
            (legend["minor finding"],) = axes.plot(middle_s, 0.96, "v", color=_INK, markersize=4, **above)
    free_s = 0.0
    findings = list(enumerate(numbered_findings(summary)[:_MOST_NUMBERS], 1))
    for number, finding in sorted(findings, key=lambda pair: pair[1]["start_s"]):
        colour, start_s, end_s = _TONES[finding["tone"]], finding["start_s"], finding["end_s"]
        excess = (edges_s[1:] > start_s) & (edges_s[:-1] < end_s) & (mean > expected)
        if finding["pattern"] != "throughout":
            axes.fill_between(edges_s[:-1], expected, mean, where=excess, step="post", color=colour, linewidth=0.6)
        axes.plot([start_s, end_s], [1.01, 1.01], color=colour, linewidth=2.5, **above)
        box = {"facecolor": colour, "linewidth": 0, "pad": 2}
        free_s = max(start_s, free_s)
        axes.text(free_s, 1.05, str(number), color="white", fontsize=8, fontweight="bold", bbox=box, **above)
        free_s += _NUMBER_SHARE * duration_s
    _name_marks(axes, summary, duration_s)
    _name_cut_steps(axes, columns, edges_s, top_s)
    axes.set(xlim=(0, duration_s), ylim=(0, top_s * scale), xlabel="Time (s)", ylabel=f"Time per step ({unit})")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("Time per step", loc="left", fontweight="bold", pad=24)
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1.13), "borderaxespad": 0}
    axes.legend(legend.values(), legend, frameon=False, ncols=len(legend), **place)
    return figure


def _name_marks(axes: Axes, summary: Mapping[str, Any], duration_s: float) -> None:
    free_s = 0.0
    for mark in sorted(marks_of(summary), key=lambda mark: mark.start_s):
        if mark.end_s <= 0 or mark.start_s >= duration_s:
            continue
        if mark.kind == "restart":
            axes.axvspan(mark.start_s, mark.end_s, **NO_DATA)
        elif mark.kind == "phase":
            axes.axvline(mark.start_s, color=_TONES["faint"], linewidth=0.8)
        if mark.start_s >= free_s:
            at_s = min(mark.start_s, (1 - _LABEL_SHARE) * duration_s)
            axes.text(at_s, 0.02, f" {mark.label}", fontsize=8, transform=axes.get_xaxis_transform(), clip_on=True)
            free_s = mark.start_s + _LABEL_SHARE * duration_s


def _name_cut_steps(axes: Axes, columns: Columns, edges_s: np.ndarray, top_s: float) -> None:
    """The longest first, as far as there is room."""
    named: list[int] = []
    cut = np.flatnonzero(columns.longest_s > top_s)
    for column in cut[np.argsort(-columns.longest_s[cut], kind="stable")].tolist():
        time_s = columns.longest_s[column]
        if all(abs(column - other) > _LABEL_SHARE * _COLUMNS and time_s != columns.longest_s[other] for other in named):
            named.append(column)
            at_s = edges_s[min(column + 2, int((1 - _LABEL_SHARE) * _COLUMNS))]
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            axes.text(at_s, 0.93, f"↑ {duration(time_s)}", fontsize=8, bbox=box, transform=axes.get_xaxis_transform())
