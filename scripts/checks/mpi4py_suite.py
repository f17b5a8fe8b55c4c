"""Runs mpi4py's own tests on two ranks, untraced and traced: each must end the same way, and the trace must analyse.

SOURCE is mpi4py's unpacked source package, of the version that is installed. Tests that spawn processes are left out.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from common import FAMILIES, build_tracer, require_mpi, verdict

from tests.safety.jobs import analyse

LEFT_OUT = ("spawn", "dynproc", "util_pool")
# Runs the suite's main.py, and keeps each test's outcome on each rank.
RECORDER = """
import atexit, json, os, runpy, sys, unittest
outcomes = {}
def record(name):
    real = getattr(unittest.TextTestResult, name)
    def add(self, test, *rest):
        outcomes[test.id()] = name[3:]
        real(self, test, *rest)
    setattr(unittest.TextTestResult, name, add)
for name in ("addSuccess", "addFailure", "addError", "addSkip", "addExpectedFailure", "addUnexpectedSuccess"):
    record(name)
path = os.path.abspath((os.getenv("PMI_RANK") or os.getenv("OMPI_COMM_WORLD_RANK")) + ".json")
atexit.register(lambda: open(path, "w").write(json.dumps(outcomes)))
sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def outcomes(mpi, folder: Path, prefix: list[object], suite: list[object]) -> dict[tuple[str, str], str]:
    folder.mkdir()
    began = time.monotonic()
    done = mpi.run(2, *prefix, sys.executable, "-c", RECORDER, *suite, cwd=folder, check=False, timeout=3600)
    files = sorted(folder.glob("[01].json"))
    found = {(path.stem, test): end for path in files for test, end in json.loads(path.read_text()).items()}
    counts = dict(Counter(end for (rank, _), end in found.items() if rank == "0"))
    print(f"{folder.name}: exit {done.returncode}, {time.monotonic() - began:.0f} s, rank 0 has {counts}", flush=True)
    if len(files) < 2:
        sys.exit(f"The suite did not run to its end:\n{done.stderr[-3000:]}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, metavar="SOURCE")
    parser.add_argument("--mpi", choices=FAMILIES, action="append")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="further test files to leave out"
    )
    args = parser.parse_args()
    suite = [args.source.resolve() / "test/main.py", "-e", "|".join((*LEFT_OUT, *args.exclude))]
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        jsirun = build_tracer(scratch)
        for family in args.mpi or FAMILIES:
            mpi, trace = require_mpi(family, scratch), scratch / f"{family}-trace"
            untraced = outcomes(mpi, scratch / f"{family}-untraced", [], suite)
            traced = outcomes(mpi, scratch / f"{family}-traced", [jsirun, "-o", trace], suite)
            checks = {}
            differing = sorted({test for (_, test), _ in untraced.items() ^ traced.items()})
            checks[f"{family}: {len(traced) // 2:,} tests a rank, of which {differing} differ"] = (
                traced and not differing
            )
            summary, _ = analyse(trace, scratch / f"{family}-result")
            calls = sum(call["count"] for call in summary["calls"].values())
            claim = (
                f"{calls:,} calls of {len(summary['calls'])} functions analysed, with warnings {summary['warnings']}"
            )
            checks[f"{family}: {claim}"] = summary["ranks"] == 2 and summary["ending"] is None
            failed |= verdict(checks)
    return failed


if __name__ == "__main__":
    sys.exit(main())
