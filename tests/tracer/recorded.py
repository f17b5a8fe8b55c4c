"""Reads back what the tracer wrote."""

from pathlib import Path

import pandas as pd

from gvarp.trace.dump import tables
from gvarp.trace.files import Process, read_process
from tests.support import run

PROGRAMS = Path(__file__).with_name("programs")


def only_process(trace: Path) -> Process:
    (path,) = trace.glob("*.gvt")
    process = read_process(path)
    assert not process.damage
    return process


def region_tables(process: Process) -> dict[str, pd.DataFrame]:
    """`tables`, whose calls also have `detail` (the region that begins or ends) and `region` (open afterwards)."""
    found = tables(process)
    for key in ("detail", "region"):
        found["calls"][key] = [getattr(process.nodes[node], key) for node in found["calls"]["node"]]
    return found


def check(jsirun: Path, *options: str) -> dict[str, str]:
    return dict(line.split(": ", 1) for line in run(jsirun, "--check", *options).stdout.splitlines())
