"""What every healthy run has: a start-up, regular output and an end. Each is told once, with its cost."""

from typing import NamedTuple

import numpy as np

from ..base.spans import NEVER, Spans, joined, total_ns, union, without
from ..detect.episodes import Episode
from ..detect.parameters import ALIKE, EARLY, FEWEST_STEPS, MOST, STEADY
from ..detect.terms import Term
from .contrast import Contrast, over
from .finding import Finding
from .run import Run


class Expected(NamedTuple):
    label: str
    spans: Spans
    cost_ns: float


def is_foreign(finding: Finding) -> bool:
    """Whether something outside the job did it, which no start-up or shut-down excuses."""
    cause = finding.cause
    return cause.name in ("cpu_quota", "gpu_contention", "network") or cause.wording in (
        "named",
        "stopped",
        "hypervisor",
    )


def at_the_edges(run: Run, found: list[Finding]) -> tuple[list[Finding], list[Expected]]:
    """The first steps of a loop compile, allocate and fill caches, and the last one may write the results.

    Returns the other findings, and the labels of these together with the time before and after the loop.
    """
    if not run.loop:
        return found, []
    early: list[Finding] = []
    for finding in sorted(found, key=lambda finding: finding.seen.episode.extent):
        if not is_foreign(finding) and _is_early(run, finding, early):
            early.append(finding)
    last = [finding for finding in found if _is_last(run, finding) and not is_foreign(finding) and finding not in early]
    (start_ns, end_ns), loop = run.judged[0], run.loop_time
    start_up = _with_steps("start-up", start_ns if not run.offset_ns else loop[0, 0], loop[0, 0], early)
    shut_down = _with_steps("shut-down", loop[-1, 1], end_ns if run.finished else loop[-1, 1], last)
    growth = run.profile.grown([run.loop.rank], start_up.spans, 1, NEVER, 0)
    compiling_ns = min(growth.runtime.get("compilation", 0) * 1e9, start_up.cost_ns)
    labels = [
        start_up._replace(cost_ns=start_up.cost_ns - compiling_ns),
        Expected("first compilation", start_up.spans, compiling_ns),
        shut_down,
    ]
    return [finding for finding in found if finding not in early + last], labels


def _with_steps(label: str, start_ns: int, end_ns: int, found: list[Finding]) -> Expected:
    time, episodes = union(np.array([start_ns]), np.array([end_ns])), [finding.seen.episode for finding in found]
    cost_ns = total_ns(time) + sum(each.lost_ns for each in episodes)
    return Expected(label, joined(time, *(each.slow for each in episodes)), cost_ns)


def _is_early(run: Run, finding: Finding, early: list[Finding]) -> bool:
    """A warm-up of more than a few steps holds most ranks, and may fade out."""
    assert run.loop
    episode = finding.seen.episode
    phase = next(phase for phase in run.loop.phases if episode.extent[1] <= phase.edges_ns[-1])
    begun, done = phase.made_by(np.array(episode.extent))
    most = EARLY * phase.count.sum() + 2
    if len(finding.ranks) < MOST * len(run.recorded):
        most = min(most, 2 * FEWEST_STEPS)
    before = [each.seen.episode for each in early if each.cause.name == finding.cause.name]
    if any(each.extent[1] == episode.extent[0] and each.slowdown > episode.slowdown for each in before):
        return done <= 2 * most
    return not run.offset_ns and not phase.goes_on and begun < FEWEST_STEPS and done <= most


def _is_last(run: Run, finding: Finding) -> bool:
    assert run.loop
    episode, phase = finding.seen.episode, run.loop.phases[-1]
    is_small = finding.cause.name == "io" or episode.lost_ns < EARLY * phase.time_ns.sum()
    return run.finished and episode.extent[0] >= phase.edges_ns[-2] and is_small


def is_output(finding: Finding) -> bool:
    """Whether a step or two wrote a checkpoint or the like, in a small part of the loop's time."""
    seen, run, written = finding.seen, finding.seen.run, finding.seen.run.book["written"]
    is_rare = len(seen.episode.slow) <= 2 and run.loop is not None and run.loop.within(seen.episode.slow) < FEWEST_STEPS
    writes = finding.cause.name == "io" or finding.cause.wording == "output"
    is_new = seen.inside(written) > seen.usually(written) * run.slots.duration_ns / seen.time_ns
    return is_rare and writes and is_new and finding.job_lost_ns < EARLY * total_ns(run.loop_time)


def label_of_pause(finding: Finding, is_regular: bool) -> str:
    """For a measured pause that lasts. Output in every step is a finding only if it waits for storage."""
    seen, cause = finding.seen, finding.cause
    if cause.wording == "helpers":
        return "helper threads on its core"
    writes = cause.name == "io" and cause.values.get("verb") != "reading"
    waits = 2 * seen.inside(seen.run.terms.asleep_in_activities) > seen.inside(seen.run.terms.own(finding.term))
    return "regular output" if writes and (is_regular or not waits) else ""


def regular_steps(run: Run, listed: list[Finding]) -> list[Expected]:
    """What the regular longer steps take beyond ordinary ones, but for the pauses in them that are findings."""
    if not run.loop or not len(run.regular):
        return []
    cost_ns = sum((phase.weight - phase.count).sum() * phase.usual_ns for phase in run.loop.phases)
    for finding in (finding for finding in listed if finding.seen.episode.term):
        cost_ns -= min(finding.job_lost_ns, float(run.path.terms_ns[finding.term] @ over(run, run.regular).slow))
    return [Expected("regular output" if writes_regularly(run) else "regular longer steps", run.regular, cost_ns)]


def writes_regularly(run: Run) -> bool:
    """Whether the regular longer steps spend far more of their time in file calls than the others."""
    seen = Contrast(run, Episode(run.regular, without(run.loop_time, run.regular), 0, 0))
    files_ns = run.terms.of_host[Term.FILES]
    return seen.inside(files_ns) > max(ALIKE * seen.usually(files_ns), STEADY**2 * seen.time_ns)
