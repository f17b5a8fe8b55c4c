"""Where each rank's time went: budget.csv, and the bars that report.html shows of it."""

import csv
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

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
MAX_BARS = 16


class Bar(NamedTuple):
    rank: int
    among: range  # the ranks that it stands for
    times_s: dict[str, float]


def write_budget(path: Path, budget: Mapping[str, np.ndarray], hosts: Sequence[str]) -> None:
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["rank", "host", *budget])
        for rank, (host, *times_s) in enumerate(zip(hosts, *budget.values(), strict=True)):
            writer.writerow([rank, text_cell(host), *(f"{time_s:.6f}" for time_s in times_s)])


def budget_bars(budget: Mapping[str, np.ndarray]) -> list[Bar]:
    """A bar stands for neighbouring ranks, and shows the busiest: a mean would hide the rank that all wait for."""
    times_s = {name: np.nan_to_num(budget[name]) for name in TERMS}
    busy_s = times_s["compute_s"] + times_s["io_s"] + times_s["device_wait_s"]
    count = min(len(busy_s), MAX_BARS)
    bars = []
    for first, end in itertools.pairwise(np.arange(count + 1) * len(busy_s) // count):
        rank = int(first + busy_s[first:end].argmax())
        bars.append(Bar(rank, range(first, end), {name: float(values[rank]) for name, values in times_s.items()}))
    return bars
