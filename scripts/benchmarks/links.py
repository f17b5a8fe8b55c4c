"""How often one slow link is found among many simulated hosts, and whether a host is named where none is slow.

A run is right if its one `network` finding names exactly the slow host. Each has one of the four programs, a link at
20 to 60% of its speed for a third of the time, and clocks that are off by up to 50 ms. Every fifth run is undisturbed.
"""

import argparse
import os
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import gvarp
from gvarp.simulate import PATTERNS, Scenario, Slowdown, simulate

STEPS, STEP_S = 60, 0.02


def outcome(seed: int, hosts: int, ranks_per_host: int) -> str:
    random, size = np.random.default_rng(seed), 4 << 20
    host, start_s = int(random.integers(hosts)), random.uniform(0.2, 0.5) * STEPS * STEP_S
    ranks = range(host * ranks_per_host, (host + 1) * ranks_per_host)
    slow = [Slowdown("network", ranks, start_s, start_s + STEPS * STEP_S / 2, random.uniform(0.2, 0.6))] * bool(
        seed % 5
    )
    machine = {"ranks_per_host": ranks_per_host, "message_bytes": size, "bytes_per_s": size / (0.2 * STEP_S)}
    machine |= {"clock_skew_s": 0.05, "clock_drift_ppm": 50, "chunk_s": 10}
    if (pattern := PATTERNS[seed % 4]) == "gpu":  # its one message has 8 bytes, so only latency can make it matter
        machine["latency_s"] = 0.2 * STEP_S / np.log2(hosts * ranks_per_host)
    scenario = Scenario(hosts * ranks_per_host, pattern, STEPS, STEP_S, seed, slow, **machine)
    with tempfile.TemporaryDirectory() as trace:
        simulate(trace, scenario)
        findings = gvarp.open_trace(trace).analyze().summary["findings"]
    named = [finding["hosts"] for finding in findings if finding["cause"] == "network"]
    if named == [[f"node{host}"]] * len(slow):
        return "right" if slow else "quiet"
    print(
        f"seed {seed}, {scenario.pattern}, node{host}: {[(f['cause'], f['hosts'][:4]) for f in findings]}", flush=True
    )
    if slow and named[:1] == [[f"node{host}"]]:
        return "right, with a further finding"
    return "missed" if slow else "false alarm"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=75)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--ranks-per-host", type=int, default=1)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.runs)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        print(dict(Counter(pool.map(partial(outcome, hosts=args.hosts, ranks_per_host=args.ranks_per_host), seeds))))


if __name__ == "__main__":
    main()
