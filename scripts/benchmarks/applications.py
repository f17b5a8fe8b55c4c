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

from gvarp.trace.events import open_payload
from gvarp.trace.files import Process, read_process
from gvarp.trace.format import CHUNK_HEADER, ChunkKind, Table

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


def evidence_bytes_per_s(process: Process) -> float:
    """Of the evidence chunks, and of the samples among the calls."""
    size = sum(CHUNK_HEADER.itemsize + chunk.payload_bytes for chunk in process.evidence_chunks)
    with open(process.path, "rb") as file:
        for chunk in process.chunks:
            offsets = open_payload(file.fileno(), chunk).native.offset if chunk.kind == ChunkKind.HOST else None
            if offsets and offsets[Table.SAMPLES]:
                size += (offsets[Table.COUNTERS] or chunk.payload_bytes) - offsets[Table.SAMPLES]
    return 1e9 * size / (process.end_ns - process.properties.start_ns)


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
                processes = [read_process(path) for path in files]
                rows = sum(chunk.rows for process in processes for chunk in process.chunks)
                per_call = sum(path.stat().st_size for path in files) / rows
                sizes[name] = f"{per_call:.1f} | {max(map(evidence_bytes_per_s, processes)) / 1000:.1f}"
    for name in names[1:]:
        ratios = (np.array(seconds[name]) / seconds[names[0]]).tolist()
        spread = "{:.3f} to {:.3f} | {:.2f} to {:.2f}".format(*median_interval(ratios), min(ratios), max(ratios))
        program_name = f"{program[0]}, {np.median(seconds[names[0]]):.1f} s"
        print(f"| {program_name} | {name} | {np.median(ratios):.3f} | {spread} | {sizes[name]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--programs", nargs="+", choices=["lammps", "hpcc"], default=["lammps", "hpcc"])
    parser.add_argument("--defaults-only", action="store_true", help="leave out the runs with counters")
    args = parser.parse_args()
    os.environ.update(MPI_SETTINGS, OPENBLAS_NUM_THREADS="1")
    jsirun = str(find_jsirun())
    has_hardware = "counters: PAPI_TOT_INS" in subprocess.check_output([jsirun, "--check"], text=True)
    events = "PAPI_TOT_INS" if has_hardware else SOFTWARE_EVENTS
    variants = {"untraced": [], "jsirun": [jsirun]}
    if not args.defaults_only:
        variants[f"--events {events}"] = [jsirun, "--events", events]
    print("| Program | Traced with | Median ratio | Its 95% interval | Range | Bytes per call | Evidence, KB/s |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as work:
        for name in args.programs:
            measure({"lammps": lammps, "hpcc": hpcc}[name](Path(work)), variants, args.rounds, Path(work))


if __name__ == "__main__":
    main()
