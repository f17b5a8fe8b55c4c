"""The short summary that an analysis prints. Like the page, it only formats the figures of summary.json."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.base.words import duration
from ..analysis.output.result import Result
from .look import numbered_findings, percent, place_of
from .steps import Steps, has_steps, in_columns

_MOST_FINDINGS, _MOST_FIXES, _MOST_HOTSPOTS, _MOST_FRAMES = 3, 2, 3, 4
_LEAST_SHARE = 0.005  # of the run, for a term to be printed
_CHART_COLUMNS = 60
_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-:=+*#"
_LABEL_WIDTH = 13


def printable(text: str) -> str:
    """Names come from the traced program, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def summary_lines(result: Result, directory: Path) -> list[str]:
    summary, findings = result.summary, numbered_findings(result.summary)
    facts = {
        "Step time": _chart(result.steps, summary["duration_s"]),
        "Findings": _numbers(findings[:_MOST_FINDINGS], summary["duration_s"]) if has_steps(result.steps) else "",
        "Time": _budget(summary),
        "Hotspots": _hotspots(summary.get("hotspots", [])[:_MOST_HOTSPOTS]),
    }
    lines = [_size(result), *(_wrapped(text, f"  {name}".ljust(_LABEL_WIDTH)) for name, text in facts.items() if text)]
    verdict = _verdict(summary["verdict"], findings[:_MOST_FINDINGS])
    paragraphs = [_wrapped(verdict, "")] if verdict else []
    if stack := ((summary["ending"] or {}).get("first_failure") or {}).get("stack"):
        paragraphs.append(_wrapped(f"Stack: {', called from '.join(stack[:_MOST_FRAMES])}", "   "))
    if advice := (summary["ending"] or {}).get("advice"):
        paragraphs.append(_wrapped(f"Next: {advice}", "   "))
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        paragraphs += _finding(finding, number)
    if len(findings) > _MOST_FINDINGS:
        paragraphs.append(f"The report has {len(findings) - _MOST_FINDINGS} more.")
    if not findings and not summary["ending"]:
        paragraphs += [_wrapped(fix["sentence"], "- ") for fix in summary.get("first_fixes", [])[:_MOST_FIXES]]
    return [*lines, "", *paragraphs, "", f"Report: {printable(str(directory / 'report.html'))}"]


def _verdict(verdict: str, printed: list[dict[str, Any]]) -> str:
    """It quotes the largest finding that is not in the job's loss. That one follows in full, so it is not repeated."""
    for number, finding in enumerate(printed, 1):
        if verdict == finding["sentence"]:
            return ""
        kind = "the program's own work" if finding["own_work"] else "uncertain"
        verdict = verdict.replace(finding["sentence"], f"Finding {number} is {kind}, and is not counted as a slowdown.")
    return verdict


def _size(result: Result) -> str:
    summary = result.summary
    counts = {
        "rank": summary["ranks"],
        "host": len(set(result.hosts) - {""}),
        "call": sum(call["count"] for call in summary["calls"].values()),
        "kernel": summary["kernels"],
    }
    size = ", ".join(f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count)
    loop = ""
    if steps := summary["steps"]:
        kind = "guessed steps" if steps.get("source") == "guessed" else "steps"
        loop = f", {steps['count']:,} {kind}, usually of {duration(steps.get('usual_s') or steps['median_s'])}"
    return f"{size}, {duration(summary['duration_s'])}{loop}"


def _chart_columns() -> int:
    return min(_CHART_COLUMNS, _width() - _LABEL_WIDTH)


def _chart(steps: Steps, duration_s: float) -> str:
    """A bar for each stretch of the run, as high as its steps were long."""
    if not has_steps(steps):
        return ""
    bars = _BARS if _BARS.encode(sys.stdout.encoding or "ascii", "ignore") else _ASCII_BARS
    mean_s, _, expected_s = in_columns(steps, duration_s, _chart_columns())
    if np.isnan(mean_s).all():
        return ""
    # A usual step takes at most half the height, so that the noise of a steady run does not look like a change.
    # The few highest bars are cut off, so that a long first step does not flatten the others.
    top_s = max(np.nanpercentile(mean_s, 90), 2 * np.nanmedian(expected_s), 1e-9)
    heights = np.clip(np.rint(mean_s / top_s * len(bars)), 1, len(bars))
    return "".join(" " if np.isnan(height) else bars[int(height) - 1] for height in heights)


def _numbers(findings: list[dict[str, Any]], duration_s: float) -> str:
    """Each finding's number, and dashes for as long as it lasted, under the bars."""
    line = [" "] * _chart_columns()
    spans = [
        (number, *(min(int(finding[key] / duration_s * len(line)), len(line) - 1) for key in ("start_s", "end_s")))
        for number, finding in enumerate(findings if duration_s else [], 1)
        if finding["pattern"] != "throughout"
    ]
    for _, first, last in spans:
        line[first : last + 1] = "-" * (last + 1 - first)
    for number, first, _ in spans:
        free = (column for column, mark in enumerate(line) if not mark.isdigit())
        line[min(free, key=lambda column: (abs(column - first), -column))] = str(number)
    return "".join(line).rstrip()


def _budget(summary: dict[str, Any]) -> str:
    duration_s = max(summary["duration_s"], 1e-9)
    shares = {name: time_s / duration_s for name, time_s in summary["terms_s"].items()}
    shares = dict(sorted(shares.items(), key=lambda item: -item[1])) | {"other": 1 - sum(shares.values())}
    parts = [f"{name} {percent(share)}" for name, share in shares.items() if share >= _LEAST_SHARE]
    return ", ".join(parts) if any(summary["terms_s"].values()) else ""


def _hotspots(spots: list[dict[str, Any]]) -> str:
    """A name such as Python's <module> says nothing without its place, nor does one that two functions have."""
    names = [spot["function"] for spot in spots]
    return ", ".join(
        f"{_placed(spot) if name.startswith('<') or names.count(name) > 1 else name} {percent(spot['share'])}"
        for name, spot in zip(names, spots, strict=True)
    )


def _placed(function: dict[str, Any]) -> str:
    return f"{function['function']} ({place_of(function)})" if place_of(function) else str(function["function"])


def _finding(finding: dict[str, Any], number: int) -> list[str]:
    lines = [_wrapped(f"{finding['sentence']} ({finding['confidence']} confidence)", f"{number}. ")]
    steps = finding["steps"] if finding["pattern"] != "throughout" and "From step " not in finding["sentence"] else None
    where = [f"step {steps[0]}" if steps[0] == steps[1] else f"steps {steps[0]}-{steps[1]}"] if steps else []
    code = [_placed(function) for function in finding.get("functions", [])]
    where += (code or [site["site"] for site in finding["sites"]])[:1]
    if where := [text for text in where if text.lower() not in finding["sentence"].lower()]:
        lines.append(_wrapped(f"Where: {'; '.join(where)}", "   "))
    if finding["confidence"] != "low" or finding["cause"] == "imbalance":
        lines.append(_wrapped(f"Next: {finding['advice']}", "   "))
    return lines


def _width() -> int:
    """In a job's log, a sentence stays on one line, where grep finds it."""
    return max(shutil.get_terminal_size().columns - 1, 40) if sys.stdout.isatty() else sys.maxsize


def _wrapped(text: str, label: str) -> str:
    return textwrap.fill(printable(text), _width(), initial_indent=label, subsequent_indent=" " * len(label))
