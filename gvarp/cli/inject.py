"""Disturb this machine for a set time, to see how a known cause looks in a result. Start it beside the traced job."""

import argparse
import os
import re
import sys
import time

from gvarp.cli.options import non_negative, positive
from gvarp.errors import GvarpError, UsageError
from gvarp.loads import LOADS
from gvarp.loads.workers import run_load

MAX_CORE = 8191  # Linux's highest
LATE_S = 0.1  # a bin at the default resolution


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("load", choices=LOADS, help="; ".join(f"{name}: {summary}" for name, summary in LOADS.items()))
    add("--after", type=non_negative, default=0, metavar="S", help="seconds to wait first (default: 0)")
    add("--duration", type=positive, default=5, metavar="D", help="seconds that the load lasts (default: 5)")
    add("--cores", type=core_list, metavar="LIST", help="one worker on each, as in 1,4-7 (default: one, on any core)")
    add("--device", type=device_number, metavar="N", help="the GPU to load, among those visible (default: 0)")


def run(args: argparse.Namespace) -> int:
    start_s = time.monotonic() + args.after
    if args.device is not None and not args.load.startswith("gpu-"):
        raise UsageError(f"--device is for the GPU loads; place the {args.load} load with --cores")
    _check_usable(args.cores or [])
    late_s = run_load(args.load, args.cores or [None], args.device or 0, start_s, start_s + args.duration)
    if late_s >= args.duration:
        raise GvarpError(f"the {args.load} load took until after its end to prepare; give a larger --after")
    if late_s > LATE_S:
        print(f"gvarp inject: the load began {late_s:.1f} s late, and ended on time", file=sys.stderr)
    return 0


def device_number(text: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,9}\s*", text):
        raise argparse.ArgumentTypeError(f"expected one GPU's number, counted from 0, not {text!r}")
    return int(text)


def core_list(text: str) -> list[int]:
    """Cores as `taskset -c` lists them."""
    cores: set[int] = set()
    for part in text.strip(", ").split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MAX_CORE:
            raise argparse.ArgumentTypeError(f"expected cores from 0 to {MAX_CORE}, such as 1,4-7, not {text!r}")
        cores.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(cores)


def _check_usable(cores: list[int]) -> None:
    # The inherited affinity may be widened, so ask for every core and see which ones the kernel grants.
    inherited = os.sched_getaffinity(0)
    os.sched_setaffinity(0, range(MAX_CORE + 1))
    usable = os.sched_getaffinity(0)
    os.sched_setaffinity(0, inherited)
    if refused := [core for core in cores if core not in usable]:
        listed = ",".join(map(str, sorted(usable)))
        raise GvarpError(f"core {refused[0]} does not exist or is outside this job's allocation; choose from {listed}")
