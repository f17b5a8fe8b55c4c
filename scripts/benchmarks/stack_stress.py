"""Checks that sampling cannot harm Python: stack_stress.py [--seconds S] [--python PATH].

The traced program makes and drops functions, threads, deep recursions, libraries and workers, under a tracer that is
built to sample a hundred times as often. It must end normally, and the trace must hold no text but names of its code.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gvarp.trace.definitions import PythonFrame
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.stacks import Stacks

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "tests/stacks/programs/churn.py"
SPEEDUP, GRACE_S = 100, 120
NAMES = re.compile(r"(\w|\.|<[\w ]+>)+ (/.*\.py|<[\w. ]+>|__init__)")


def foreign_texts(stacks: Stacks, ids: list[int]) -> set[PythonFrame]:
    frames = {frame for stack in ids for frame in stacks.frames(stack) if isinstance(frame, PythonFrame)}
    return {frame for frame in frames if not NAMES.fullmatch(f"{frame.function} {frame.file}")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--build", type=Path, help="keep the tracer's build here, for further runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build, trace = (options.build or Path(folder, "build")).resolve(), Path(folder, "trace")
        flags = f"BUILD={build}", f"CPPFLAGS=-DGV_STACK_SPEEDUP={SPEEDUP}"
        subprocess.run(["make", "-s", "-C", ROOT / "tracer", *flags], check=True)
        command = [build / "bin/jsirun", "-o", trace, "--", options.python, "-I", PROGRAM, str(options.seconds)]
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        status = subprocess.run(command, timeout=options.seconds + GRACE_S).returncode
        wall_s, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        process = max(map(read_process, trace.glob("*.gvt")), key=lambda process: process.file_bytes)
        samples = tables(process)["stack_samples"]
        foreign = foreign_texts(Stacks(process), samples["stack"].unique().tolist())
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"Python {process.properties.python}: status {status} after {wall_s:.0f} s, with {cpu_s:.0f} s of CPU time")
    print(f"{len(samples):,} samples; frames with other text than names: {sorted(foreign)[:5] or 'none'}")
    return int(bool(status or foreign or samples.empty))


if __name__ == "__main__":
    sys.exit(main())
