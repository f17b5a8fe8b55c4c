"""Small pieces of the findings' sentences."""

from ..detect.loss import Loss

_ONE = {"It": "It", "it": "it", "Its": "Its", "its": "its", "s": "", "was": "was"}
_SEVERAL = {"It": "They", "it": "them", "Its": "Their", "its": "their", "s": "s", "was": "were"}


def pronouns(loss: Loss) -> dict[str, str]:
    return _ONE if len(loss.ranks) == 1 else _SEVERAL


def seconds(time_ns: float) -> str:
    if time_ns >= 95e7:
        return f"{time_ns / 1e9:,.{int(time_ns < 1e11)}f} s"
    return f"{time_ns / 1e9:.2g} s" if time_ns >= 1e6 else "under 0.001 s"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.0095 else f"{max(share, 0):.0%}"


def size(count: float) -> str:
    units = ("bytes", "KiB", "MiB", "GiB", "TiB")
    power = sum(count >= 1000 * 1024**below for below in range(len(units) - 1))
    return f"{count / 1024**power:.3g} {units[power]}"
