"""Kills a recording program at random moments: every trace must open, and lack at most its last 1.5 s."""

import argparse
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from common import build_tracer, run, verdict

from tests.safety.jobs import PROGRAMS
from tests.safety.kills import MAX_LACK_S, kill_at_random


def one(jsirun: Path, scratch: Path, seed: int) -> float:
    lack_s = kill_at_random(jsirun, scratch / "ticking", scratch / str(seed), seed)
    shutil.rmtree(scratch / str(seed))
    return lack_s


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2) as pool:
        scratch = Path(folder)
        run("cc", "-O2", "-fPIC", PROGRAMS / "ticking.c", "-o", scratch / "ticking")
        lacks_s = list(pool.map(partial(one, build_tracer(scratch), scratch), range(args.count)))
    claim = f"{len(lacks_s)} traces open, and lack {statistics.median(lacks_s):.2f} s in the median"
    return verdict({f"{claim}, {max(lacks_s):.2f} s at most": max(lacks_s) <= MAX_LACK_S})


if __name__ == "__main__":
    sys.exit(main())
