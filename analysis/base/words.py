"""Words for sets of ranks and other numbers."""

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
