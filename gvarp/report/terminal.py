"""The short summary that an analysis prints."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.output.result import Result
from .look import is_doubtful

_MOST_FINDINGS = 3
_LEAST_SHARE = 0.005  # of the run, for a term to be printed


def printable(text: str) -> str:
    """Names come from the traced program, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def summary_lines(result: Result, directory: Path) -> list[str]:
    summary = result.summary
    lines = [_size(result), *_budget(summary)]
    for category, values in result.heat.items():
        line = f"  {category:<12} covers {summary['coverage'][category]:4.0%}"
        if not np.isnan(values).all():
            line += f", mean performance {np.nanmean(values):.2f}"
        lines.append(line)
    paragraphs = [_wrapped(summary["verdict"], "")]
    if advice := (summary["ending"] or {}).get("advice"):
        paragraphs.append(_wrapped(f"Next: {advice}", "   "))
    findings = sorted(summary["findings"], key=lambda finding: is_doubtful(finding, summary))
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        paragraphs += _finding(finding, number)
    if len(findings) > _MOST_FINDINGS:
        paragraphs.append(f"The report has {len(findings) - _MOST_FINDINGS} more.")
    return [*lines, "", *paragraphs, "", f"Report: {printable(str(directory / 'report.html'))}"]


def _size(result: Result) -> str:
    summary = result.summary
    counts = {
        "rank": summary["ranks"],
        "host": len(set(result.hosts) - {""}),
        "call": sum(call["count"] for call in summary["calls"].values()),
        "kernel": summary["kernels"],
    }
    size = ", ".join(f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count)
    steps = summary["steps"]
    loop = f", {steps['count']:,} steps of {_duration(steps['median_s'])}" if steps else ""
    return f"{size}, {summary['duration_s']:.1f} s{loop}"


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _budget(summary: dict[str, Any]) -> list[str]:
    duration_s = max(summary["duration_s"], 1e-9)
    shares = {name: time_s / duration_s for name, time_s in summary["terms_s"].items()}
    shares = dict(sorted(shares.items(), key=lambda item: -item[1])) | {"other": 1 - sum(shares.values())}
    parts = [f"{name} {share:.0%}" for name, share in shares.items() if share >= _LEAST_SHARE]
    return [_wrapped(", ".join(parts), "  Time: ")] if any(summary["terms_s"].values()) else []


def _finding(finding: dict[str, Any], number: int) -> list[str]:
    lines = [_wrapped(f"{finding['sentence']} ({finding['confidence']} confidence)", f"{number}. ")]
    steps = finding["steps"] if finding["pattern"] != "throughout" else None
    where = [f"step {steps[0]}" if steps[0] == steps[1] else f"steps {steps[0]}-{steps[1]}"] if steps else []
    where += [site["site"] for site in finding["sites"][:1]]
    if where:
        lines.append(_wrapped(f"Where: {'; '.join(where)}", "   "))
    if finding["confidence"] != "low" or finding["cause"] == "imbalance":
        lines.append(_wrapped(f"Next: {finding['advice']}", "   "))
    return lines


def _wrapped(text: str, label: str) -> str:
    """In a job's log, a sentence stays on one line, where grep finds it."""
    width = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else sys.maxsize
    return textwrap.fill(printable(text), max(width, 40), initial_indent=label, subsequent_indent=" " * len(label))
