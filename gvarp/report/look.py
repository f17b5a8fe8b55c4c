"""What the figures, the page and the terminal share, apart from matplotlib, which takes half a second to import."""

from collections.abc import Mapping
from typing import Any

TITLES = {
    "calc": "Host computation",
    "comm": "Communication",
    "accl_calc": "Device computation",
    "accl_memcpy": "Host-device transfer",
}

# Lightness falls steadily along this scale, and it holds no grey, which is left for "no data".
COLOURS = "YlGnBu"
NO_DATA: dict[str, Any] = {"facecolor": "#b8b8b8", "edgecolor": "#8a8a8a", "hatch": "////", "linewidth": 0}
NOTABLE_SHARE = 0.01  # of the run; a smaller loss is not shown in red


def numbered_findings(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """In the order of their numbers, with a `tone`: red is for what the machine surely cost the job.

    The `doubtful` ones come last. The finding that the verdict quotes is not among them, even if its cause is unsure.
    """
    findings = []
    for finding in summary["findings"]:
        doubtful = finding["confidence"] == "low" and finding["sentence"] not in summary["verdict"]
        faint = doubtful or finding["job_lost_s"] < NOTABLE_SHARE * summary["duration_s"]
        tone = "faint" if faint else "own" if finding["own_work"] else "loss"
        findings.append(finding | {"doubtful": doubtful, "tone": tone})
    return sorted(findings, key=lambda finding: finding["doubtful"])


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def place_of(function: Mapping[str, Any]) -> str:
    """Such as 'solver.c:20', or less where the program has no debug information."""
    return ":".join(str(function[key]) for key in ("file", "line") if function.get("file") and function.get(key))
