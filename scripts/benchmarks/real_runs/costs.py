"""What a fault really cost, from the times at which the program printed its steps. No trace is read for it."""

import json
from bisect import bisect_left, bisect_right
from itertools import pairwise
from pathlib import Path
from statistics import median, stdev
from typing import NamedTuple

from .faults import Truth

PIECES = 4  # of the steps around a window, whose paces tell how steady the machine was


class Cost(NamedTuple):
    lost_s: float
    error_s: float | None = None  # the standard deviation of the costs that each piece alone would give


def read_truths(runs: Path) -> dict[Path, Truth]:
    return {file.parent: json.loads(file.read_text()) for file in sorted(runs.glob("*/truth.json"))}


def step_times_s(truth: Truth) -> list[float]:
    return [end - start for start, end in pairwise(truth["step_ends_unix_s"])]


def usual_times_s(truth: Truth, truths: list[Truth]) -> list[float]:
    """Each step's median in the other undisturbed runs of the same input."""
    kind = truth["program"], truth["world"], "none"
    others = [other for other in truths if (other["program"], other["world"], other["fault"]) == kind]
    return [
        median(times) for times in zip(*(step_times_s(other) for other in others if other is not truth), strict=False)
    ]


def cost(truth: Truth, truths: list[Truth], start_s: float, end_s: float) -> Cost | None:
    """The time of the steps that touch the window, less what they would have taken at the pace of those around it."""
    ends, times = truth["step_ends_unix_s"], step_times_s(truth)
    if truth.get("throughout"):
        usual = usual_times_s(truth, truths)[: len(times)]
        return Cost(sum(times) - sum(usual)) if len(usual) == len(times) else None
    usual = [1.0] * len(times) if truth["even_steps"] else usual_times_s(truth, truths)
    first, last = max(bisect_right(ends, start_s) - 1, 0), min(bisect_left(ends, end_s), len(times))
    # The machine's own speed drifts, so the pace comes from no further away than the window is long.
    reach_s = max(end_s - start_s, 2)
    around = [
        step
        for step in range(min(len(times), len(usual)))
        if not first <= step < last and start_s - reach_s <= ends[step] <= end_s + reach_s
    ]
    if not around or len(usual) < last:
        return None

    def lost_s(steps: list[int]) -> float:
        pace = sum(times[step] for step in steps) / sum(usual[step] for step in steps)
        return sum(times[first:last]) - pace * sum(usual[first:last])

    if len(around) < PIECES:
        return Cost(lost_s(around))
    edges = [len(around) * piece // PIECES for piece in range(PIECES + 1)]
    return Cost(lost_s(around), stdev(lost_s(around[low:high]) for low, high in pairwise(edges)))


def write_costs(runs: Path) -> None:
    """Adds `lost_s` and `lost_error_s` to each faulty run's truth, and `balance_gain_s` to each uneven run's."""
    found = read_truths(runs)
    truths = list(found.values())
    for folder, truth in found.items():
        twin = found.get(folder.with_name(folder.name.replace("-uneven-", "-rebalanced-")))
        if truth["causes"]:
            values = cost(truth, truths, truth["start_unix_s"], truth["end_unix_s"]) or (None, None)
            truth["lost_s"], truth["lost_error_s"] = (value and round(value, 3) for value in values)
        elif truth["fault"] == "uneven" and twin:
            mine, theirs = step_times_s(truth), step_times_s(twin)
            truth["balance_gain_s"] = round(sum(mine) - sum(theirs) * len(mine) / len(theirs), 3)
        (folder / "truth.json").write_text(json.dumps(truth))
