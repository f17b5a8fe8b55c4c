"""Where each rank's time went: budget.csv, and the bars that report.html shows of it."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .spreadsheet import text_cell

TERMS = {
    "compute_s": "computing",
    "wait_s": "waiting for other ranks",
    "transfer_s": "transfer",
    "io_s": "files",
    "device_wait_s": "waiting for the GPU",
    "other_s": "pauses and other",
}
MAX_BARS, _BARS_PER_FINDING = 16, 3


class Bar(NamedTuple):
    rank: int
    reason: str  # why it is shown, where not all ranks are
    times_s: dict[str, float]


def write_budget(path: Path, budget: Mapping[str, np.ndarray], hosts: Sequence[str]) -> None:
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["rank", "host", *budget])
        for rank, (host, *times_s) in enumerate(zip(hosts, *budget.values(), strict=True)):
            writer.writerow([rank, text_cell(host), *(f"{time_s:.6f}" for time_s in times_s)])


def budget_bars(budget: Mapping[str, np.ndarray], findings: Sequence[Mapping[str, Any]]) -> list[Bar]:
    """Every rank of a small job. Of a large one, the findings' ranks and those that waited least, usually and most."""
    times_s = {name: np.nan_to_num(budget[name]) for name in TERMS}
    reasons = dict.fromkeys(range(len(times_s["wait_s"])), "")
    if len(reasons) > MAX_BARS:
        recorded = np.flatnonzero(sum(values for name, values in times_s.items() if name != "other_s"))
        order = recorded[np.argsort(times_s["wait_s"][recorded], kind="stable")].tolist() or [0]
        place, reasons = {rank: index for index, rank in enumerate(order)}, {}
        for number, finding in enumerate(findings[: (MAX_BARS - 4) // _BARS_PER_FINDING], 1):
            for rank in sorted(finding["ranks"], key=lambda rank: place.get(rank, len(order)))[:_BARS_PER_FINDING]:
                reasons.setdefault(rank, f"finding {number}")
        for rank in order[:2]:
            reasons.setdefault(rank, "waited least")
        reasons.setdefault(order[len(order) // 2], "typical")
        reasons.setdefault(order[-1], "waited most")
    return [
        Bar(rank, reason, {name: float(values[rank]) for name, values in times_s.items()})
        for rank, reason in reasons.items()
    ]
