"""Sizes and sets of ranks, as the probe and the comparison write them."""

from collections.abc import Iterable


def size_text(size: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size and size % (1 << power) == 0:
            return f"{size >> power} {unit}"
    return f"{size} B"


def ranks_text(ranks: Iterable[int]) -> str:
    from ..analysis.base.words import rank_list  # with pandas, which only the rank that reports should pay for

    return rank_list(set(ranks))


def hosts_text(hosts: Iterable[str]) -> str:
    return ", ".join(sorted(set(hosts)))


def table_lines(rows: list[list[str]], left: Iterable[int]) -> list[str]:
    """Aligned columns: those in `left` to the left, the others to the right."""
    widths, left = [max(map(len, column)) for column in zip(*rows, strict=True)], set(left)
    return [
        "  ".join(cell.ljust(widths[i]) if i in left else cell.rjust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in rows
    ]
