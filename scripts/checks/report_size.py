"""The report of 16,000 simulated ranks is under 15 MB, and Chromium draws it in under 3 s. Wants idle cores."""

import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import verdict

import gvarp
from gvarp.report.html import write_report
from gvarp.report.html_maps import MAX_CELLS
from gvarp.simulate import Scenario, Slowdown, simulate
from tests.report.browser import Page, start_chromium

RANKS, MOST_BYTES, MOST_S, OPENINGS = 16_000, 15e6, 3, 5


def opening_s(page: Path) -> float:
    """From the request until the charts are drawn, each time in a new browser."""
    with start_chromium() as chromium:
        began_s = time.monotonic()
        Page(chromium, page)
        return time.monotonic() - began_s


def main() -> int:
    slowdowns = [Slowdown("cpu_slow", [7777], 5, 10), Slowdown("cpu_contention", range(32), 20, 25)]
    scenario = Scenario(RANKS, steps=120, step_s=0.25, ranks_per_host=32, chunk_s=10, slowdowns=slowdowns)
    with tempfile.TemporaryDirectory() as folder:
        simulate(Path(folder) / "trace", scenario)
        result, page, checks = gvarp.open_trace(Path(folder) / "trace").analyze(), Path(folder) / "report.html", {}
        # No page is larger than one with all the cells that it may hold, and random values in them.
        noise = np.random.default_rng(0).random((RANKS, MAX_CELLS // RANKS // 2), np.float32)
        largest = replace(result, heat={"calc": noise, "comm": noise}, summary=result.summary | {"resolution_ms": 200})
        for name, each in (("as analysed", result), ("with the largest maps", largest)):
            write_report(page, each)
            size, time_s = page.stat().st_size, statistics.median(opening_s(page) for _ in range(OPENINGS))
            checks[f"{name}: {size / 1e6:.1f} MB, drawn in {time_s:.2f} s"] = size < MOST_BYTES and time_s < MOST_S
    return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
