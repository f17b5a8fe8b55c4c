"""Precision and recall of the findings on seeded simulated runs, beside the original method's best.

A finding is right if its category is the planted one and both its ranks and its window overlap the planted ones by an
intersection over union of 0.7. Every other finding counts against precision, whatever its confidence, except a low
one of `imbalance` in a run that has imbalance. Seeds below 50,000 were used for tuning.

lammps_steps_us.txt holds the real noise: the force computation's time in each step of undisturbed LAMMPS runs, as
`real_runs.py --save-noise` writes it.
"""

import argparse
import math
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from original_method import THRESHOLDS, original_findings
from scipy.ndimage import median_filter

import gvarp
from gvarp.simulate import CATEGORY_OF_CAUSE, PATTERNS, ExtraWork, Planted, Scenario, Slowdown, simulate

OVERLAP = 0.7
LOST_TOLERANCE = 0.15
CAUSES = list(CATEGORY_OF_CAUSE)
TREND_STEPS = 101  # half a second: slower changes in the real runs are real slowdowns, and a clean run has none


def real_noise(raw: bool) -> np.ndarray:
    steps_us = np.loadtxt(Path(__file__).with_name("lammps_steps_us.txt")).ravel()
    return steps_us / (np.median(steps_us) if raw else median_filter(steps_us, TREND_STEPS))


def clean_scenario(seed: int, raw_noise: bool) -> Scenario:
    """With a random choice of all that looks like variance and is not."""
    random = np.random.default_rng([seed, 0])

    def sometimes(value: Any, otherwise: Any = 0) -> Any:
        return value if random.random() < 0.3 else otherwise

    counters = bool(random.random() < 0.5)
    return Scenario(
        seed=seed,
        ranks=int(2 ** random.integers(3, 10)),
        pattern=str(random.choice(PATTERNS)),
        steps=400,
        step_s=0.01,
        message_bytes=4 << 20,
        file_bytes=sometimes(4 << 20),
        noise_samples=real_noise(raw_noise),
        clock_skew_s=float(random.uniform(0, 3)),
        clock_drift_ppm=50,
        counters=counters,
        imbalance=sometimes(random.uniform(0.05, 0.3)),
        warmup_steps=sometimes(int(random.integers(5, 30))),
        phases=sometimes(int(random.integers(2, 4)), 1),
        mode_every=sometimes(int(random.integers(3, 30))),
        checkpoint_every=sometimes(int(random.integers(120, 250))),
        extra_work=sometimes([ExtraWork(0.4, 0.7, 1.8)], ()) if counters else (),
    )


def disturbed_scenario(seed: int, raw_noise: bool) -> Scenario:
    """One slowdown of 20 to 70% for 5 to 20 bins, on a rank, a host or all ranks."""
    scenario, random = clean_scenario(seed, raw_noise), np.random.default_rng([seed, 1])
    cause = CAUSES[seed % len(CAUSES)]
    rank = int(random.integers(scenario.ranks))
    host = range(rank - rank % scenario.ranks_per_host, rank - rank % scenario.ranks_per_host + scenario.ranks_per_host)
    ranks = [[rank], host, None][random.choice(3, p=[0.55, 0.35, 0.1])]
    start_s = float(random.uniform(0.8, 2))
    slowdown = Slowdown(cause, ranks, start_s, start_s + float(random.uniform(0.5, 2)), float(random.uniform(0.3, 0.8)))
    if CATEGORY_OF_CAUSE[cause].startswith("accl"):
        scenario = replace(scenario, pattern="gpu")
    if cause == "io":
        scenario = replace(scenario, file_bytes=4 << 20)
    elif cause == "network":  # a link is a host's, and the GPU pattern sends next to nothing
        scenario = replace(scenario, pattern=PATTERNS[seed // len(CAUSES) % 3])
        slowdown = replace(slowdown, ranks=ranks and host)
    elif cause == "shared_gpu":
        slowdown = Slowdown(cause, host[:2], 0, math.inf)
    return replace(scenario, slowdowns=[slowdown])


def is_right(finding: dict[str, Any], planted: Planted, start_unix_s: float) -> bool:
    found, true = set(finding["ranks"]), set(planted.ranks)
    starts = finding["start_s"], planted.start_unix_s - start_unix_s
    ends = finding["end_s"], planted.end_unix_s - start_unix_s
    overlaps = len(found & true) / len(found | true), (min(ends) - max(starts)) / (max(ends) - min(starts))
    return finding["category"] == planted.category and min(overlaps) >= OVERLAP


def grade(findings: list[dict[str, Any]], planted: Planted, start_unix_s: float) -> dict[str, Any]:
    right = next((finding for finding in findings if is_right(finding, planted, start_unix_s)), None)
    row = {"cause": planted.cause, "found": right is not None, "findings": len(findings)}
    if right and "lost_s" in right:
        row |= {"lost_error": abs(right["lost_s"] / planted.lost_s - 1), "named": right["cause"] == planted.cause}
        if planted.job_lost_s is not None:
            row["job_error"] = abs(right["job_lost_s"] - planted.job_lost_s) / max(planted.lost_s, planted.job_lost_s)
    return row


def run_one(args: argparse.Namespace, disturbed: bool, seed: int) -> list[dict[str, Any]]:
    scenario = (disturbed_scenario if disturbed else clean_scenario)(seed, args.raw_noise)
    with tempfile.TemporaryDirectory() as directory:
        truth = simulate(directory, scenario, job_lost=disturbed)
        trace = gvarp.open_trace(directory)
        summary = trace.analyze().summary
        ours = [f for f in summary["findings"] if not (scenario.imbalance and f["cause"] == "imbalance")]
        methods = {"gvarp": ours} | ({} if args.no_original else original_findings(trace, summary["start_unix_s"]))
    if disturbed:
        rows = [grade(found, truth.slowdowns[0], summary["start_unix_s"]) for found in methods.values()]
        wrong = not rows[0]["found"] or len(ours) > 1 or rows[0]["lost_error"] > LOST_TOLERANCE or not rows[0]["named"]
    else:
        rows = [{"alarm": any(f.get("confidence") != "low" for f in found)} for found in methods.values()]
        wrong = rows[0]["alarm"]
    if args.verbose and wrong:
        lost = [round(planted.lost_s, 3) for planted in truth.slowdowns]
        said = "".join(f"\n    {f['confidence']} {f['cause']} {f['lost_s']:.3f}: {f['sentence']}" for f in ours[:4])
        print(f"seed {seed}: {scenario.pattern}, {scenario.ranks} ranks, {scenario.slowdowns} {lost}{said}", flush=True)
    return [row | {"method": method} for row, method in zip(rows, methods, strict=True)]


def scores(rows: pd.DataFrame) -> tuple[float, float]:
    return rows["found"].sum() / max(rows["findings"].sum(), 1), rows["found"].mean()


def report(disturbed: pd.DataFrame, clean: pd.DataFrame) -> None:
    tried = [method for method in THRESHOLDS if (disturbed["method"] == method).any()]
    best = sorted(tried, key=lambda method: -math.prod(scores(disturbed[disturbed["method"] == method])))[:1]
    print("| Method | Precision | Recall | Clean runs with an alarm |\n|---|---|---|---|")
    for method in ["gvarp", *best]:
        precision, recall = scores(disturbed[disturbed["method"] == method])
        alarms = clean["alarm"][clean["method"] == method]
        print(f"| {method} | {precision:.3f} | {recall:.3f} | {alarms.sum()} of {len(alarms)} |")
    print(
        "\n| Cause | Runs | Found | Named right | Time lost within 15% | Job's loss within 15% |\n" + "|---" * 6 + "|"
    )
    ours = disturbed[disturbed["method"] == "gvarp"]
    for cause, rows in [*ours.groupby("cause", sort=False), ("all", ours)]:
        close = [(rows[name] <= LOST_TOLERANCE).sum() for name in ("lost_error", "job_error")]
        print(f"| {cause} | {len(rows)} | {rows['found'].sum()} | {rows['named'].sum()} | {close[0]} | {close[1]} |")
    print(f"\nMedian error of the time lost: {ours['lost_error'].median():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=600, help="disturbed ones, and as many clean ones")
    parser.add_argument("--first-seed", type=int, default=50_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--raw-noise", action="store_true", help="keep the real runs' slow periods in the noise")
    parser.add_argument("--no-original", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print each run that was judged wrong")
    args = parser.parse_args()
    tables = []
    with ProcessPoolExecutor(args.workers) as pool:
        for disturbed, first in ((True, args.first_seed), (False, args.first_seed + args.runs)):
            results = pool.map(partial(run_one, args, disturbed), range(first, first + args.runs))
            tables.append(pd.DataFrame([row for rows in results for row in rows]))
    report(*tables)


if __name__ == "__main__":
    main()
