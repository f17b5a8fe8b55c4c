"""What the figures, the page and the terminal share, apart from matplotlib, which takes half a second to import."""

from typing import Any

TITLES = {
    "calc": "Host computation",
    "comm": "Communication",
    "accl_calc": "Device computation",
    "accl_memcpy": "Host-device transfer",
}

# Lightness falls steadily along this scale, and it holds no grey, which is left for "no data".
COLOURS = "YlGnBu"
NO_DATA = {"facecolor": "#b8b8b8", "edgecolor": "#8a8a8a", "hatch": "////", "linewidth": 0}


def is_doubtful(finding: dict[str, Any], summary: dict[str, Any]) -> bool:
    """Whether it is listed last. The finding that the verdict quotes is not, even if its cause is unsure."""
    return finding["confidence"] == "low" and finding["sentence"] not in summary["verdict"]
