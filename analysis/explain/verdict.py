"""The run in a sentence or two: its largest loss first, and "healthy" only where a loss would have shown."""

from dataclasses import dataclass

import numpy as np

from ..base.tables import Grid
from ..detect.detector import Detection
from ..detect.parameters import STEADY_OF_RUN
from ..scores.expected import Layer
from ..segments.category import Category
from .findings import Findings
from .run import Run
from .sentences import waited_for
from .words import percent, seconds

NOTABLE = 0.01  # of the run; a smaller loss makes no headline
_SHORTEST_NS, _FEWEST_STEPS, _FEWEST_SLOTS = 500_000_000, 5, 5  # of the slowdown that the sensitivity is stated for
_USEFUL, _WORTH_STATING = 0.5, 0.3  # slowdowns
_LOOP_SHARE = 1 / 3
_JUDGED_SHARE = 0.5  # of the ranks' computing


@dataclass
class Sensitivity:
    length_ns: float
    by_category: dict[Category, float]
    category: Category  # the one that does the program's work


def _working(run: Run) -> Grid:
    return run.terms.computing - run.book["handed_over"] - run.terms.held - run.terms.asleep


def _first_slot(run: Run) -> int:
    """A set-up never repeats. It is left out if the main loop is at least a good part of the run."""
    return run.steps.settled if run.steps and run.steps.settled < (1 - _LOOP_SHARE) * run.slots.bins else 0


def _in_loop(run: Run, grid: Grid) -> float:
    return float(grid[:, _first_slot(run) :].sum(dtype=float))


def sensitivity(run: Run, detection: Detection) -> Sensitivity:
    """For half a second, or longer where steps are long or the noise hides so short a slowdown."""
    on_device = Layer.ACCL_CALC in run.terms.work and 2 * _in_loop(run, run.book["device_busy"]) > _in_loop(
        run, _working(run)
    )
    category, width_ns = Category.ACCL_CALC if on_device else Category.CALC, run.slots.width_ns
    length_ns = min(
        _SHORTEST_NS, 2.0 ** np.floor(np.log2(max(run.slots.duration_ns, 1) / 4 / _SHORTEST_NS)) * _SHORTEST_NS
    )
    while length_ns < max(_FEWEST_STEPS * run.step_ns, _FEWEST_SLOTS * width_ns):
        length_ns *= 2
    found = Sensitivity(length_ns, {}, category)
    while length_ns <= run.slots.duration_ns / 4:
        found = Sensitivity(length_ns, detection.sensitivity(int(length_ns // width_ns), _first_slot(run)), category)
        if found.by_category.get(category, 1) <= _WORTH_STATING:
            break
        length_ns *= 2
    return found


def verdict(run: Run, findings: Findings, sentences: list[str], shown: Sensitivity, finished: bool) -> tuple[str, str]:
    """The status and its words. `sentences` are those of the listed findings."""
    duration_ns, balance = max(run.slots.duration_ns, 1), findings.balance
    counted = [finding for finding in findings.listed if finding.counts]
    parts: list[tuple[float, str, str]] = []
    if counted:
        count = "One slowdown" if len(counted) == 1 else f"{len(counted)} slowdowns"
        share, apart_ns = findings.job_lost_ns / duration_ns, sum(finding.job_lost_ns for finding in counted)
        text = f"{count} cost the job {seconds(findings.job_lost_ns)} of {seconds(duration_ns)} ({percent(share)})."
        if abs(apart_ns - findings.job_lost_ns) > max(0.1 * findings.job_lost_ns, NOTABLE * duration_ns / 2):
            text += f" They overlap, so their single costs add up to {seconds(apart_ns)}."
        parts.append((findings.job_lost_ns, "slowed" if share >= NOTABLE else "", text))
    own = [
        (f.job_lost_ns, text)
        for f, text in zip(findings.listed, sentences, strict=True)
        if f.own_work
        and (
            f.cause.confidence != "low"
            or (f.cause.name == "imbalance" and f.job_lost_ns >= 2 * STEADY_OF_RUN * duration_ns)
        )
    ]
    if own and own[0][0] >= NOTABLE * duration_ns:
        parts.append((own[0][0], "program", own[0][1]))
    elif not len(balance.heaviest) and balance.gain_ns >= 3 * STEADY_OF_RUN * duration_ns:
        parts.append((balance.gain_ns, "program", waited_for(run, [], balance.gain_ns)))
    parts.sort(key=lambda part: -part[0])
    unsure = [f for f in findings.listed if f.cause.confidence == "low" and f.cause.name != "imbalance"]
    hint = f"{'One finding has' if len(unsure) == 1 else f'{len(unsure)} findings have'} low confidence."
    if parts and parts[0][1]:
        return parts[0][1], " ".join([text for *_, text in parts] + [hint] * bool(unsure))
    minor = "".join(f" {text}" for *_, text in parts)
    unsure = [f for f in findings.listed if f.cause.confidence == "low"]
    if sum(finding.job_lost_ns for finding in unsure) >= NOTABLE * duration_ns:
        hint = f"{'One finding has' if len(unsure) == 1 else f'{len(unsure)} findings have'} low confidence."
        return "unjudged", f"No slowdown is certain. {hint}{minor}"
    if reason := _why_not_judged(run, shown):
        return "unjudged", f"{minor[1:] or 'No measured loss stands out.'} The job's speed cannot be judged: {reason}"
    what = "GPU work" if shown.category == Category.ACCL_CALC else "computation"
    said = (
        f"{minor[1:]} Nothing else stands out"
        if minor
        else f"No variance stands out{': the run looks healthy' * finished}"
    )
    return "healthy", (
        f"{said}. A slowdown of {what} by {shown.by_category[shown.category]:.0%} for "
        f"{seconds(shown.length_ns)} would have shown."
    )


def _why_not_judged(run: Run, shown: Sensitivity) -> str:
    work = run.terms.work.get(Layer(shown.category))
    if not work:
        return "it repeats too little. Mark its steps with gvarp.region()."
    busy = run.book["device_busy"] if shown.category == Category.ACCL_CALC else _working(run)
    scored = _in_loop(run, work.time_ns) / max(_in_loop(run, busy), 1)
    if scored < _JUDGED_SHARE:
        return f"only {percent(scored)} of the ranks' work repeats. Mark its steps with gvarp.region()."
    if shown.length_ns > run.slots.duration_ns / 4:
        return "it has too few steps. Trace a longer run."
    if shown.by_category.get(shown.category, 1) > _USEFUL:
        return "equal work varies so much in time that even half speed might not show."
    if len(run.job.run.members) < run.job.size:
        return "some ranks have no trace."
    return ""
