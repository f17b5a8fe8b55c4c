"""Runs a load in one process per core, none of which outlives the caller."""

import importlib
import os
import select
import signal
import time
from collections.abc import Sequence
from typing import NoReturn

from gvarp.errors import GvarpError
from gvarp.loads import Setting

MAX_WAIT_S = 3600  # select() refuses a very long timeout


def run_load(load: str, cores: Sequence[int | None], device: int, start_s: float, end_s: float) -> float:
    """Apply `load` between two `time.monotonic()` times; None is any core. Returns how late it began, in seconds."""
    # Only this process holds the lifeline's write end, so the workers see it close however this process ends.
    lifeline, held = os.pipe()
    reports, report = os.pipe()
    workers = []
    try:
        for core in cores:
            if (pid := os.fork()) == 0:
                os.close(held)
                _work(load, core, Setting(len(cores), device), start_s, end_s, lifeline, report)
            workers.append(pid)
        os.close(report)
        with open(reports) as lines:
            delays_s = [_delay_s(line) for line in lines]
        if len(delays_s) < len(cores):
            raise GvarpError(f"a worker of the {load} load was killed; if memory ran out, give fewer --cores")
        return max(delays_s)
    finally:
        os.close(held)
        os.close(lifeline)
        for pid in workers:
            os.waitpid(pid, 0)


def _delay_s(line: str) -> float:
    outcome, _, detail = line.strip().partition(" ")
    if outcome != "done":
        raise GvarpError(detail)
    return float(detail)


def _work(
    load: str, core: int | None, setting: Setting, start_s: float, end_s: float, lifeline: int, report: int
) -> NoReturn:
    def abandoned(wait_s: float) -> bool:
        return bool(select.select([lifeline], [], [], min(wait_s, MAX_WAIT_S))[0])

    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller answers Ctrl-C, once
        if core is not None:
            os.sched_setaffinity(0, {core})
        step = importlib.import_module(f"gvarp.loads.{load.replace('-', '_')}").prepare(setting)
        while (wait_s := start_s - time.monotonic()) > 0:
            if abandoned(wait_s):
                os._exit(0)
        while time.monotonic() < end_s and not abandoned(0):
            step()
        os.write(report, f"done {-wait_s}\n".encode())
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        os.write(report, f"failed the {load} load could not run: {cause}\n".encode())
    finally:
        os._exit(0)
