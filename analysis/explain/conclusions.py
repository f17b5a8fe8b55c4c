"""Detects and explains, and gives the keys of summary.json that say what came out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.tables import Floats, Grid
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.names import ClusterNames
from ..detect.detector import detect
from ..detect.terms import Terms, with_absent_hosts
from ..read.job import Job
from ..scores.expected import expect
from ..scores.ledger import LINK_BITS, Accounts
from ..scores.steps import find_steps
from ..segments.category import Category
from .blame import charge_waits
from .budget import by_rank, measured_terms
from .findings import explain, worth_listing
from .pauses import activities_of
from .replay import Replay
from .run import Run
from .sentences import describe, describe_briefly
from .sites import describe_sites, losses_by_cluster
from .speeds import gpu_speeds, host_speeds
from .verdict import sensitivity, verdict

_MOST_WAITED_FOR = 10
_CHAIN_NS, _CHAIN_STEPS = 50_000_000, 2


@dataclass
class Conclusions:
    summary: dict[str, Any]
    budget: dict[str, Floats]  # by rank
    run: Run


def judge(
    cells: Cells,
    accounts: Accounts,
    clusters: Clusters,
    names: ClusterNames | None,
    metrics: list[str],
    ending: dict[str, Any] | None,
    job: Job,
    team: Team,
    offset_ns: int = 0,
) -> Conclusions | None:
    """The cells are on the accounts' slots. Worker 0 gives the names and how the job ended, and gets the result."""
    expected = expect(cells, clusters, accounts.slots.bins, job, team)
    steps = find_steps(cells, clusters, accounts, job, team)
    if not names:
        losses_by_cluster([], cells, expected, job, team)
        return None
    run = Run(job, Terms(with_absent_hosts(accounts), expected.work), steps, metrics, offset_ns)
    detection, replay = detect(run.terms, job.host_index, run.step_ns), Replay(run)
    run.calc_search = detection.searches.get("calc")
    if ending and ending["hung"]:  # what the ranks do while they are stuck costs nothing more
        hang = ending["last_progress_s"] * 1e9 // run.slots.width_ns
        detection.losses = [loss for loss in detection.losses if loss.window[0] < hang - 1]
    losses, unlisted = worth_listing(run, detection, replay)
    findings = explain(run, losses, unlisted, losses_by_cluster(losses, cells, expected, job, team), clusters, replay)

    terms, charged_ns, described = measured_terms(run), _charged_ns(run), []
    for finding in findings.listed:
        sites = describe_sites(finding.loss, finding.by_cluster, activities_of(run, finding.loss), clusters, names, job)
        described.append(describe(run, finding, sites, terms, charged_ns))
    shown = sensitivity(run, detection)
    status, said = verdict(run, findings, [finding["sentence"] for finding in described], shown, not ending)
    if ending:
        status, then = (
            "hang" if ending["hung"] else "unfinished",
            "So far" if ending["running"] and not ending["hung"] else "Before that",
        )
        said = ending["headline"] + f" {then}, {said[0].lower()}{said[1:]}" * ("present" in accounts)
    budget, charged_s = by_rank(run, terms), charged_ns.sum(axis=1, dtype=float) / 1e9
    recorded = sorted(job.run.members)
    latest = [rank for rank in np.argsort(-charged_s, kind="stable")[:_MOST_WAITED_FOR].tolist() if charged_s[rank] > 0]
    summary = {
        "verdict": said,
        "status": status,
        "job_lost_s": round(findings.job_lost_ns / 1e9, 6),
        "budget": {name: round(float(values[recorded].mean()), 6) for name, values in budget.items()}
        | {
            "balance_gain_s": round(findings.balance.gain_ns / 1e9, 6),
            "heaviest_ranks": findings.balance.heaviest.tolist(),
        },
        "terms_s": {
            name: round(max(float(grid[recorded].sum(dtype=float)), 0) / len(recorded) / 1e9, 6)
            for name, grid in terms.items()
        },
        "steps": {"count": steps.count, "median_s": round(steps.median_ns / 1e9, 9)} if steps else None,
        "sensitivity": {category.label: shown.by_category.get(category) for category in Category},
        "sensitivity_s": shown.length_ns / 1e9,
        "waited_for": [{"rank": rank, "waiting_s": round(float(charged_s[rank]), 6)} for rank in latest],
        "findings": described,
        "expected": [describe_briefly(run, finding) for finding in findings.expected],
        "unlisted": {"count": len(unlisted), "lost_s": round(sum(loss.mean_ns for loss in unlisted) / 1e9, 6)},
        "host_speeds": host_speeds(run),
        "gpu_speeds": gpu_speeds(run),
    }
    return Conclusions(summary, budget, run)


def _charged_ns(run: Run) -> Grid:
    """Per rank and slot, how long the others waited because of it. A chain of waits shows only over a few steps."""
    length = max(round(max(_CHAIN_NS, _CHAIN_STEPS * run.step_ns) / run.slots.width_ns), 1)
    edges = np.arange(0, run.slots.bins, length)
    late, parts = np.maximum.reduceat(run.book["late"].astype(np.int64), edges, axis=1), np.arange(len(edges))
    # A long wait is booked with its late rank where it ends.
    ends = np.minimum.accumulate(np.where(late > 0, parts, len(parts) - 1)[:, ::-1], axis=1)[:, ::-1]
    late = np.take_along_axis(late, ends, axis=1)
    rank = np.where(late > 0, late & ((1 << LINK_BITS) - 1), -1)
    waits_ns = np.add.reduceat(run.book["wait"] + run.book["side_wait"], edges, axis=1)
    charged_ns, lengths = (
        charge_waits(waits_ns, np.where(rank < run.job.size, rank, -1)),
        np.diff(edges, append=run.slots.bins),
    )
    return np.repeat(charged_ns / lengths.astype(np.float32), lengths, axis=1)
