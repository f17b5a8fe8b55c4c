"""Precision and recall of the findings on seeded simulated runs, from seconds to days long.

A finding is right if it has a planted slowdown's cause, and both its ranks and its window overlap the planted ones by
an intersection over union of 0.7. Every other finding counts against precision, but for `imbalance` and `more_work`
in a run that has them. A slowdown that costs the job under 1% and under a minute need not be found.
Seeds below 60,000 were used for tuning.

lammps_steps_us.txt holds the real noise, unfiltered: the force computation's time in each step of undisturbed LAMMPS
runs on a virtual machine.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gvarp
from gvarp.simulate import CATEGORY_OF_CAUSE, PATTERNS, ExtraWork, Planted, Scenario, Slowdown, simulate

OVERLAP = 0.7
TOLERANCE = 0.15
MOST_FAULTS = 5
MILD_EVERY = 8  # one run in so many has a slowdown of 5% that lasts a minute


def clean_scenario(seed: int) -> Scenario:
    """With a random choice of all that looks like variance and is not. Transfers grow with the steps."""
    random = np.random.default_rng([seed, 0])

    def sometimes(value: Any, otherwise: Any = 0) -> Any:
        return value if random.random() < 0.3 else otherwise

    counters, mild = bool(random.random() < 0.5), seed % MILD_EVERY == 0
    steps, step_s = (4000, 0.05) if mild else (int(random.integers(600, 1600)), float(10 ** random.uniform(-2, 2.3)))
    steps_us = np.loadtxt(Path(__file__).with_name("lammps_steps_us.txt")).ravel()
    size = 4 << 20
    return Scenario(
        seed=seed,
        ranks=int(2 ** random.integers(3, 5 if mild else 8)),
        pattern=str(random.choice(PATTERNS[:3] if mild or step_s > 0.05 else PATTERNS)),
        steps=steps,
        step_s=step_s,
        chunk_s=max(1, 200 * step_s),
        message_bytes=size,
        bytes_per_s=size / (0.1 * step_s),
        file_bytes=sometimes(size) if step_s < 0.05 else 0,
        noise_samples=steps_us / np.median(steps_us),
        clock_skew_s=float(random.uniform(0, 3)),
        clock_drift_ppm=50,
        counters=counters,
        imbalance=sometimes(random.uniform(0.05, 0.3)),
        warmup_steps=sometimes(int(random.integers(5, 30))),
        phases=sometimes(int(random.integers(2, 4)), 1),
        mode_every=sometimes(int(random.integers(3, 30))),
        checkpoint_every=sometimes(int(random.integers(120, 250))),
        checkpoint_s=20 * step_s,
        extra_work=sometimes([ExtraWork(0.4, 0.7, 1.8)], ()) if counters else (),
    )


def disturbed_scenario(seed: int) -> Scenario:
    """Slowdowns of 20 to 70% for a tenth to a third of the run, each on another host, or one on all ranks."""
    scenario, random = clean_scenario(seed), np.random.default_rng([seed, 1])
    length_s, per_host = scenario.steps * scenario.step_s, scenario.ranks_per_host
    causes = [cause for cause, category in CATEGORY_OF_CAUSE.items() if category == "calc"]
    causes += ["gpu_contention", "gpu_slow", "transfer", "shared_gpu"] if scenario.pattern == "gpu" else ["network"]
    causes += ["io"] * bool(scenario.file_bytes)
    hosts = random.permutation(scenario.ranks // per_host)[: random.integers(1, MOST_FAULTS + 1)]
    slowdowns = []
    for host in hosts.tolist():
        cause, ranks = str(random.choice(causes)), range(host * per_host, (host + 1) * per_host)
        start_s = float(random.uniform(0.1, 0.65)) * length_s
        end_s, speed = start_s + float(random.uniform(0.1, 0.33)) * length_s, float(random.uniform(0.3, 0.8))
        if scenario.step_s > 0.2 and cause == "cpu_contention":  # the simulator times every turn of the scheduler
            end_s, cause = (end_s, cause) if end_s - start_s < 600 else (end_s, "blocked")
        who = ranks if cause == "network" or random.random() < 0.35 else [int(random.choice(ranks))]
        if seed % MILD_EVERY == 0 and not slowdowns:
            cause, end_s, speed = str(random.choice(["cpu_contention", "cpu_slow", "blocked"])), start_s + 60, 0.95
        who = None if len(hosts) == 1 and random.random() < 0.2 else who  # type: ignore[assignment]
        slowdowns.append(
            Slowdown(cause, ranks[:2]) if cause == "shared_gpu" else Slowdown(cause, who, start_s, end_s, speed)
        )
        causes = [other for other in causes if other != cause or cause not in ("shared_gpu", "network")]
    return replace(scenario, slowdowns=slowdowns)


def is_right(finding: dict[str, Any], planted: Planted, start_unix_s: float) -> bool:
    found, true = set(finding["ranks"]), set(planted.ranks)
    starts = finding["start_s"], planted.start_unix_s - start_unix_s
    ends = finding["end_s"], planted.end_unix_s - start_unix_s
    overlaps = len(found & true) / len(found | true), (min(ends) - max(starts)) / (max(ends) - min(starts))
    return finding["cause"] == planted.cause and min(overlaps) >= OVERLAP


def run_one(verbose: bool, disturbed: bool, seed: int) -> dict[str, Any]:
    scenario = (disturbed_scenario if disturbed else clean_scenario)(seed)
    with tempfile.TemporaryDirectory() as directory:
        truth = simulate(directory, scenario, job_lost=disturbed)
        summary = gvarp.open_trace(directory).analyze().summary
    own_work = {"imbalance": scenario.imbalance, "more_work": scenario.extra_work}
    sure = [f for f in summary["findings"] if not own_work.get(f["cause"])]
    row: dict[str, Any] = {"findings": len(sure), "faults": []}
    for planted in truth.slowdowns:
        right = next((f for f in sure if is_right(f, planted, summary["start_unix_s"])), None)
        fault = {"cause": planted.cause, "mild": planted.speed == 0.95, "found": right is not None}
        fault["matters"] = right is not None or (planted.job_lost_s or 0) >= min(0.01 * truth.duration_s, 60)
        if right and planted.job_lost_s is not None:
            # What another fault hides may cost the job nothing, so the error is taken against the larger loss.
            job_error = abs(right["job_lost_s"] - planted.job_lost_s) / max(planted.lost_s, planted.job_lost_s)
            fault |= {"lost": abs(right["lost_s"] / planted.lost_s - 1) <= TOLERANCE, "job": job_error <= TOLERANCE}
        row["faults"].append(fault)
    if verbose and (len(sure) > len(truth.slowdowns) or any(f["matters"] and not f.get("job") for f in row["faults"])):
        print(f"seed {seed}: {scenario.pattern}, {scenario.ranks} ranks, {truth.duration_s:.0f} s")
        for planted, fault in zip(truth.slowdowns, row["faults"], strict=True):
            times = planted.start_unix_s - truth.start_unix_s, planted.end_unix_s - truth.start_unix_s
            mark = "" if fault.get("job") else "COST" if fault["found"] else "MISSED" * fault["matters"]
            numbers = (*times, planted.speed, planted.lost_s, planted.job_lost_s)
            print("  planted", planted.cause, list(planted.ranks[:5]), *(f"{n:.2f}" for n in numbers), mark)
        for f in summary["findings"][:8]:
            numbers = (f[key] for key in ("start_s", "end_s", "performance", "lost_s", "job_lost_s"))
            print("    found", f["cause"], f["ranks"][:5], *(f"{n:.2f}" for n in numbers), f["confidence"])
    return row


def report(disturbed: list[dict[str, Any]], clean: list[dict[str, Any]]) -> None:
    faults = pd.DataFrame([fault for row in disturbed for fault in row["faults"] if fault["matters"]])
    print("| Cause | Planted | Found | `lost_s` within 15% | `job_lost_s` within 15% |\n" + "|---" * 5 + "|")
    for cause, rows in [*faults.groupby("cause"), ("5% for a minute", faults[faults["mild"]]), ("all", faults)]:
        print(f"| {cause} | {len(rows)} | {rows['found'].sum()} | {rows['lost'].sum():d} | {rows['job'].sum():d} |")
    precision = faults["found"].sum() / max(sum(row["findings"] for row in disturbed), 1)
    alarms = sum(row["findings"] > 0 for row in clean)
    recall = faults["found"].mean()
    print(f"\nPrecision {precision:.3f}, recall {recall:.3f}, alarms in {alarms} of {len(clean)} clean runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=300, help="disturbed ones")
    parser.add_argument("--clean", type=int, default=300, help="undisturbed ones")
    parser.add_argument("--first-seed", type=int, default=60_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--verbose", action="store_true", help="print each run that was judged wrong")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.runs + args.clean)
    with ProcessPoolExecutor(args.workers) as pool:
        disturbed = list(pool.map(partial(run_one, args.verbose, True), seeds[: args.runs]))
        report(disturbed, list(pool.map(partial(run_one, args.verbose, False), seeds[args.runs :])))


if __name__ == "__main__":
    main()
