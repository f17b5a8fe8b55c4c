"""Analyses the recorded runs in this process, and counts the right answers."""

import json
import lzma
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from .costs import cost, read_truths
from .faults import Truth
from .marks import Marks, Summary, harmless, logged_excess_s, mark
from .mistakes import MISTAKES

# What a run that cannot be analysed is taken to have said, so that it counts as a miss.
NO_ANSWER: Summary = {"findings": [], "steps": None, "status": "unjudged", "start_unix_s": 0}
DISTURBED = {
    "rank": "Rank",
    "window": "and window",
    "right": "and cause",
    "cost": "and cost within 15%",
    "steady_cost": "The same, where the log is steady",
    "named": "Intruder named",
    "steps": "Steps counted",
    "wrong": "With a wrong `high`",
}
UNDISTURBED = {
    "shown": "Every finding shows in the log",
    "judged": "Judged",
    "steps": "Steps counted",
    "gain": "Balancing within 20%",
    "wrong": "With a wrong `high`",
}


class Scored(NamedTuple):
    truth: Truth
    summary: Summary
    marks: Marks


def analyse(run: Path, summaries: Path | None) -> Summary:
    import gvarp  # which the machine that only records need not have

    kept = summaries / f"{run.name}.json" if summaries else None
    if kept and kept.exists():
        return json.loads(kept.read_text())
    with tempfile.TemporaryDirectory() as trace:
        for packed in run.glob("*.gvt.xz"):
            Path(trace, packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
        try:
            summary = gvarp.open_trace(trace).analyze().summary
        except Exception:
            print(f"{run.name}: the analysis failed\n{traceback.format_exc(-2)}", flush=True)
            return NO_ANSWER
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(summary))
    return summary


def describe(truth: Truth, summary: Summary) -> str:
    def span(start_s: float, end_s: float) -> str:
        return f"{start_s:.1f}-{end_s:.1f} s"

    lines, zero_s = [], summary["start_unix_s"]
    if "steps" in truth:
        said = (summary["steps"] or {"count": 0})["count"]
        loop = span(truth["loop_unix_s"] - zero_s, truth["step_ends_unix_s"][-1] - zero_s)
        lines.append(f"{truth['steps']} steps, logged {loop}; said {said} steps, {summary['status']}")
    if truth["causes"]:
        window = span(truth["start_unix_s"] - zero_s, truth["end_unix_s"] - zero_s)
        lost = f"{truth.get('lost_s')} +- {truth.get('lost_error_s')}"
        lines.append(f"true: {' or '.join(truth['causes'])} on {truth['ranks']}, {window}, cost {lost}")
    if "balance_gain_s" in truth:
        lines.append(f"true gain {truth['balance_gain_s']}, said {summary.get('budget', {}).get('balance_gain_s')}")
    for found in summary["findings"]:
        where = f"{found['ranks']}, {span(found['start_s'], found['end_s'])}, {found['pattern']}"
        line = f"said: {found['cause']} on {where}, cost {found['job_lost_s']:.3f}, {found['confidence']}"
        if not truth["causes"] and truth["step_ends_unix_s"]:
            line += f"; the log has {logged_excess_s(truth, zero_s + found['start_s'], zero_s + found['end_s']):.3f}"
        lines.append(line)
    return "".join(f"\n    {line}" for line in lines)


def tally(runs: list[Scored], question: str) -> str:
    answers = [run.marks[question] for run in runs if question in run.marks]
    return f"{sum(answers)} of {len(answers)}" if answers else ""


def print_table(heading: str, columns: dict[str, str], runs: list[Scored], group_of: Callable[[Truth], str]) -> None:
    groups = defaultdict(list)
    for run in runs:
        groups[group_of(run.truth)].append(run)
    rows = [[heading, *columns.values()], ["---"] * (len(columns) + 1)]
    for name, members in (*sorted(groups.items()), ("All", runs)):
        rows.append([name, *(tally(members, question) for question in columns)])
    if runs:
        print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


def program_of(truth: Truth) -> str:
    return truth["program"].partition("-")[0]


def maker_of(truth: Truth) -> str:
    if truth["fault"] in {fault.name for fault in MISTAKES}:
        return "The program or its input"
    return "The network" if "network" in truth["causes"] else "The machine"


def print_scores(title: str, runs: list[Scored]) -> None:
    print(f"\n## {title}")
    faulty = [run for run in runs if run.truth["causes"] and not harmless(run.truth)]
    print_table("Program", DISTURBED, faulty, program_of)
    print_table("Fault", DISTURBED, faulty, lambda truth: truth["fault"])
    print_table("Made by", DISTURBED, faulty, maker_of)
    undisturbed = [run for run in runs if not run.truth["causes"]]
    print_table("Undisturbed", UNDISTURBED, undisturbed, program_of)
    lasting = sum(any(each["pattern"] == "throughout" for each in run.summary["findings"]) for run in undisturbed)
    wide = sum(run.truth["world"] >= 8 or run.truth.get("gpu", False) for run in runs)
    print(f"\n{wide} of these {len(runs)} runs had eight ranks or a GPU.")
    print(f"{lasting} undisturbed runs have a finding that lasts all run, which no step log can show.")
    print(f"{len(runs) - len(faulty) - len(undisturbed)} faults cost under 1% by the step log, and are not counted.")


def print_noise(truths: list[Truth]) -> None:
    """How wrong the true costs may be: what the step logs make of a window in which nothing was planted."""
    errors_s = []
    for truth in truths:
        if truth["fault"] == "none" and (ends := truth["step_ends_unix_s"]):
            third_s = (ends[-1] - ends[0]) / 3
            if made_up := cost(truth, truths, ends[0] + third_s, ends[-1] - third_s):
                errors_s.append(abs(made_up.lost_s))
    if errors_s:
        print(f"\nThe step logs give the middle third of {len(errors_s)} undisturbed runs a cost of", end=" ")
        print(f"{median(errors_s):.2f} s either way in the median, and {max(errors_s):.2f} s at most.")


def score(runs: Path, wanted: Callable[[Truth], bool], summaries: Path | None) -> None:
    truths, scored = read_truths(runs), defaultdict(list)
    for run, truth in truths.items():
        if wanted(truth):
            summary = analyse(run, summaries)
            marks = mark(truth, summary)
            scored[truth["held_out"]].append(Scored(truth, summary, marks))
            if missed := [question for question, answer in marks.items() if answer == (question == "wrong")]:
                print(f"{run.name}: {', '.join(missed)}{describe(truth, summary)}", flush=True)
    if not scored:
        raise SystemExit(f"{runs} has no such run; `record` makes them.")
    for held_out, group in sorted(scored.items()):
        print_scores("Held-out programs" if held_out else "Programs used in development", group)
    print_noise(list(truths.values()))
