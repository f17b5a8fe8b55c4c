"""Analyses traces with one absurd length, index or time each, under valid checksums. Prints each kind of crash once."""

import argparse
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from common import verdict

from tests.safety.hostile import try_hostile, write_originals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=3000)
    args = parser.parse_args()
    outcomes: Counter[str] = Counter()
    crashes = set()
    with tempfile.TemporaryDirectory() as folder:
        originals = write_originals(Path(folder))
        for seed in range(args.first_seed, args.first_seed + args.count):
            try:
                outcome = try_hostile(originals, Path(folder), seed, write=seed % 10 == 0)
                outcomes["analysed" if isinstance(outcome, dict) else "refused"] += 1
            except Exception as error:
                outcomes["crashed"] += 1
                frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "-packages" not in frame[0]]
                if (place := f"{frames[-1].filename}:{frames[-1].lineno}") not in crashes:
                    crashes.add(place)
                    print(f"seed {seed}: {error!r:.200} at {place}: {frames[-1].line}", flush=True)
    return verdict({f"{args.count} traces: {dict(outcomes)}": not crashes})


if __name__ == "__main__":
    sys.exit(main())
