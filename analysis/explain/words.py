"""Small pieces of the findings' sentences."""

from typing import Any

from ..base.words import duration

_ONE = {"It": "It", "it": "it", "Its": "Its", "its": "its", "s": "", "was": "was"}
_SEVERAL = {"It": "They", "it": "them", "Its": "Their", "its": "their", "s": "s", "was": "were"}


def pronouns(ranks: int) -> dict[str, str]:
    return _ONE if ranks == 1 else _SEVERAL


def seconds(time_ns: float) -> str:
    return duration(in_seconds(time_ns))


def in_seconds(time_ns: float) -> float:
    """As summary.json holds a time."""
    return round(float(time_ns) / 1e9, 6)


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.0095 else f"{max(share, 0):.0%}"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 1.15 else 1 if ratio < 9.95 else 0}f} times"


def size(count: float) -> str:
    units = ("bytes", "KiB", "MiB", "GiB", "TiB")
    power = sum(count >= 1000 * 1024**below for below in range(len(units) - 1))
    return f"{count / 1024**power:.3g} {units[power]}"


def function_at(function: dict[str, Any]) -> str:
    """Such as 'relax (heat.c:20)'."""
    place = ":".join(str(part) for part in (function["file"], function["line"]) if part)
    return function["function"] + f" ({place})" * bool(function["file"])
