"""The short summary that an analysis prints."""

from pathlib import Path

import numpy as np

from ..analysis.result import Result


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
    return [*lines, f"Results are in {printable(str(directory))}"]
