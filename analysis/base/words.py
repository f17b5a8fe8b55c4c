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
