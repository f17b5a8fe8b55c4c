"""Compares gvarp's hotspots with perf's, or for Lightning with py-spy's, in one and the same run.

perf's flat profile has no callers. So its samples in MPI, system libraries and the kernel are shown as one row, as is
gvarp's time in MPI. The tracer's threads are left out. py-spy's samples during training go to the user's
innermost function, or else to Lightning's.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from real_runs.programs import FOAM_SETTINGS, PROGRAMS

import gvarp
from gvarp.analysis.stacks.origins import Origin, origin_of_module
from gvarp.trace.files import read_process
from gvarp.trace.short_names import short_name

NAMES = ("openfoam", "meep", "lammps-copper", "gromacs", "lightning")
RANKS, LARGEST, MOST_POINTS = 2, 3, 5
OTHERS = "(MPI, system libraries and the kernel)"
LIGHTNING_JOB, LIGHTNING_STEPS_PER_S = Path(__file__).with_name("lightning_job.py"), 50


def run(command: list[object], work: Path) -> str:
    settings = os.environ | FOAM_SETTINGS | {"OMP_NUM_THREADS": "1", "PWD": str(work)}
    done = subprocess.run(list(map(str, command)), cwd=work, env=settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def under_perf(name: str, seconds: float, work: Path) -> Counter[str]:
    program = PROGRAMS[name]
    command = program.prepare(work, program.scaled(program.size, seconds), RANKS).split()
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "499", "-o", "perf.data"]
    run([*record, "mpirun", "-n", RANKS, "jsirun", "-o", "trace", "--", *command], work)
    pids = ",".join(str(read_process(path).properties.pid) for path in work.glob("trace/*.gvt"))
    counts = Counter[str]()
    for line in run(["perf", "script", "-i", "perf.data", "--pid", pids, "-F", "comm,ip,sym,dso"], work).splitlines():
        if found := re.fullmatch(r"\s*(?!gvarp-)\S+ +\w+ (.*) \((.*)\)", line):
            own = found[2].startswith("/") and origin_of_module(found[2]) == Origin.OWN
            counts[OTHERS if not own else Path(found[2]).name if found[1] == "[unknown]" else short_name(found[1])] += 1
    return counts


def under_py_spy(seconds: float, work: Path) -> Counter[str]:
    record = ["py-spy", "record", "--nonblocking", "--full-filenames", "-f", "raw", "-o", "stacks"]
    job = [sys.executable, LIGHTNING_JOB, round(seconds * LIGHTNING_STEPS_PER_S)]
    run(["jsirun", "-o", "trace", "--", *record, "--", *job], work)
    counts = Counter[str]()
    for line in (work / "stacks").read_text().splitlines():
        own, framework = (re.findall(rf"[;.](\w+) \([^;]*{file}", line) for file in (LIGHTNING_JOB.name, "_lightning/"))
        if "fit" in framework:
            counts[(own or framework)[-1]] += int(line.rpartition(" ")[2])
    return counts


def compare(name: str, seconds: float, work: Path) -> bool:
    counts = under_py_spy(seconds, work) if name == "lightning" else under_perf(name, seconds, work)
    theirs = {function: count / counts.total() for function, count in counts.most_common()}
    summary = gvarp.open_trace(work / "trace").analyze().summary
    ours = Counter[str]()
    for spot in summary["hotspots"]:
        ours[OTHERS if spot["function"].startswith("MPI") else spot["function"]] += spot["share"]
    their_top, our_top = ([f for f in shares if f != OTHERS][:LARGEST] for shares in (theirs, ours))
    points = max(100 * abs(theirs.get(function, 0) - ours[function]) for function in their_top + our_top)
    print(f"\n{name}: {len({*their_top} & {*our_top})} of the {LARGEST} largest agree, within {points:.1f} points")
    print(f"theirs  gvarp  ({summary['samples']} samples)")
    for function in dict.fromkeys([*list(theirs)[: LARGEST + 2], *list(ours)[: LARGEST + 2]]):
        print(f"{theirs.get(function, 0):6.1%}  {ours[function]:5.1%}  {function}", flush=True)
    return points <= MOST_POINTS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="lightning, or programs of real_runs")
    parser.add_argument("--seconds", type=float, default=12, help="about how long each runs")
    options = parser.parse_args()
    agreed = []
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            agreed.append(compare(name, options.seconds, Path(folder)))
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main())
