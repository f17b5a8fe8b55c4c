"""Whether the answer for one run agrees with what was done to it, and with the program's own step log."""

from statistics import fmean, median
from typing import Any

from .costs import step_times_s
from .faults import Truth

Summary = Finding = dict[str, Any]
Marks = dict[str, bool]  # without the questions that do not apply to a run

OVERLAP = 0.7  # of a finding's window and the planted one, as intersection over union
COST_TOLERANCE = 0.15
GAIN_TOLERANCE = 0.2
HARMLESS_SHARE = 0.01  # of the main loop; a fault that costs less deserves no finding
SHOWN_SHARE = 0.5  # of a finding's cost, which the step log must bear out
LOG_PARTS = 20  # a log's pace is judged in parts, since some programs do more in every tenth step
# These can be true of any machine or program, so they are wrong only as the explanation of a planted fault.
ALWAYS_POSSIBLE = {"cpu_slow", "cpu_contention", "blocked", "memory", "io", "network", "unknown"}
ALWAYS_POSSIBLE |= {"more_work", "imbalance", "dependency"}


def confident(summary: Summary) -> list[Finding]:
    return [finding for finding in summary["findings"] if finding["confidence"] != "low"]


def near(value: float, true: float, tolerance: float) -> bool:
    return abs(value - true) <= tolerance * true


def harmless(truth: Truth) -> bool:
    ends, lost_s = truth.get("step_ends_unix_s"), truth.get("lost_s")
    return bool(ends) and lost_s is not None and lost_s < HARMLESS_SHARE * (ends[-1] - ends[0])


def logged_excess_s(truth: Truth, start_unix_s: float, end_unix_s: float) -> float:
    """How much longer the logged steps in a window took than those outside it, or than the log's faster ones."""
    ends, times = truth["step_ends_unix_s"], step_times_s(truth)
    inside = {step for step, time_s in enumerate(times) if start_unix_s < ends[step] + time_s / 2 < end_unix_s}
    inside = inside or {step for step in range(len(times)) if ends[step] < end_unix_s and ends[step + 1] > start_unix_s}
    size = max(len(times) // LOG_PARTS, 1)
    parts = {first: fmean(times[first : first + size]) for first in range(0, len(times), size)}
    outside = [pace for first, pace in parts.items() if inside.isdisjoint(range(first, first + size))]
    usual_s = median(outside) if len(outside) >= 3 else sorted(parts.values())[len(parts) // 4]
    return sum(times[step] - usual_s for step in inside)


def shows_in_log(truth: Truth, summary: Summary, finding: Finding) -> bool:
    window = (summary["start_unix_s"] + finding[key] for key in ("start_s", "end_s"))
    return logged_excess_s(truth, *window) >= SHOWN_SHARE * finding["job_lost_s"] > 0


def mark_undisturbed(truth: Truth, summary: Summary) -> Marks:
    """A log cannot show what lasts all run, such as uneven work, so those findings are counted apart."""
    marks = {}
    if "balance_gain_s" in truth:
        gain_s = summary.get("budget", {}).get("balance_gain_s") or 0
        marks["gain"] = near(gain_s, truth["balance_gain_s"], GAIN_TOLERANCE)
    if truth.get("step_ends_unix_s"):
        passing = [finding for finding in summary["findings"] if finding["pattern"] != "throughout"]
        marks["shown"] = all(shows_in_log(truth, summary, finding) for finding in passing)
        marks["judged"] = summary["status"] != "unjudged"
    return marks


def mark(truth: Truth, summary: Summary) -> Marks:
    high = [finding for finding in summary["findings"] if finding["confidence"] == "high"]
    marks = {"wrong": any(finding["cause"] not in {*ALWAYS_POSSIBLE, *truth["causes"]} for finding in high)}
    if "steps" in truth:
        # The first and the last step may pass for start-up and shut-down.
        count = (summary["steps"] or {"count": 0})["count"]
        marks["steps"] = abs(count - truth["steps"]) <= 0.1 * truth["steps"] + 2
    if not truth["causes"]:
        return marks | mark_undisturbed(truth, summary)
    if harmless(truth):
        return marks
    start_s, end_s = (truth[key] - summary["start_unix_s"] for key in ("start_unix_s", "end_unix_s"))

    def overlap(finding: Finding) -> float:
        shared_s = min(finding["end_s"], end_s) - max(finding["start_s"], start_s)
        return shared_s / (max(finding["end_s"], end_s) - min(finding["start_s"], start_s))

    def on_ranks(finding: Finding) -> bool:
        found, true = set(finding["ranks"]), set(truth["ranks"])
        if finding.get("direction") == "between":  # the traffic may not tell a link's two ends apart
            return found >= true and len(finding["hosts"]) <= 2
        return bool(found) and (found <= true if truth.get("any_of_ranks") else found == true)

    ranks = [finding for finding in confident(summary) if on_ranks(finding) and overlap(finding) > 0]
    window = [finding for finding in ranks if overlap(finding) >= OVERLAP]
    right = [finding for finding in window if finding["cause"] in truth["causes"]]
    marks |= {"rank": bool(ranks), "window": bool(window), "right": bool(right)}
    if "intruder" in truth:
        names = {intruder["name"] for finding in right for intruder in finding.get("intruders") or ()}
        marks["named"] = truth["intruder"] in names
    if truth.get("lost_s") is not None:
        cost_s = sum(finding["job_lost_s"] for finding in right)
        marks["cost"] = bool(right) and near(cost_s, truth["lost_s"], COST_TOLERANCE)
        # Where the machine's own speed changes much, the log cannot tell the cost well enough to judge an answer.
        if (error_s := truth.get("lost_error_s")) is not None and error_s <= COST_TOLERANCE * truth["lost_s"]:
            marks["steady_cost"] = marks["cost"]
    for finding in high:
        innocent = not set(finding["ranks"]) & set(truth["ranks"])
        if overlap(finding) >= 0.5 and (innocent or finding["cause"] not in truth["causes"]):
            marks["wrong"] = True
    return marks
