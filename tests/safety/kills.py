"""Kills a recording program at a random moment, and measures what its trace lacks."""

import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

import gvarp
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from tests.safety.jobs import running

MAX_LACK_S = 1.5
LATEST_KILL_S = 3.0


def kill_at_random(jsirun: Path, ticking: Path, trace: Path, seed: int) -> float:
    """The seconds from the trace's last call to the kill. The calls before it must all be there."""
    rng = random.Random(seed)
    step_us, number = rng.choice((4, 100, 20_000)), rng.choice((signal.SIGKILL, signal.SIGKILL, signal.SIGTERM))
    with running([jsirun, "-o", trace, ticking, step_us], stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        began_ns = time.monotonic_ns()
        time.sleep(rng.uniform(0, LATEST_KILL_S))
        killed_ns = time.monotonic_ns()
        program.send_signal(number)
        assert program.wait() == -number
    opened = gvarp.open_trace(trace)
    process = read_process(max(trace.glob("*.gvt"), key=lambda path: path.stat().st_size))
    calls = tables(process)["calls"]
    if not len(calls):
        return (killed_ns - began_ns) / 1e9
    steps = calls["work"].to_numpy()[1::2]
    assert np.array_equal(steps, np.arange(1, len(steps) + 1))
    summary = opened.analyze().summary
    if number == signal.SIGKILL:
        assert "ends early" in summary["warnings"][0]
    else:
        assert summary["ending"]["first_failure"]["how"].startswith("SIGTERM")
    assert not summary["ending"]["hung"]
    assert "healthy" not in summary["verdict"]
    return (killed_ns - int(calls["exit_ns"].max())) / 1e9
