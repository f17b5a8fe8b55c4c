"""One disturbance shows in several places. This keeps the finding that names it, and drops its echoes."""

import numpy as np

from ...trace.columns import Ints
from ..detect.suspects import Pattern
from ..segments.category import Category
from .finding import Finding

_COVERED = 0.6  # of an echo's window, by the findings that explain it
_MILD, _SHARPER = 0.7, 0.8  # of full speed, and of the mild one's
_COVERED_BY_PREEMPTION = 0.1
_TAKING_TURNS = ("cpu_contention", "gpu_contention", "shared_gpu")


def without_echoes(findings: list[Finding], hosts: Ints) -> list[Finding]:
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda f: (not f.placed, f.suspect.category == Category.COMM, -f.lost_ns)):
        bins = [other.suspect.bins[:, None] + [-1, 0, 1] for other in kept if _could_explain(other, finding, hosts)]
        covered = np.isin(finding.suspect.bins, np.concatenate(bins)).mean() if bins else 0
        # Preemption dwarfs a transfer's own time, so a part of a window is enough to give all of it that cause.
        preempted = finding.suspect.category == Category.COMM and finding.cause.name == "cpu_contention"
        if finding.placed or covered < (_COVERED_BY_PREEMPTION if preempted else _COVERED):
            kept.append(finding)
    return kept


def _could_explain(first: Finding, second: Finding, hosts: Ints) -> bool:
    one, other = first.suspect, second.suspect
    same_ranks = bool(np.isin(other.ranks, one.ranks).mean() >= 0.5)
    takes_turns = first.cause.name in _TAKING_TURNS
    if one.category == other.category:
        same_cause = first.cause.name == second.cause.name
        if one.pattern == Pattern.THROUGHOUT and other.pattern != Pattern.THROUGHOUT:
            # Taking turns is uneven by nature, but it hides nothing that has another cause.
            mild = not second.cause.observed and second.performance > first.performance
            return same_ranks and takes_turns and (second.cause.name in _TAKING_TURNS or mild)
        if other.category == Category.COMM:
            return same_cause or not second.cause.observed  # a slow transfer has two ends, and delays those after it
        sharper = first.performance > _MILD and second.performance < _SHARPER * first.performance
        if sharper and one.pattern == other.pattern == Pattern.WINDOW:
            return False  # a long, mild slowdown does not explain a sharp one within it
        if same_ranks:
            return same_cause or first.placed or not second.cause.observed
        # A rank that waits a lot comes back to cold caches.
        same_host = bool(np.isin(hosts[other.ranks], hosts[one.ranks]).all())
        return same_host and not second.cause.observed and second.lost_ns < first.lost_ns / 2
    smaller = second.lost_ns < 2 * first.lost_ns
    if other.category == Category.COMM:
        # A peer that loses its core in the middle of a transfer holds it up, and within a host a transfer is CPU work.
        if second.cause.name == "cpu_contention":
            return first.cause.name == "cpu_contention"
        return smaller and (takes_turns or second.cause.name == "unknown")
    return same_ranks and takes_turns and smaller and other.category != Category.CALC
