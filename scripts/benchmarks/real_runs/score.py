"""Analyses the recorded runs, and counts the answers that agree with what was done to them."""

import json
import lzma
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from .costs import lost_s, read_truths
from .faults import Truth

Summary = Finding = dict[str, Any]
Marks = dict[str, bool]  # without the questions that do not apply to a run

OVERLAP = 0.7  # of a finding's window and the planted one, as intersection over union
COST_TOLERANCE = 0.2
# These can be true of any machine or program, so they are wrong only as the explanation of a planted fault.
ALWAYS_POSSIBLE = {
    "cpu_slow",
    "cpu_contention",
    "blocked",
    "memory",
    "io",
    "network",
    "more_work",
    "imbalance",
    "unknown",
}
COLUMNS = {
    "rank": "Rank",
    "window": "and window",
    "right": "and cause",
    "named": "Intruder named",
    "cost": "Cost within 20%",
    "wrong": "With a wrong `high`",
}


def analyse(run: Path, summaries: Path | None) -> Summary:
    kept = summaries / f"{run.name}.json" if summaries else None
    if kept and kept.exists():
        return json.loads(kept.read_text())
    with tempfile.TemporaryDirectory() as scratch:
        trace, result = Path(scratch, "trace"), Path(scratch, "result")
        trace.mkdir()
        for packed in run.glob("*.gvt.xz"):
            (trace / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
        analysis = subprocess.run(["variance_analysis", "-i", trace, "-o", result], capture_output=True, text=True)
        if analysis.returncode:
            raise SystemExit(f"The analysis of {run} failed:\n{analysis.stderr}")
        text = (result / "summary.json").read_text()
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(text)
    return json.loads(text)


def confident(summary: Summary) -> list[Finding]:
    return [finding for finding in summary["findings"] if finding["confidence"] != "low"]


def near(value: float, true: float) -> bool:
    return abs(value - true) <= COST_TOLERANCE * true


def mark(truth: Truth, summary: Summary) -> Marks:
    high = [finding for finding in summary["findings"] if finding["confidence"] == "high"]
    marks = {"wrong": any(finding["cause"] not in {*ALWAYS_POSSIBLE, *truth["causes"]} for finding in high)}
    if "balance_gain_s" in truth:
        marks["gain"] = near(summary.get("budget", {}).get("balance_gain_s") or 0, truth["balance_gain_s"])
    if not truth["causes"]:
        return marks
    start_s, end_s = (truth[key] - summary["start_unix_s"] for key in ("start_unix_s", "end_unix_s"))

    def overlap(finding: Finding) -> float:
        shared_s = min(finding["end_s"], end_s) - max(finding["start_s"], start_s)
        return shared_s / (max(finding["end_s"], end_s) - min(finding["start_s"], start_s))

    def on_ranks(finding: Finding) -> bool:
        found, true = set(finding["ranks"]), set(truth["ranks"])
        return found <= true if truth.get("any_of_ranks") else found == true

    ranks = [finding for finding in confident(summary) if on_ranks(finding) and overlap(finding) > 0]
    window = [finding for finding in ranks if overlap(finding) >= OVERLAP]
    right = [finding for finding in window if finding["cause"] in truth["causes"]]
    marks |= {"rank": bool(ranks), "window": bool(window), "right": bool(right)}
    if "intruder" in truth:
        names = {intruder["name"] for finding in right for intruder in finding.get("intruders") or ()}
        marks["named"] = truth["intruder"] in names
    if truth.get("lost_s") is not None:
        marks["cost"] = bool(right) and near(sum(finding["job_lost_s"] for finding in right), truth["lost_s"])
    for finding in high:
        innocent = not set(finding["ranks"]) & set(truth["ranks"])
        if overlap(finding) >= 0.5 and (innocent or finding["cause"] not in truth["causes"]):
            marks["wrong"] = True
    return marks


def describe(truth: Truth, summary: Summary) -> str:
    def span(start_s: float, end_s: float) -> str:
        return f"{start_s:.1f}-{end_s:.1f} s"

    lines = []
    if truth["causes"]:
        window = span(*(truth[key] - summary["start_unix_s"] for key in ("start_unix_s", "end_unix_s")))
        lines.append(f"true: {truth['causes'][0]} on {truth['ranks']}, {window}, cost {truth.get('lost_s')}")
    if "balance_gain_s" in truth:
        lines.append(f"true gain {truth['balance_gain_s']}, said {summary.get('budget', {}).get('balance_gain_s')}")
    for found in summary["findings"]:
        where = f"{found['ranks']}, {span(found['start_s'], found['end_s'])}"
        lines.append(f"said: {found['cause']} on {where}, cost {found['job_lost_s']:.3f}, {found['confidence']}")
    return "".join(f"\n    {line}" for line in lines)


def tally(marks: list[Marks], question: str) -> str:
    answers = [each[question] for each in marks if question in each]
    return f"{sum(answers)} of {len(answers)}" if answers else ""


def print_table(head: list[str], rows: list[list[Any]]) -> None:
    print()
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|")


def print_scores(title: str, runs: list[tuple[Truth, Summary, Marks]]) -> None:
    print(f"\n## {title}")
    faulty = [(truth, marks) for truth, _, marks in runs if truth["causes"]]
    for heading, key in (("Program", "program"), ("Fault", "fault")):
        groups = defaultdict(list)
        for truth, marks in faulty:
            groups[truth[key].partition("-")[0]].append(marks)
        rows = [*sorted(groups.items()), ("All", [marks for _, marks in faulty])]
        print_table([heading, *COLUMNS.values()], [[name, *(tally(marks, c) for c in COLUMNS)] for name, marks in rows])

    rows = []
    for program in sorted({truth["program"] for truth, _, _ in runs if not truth["causes"]}):
        own = [run for run in runs if run[0]["program"] == program and not run[0]["causes"]]
        causes = Counter(cause for _, summary, _ in own for cause in {found["cause"] for found in confident(summary)})
        alarms = sum(bool(confident(summary)) for _, summary, _ in own)
        marks = [marks for _, _, marks in own]
        by_cause = ", ".join(f"{cause} {count}" for cause, count in causes.most_common())
        rows.append([program, f"{alarms} of {len(own)}", by_cause, tally(marks, "wrong"), tally(marks, "gain")])
    head = ["Undisturbed", "With a medium or high finding", "Runs by cause", COLUMNS["wrong"], "Balancing within 20%"]
    print_table(head, rows)


def print_noise(truths: list[Truth]) -> None:
    """How wrong the true costs may be: what the step logs make of a window in which nothing was planted."""
    errors_s = []
    for truth in truths:
        if truth["fault"] == "none" and (ends := truth["step_ends_unix_s"]):
            third_s = (ends[-1] - ends[0]) / 3
            if (error_s := lost_s(truth, truths, ends[0] + third_s, ends[-1] - third_s)) is not None:
                errors_s.append(abs(error_s))
    if errors_s:
        print(f"\nThe step logs give the middle third of {len(errors_s)} undisturbed runs a cost of", end=" ")
        print(f"{median(errors_s):.2f} s either way in the median, and {max(errors_s):.2f} s at most.")


def score(runs: Path, wanted: Callable[[str, str], bool], without_held_out: bool, summaries: Path | None) -> None:
    truths, scored = read_truths(runs), defaultdict(list)
    for run, truth in truths.items():
        if not wanted(truth["program"], truth["fault"]) or (without_held_out and truth["held_out"]):
            continue
        summary = analyse(run, summaries)
        marks = mark(truth, summary)
        scored[truth["held_out"]].append((truth, summary, marks))
        missed = [question for question, answer in marks.items() if answer == (question == "wrong")]
        if missed or (not truth["causes"] and confident(summary)):
            print(f"{run.name}: {', '.join(missed) or 'nothing was planted'}{describe(truth, summary)}", flush=True)
    if not scored:
        raise SystemExit(f"{runs} has no such run; `record` makes them.")
    for held_out, group in sorted(scored.items()):
        print_scores("Held-out programs" if held_out else "Programs used in development", group)
    print_noise(list(truths.values()))
