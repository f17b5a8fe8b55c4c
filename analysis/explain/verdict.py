"""The run in a sentence or two: its largest loss first, and "healthy" only where slower steps would have shown."""

from ..detect.parameters import MATTERS
from .findings import Findings
from .run import Run
from .words import percent, seconds


def job_lost_ns(findings: Findings) -> float:
    return sum(finding.job_lost_ns for finding in findings.listed if finding.counts)


def verdict(run: Run, findings: Findings, sentences: list[str], shown: tuple[float | None, float]) -> tuple[str, str]:
    """The status and its words. `sentences` are the listed findings', and `shown` is the sensitivity and its length."""
    duration_ns, parts = max(run.slots.duration_ns, 1), []
    if counted := sum(finding.counts for finding in findings.listed):
        count, lost_ns = "One slowdown" if counted == 1 else f"{counted} slowdowns", job_lost_ns(findings)
        text = f"{count} cost the job {seconds(lost_ns)} of {seconds(duration_ns)} ({percent(lost_ns / duration_ns)})."
        parts.append((lost_ns, text))
    own = ((f.job_lost_ns, text) for f, text in zip(findings.listed, sentences, strict=True) if not f.counts)
    parts = sorted([*parts, *list(own)[:1]], reverse=True)
    guess = "" if run.loop else " The run has no clear main loop, so only measured losses were judged."
    if parts:
        return "slowed" if counted else "program", " ".join(text for _, text in parts) + guess
    if not run.loop:
        why = "its loops cover too little of it" if run.steps else "it repeats too little"
        return "unjudged", (
            f"No measured loss stands out. The job's speed cannot be judged: {why}. "
            "Name its step with --step, or mark it with gvarp.region()."
        )
    said = f"No variance stands out{': the run looks healthy' * run.finished}."
    if (small_ns := sum(findings.unlisted_ns)) > MATTERS * duration_ns:
        said += f" Brief hiccups add up to {seconds(small_ns)}."
    if shown[0] is None:
        return "healthy", f"{said} Its steps are few or vary widely, so only a large slowdown would have shown."
    return "healthy", f"{said} A slowdown of {shown[0]:.0%} that lasted {seconds(shown[1])} would have shown."
