"""Words for sets of ranks and other numbers."""

import math
from collections.abc import Collection, Iterable


def rank_list(ranks: Collection[int]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {number_list(ranks)}"


def number_list(numbers: Iterable[int], most: int = 8) -> str:
    """Such as '0-7, 12'."""
    ordered = sorted(set(numbers))
    runs: list[list[int]] = []
    for rank in ordered:
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    text = ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in runs[:most])
    more = f" and {sum(last - first + 1 for first, last in runs[most:])} more" if len(runs) > most else ""
    return text + more


def duration(time_s: float) -> str:
    """Three digits, such as '13.7 ms'. Sentences, the page and the terminal all round a time in this way."""
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)):
        if (rounded := float(f"{abs(time_s) * scale:.3g}")) >= 1:
            return f"{time_s * scale:,.{max(2 - int(math.log10(rounded)), 0)}f} {unit}"
    return "0 s"


def byte_size(size: int) -> str:
    """Such as '1.5 GiB'."""
    return " ".join(_size(size))


def size_range(least: int, limit: int) -> str:
    """Such as '16 to 32 MiB', for sizes in bytes from `least` up to `limit`."""
    (low, low_unit), (high, high_unit) = _size(least), _size(limit)
    if not least:
        return f"under {high} {high_unit}"
    return f"{low}{'' if low_unit == high_unit else ' ' + low_unit} to {high} {high_unit}"


def _size(size: int) -> tuple[str, str]:
    units = ("bytes", "KiB", "MiB", "GiB", "TiB")
    power = sum(size >= 1000 * 1024**below for below in range(len(units) - 1))
    value = size / 1024**power
    return f"{value:.0f}" if value >= 10 else f"{round(value, 1):g}", units[power]
