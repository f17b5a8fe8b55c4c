"""The time per step: steps.csv, and what the page, the figure and the terminal all need to draw it."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .spreadsheet import read_rows, real_number
from .stored import amount

COLUMNS = {"step": "%d", "count": "%d", "start_s": "%.6f", "duration_s": "%.9g", "expected_s": "%.9g"}
# An axis reaches this many usual steps, or further if more than the rare steps need that.
USUAL_STEPS_SHOWN, RARE_SHARE = 4, 0.02

Steps = Mapping[str, np.ndarray]


class Columns(NamedTuple):
    """Equal stretches of the run. A stretch without a step has nan."""

    mean_s: np.ndarray
    longest_s: np.ndarray
    expected_s: np.ndarray


class Mark(NamedTuple):
    """Something that a chart names: a phase, a restart, a minor finding, or what every healthy run has."""

    kind: str
    label: str
    start_s: float
    end_s: float


def write_steps(path: Path, steps: Steps) -> None:
    table = np.column_stack([steps[name] for name in COLUMNS])
    np.savetxt(path, table, fmt=list(COLUMNS.values()), delimiter=",", header=",".join(COLUMNS), comments="")


def read_steps(path: Path) -> Steps:
    """Raises ValueError for a damaged file."""
    rows = [[amount(real_number(cell)) for cell in cells] for _, cells in read_rows(path)]
    if any(len(row) != len(COLUMNS) for row in rows):
        raise ValueError(f"a row does not have the {len(COLUMNS)} columns {','.join(COLUMNS)}")
    table = np.array(rows).reshape(-1, len(COLUMNS))
    table = table[np.argsort(table[:, 2], kind="stable")]
    return {name: table[:, i].astype(int if form == "%d" else float) for i, (name, form) in enumerate(COLUMNS.items())}


def has_steps(steps: Steps) -> bool:
    return bool(steps) and len(steps["step"]) > 0


def in_columns(steps: Steps, duration_s: float, count: int) -> Columns:
    """A step weighs by how much of a column it fills, so that one long step shows among many short ones."""
    edges_s, start_s = np.linspace(0, max(duration_s, 1e-9), count + 1), steps["start_s"]
    end_s = start_s + steps["count"] * steps["duration_s"]
    columns = Columns(*np.full((3, count), np.nan))
    firsts, ends = np.searchsorted(np.maximum.accumulate(end_s), edges_s, "right"), np.searchsorted(start_s, edges_s)
    for column, (from_s, to_s) in enumerate(itertools.pairwise(edges_s)):
        rows = slice(firsts[column], ends[column + 1])
        filled_s = np.maximum(np.minimum(end_s[rows], to_s) - np.maximum(start_s[rows], from_s), 0)
        if filled_s.sum() > 1e-6 * (to_s - from_s):
            columns.mean_s[column] = np.average(steps["duration_s"][rows], weights=filled_s)
            columns.expected_s[column] = np.average(steps["expected_s"][rows], weights=filled_s)
            columns.longest_s[column] = steps["duration_s"][rows].max()
    return columns


def axis_top_s(steps: Steps) -> float:
    """A few very long steps are cut off, as they would flatten all others. page/chart.js does this for its view."""
    order = np.argsort(steps["duration_s"])
    durations_s, counted = steps["duration_s"][order], np.cumsum(steps["count"][order])
    common_s = durations_s[np.searchsorted(counted, (1 - RARE_SHARE) * counted[-1])]
    usual_s = np.median(np.nan_to_num(steps["expected_s"]))
    return max(float(min(durations_s[-1], max(USUAL_STEPS_SHOWN * usual_s, 1.25 * common_s))), 1e-9)


def marks_of(summary: Mapping[str, Any]) -> list[Mark]:
    phases, attempts = (summary["steps"] or {}).get("phases", []), summary.get("attempts", [])
    marks = [
        Mark("phase", f"phase {number}", phase["start_s"], phase["end_s"])
        for number, phase in enumerate(phases if len(phases) > max(len(attempts), 1) else [], 1)
    ]
    for failed, following in itertools.pairwise(attempts):
        from_s, to_s = (
            unix_s - summary["start_unix_s"] for unix_s in (failed["end_unix_s"], following["start_unix_s"])
        )
        marks.append(Mark("restart", "restart", from_s, to_s))
    for loss in summary.get("minor_findings", []):
        marks.append(Mark("minor", loss["cause"], loss["start_s"], loss["end_s"]))
    return marks + [Mark("expected", loss["label"], loss["start_s"], loss["end_s"]) for loss in summary["expected"]]
