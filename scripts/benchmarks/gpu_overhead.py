#!/usr/bin/env python3
"""Measures what `jsirun --accl` adds to a launch-bound loop and to the tutorials' solver. Needs nvcc, MPI and a GPU.

The variants take turns, and each figure is the median of the rounds, with their range.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
EMPTY = {"name": "empty", "critical": [{"param": 0, "offset": 0, "size": 4}], "data_dependent": False}


def measure(variants: dict[str, list[str]], command: list[str], figure: str, rounds: int, folder: str) -> None:
    values: dict[str, list[float]] = {name: [] for name in variants}
    for _ in range(rounds):
        for name, prefix in variants.items():
            done = subprocess.run([*prefix, *command], cwd=folder, capture_output=True, text=True)
            found = re.search(rf"{figure}=(\S+)", done.stdout)
            if not found or "jsirun: warning" in done.stderr:
                raise SystemExit(f"{name}: {done.stderr.strip()}")
            values[name].append(float(found[1]))
    bare = statistics.median(values["untraced"])
    print(f"\n{' '.join(command)}: {figure}")
    for name, seen in values.items():
        median = statistics.median(seen)
        spread = f"({min(seen):.3f} to {max(seen):.3f})"
        print(f"  {name:<24} {median:8.3f} {spread:<20} {median - bare:+7.3f} {median / bare:7.3f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jsirun", default="jsirun")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["launches", "solver"])
    args = parser.parse_args()
    traced = [str(Path(args.jsirun).resolve()) if "/" in args.jsirun else args.jsirun, "--accl"]
    variants = {"untraced": [], "--accl": traced}
    with tempfile.TemporaryDirectory() as folder:
        if args.only != "solver":
            subprocess.run(["nvcc", "-O2", HERE / "gpu_launches.cu", "-o", "launches"], cwd=folder, check=True)
            Path(folder, "kernels.json").write_text(json.dumps({"kernels": [EMPTY]}))
            more = {"--accl --kernel-params": [*traced, "--kernel-params", "kernels.json"]}
            measure(variants | more, ["./launches"], "us_per_launch", args.rounds, folder)
        if args.only != "launches":
            subprocess.run([HERE.parents[1] / "examples/gpu/build.sh", "solver"], cwd=folder, check=True)
            for options in ([], ["--short-kernels"]):
                measure(variants, ["./solver", "--seconds", "1", *options], "ms_per_step", args.rounds, folder)


if __name__ == "__main__":
    main()
