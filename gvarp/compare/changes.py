"""What differs within a step of two runs: inner iterations, the critical path's terms, functions and findings."""

from typing import Any

import numpy as np

from .code import changed_functions, flame
from .loop import Loop
from .metrics import Changes
from .places import without_positions
from .runs import Run
from .scale import SAME_RATIO
from .steps import StepTime

_SAME_LOOP = 0.1  # how far a segment's count may be from its loop's, as other loops may make the same calls


def changes_within(step: StepTime, old: Run, new: Run) -> Changes:
    changes, scale = Changes(finding=_finding(step, old, new)), step.scale
    if scale.same_loop and old.loop and new.loop:
        changes.inner = _inner_loops(old.loop, new.loop, step)
        if old.step_terms_s and new.step_terms_s:
            changes.step_terms_s = {
                side: _adding_up_to(run.step_terms_s, reading.value / 1e3)
                for side, run, reading in (("usual", old, step.old), ("slow", new, step.new))
            }
    if old.samples and new.samples:
        changes.functions = changed_functions(old.samples, new.samples, scale.ratio)
        if scale.steps:
            changes.flame = flame(old.samples, new.samples, scale.steps, scale.steps * scale.ratio)
    return changes


def _adding_up_to(terms_s: dict[str, float], step_s: float) -> dict[str, float]:
    """A result's terms are of all its steps, whereas the comparison leaves out the first ones."""
    factor = step_s / (sum(terms_s.values()) or 1)
    return {term: time_s * factor for term, time_s in terms_s.items()}


def _inner_loops(old: Loop, new: Loop, step: StepTime) -> list[dict[str, Any]]:
    """Those that both runs have, and whose iterations differ. Loops within one function go by their order."""
    counts = [(shift.old_count / step.steps, shift.new_count / step.steps) for shift in step.shifts]
    loops: list[dict[str, Any]] = []
    unmatched = sorted(new.inner, key=lambda loop: loop[1])
    for site, before in sorted(old.inner, key=lambda loop: loop[1]):
        named = [loop for loop in unmatched if without_positions(loop[0]) == without_positions(site)]
        # A name that comes from samples may differ. It is the same loop if a segment repeats with it in both runs.
        counted = [
            loop for loop in unmatched if any(np.allclose(pair, (before, loop[1]), _SAME_LOOP) for pair in counts)
        ]
        if match := next(iter(named + counted), None):
            unmatched.remove(match)
            loops.append({"site": match[0] if named else site, "old": before, "new": match[1]})
    return [loop for loop in loops if loop["old"] and abs(loop["new"] / loop["old"] - 1) > SAME_RATIO]


def _finding(step: StepTime, old: Run, new: Run) -> str:
    """The slower run's costliest finding, if its cause cost that run more than the other by half of the change."""
    runs = [(old, 1.0), (new, step.scale.ratio)]
    (faster, faster_times), (slower, slower_times) = runs if step.change_percent > 0 else runs[::-1]
    for finding in slower.findings:
        slower_s, faster_s = (
            sum(float(other["job_lost_s"]) for other in run.findings if other["cause"] == finding["cause"])
            for run in (slower, faster)
        )
        if slower_s / slower_times - faster_s / faster_times > abs(step.change_percent) / 100 * step.old_ns / 1e9 / 2:
            return str(finding.get("sentence", ""))
    return ""
