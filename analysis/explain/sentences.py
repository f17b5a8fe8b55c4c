"""Findings in words, and as summary.json holds them."""

from typing import Any

import numpy as np

from ..base.bins import Axis
from ..base.words import rank_list
from ..clusters.cluster import Clusters
from ..clusters.names import ClusterNames
from ..detect.departures import SUSTAINED_BINS
from ..detect.suspects import Pattern
from ..read.job import Job
from ..segments.category import Category
from .finding import Finding
from .findings import Judge

_VERBS = {
    Category.CALC: "computed",
    Category.COMM: "communicated",
    Category.ACCL_CALC: "ran GPU kernels",
    Category.ACCL_MEMCPY: "copied GPU data",
}
# Per cause: what happened, and the next step.
_WORDS = {
    "cpu_contention": (
        "Another process shared {its} core{s}.",
        "Find what else ran there (`top`, the node's process accounting), and give each rank a core of its own.",
    ),
    "cpu_slow": (
        "The core{s} ran, but got less done.",
        "Check the core's clock and temperature, and what shares its caches and memory; run `gvarp probe` there.",
    ),
    "blocked": (
        "{It} slept outside any traced call.",
        "Look in the code named here for file access, a lock, a sleep or a starved input queue.",
    ),
    "memory": (
        "Memory held {it} up.",
        "Check the node for memory pressure, swapping and other memory-bound processes, and the code for allocations.",
    ),
    "network": (
        "The network was slow.",
        "Check these hosts' links for errors and other traffic, and confirm with `gvarp probe`.",
    ),
    "io": ("The file system was slow.", "Check the file system's load at that time, and the file's striping."),
    "gpu_contention": (
        "Another process shared {its} GPU{s}.",
        "Find the other process with `nvidia-smi` or `rocm-smi`, and reserve the GPU for the job.",
    ),
    "gpu_slow": (
        "The GPU itself was slow.",
        "Check its clocks, power cap and cooling, and whether another process uses it; run `gvarp probe` there.",
    ),
    "shared_gpu": (
        "They took turns on one GPU.",
        "Give each rank its own GPU: set CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES from the rank within the node.",
    ),
    "transfer": (
        "The path between host and GPU was busy or slow.",
        "Look for another process that copies to that GPU, and check the PCIe link's width and NUMA node.",
    ),
    "imbalance": (
        "{It} may simply have more work.",
        "Compare the ranks' shares of the work. Trace with --pmu or state the work in a region to tell for sure.",
    ),
    "unknown": (
        "The cause is unknown.",
        "If the program did no more work then, trace with --pmu or state the work in a region, and run `gvarp probe`.",
    ),
}
_PINNED = (
    "They share cores.",
    "Bind each rank to its own core (`mpirun --bind-to core`, `srun --cpu-bind=cores`), or start fewer.",
)
_STOLEN = ("The hypervisor took {its} core{s}.", "Use a machine or instance type with dedicated cores.")
_IN_PYTHON = "In Python, garbage collection looks like this too; `gc.freeze()` after the set-up makes it cheap."
_SITES = 3
JUDGED_SHARE = 0.5  # of the ranks' time, for the run to be called healthy
JUDGED_BINS = 3 * SUSTAINED_BINS  # with fewer, a slowdown of a good part of the run can pass unseen


def seconds(time_ns: float) -> str:
    if time_ns >= 95e7:
        return f"{time_ns / 1e9:.1f} s"
    return f"{time_ns / 1e9:.2g} s" if time_ns >= 1e6 else "under 0.001 s"


def _who(finding: Finding, hosts: list[str], job: Job) -> str:
    ranks = finding.suspect.ranks.tolist()
    if len(ranks) == job.size > 2:
        return f"All {job.size:,} ranks"
    where = " and ".join(hosts) if len(hosts) <= 2 else f"{len(hosts):,} hosts"
    return f"{rank_list(ranks).capitalize()} on {where}"


def _what(finding: Finding, axis: Axis) -> str:
    suspect, digits = finding.suspect, 1 if axis.resolution_ms >= 100 else 2 if axis.resolution_ms >= 10 else 3
    span = f"from {finding.start_ns / 1e9:.{digits}f} to {finding.end_ns / 1e9:.{digits}f} s"
    speed = "half speed" if abs(finding.performance - 0.5) < 0.025 else f"{max(finding.performance, 0.01):.0%} speed"
    if finding.placed and finding.performance > 0.97:
        return "are badly placed"
    if suspect.pattern == Pattern.PERIODIC:
        each_ns = finding.lost_ns / suspect.stalls
        period = seconds((finding.end_ns - finding.start_ns - max(each_ns, axis.width_ns)) / (suspect.stalls - 1))
        return f"stalled for {seconds(each_ns)} every {period} {span}"
    if suspect.pattern == Pattern.STALL:
        times = {1: "", 2: " twice"}.get(suspect.stalls, f" {suspect.stalls} times")
        return f"stalled{times} {span}, for {seconds(finding.lost_ns)}{' in all' if times else ''}"
    return f"{_VERBS[suspect.category]} at {speed} {'throughout' if suspect.pattern == Pattern.THROUGHOUT else span}"


def describe(finding: Finding, clusters: Clusters, names: ClusterNames, axis: Axis, job: Job) -> dict[str, Any]:
    suspect, cause = finding.suspect, finding.cause
    hosts = list(dict.fromkeys(job.hosts[rank] for rank in suspect.ranks))
    why, advice = _WORDS[cause.name]
    if cause.name == "cpu_contention":
        why, advice = _PINNED if finding.placed else _STOLEN if "steal time" in cause.evidence else (why, advice)
    more_cpu_time = suspect.category == Category.CALC and cause.name in ("cpu_slow", "unknown") and not cause.observed
    if more_cpu_time and job.nodes.interpreted.any():
        advice = f"{advice} {_IN_PYTHON}"
    one = len(suspect.ranks) == 1
    why = why.format(
        **(
            {"It": "It", "it": "it", "its": "its", "s": ""}
            if one
            else {"It": "They", "it": "them", "its": "their", "s": "s"}
        )
    )
    free = finding.job_lost_ns <= 0.1 * finding.lost_ns
    cost = "That hardly delayed the job." if free else f"It cost the job {seconds(finding.job_lost_ns)}."
    worst = np.argsort(-finding.losses["lost_ns"], kind="stable")[:_SITES]
    sites = [
        {
            "site": names.cluster_site(clusters, cluster),
            "workload": names.workload(clusters, cluster),
            "lost_s": round(lost_ns / len(suspect.ranks) / 1e9, 6),
        }
        for cluster, lost_ns in zip(
            *(finding.losses[name][worst].tolist() for name in ("cluster", "lost_ns")), strict=True
        )
        if lost_ns > 0
    ]
    where = f" Most of the time was lost in {sites[0]['site']}." if sites else ""
    return {
        "category": suspect.category.label,
        "ranks": suspect.ranks.tolist(),
        "hosts": hosts,
        "start_s": round(float(finding.start_ns) / 1e9, 4),
        "end_s": round(float(finding.end_ns) / 1e9, 4),
        "performance": max(round(finding.performance, 3), 0.001),
        "lost_s": round(float(finding.lost_ns) / 1e9, 6),
        "cause": cause.name,
        "confidence": finding.confidence,
        "evidence": cause.evidence + where,
        "advice": advice,
        "pattern": suspect.pattern.value,
        "job_lost_s": round(finding.job_lost_ns / 1e9, 6),
        "waiting_s": round(finding.waiting_ns / 1e9, 6),
        "sites": sites,
        "sentence": f"{_who(finding, hosts, job)} {_what(finding, axis)}. {why} {cost}",
    }


def job_lost_ns(findings: list[Finding], axis: Axis) -> float:
    """Slowdowns at the same time do not add up: the job goes at the pace of the worst."""
    per_bin_ns = np.zeros(axis.bins)
    for finding in findings:
        bins = finding.suspect.bins
        per_bin_ns[bins] = np.maximum(per_bin_ns[bins], finding.job_lost_ns / len(bins))
    return float(per_bin_ns.sum())


def verdict(findings: list[Finding], sensitivity: dict[Category, float], axis: Axis, whole: bool, scored: float) -> str:
    """`scored` is the coverage of all categories together."""
    sure = [finding for finding in findings if finding.confidence != "low"]
    unsure = len(findings) - len(sure)
    hints = (
        f" {unsure} {'more ' if sure else ''}{'finding has' if unsure == 1 else 'findings have'} low confidence."
        if unsure
        else ""
    )
    if sure:
        lost_ns = job_lost_ns(sure, axis)
        count = "One slowdown" if len(sure) == 1 else f"{len(sure)} slowdowns"
        share = lost_ns / max(axis.duration_ns, 1)
        percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
        return f"{count} cost the job {seconds(lost_ns)} of {seconds(axis.duration_ns)} ({percent}).{hints}"
    if axis.bins < SUSTAINED_BINS:
        return f"The run is too short to judge. Try a smaller --resolution.{hints}"
    if not sensitivity:
        return f"The run repeats too little to judge. Mark its steps with gvarp.region().{hints}"
    unseen = f" Only {scored:.0%} of the ranks' time could be scored." if scored < JUDGED_SHARE else ""
    if unsure:
        count = "One finding has" if unsure == 1 else f"{unsure} findings have"
        return f"No slowdown is certain. {count} low confidence.{unseen}"
    category = Category.ACCL_CALC if Category.ACCL_CALC in sensitivity else min(sensitivity)
    what = {Category.CALC: "computation", Category.COMM: "communication"}.get(category, "GPU work")
    coarse = axis.bins < JUDGED_BINS
    healthy = ": the run looks healthy" if whole and not coarse and not unseen else ""
    return (
        f"No variance stands out{healthy}. A slowdown of {what} by "
        f"{sensitivity[category]:.0%} for {seconds(SUSTAINED_BINS * axis.width_ns)} would have shown."
        f"{' For shorter ones, try a smaller --resolution.' if coarse else ''}{unseen}"
    )


def conclusions(
    judge: Judge,
    findings: list[Finding],
    clusters: Clusters,
    names: ClusterNames,
    axis: Axis,
    job: Job,
    ending: str,
    scored: float,
) -> dict[str, Any]:
    sensitivity, charged_s = judge.sensitivity(), judge.charged_ns.sum(axis=1, dtype=float) / 1e9
    latest = [rank for rank in np.argsort(-charged_s, kind="stable")[:10].tolist() if charged_s[rank] > 0]
    said = verdict(findings, sensitivity, axis, not ending, scored)
    if ending:
        said = f"{ending} Before that, {said[0].lower()}{said[1:]}" if job.rows(range(job.size)) else ending
    return {
        "verdict": said,
        "job_lost_s": round(job_lost_ns([f for f in findings if f.confidence != "low"], axis) / 1e9, 6),
        "sensitivity": {c.label: round(sensitivity[c], 3) if c in sensitivity else None for c in Category},
        "waited_for": [{"rank": rank, "waiting_s": round(float(charged_s[rank]), 6)} for rank in latest],
        "findings": [describe(finding, clusters, names, axis, job) for finding in findings],
    }
