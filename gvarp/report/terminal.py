"""The short summary that an analysis prints."""

import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np

from ..analysis.output.result import Result

_MOST_FINDINGS = 3


def printable(text: str) -> str:
    """Names come from the traced program, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def summary_lines(result: Result, directory: Path) -> list[str]:
    summary = result.summary
    counts = {
        "rank": summary["ranks"],
        "host": len(set(result.hosts) - {""}),
        "call": sum(call["count"] for call in summary["calls"].values()),
        "kernel": summary["kernels"],
    }
    size = ", ".join(f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count)
    lines = [f"{size}, {summary['duration_s']:.1f} s"]
    for category, values in result.heat.items():
        line = f"  {category:<12} covers {summary['coverage'][category]:4.0%}"
        if not np.isnan(values).all():
            line += f", mean performance {np.nanmean(values):.2f}"
        lines.append(line)
    findings = sorted(summary["findings"], key=lambda finding: finding["confidence"] == "low")
    paragraphs = [_wrapped(summary["verdict"], "")]
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        paragraphs.append(_wrapped(f"{finding['sentence']} ({finding['confidence']} confidence)", f"{number}. "))
        if finding["confidence"] != "low":
            paragraphs[-1] += "\n" + _wrapped(f"Next: {finding['advice']}", "   ")
    if len(findings) > _MOST_FINDINGS:
        paragraphs.append(f"The report has {len(findings) - _MOST_FINDINGS} more.")
    return [*lines, "", *paragraphs, "", f"Report: {printable(str(directory / 'report.html'))}"]


def _wrapped(text: str, label: str) -> str:
    """In a job's log, a sentence stays on one line, where grep finds it."""
    width = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else sys.maxsize
    return textwrap.fill(printable(text), max(width, 40), initial_indent=label, subsequent_indent=" " * len(label))
