#!/usr/bin/env python3
"""Measure the time that tracing adds to an MPI call, beside EZTrace, and the size of the trace.

One rank runs overhead.c, pinned to one core so that the tracer's writer thread competes with it. Each repeat runs every
variant once, in rotating order, and a variant's added time is its difference from the untraced run of the same repeat.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from gvarp.trace.events import read_events
from gvarp.trace.files import read_process
from gvarp.trace.format import ChunkKind, Role, Table, Total

HERE = Path(__file__).resolve().parent
UNTRACED = "untraced"
# One rank needs no network, and root needs Open MPI's consent.
LOCAL_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
}


class Run(NamedTuple):
    ns_per_call: float
    bytes_per_call: float
    lost_calls: int | None  # None where the trace is not gvarp's
    warnings: list[str]


def run(*argv: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in argv]
    done = subprocess.run(words, cwd=cwd, env={**LOCAL_MPI, **os.environ}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def mpi_tool(name: str, family: str) -> str:
    return shutil.which(f"{name}.{family}") or shutil.which(name) or sys.exit(f"{name} is not on PATH; install an MPI.")


def find_jsirun() -> Path:
    run("make", "-C", HERE.parents[1] / "tracer")
    return HERE.parents[1] / "tracer" / "build" / "bin" / "jsirun"


def variants(options: argparse.Namespace) -> dict[str, list[object]]:
    """What goes before the program on each variant's command line."""
    jsirun = [(options.jsirun or find_jsirun()).resolve(), "-o", "trace"]
    events = ["--events", options.events] if options.events else []
    found: dict[str, list[object]] = {
        UNTRACED: [],
        "jsirun": [*jsirun, "--no-backtrace", "--no-pmu", "--"],
        "jsirun, thinned": [*jsirun, "--no-backtrace", "--no-pmu", "--thin-after", "0", "--"],
    }
    if options.against:
        found["the other jsirun"] = [options.against.resolve(), "-o", "trace", "--no-backtrace", "--no-pmu", "--"]
    if not options.defaults_only:
        found["jsirun --backtrace"] = [*jsirun, "--backtrace", "--no-pmu", "--"]
        found["jsirun --pmu"] = [*jsirun, "--no-backtrace", "--pmu", *events, "--"]
    if shutil.which("eztrace"):
        found["EZTrace"] = ["eztrace", "-t", options.mpi]
    else:
        print("EZTrace is not installed, so it is left out (Debian: eztrace).", file=sys.stderr)
    return found


def count_lost(path: Path, calls: int) -> tuple[int, list[str]]:
    """The calls that the trace says it lost, and its warnings. All others must be in it."""
    process, lost, recorded = read_process(path), 0, 0
    with open(path, "rb") as file:
        for chunk in process.chunks:
            if chunk.kind == ChunkKind.HOST:
                operations = read_events(file.fileno(), process, chunk)[Table.OPERATIONS]
                lost += int(operations["tag"][operations["role"] == Role.LOST].sum())
                recorded += chunk.rows
        for chunk in process.newest_chunks(ChunkKind.SUMS):
            sums = read_events(file.fileno(), process, chunk)
            lost += int(sums[Table.TOTALS]["count"][sums[Table.TOTALS]["kind"] == Total.LOST].sum())
            recorded += int(sums[Table.PASSES]["count"].sum())
    if recorded + lost < calls:
        sys.exit(f"The trace accounts for only {recorded + lost} of {calls} calls.")
    return lost, process.warnings


def measure(prefix: list[object], program: Path, options: argparse.Namespace) -> Run:
    with tempfile.TemporaryDirectory(dir=program.parent) as name:
        folder, pinned = Path(name), ["taskset", "-c", options.core]
        command = [*pinned, *prefix, program, options.pattern, options.calls]
        output = run(mpi_tool("mpiexec", options.mpi), "-n", 1, *command, cwd=folder)
        wall_ns, cpu_ns, calls = re.findall(r"^timed (\S+) (\S+) (\d+)$", output, re.MULTILINE)[0]
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        if prefix and not size:
            sys.exit(f"{prefix[0]} wrote no trace.")
        ours = next(folder.rglob("*.gvt"), None)
        lost, warnings = count_lost(ours, int(calls)) if ours else (None, [])
        return Run(float(cpu_ns if options.cpu_time else wall_ns), size / int(calls), lost, warnings)


def summarize(runs: list[Run], untraced: list[Run]) -> dict:
    added = [traced.ns_per_call - bare.ns_per_call for traced, bare in zip(runs, untraced, strict=True)]
    return {
        "ns_per_call": statistics.median(one.ns_per_call for one in runs),
        "added_ns": statistics.median(added),
        "added_ns_range": [min(added), max(added)],
        "bytes_per_call": statistics.median(one.bytes_per_call for one in runs),
        "lost_calls": None if runs[0].lost_calls is None else sum(one.lost_calls or 0 for one in runs),
        "warnings": sorted({warning for one in runs for warning in one.warnings}),
    }


def print_table(results: dict[str, dict]) -> None:
    print("| Variant | ns per call | Added ns, median (range) | Of EZTrace's | Bytes per call | Lost calls |")
    print("|---|---|---|---|---|---|")
    for name, row in results.items():
        cells = [""] * 4
        if name != UNTRACED:
            cells = [
                "{:.0f} ({:.0f} to {:.0f})".format(row["added_ns"], *row["added_ns_range"]),
                f"{row['added_ns'] / results['EZTrace']['added_ns']:.2f}" if "EZTrace" in results else "",
                f"{row['bytes_per_call']:.1f}",
                "" if row["lost_calls"] is None else str(row["lost_calls"]),
            ]
        print(f"| {name} | {row['ns_per_call']:.0f} | {' | '.join(cells)} |")
    for name, row in results.items():
        for warning in row["warnings"]:
            print(f"\n{name} warned: {warning}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", choices=["openmpi", "mpich"], default="openmpi")
    parser.add_argument("--pattern", choices=["exchange", "allreduce"], default="exchange")
    parser.add_argument("--defaults-only", action="store_true", help="leave out --backtrace and --pmu")
    parser.add_argument("--cpu-time", action="store_true", help="of all threads, for a machine that is not quiet")
    parser.add_argument("--calls", type=int, default=4_000_000, help="MPI calls in each run (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)), help="default: %(default)s")
    parser.add_argument("--events", help="counters for the --pmu variant; software ones where there is no PMU")
    parser.add_argument("--jsirun", type=Path, help="default: build this checkout's")
    parser.add_argument("--against", type=Path, metavar="JSIRUN", help="another release's, to time beside it")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    options = parser.parse_args()
    if options.repeats < 1 or options.calls < 4:
        parser.error("there must be at least 1 repeat and 4 calls")
    prefixes = variants(options)
    names = list(prefixes)
    runs: dict[str, list[Run]] = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "overhead")
        run(mpi_tool("mpicc", options.mpi), "-O2", "-g", HERE / "overhead.c", "-o", program)
        for repeat in range(options.repeats):
            first = repeat % len(names)
            for name in names[first:] + names[:first]:
                runs[name].append(measure(prefixes[name], program, options))
    results = {name: summarize(runs[name], runs[UNTRACED]) for name in names}
    if options.json:
        print(json.dumps(results, indent=1))
    else:
        print_table(results)


if __name__ == "__main__":
    main()
