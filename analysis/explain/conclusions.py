"""Detects and explains, and gives the keys of summary.json that say what came out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...trace.columns import Columns
from ..base.spans import Spans, edges_of, union, without
from ..base.tables import Floats, concat
from ..clusters.names import ClusterNames
from ..detect.episodes import sensitivity
from ..detect.steps import Steps, find_steps
from ..detect.terms import Path, Term, Terms
from ..detect.thinned import completed, lasting_places, split_at_rest
from ..scores.gathered import Gathered
from ..segments.category import Category
from .advice import EXPECTED
from .balance import efficiency
from .budget import book_standstill, by_rank, describe_path, terms_by_rank_s, waited_for
from .contrast import over
from .findings import find
from .fixes import first_fixes
from .loop_names import describe_loops
from .run import Run
from .sentences import describe
from .speeds import gpu_speeds, host_speeds
from .verdict import job_lost_ns, verdict
from .words import in_seconds, seconds


@dataclass
class Conclusions:
    summary: dict[str, Any]
    budget: dict[str, Floats]  # by rank
    steps: Columns  # what steps.csv holds
    run: Run


def judge(
    gathered: Gathered, names: ClusterNames, ending: dict[str, Any] | None, offset_ns: int, stuck_ns: Floats | None
) -> Conclusions:
    """`ending` says how the job ended, and `stuck_ns` how long each rank was stuck then."""
    summaries, book, running = gathered.summaries, gathered.book, gathered.running
    job, end_ns = summaries.job, book.slots.end_ns
    with gathered.sums.asking():
        edges_ns = edges_of(book.slots)
        # What the ranks do while they are stuck costs nothing more.
        last_ns = edges_ns[0] + round(ending["last_progress_s"] * 1e9) if ending and ending["hung"] else end_ns
        judged = np.array([[edges_ns[0], np.clip(last_ns, edges_ns[0] + 1, max(end_ns, edges_ns[0] + 1))]])
        lost = book["unrecorded"][summaries.clock.ranks].any(axis=0)
        passes = lasting_places(gathered.passes, book, job)
        steps = find_steps(
            passes, judged, union(edges_ns[:-1][lost], edges_ns[1:][lost]), summaries.options.step, names, job
        )
        steps = steps and split_at_rest(steps, book)
        terms = Terms(completed(book, steps))
        path, finished = Path(terms, summaries.walk.on_ranks(end_ns)), not ending and not running
        evidence = names, gathered.sums, gathered.shared_ns, gathered.profile, gathered.links, summaries.metrics
        run = Run(job, terms, path, steps, judged, *evidence, offset_ns, finished)
        return _for_the_watcher(run) if running else _conclude(run, ending, stuck_ns)


def _for_the_watcher(run: Run) -> Conclusions:
    """Only what a watcher shows, since it looks often, and may have little of a core."""
    findings, budget = find(run), by_rank(terms_by_rank_s(run), run.slots.duration_ns / 1e9)
    summary = {
        "findings": [describe(finding) for finding in findings.listed],
        "minor_findings": [describe(finding) for finding in findings.minor],
        "steps": {"median_s": run.steps.main.median_ns / 1e9} if run.steps else None,
        "budget": {name: float(values[sorted(run.job.run.members)].mean()) for name, values in budget.items()},
    }
    return Conclusions(summary, budget, {}, run)


def _conclude(run: Run, ending: dict[str, Any] | None, stuck_ns: Floats | None) -> Conclusions:
    findings = find(run)
    described = [describe(finding) for finding in findings.listed]
    minor = [describe(finding) for finding in findings.minor]
    shown = sensitivity(run.loop.main, run.least_ns) if run.loop else (None, 0.0)
    status, said = verdict(run, findings, [finding["sentence"] for finding in described], shown)
    said += f" Too brief to matter for the whole run: {minor[0]['sentence']}" if minor and not described else ""
    if ending:
        status = "hang" if ending["hung"] else "failed" if ending.get("first_failure") else "unfinished"
        then = "So far" if ending["running"] and not ending["hung"] else "Before that"
        said = ending["headline"] + f" {then}, {said[0].lower()}{said[1:]}" * bool(len(run.recorded))
    terms_s, ranks = terms_by_rank_s(run), sorted(run.job.run.members)
    stuck_s = book_standstill(run, terms_s, stuck_ns)
    budget, loop, profiled = (
        by_rank(terms_s, run.slots.duration_ns / 1e9),
        over(run, run.loop_time),
        run.profile.summary(),
    )
    usual = over(run, without(run.loop_time, findings.slow))
    present = set(run.sums.clusters.table["category"].tolist())
    summary = {
        "verdict": said,
        "status": status,
        "job_lost_s": in_seconds(job_lost_ns(findings)),
        "unexplained_s": in_seconds(findings.unexplained_ns),
        "steps": _describe_steps(run, run.steps) if run.steps else None,
        "findings": described,
        "minor_findings": minor,
        "expected": [_describe_expected(run, *each) for each in findings.expected if each.cost_ns >= run.least_ns],
        "unlisted": {"count": len(findings.unlisted_ns), "lost_s": in_seconds(sum(findings.unlisted_ns))},
        "sensitivity": {category.label: shown[0] if category in present else None for category in Category},
        "sensitivity_s": in_seconds(shown[1]),
        "efficiency": efficiency(loop),
        "first_fixes": first_fixes(loop, usual, findings, profiled["hotspots"]),
        "path": describe_path(over(run, run.judged), usual),
        "budget": {name: round(float(values[ranks].mean()), 6) for name, values in budget.items()}
        | {"balance_gain_s": in_seconds(findings.balance.gain_ns), "heaviest_ranks": [*findings.balance.heaviest]},
        "terms_s": {
            term.value: round(float(values[ranks].mean()), 6)
            for term, values in terms_s.items()
            if term not in (Term.SETUP, Term.UNRECORDED)
        },
        "waited_for": waited_for(run, stuck_s, _held_up_by(ending)),
        "host_speeds": host_speeds(run),
        "gpu_speeds": gpu_speeds(run),
    }
    return Conclusions(summary | profiled, budget, _step_rows(run, run.steps) if run.steps else {}, run)


def _held_up_by(ending: dict[str, Any] | None) -> list[int]:
    ranks: list[int] = ending and (ending["culprits"] or (ending["first_failure"] or {}).get("ranks")) or []
    return ranks


def _describe_expected(run: Run, label: str, spans: Spans, cost_ns: float) -> dict[str, Any]:
    cost_s = in_seconds(cost_ns)
    sentence = EXPECTED[label].format(cost=seconds(cost_ns))
    times = {"start_s": run.seconds(spans[0, 0]), "end_s": run.seconds(spans[-1, 1])}
    return {"label": label, **times, "lost_s": cost_s, "job_lost_s": cost_s, "sentence": sentence}


def _describe_steps(run: Run, steps: Steps) -> dict[str, Any]:
    phases = [
        {
            "start_s": run.seconds(phase.edges_ns[0]),
            "end_s": run.seconds(phase.edges_ns[-1]),
            "count": int(phase.count.sum()),
            "median_s": round(phase.median_ns / 1e9, 9),
            "site": "the training loop" if steps.source == "marked" else run.names.call(phase.loop.step.passes.node),
        }
        for phase in steps.phases
    ]
    main = phases[steps.phases.index(steps.main)]
    return {
        "count": steps.count,
        "median_s": main["median_s"],
        "usual_s": round(float(steps.main.usual_ns or steps.main.median_ns) / 1e9, 9),
        "source": steps.source,
        "site": main["site"],
        "inner": describe_loops(run, steps.main),
        "phases": phases,
    }


def _step_rows(run: Run, steps: Steps) -> Columns:
    return concat(
        [
            {
                "step": phase.first_step + np.cumsum(phase.count) - phase.count,
                "count": phase.count,
                "start_s": (phase.edges_ns[:-1] - run.slots.start_ns) / 1e9,
                "duration_s": phase.time_ns / phase.count / 1e9,
                "expected_s": phase.weight / phase.count * (phase.usual_ns or phase.median_ns) / 1e9,
            }
            for phase in steps.phases
        ]
    )
