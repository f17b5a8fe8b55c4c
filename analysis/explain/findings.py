"""From the episodes to the findings: one for each fault that matters."""

from dataclasses import dataclass, field

import numpy as np

from ..base.spans import NEVER, Spans, edges_of, joined, total_ns, without
from ..base.tables import Floats
from ..detect.episodes import Episode, measured_pauses, merged, slow_steps
from ..detect.parameters import ALIKE, MINOR_NS, MOST, STEADY, UNEXPLAINED
from ..detect.steps import Phase
from ..detect.terms import MEASURED, Term
from .balance import Balance
from .causes import attribute
from .contrast import Contrast, over
from .finding import Finding
from .grouping import same_faults
from .labels import Expected, at_the_edges, is_foreign, is_output, label_of_pause, regular_steps
from .lasting import lasting_findings
from .run import Run
from .visitors import with_visitors

_MOST_EPISODES = 100  # that are explained one by one; smaller ones are only counted
_MOST_MINOR = 10  # losses that cost the job too little, but are long enough to look into


@dataclass
class Findings:
    listed: list[Finding] = field(default_factory=list)
    minor: list[Finding] = field(default_factory=list)
    expected: list[Expected] = field(default_factory=list)
    unlisted_ns: list[float] = field(default_factory=list)  # all losses that are too small
    unexplained_ns: float = 0
    slow: Spans = field(default_factory=NEVER.copy)  # all time outside the usual steps
    balance: Balance = field(default_factory=Balance)


def find(run: Run) -> Findings:
    phases, result = run.loop.phases if run.loop else [], Findings()
    episodes = [each for phase in phases for each in slow_steps(phase, run.least_ns, _pauses_ns(run, phase))]
    episodes.sort(key=lambda each: -each.lost_ns)
    large = [each for each in episodes[:_MOST_EPISODES] if _is_worth_explaining(run, each)]
    # What is too small to be explained by itself is part of the explained episode around it, if there is one.
    small = {each: _explained_around(each, large) for each in episodes[len(large) :]}
    result.unlisted_ns = [each.lost_ns for each, around in small.items() if not around and each.lost_ns > 0]
    result.unexplained_ns = sum(result.unlisted_ns)
    found, edges = at_the_edges(run, [attribute(Contrast(run, each))[0] for each in large])
    result.slow = joined(*(each.reach for each in large), *(each.spans for each in edges))

    found += _measured(run, result.slow, outside=without(joined(*(each.spans for each in edges)), run.loop_time))
    for group in same_faults(run, found):
        parts = [each.seen.episode for each in group]
        parts += [each for each, around in small.items() if around in parts]
        for finding in attribute(Contrast(run, merged(parts))):
            for part in with_visitors(finding):
                _file(part, result)
    result.expected = edges + result.expected + regular_steps(run, result.listed)
    excess_ns = sum(each.lost_ns for each in episodes)
    result.balance, result.listed = lasting_findings(run, result.slow, excess_ns, result.listed)
    result.listed.sort(key=lambda finding: -finding.job_lost_ns)
    result.minor = sorted(result.minor, key=lambda finding: -finding.job_lost_ns)[:_MOST_MINOR]
    return result


def _explained_around(episode: Episode, explained: list[Episode]) -> Episode | None:
    around = episode.parent
    while around and around not in explained:
        around = around.parent
    return around


def _pauses_ns(run: Run, phase: Phase) -> list[Floats]:
    """By row, the path's measured pauses, and then the longest of any rank for each kind of pause.

    Those that regular longer steps have as a rule are left out.
    """
    terms = [term for term in MEASURED if term in run.path.terms_ns]
    on_path_ns = np.sum([run.path.terms_ns[term] for term in terms], axis=0)
    by_slot = on_path_ns, *(run.terms.of_rank[term].max(axis=0) for term in terms)
    rows_ns, slots_ns = phase.edges_ns - run.slots.start_ns, edges_of(run.slots) - run.slots.start_ns
    so_far_ns = (np.append(0, each.cumsum(dtype=float)) for each in by_slot)
    pauses_ns, regular = [np.diff(np.interp(rows_ns, slots_ns, each)) for each in so_far_ns], phase.weight > phase.count
    return [np.maximum(each - regular * np.median(each[regular] if regular.any() else 0), 0) for each in pauses_ns]


def _is_worth_explaining(run: Run, episode: Episode) -> bool:
    return episode.lost_ns * _MOST_EPISODES > run.least_ns


def _measured(run: Run, slow: Spans, outside: Spans) -> list[Finding]:
    """Measured losses on the path that no slow step accounts for: those that last, or lie outside the loop.

    A start-up reads files and sleeps by its nature, so only what was done to the job counts there.
    """
    whole, found = edges_of(run.slots)[None, [0, -1]], []
    step_ns = run.loop.main.usual_ns if run.loop else 0
    for term in filter(run.path.terms_ns.__contains__, MEASURED):
        for time in (without(run.judged, slow), outside):
            episodes = measured_pauses(term, run.path.terms_ns[term], run.slots, without(whole, time), step_ns)
            for episode in sorted(episodes, key=lambda each: -each.lost_ns)[:_MOST_EPISODES]:
                seen = Contrast(run, episode)
                episode.lost_ns = min(episode.lost_ns, _most_gain_ns(seen, term))
                if _is_worth_explaining(run, episode):
                    finding = attribute(seen)[0]
                    if is_foreign(finding) if time is outside else finding.cause.name != "unknown":
                        found.append(finding)
    return found


def _most_gain_ns(seen: Contrast, term: Term) -> float:
    """Without the pause, the job would still wait for the rank with the most other work. And where the pause came and
    went, its steps would have been no quicker than the quicker ones of the others."""
    run, terms = seen.run, seen.run.terms.of_rank
    gain_ns = seen.time_ns - float(np.max((run.path.busy_ns - terms[term] - terms[Term.TRANSFER]) @ seen.slow))
    start_ns, end_ns = seen.episode.extent
    for phase in run.loop.phases if run.loop else []:
        rows = (phase.edges_ns[1:] > start_ns) & (phase.edges_ns[:-1] < end_ns)
        if phase.edges_ns[0] <= start_ns and end_ns <= phase.edges_ns[-1] and 0 < rows.mean() < 0.5:
            quick_ns = np.quantile((phase.time_ns / phase.weight)[~rows], 1 - MOST)
            gain_ns = min(gain_ns, (phase.time_ns - quick_ns * phase.count)[rows].sum())
    return gain_ns


def _file(finding: Finding, result: Findings) -> None:
    """Lists a finding, or labels it, or only counts it."""
    run, episode = finding.seen.run, finding.seen.episode
    least_ns, is_noise, stands_out = run.least_ns, False, True
    if episode.term:
        by_slot = run.path.terms_ns[episode.term] * finding.seen.slow
        is_regular, in_loop = (
            2 * by_slot @ np.ceil(over(run, spans).slow) > by_slot.sum() for spans in (run.regular, run.loop_time)
        )
        if label := label_of_pause(finding, is_regular):
            result.expected += [] if is_regular else [Expected(label, episode.slow, finding.job_lost_ns)]
            return
        if run.loop and in_loop and not is_regular:
            is_noise = finding.job_lost_ns < STEADY * total_ns(run.loop_time)
            # A pause that the whole run has a little of is now and then just long enough to be measured.
            rest, paused_ns = over(run, without(run.loop_time, episode.slow)), run.path.terms_ns[episode.term]
            stands_out = by_slot.sum() * rest.time_ns >= ALIKE * (paused_ns @ rest.slow) * finding.seen.time_ns
    elif is_output(finding):
        result.expected.append(Expected("output", episode.slow, finding.job_lost_ns))
        return
    elif finding.cause.confidence != "high" and finding.cause.name != "network":
        result.unexplained_ns += finding.job_lost_ns * (finding.cause.name == "unknown")
        is_noise = episode.slowdown < UNEXPLAINED
    if finding.job_lost_ns >= least_ns and not is_noise:
        result.listed.append(finding)
        return
    result.unlisted_ns.append(finding.job_lost_ns)
    if MINOR_NS <= finding.job_lost_ns < least_ns and finding.cause.name != "unknown" and stands_out:
        result.minor.append(finding)
