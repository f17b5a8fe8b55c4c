"""A standstill of several bins is found as a window. This calls it a stall, and joins those of the same ranks."""

from dataclasses import replace

import numpy as np

from ..base.tables import add_up, concat
from ..detect.suspects import Pattern, like_clockwork
from .finding import Finding

_STANDSTILL = 0.25  # of the usual speed
_ISOLATED_SHARE = 0.5  # of the loss, in single segments far longer than their neighbours


def with_stalls_joined(findings: list[Finding]) -> list[Finding]:
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(map(_as_stall, findings)):
        suspect = finding.suspect
        alike = (suspect.category, suspect.ranks.tobytes(), finding.cause.name, finding.confidence)
        groups.setdefault(alike if suspect.pattern == Pattern.STALL else index, []).append(finding)
    return [_joined(group) if len(group) > 1 else group[0] for group in groups.values()]


def _as_stall(finding: Finding) -> Finding:
    if finding.suspect.pattern != Pattern.WINDOW or finding.performance > _STANDSTILL:
        return finding
    if finding.losses["isolated_ns"].sum() <= _ISOLATED_SHARE * finding.lost_ns * len(finding.suspect.ranks):
        return finding
    return replace(finding, suspect=replace(finding.suspect, pattern=Pattern.STALL, stalls=1))


def _joined(stalls: list[Finding]) -> Finding:
    """The costliest gives the evidence."""
    worst = max(stalls, key=lambda stall: stall.lost_ns)
    bins = np.unique(np.concatenate([stall.suspect.bins for stall in stalls]))
    pattern = Pattern.PERIODIC if like_clockwork(bins) else Pattern.STALL
    start_ns, end_ns = min(stall.start_ns for stall in stalls), max(stall.end_ns for stall in stalls)
    lost_ns = sum(stall.lost_ns for stall in stalls)
    in_stalls = sum(stall.performance * stall.lost_ns for stall in stalls) / lost_ns
    return replace(
        worst,
        suspect=replace(worst.suspect, pattern=pattern, bins=bins, stalls=sum(s.suspect.stalls for s in stalls)),
        start_ns=start_ns,
        end_ns=end_ns,
        performance=1 - lost_ns / (end_ns - start_ns) if pattern == Pattern.PERIODIC else in_stalls,
        lost_ns=lost_ns,
        job_lost_ns=sum(stall.job_lost_ns for stall in stalls),
        waiting_ns=sum(stall.waiting_ns for stall in stalls),
        losses=add_up(concat([stall.losses for stall in stalls]), ["cluster"], ["lost_ns", "isolated_ns"]),
    )
