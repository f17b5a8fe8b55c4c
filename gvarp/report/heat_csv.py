"""`<category>_heat.csv` (the resolution in ms, then `rank,v0,v1,...`) and `host.csv` (`rank,hostname`)."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gvarp.errors import GvarpError
from gvarp.report.spreadsheet import cut_short, plain_text, read_rows, real_number, text_cell, whole_number

__all__ = ["Heat", "read_heat", "read_hosts", "text_cell", "write_heat", "write_hosts"]

# Four decimals. With three, a spreadsheet in a decimal-comma locale takes the point for a thousands mark.
STEPS = 10_000
# 2 GB as float32. Ragged rows are padded, so a small file could otherwise ask for any amount of memory.
MAX_CELLS = 500_000_000
_CELLS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Heat:
    resolution_ms: int
    ranks: list[int]  # ascending
    values: np.ndarray  # ranks x bins, nan where there is no data; other tools' values may exceed 1


def write_heat(path: Path, resolution_ms: int, ranks: Sequence[int], values: np.ndarray) -> None:
    """Write the rows in rank order, with every value rounded into (0, 1]."""
    # Looking the text up is many times faster than formatting each value. Step 0 stands for nan.
    texts = np.array([b",nan"] + [b",%g" % (step / STEPS) for step in range(1, STEPS + 1)], dtype="S8")
    with open(path, "wb") as file:
        file.write(b"%d\n" % resolution_ms)
        for rows in np.array_split(np.argsort(ranks, kind="stable"), values.size // _CELLS_AT_ONCE + 1):
            steps = np.rint(np.clip(values[rows], 1 / STEPS, 1, dtype=np.float64) * STEPS)
            for row, cells in zip(rows.tolist(), texts.take(np.fmax(steps, 0).astype(np.intp)), strict=True):
                file.write(b"%d%b\n" % (ranks[row], cells.tobytes().translate(None, b"\0")))


def write_hosts(path: Path, ranks: Sequence[int], hosts: Sequence[str]) -> None:
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(sorted(zip(ranks, map(text_cell, hosts), strict=True)))


def read_heat(path: Path) -> Heat:
    """Read a heat file whose rows may be unordered and ragged, and which a spreadsheet may have saved."""
    lines = read_rows(path)
    line, cells = next(lines, (0, []))
    if not cells:
        raise GvarpError(f"{path} holds no numbers; a heat file has the resolution in ms, then rows of rank,v0,v1,...")
    resolution_ms = whole_number(cells[0])
    if len(cells) > 1 or not resolution_ms:
        raise GvarpError(
            f"{path}, line {line}: expected the resolution alone, in whole ms, but found {_quote(','.join(cells))}; "
            "begin the file with a line such as 100"
        )
    rows: dict[int, np.ndarray] = {}
    bins = 0
    for line, cells in lines:
        rank = _rank(path, line, cells[0])
        if rank in rows:
            raise GvarpError(f"{path}, line {line}: a second row for rank {rank}; keep one row per rank")
        rows[rank] = _values(path, line, cells[1:])
        bins = max(bins, len(rows[rank]))
        if len(rows) * bins > MAX_CELLS:
            raise GvarpError(f"{path} has over {MAX_CELLS:,} cells; analyse again with a larger --resolution")
    ranks = sorted(rows)
    values = np.full((len(ranks), bins), np.nan, dtype=np.float32)
    for target, rank in zip(values, ranks, strict=True):
        target[: len(rows[rank])] = rows[rank]
    return Heat(resolution_ms, ranks, values)


def read_hosts(path: Path, ranks: int = 0) -> dict[int, str]:
    """Each rank's host; "" where the file leaves it empty. `ranks` is how many the analysis wrote, if that is known."""
    hosts: dict[int, str] = {}
    for line, cells in read_rows(path):
        rank = _rank(path, line, cells[0])
        if len(cells) > 2:
            raise GvarpError(f"{path}, line {line}: {len(cells)} columns; keep only rank,hostname")
        host = plain_text("".join(cells[1:]).strip())
        if hosts.setdefault(rank, host) != host:
            raise GvarpError(f"{path}, line {line}: a second host for rank {rank}; keep one row per rank")
    if len(hosts) < ranks:
        raise cut_short(path, f"it lists {len(hosts):,} of {ranks:,} ranks")
    # Some spreadsheets end a whole file without a line break too, so the name itself must look cut.
    before, last = ["", "", *hosts.values()][-2:]
    if len(last) < len(before) and not path.read_bytes().endswith((b"\n", b"\r")):
        raise cut_short(path, f"it ends in {last!r:.40}, without a line break")
    return hosts


def _rank(path: Path, line: int, cell: str) -> int:
    rank = whole_number(cell)
    if rank is None:
        raise GvarpError(
            f"{path}, line {line}: {_quote(cell)} is not a rank; "
            "begin each row with a whole number, without a thousands mark, and a comma"
        )
    return rank


def _values(path: Path, line: int, cells: list[str]) -> np.ndarray:
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        values = np.array([_value_or_negative(cell) for cell in cells])
    if (bad := np.flatnonzero(values < 0)).size:
        raise GvarpError(
            f"{path}, line {line}, column {bad[0] + 2}: {_quote(cells[bad[0]])} is not a speed; "
            "write a number such as 0.5, or nan for no data"
        )
    return np.minimum(values, np.finfo(np.float32).max).astype(np.float32)


def _value_or_negative(cell: str) -> float:
    try:
        return real_number(cell)
    except ValueError:
        return -1


def _quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
