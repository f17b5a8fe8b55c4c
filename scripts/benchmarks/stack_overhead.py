"""What sampling stacks takes from a busy thread that shares its core with the tracer, and what it adds to the trace.

Wall times vary by more than that, so the program sums up its own interruptions, with and without --no-stacks.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from overhead import find_jsirun

# 40 frames, as under a trainer. Two functions take turns, since a recursion of one would count as one frame.
PYTHON = """
import ctypes, sys
measure = ctypes.CDLL(sys.argv[1]).interrupted_share
measure.restype = ctypes.c_double
def even(depth): return odd(depth - 1) if depth else measure(*(ctypes.c_double(float(s)) for s in sys.argv[2:]), 20)
def odd(depth): return even(depth - 1)
print(even(40))
"""


def measure(options: list[str], program: list[object]) -> tuple[float, int]:
    """The share of the time that was lost, and the trace's bytes."""
    with tempfile.TemporaryDirectory() as trace:
        command = [str(word) for word in (find_jsirun(), "-o", trace, *options, "--", *program)]
        return float(subprocess.check_output(command)), sum(path.stat().st_size for path in Path(trace).iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--after", type=float, default=30, help="the first 30 s are sampled more densely")
    parser.add_argument("--seconds", type=float, default=12)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        source, native, library = Path(__file__).with_suffix(".c"), Path(folder, "native"), Path(folder, "library.so")
        subprocess.run(["cc", "-fPIC", source, "-o", native], check=True)
        subprocess.run(["cc", "-fPIC", "-shared", source, "-o", library], check=True)
        programs: dict[str, list[object]] = {"C": [native], "Python": [sys.executable, "-c", PYTHON, library]}
        print("| Program | Time taken by stacks (range) | MB an hour |\n|---|---|---|")
        for name, program in programs.items():
            shares, sizes = [], []
            for _ in range(options.rounds):
                sampled = measure([], [*program, options.after, options.seconds])
                plain = measure(["--no-stacks"], [*program, 0, options.seconds])
                shares.append(sampled[0] - plain[0])
                sizes.append((sampled[1] / (options.after + options.seconds) - plain[1] / options.seconds) * 3600 / 1e6)
            share = f"{statistics.median(shares):.2%} ({min(shares):.2%} to {max(shares):.2%})"
            print(f"| {name} | {share} | {statistics.median(sizes):.1f} |", flush=True)


if __name__ == "__main__":
    main()
