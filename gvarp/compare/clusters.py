"""Reads clusters.csv, also after a spreadsheet has saved it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import UsageError
from ..report.spreadsheet import cut_short, plain_text, real_number
from ..text import read_text
from .metrics import Reading

MAX_CSV_BYTES = 256 << 20
_TEXTS = ("signature", "category", "site", "workload")
_NUMBERS = ("count", "total_ns", "ranks", "pace_ns", "noise", "slowest_rank", "slowest_pace_ns", "slowest_noise")
_FRACTIONS = ("noise", "slowest_noise")
# gvarp writes counts and times with at most one decimal, so three digits after a mark are thousands.
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'’])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


@dataclass
class Segment:
    """The rows of one signature."""

    category: str
    site: str
    workload: str
    callers: str
    count: float
    total_ns: float
    ranks: float
    pace: Reading
    slowest_pace: Reading
    slowest_rank: float

    @property
    def name(self) -> str:
        return f"{self.site} [{self.workload}]" if self.workload else self.site


def read_segments(path: Path, written_rows: float = 0) -> dict[str, Segment]:
    """`written_rows` is how many the analysis wrote, where the summary tells."""
    segments: dict[str, Segment] = {}
    rows = list(_rows(path))
    if len(rows) < written_rows:
        raise cut_short(path, f"it has {len(rows):,} of its {written_rows:,.0f} rows")
    for line, cells in rows:
        signature, category, site, workload = (plain_text(cells[name]).strip() for name in _TEXTS)
        count, total_ns, ranks, pace_ns, noise, rank, slowest_ns, slowest_noise = (
            _number(cells[name], name, f"{path}, line {line}") for name in _NUMBERS
        )
        if not signature or math.isnan(count + total_ns):
            raise UsageError(f"{path}, line {line} lacks its signature, count or total_ns; analyse the trace again")
        if signature not in segments:
            # One rank's few windows can look calm by luck.
            slowest = Reading(slowest_ns, noise if noise > slowest_noise else slowest_noise)
            segments[signature] = Segment(
                category, site, workload, cells.get("callers", ""), 0, 0, ranks, Reading(pace_ns, noise), slowest, rank
            )
        segments[signature].count += count
        segments[signature].total_ns += total_ns
    return segments


def pooled(segments: dict[str, Segment]) -> dict[str, Segment]:
    """What a thinned run has in common with any other: all computation of a site as one segment, at its mean pace."""
    pools: dict[str, Segment] = {}
    for segment in segments.values():
        if segment.category == "calc":
            empty = replace(segment, workload="", count=0, total_ns=0, slowest_rank=math.nan)
            pool = pools.setdefault(f"{segment.site} < {segment.callers}", empty)
            pool.count, pool.total_ns = pool.count + segment.count, pool.total_ns + segment.total_ns
            pool.pace = Reading(pool.total_ns / max(pool.count, 1), pool.pace.noise)
    return pools


def _number(cell: str, column: str, where: str) -> float:
    text = "".join(cell.split())
    if column not in _FRACTIONS and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "")
    try:
        value = real_number(text)
    except ValueError:
        value = -1
    if value < 0 or math.isinf(value):
        raise UsageError(f"{where}: {column} is {cell[:40]!r}, not a number of 0 or more; analyse the trace again")
    return value


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if path.stat().st_size > MAX_CSV_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_CSV_BYTES >> 20} MiB; check that gvarp wrote it")
    text = read_text(path)
    header = next((line for line in text.splitlines() if "signature" in line.lower()), "")
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=max(",;\t|", key=header.count), skipinitialspace=True
    )
    columns: list[str] = []
    unended_line = 0 if text.endswith(("\n", "\r")) else len(io.StringIO(text, newline=None).readlines())
    csv.field_size_limit(MAX_CSV_BYTES)  # a deep stack of C++ names is long
    try:
        for cells in reader:
            names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if "signature" in names:
                columns = names
                if missing := [name for name in (*_TEXTS, *_NUMBERS) if name not in columns]:
                    raise UsageError(f"{path} lacks the column {missing[0]}; analyse the trace again")
            elif columns and any(names) and not names[0].startswith("#"):
                if len(cells) < len(columns) and reader.line_num == unended_line:
                    raise cut_short(path, f"it ends in the middle of line {reader.line_num}")
                yield reader.line_num, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}; analyse the trace again") from None
    if not columns:
        raise UsageError(f"{path} lacks the column signature; analyse the trace again")
