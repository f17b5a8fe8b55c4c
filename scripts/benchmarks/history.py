#!/usr/bin/env python3
"""Simulate and analyse a month of jobs on a cluster with three slow hosts, and see whom `gvarp history` suspects.

The jobs are of four programs. Some are uneven, in some rank 0 does more, and one in five is disturbed for a while.
"""

import argparse
import contextlib
import io
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gvarp.cli.main import main as gvarp
from gvarp.simulate import ExtraWork, Scenario, Slowdown, simulate

HOSTS = [f"node{number:02}" for number in range(100)]
SLOW_SPEEDS = (0.95, 0.9, 0.85)
RANKS_PER_HOST = 2
MONTH_S = 30 * 86_400


def scenario(chance: random.Random, start_unix_s: int, slow: dict[str, float]) -> Scenario:
    hosts = sorted(chance.sample(HOSTS, chance.choice([2, 4, 4, 8])))
    ranks = [range(place * RANKS_PER_HOST, (place + 1) * RANKS_PER_HOST) for place in range(len(hosts))]
    slowdowns = [
        Slowdown("cpu_slow", its, speed=slow[host]) for host, its in zip(hosts, ranks, strict=True) if host in slow
    ]
    if chance.random() < 0.2:
        slowdowns.append(Slowdown("cpu_contention", chance.choice(ranks), 0.5, 1.2))
    return Scenario(
        ranks=len(hosts) * RANKS_PER_HOST,
        ranks_per_host=RANKS_PER_HOST,
        hosts=hosts,
        pattern=chance.choice(["halo", "collective", "pipeline", "gpu"]),
        steps=150,
        step_s=0.015,
        seed=chance.randrange(1 << 30),
        start_unix_s=start_unix_s,
        slowdowns=slowdowns,
        counters=chance.random() < 0.25,
        imbalance=chance.choice([0, 0, 0.3]),
        extra_work=[ExtraWork(0, 1, 1.3, [0])] if chance.random() < 0.3 else [],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="a new directory for the results")
    args = parser.parse_args()
    chance = random.Random(args.seed)
    slow = dict(zip(chance.sample(HOSTS, len(SLOW_SPEEDS)), SLOW_SPEEDS, strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        results = args.keep or Path(scratch)
        for job in range(args.jobs):
            with tempfile.TemporaryDirectory() as trace, contextlib.redirect_stdout(io.StringIO()):
                simulate(Path(trace), scenario(chance, 1_800_000_000 + job * MONTH_S // args.jobs, slow))
                if gvarp(["analyze", "-i", trace, "-o", str(results / f"job{job}"), "--no-heatmap", "--workers", "1"]):
                    sys.exit(f"job {job} could not be analysed")
        command = [sys.executable, "-m", "gvarp", "history", str(results)]
        subprocess.run(command, check=True)
        start_s = time.perf_counter()
        suspects = subprocess.run([*command, "--exclude"], check=True, capture_output=True, text=True).stdout.strip()
        print(f"\nPlanted: {slow}. Suspects: {suspects or 'none'}, in {time.perf_counter() - start_s:.1f} s.")
    sys.exit(suspects != ",".join(sorted(slow)))


if __name__ == "__main__":
    main()
