"""How much longer LAMMPS and HPCC run on two ranks when traced: whole-job wall time, in interleaved rounds.

Each round runs every variant once, in rotating order, and gives one ratio to that round's untraced run.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from overhead import find_jsirun
from real_runs.job import MPI_SETTINGS, tool
from scipy.stats import binom

from gvarp.trace.files import read_process

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
SOFTWARE_EVENTS = "perf::TASK-CLOCK,perf::PAGE-FAULTS"


def lammps(work: Path) -> list[str]:
    """The melt example, grown to 16,384 atoms."""
    grown = MELT.read_text().replace("0 10 0 10 0 10", "0 16 0 16 0 16")
    (work / "in.melt").write_text(re.sub(r"(?m)^run.*", "run 300", grown))
    return ["lmp", "-in", "in.melt", "-log", "none", "-screen", "none"]


def hpcc(work: Path) -> list[str]:
    lines = HPCC_EXAMPLE.read_text().splitlines()
    lines[5], lines[10], lines[11] = "1000 Ns", "1 Ps", "2 Qs"
    (work / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    return ["hpcc"]


def median_interval(values: list[float]) -> tuple[float, float]:
    """At 95% or more, from order statistics alone."""
    outer = max(int(binom.ppf(0.025, len(values), 0.5)) - 1, 0)
    return sorted(values)[outer], sorted(values)[-1 - outer]


def measure(program: list[str], variants: dict[str, list[str]], rounds: int, work: Path) -> None:
    names, seconds, sizes = list(variants), {name: [] for name in variants}, {}
    for turn in range(rounds):
        for name in np.roll(names, turn):
            shutil.rmtree(work / "measurement", ignore_errors=True)
            began = time.perf_counter()
            command = [tool("mpirun"), "-n", "2", "--bind-to", "core", *variants[name], *program]
            subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)
            seconds[name].append(time.perf_counter() - began)
            if files := list(work.glob("measurement/*.gvt")):
                rows = sum(chunk.rows for path in files for chunk in read_process(path).chunks)
                sizes[name] = sum(path.stat().st_size for path in files) / rows
    for name in names[1:]:
        ratios = (np.array(seconds[name]) / seconds[names[0]]).tolist()
        spread = "{:.3f} to {:.3f} | {:.2f} to {:.2f}".format(*median_interval(ratios), min(ratios), max(ratios))
        program_name = f"{program[0]}, {np.median(seconds[names[0]]):.1f} s"
        print(f"| {program_name} | {name} | {np.median(ratios):.3f} | {spread} | {sizes[name]:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--programs", nargs="+", choices=["lammps", "hpcc"], default=["lammps", "hpcc"])
    args = parser.parse_args()
    os.environ.update(MPI_SETTINGS, OPENBLAS_NUM_THREADS="1")
    jsirun = str(find_jsirun())
    has_hardware = "counters: PAPI_TOT_INS" in subprocess.check_output([jsirun, "--check"], text=True)
    events = "PAPI_TOT_INS" if has_hardware else SOFTWARE_EVENTS
    variants = {"untraced": [], "jsirun": [jsirun], f"--events {events}": [jsirun, "--events", events]}
    print("| Program | Traced with | Median ratio | Its 95% interval | Range | Bytes per recorded call |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as work:
        for name in args.programs:
            measure({"lammps": lammps, "hpcc": hpcc}[name](Path(work)), variants, args.rounds, Path(work))


if __name__ == "__main__":
    main()
