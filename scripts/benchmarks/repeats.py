#!/usr/bin/env python3
"""Count how often `gvarp compare` and `gvarp probe` are right, on two ranks that have a core each.

program  repeats of paced.c should compare with exit 0; with one rank 1.5x slower, with exit 1 and that segment's name
probe    repeats of a probe should compare with exit 0, and name no rank
busy     a probe with a busy process on one rank's core should name that rank alone
"""

import argparse
import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from gvarp.cli.inject import core_list
from gvarp.cli.main import main as gvarp

HERE = Path(__file__).resolve().parent
GVARP = [sys.executable, "-m", "gvarp"]
STEPS = 24  # 1.2 s
# Shared memory only, no binding but ours, and Open MPI's consent for root.
LOCAL_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
}


def run(*argv: object) -> None:
    words = [str(word) for word in argv]
    done = subprocess.run(words, env={**LOCAL_MPI, **os.environ}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")


def launch(args: argparse.Namespace, *argv: object) -> None:
    first, second = (["-n", 1, "taskset", "-c", core, *argv] for core in args.cores[:2])
    run(args.mpiexec, *first, ":", *second)


def quietly(*argv: object) -> int:
    with contextlib.redirect_stdout(io.StringIO()):
        return gvarp([str(word) for word in argv])


def regressions(old: Path, new: Path) -> list[dict]:
    report = new.with_name(f"{old.stem}-{new.stem}.compare.json")
    code = quietly("compare", old, new, "--json", report)
    if code not in (0, 1):
        sys.exit(f"gvarp compare {old} {new} exited with {code}")
    found = [metric for metric in json.loads(report.read_text())["metrics"] if metric["verdict"] == "regression"]
    assert code == bool(found)
    return found


def report_repeats(what: str, runs: list[Path]) -> None:
    alarms = [regressions(old, new) for old, new in pairwise(runs)]
    print(f"{what}: exit 0 in {sum(not found for found in alarms)} of {len(alarms)} comparisons of repeats")
    for metric in (found[0] for found in alarms if found):
        print(f"  {metric['name']}: {metric['change_percent']:+.0f}%, noise {metric['noise_percent']:.0f}%")


def program(args: argparse.Namespace, work: Path) -> None:
    source = HERE / "paced.c"
    run(args.mpicc, "-O2", "-g", source, "-o", work / "paced")

    def result(name: str, slow_rank: int) -> Path:
        launch(args, args.jsirun, "-o", work / f"{name}-trace", "--", work / "paced", STEPS, slow_rank)
        if quietly("analyze", "-i", work / f"{name}-trace", "-o", work / name, "--no-heatmap"):
            sys.exit(f"the analysis of {name} failed")
        return work / name

    runs = [result(f"run{index}", -1) for index in range(args.repeats + 1)]
    report_repeats("program", runs)
    before, after = (n for n, line in enumerate(source.read_text().splitlines(), 1) if "MPI_Allreduce" in line)
    segment = f"calc MPI_Allreduce at step (paced.c:{before}) -> MPI_Allreduce at step (paced.c:{after})"
    named = 0
    for index in range(args.repeats):
        found = regressions(runs[index], result(f"slow{index}", index % 2))
        named += any(m["name"] == segment and (m["slowest"] or "").startswith(f"rank {index % 2} ") for m in found)
    print(f"program: exit 1 with the segment and the rank in {named} of {args.repeats} runs with a slow rank")


def probed(args: argparse.Namespace, file: Path, *options: object) -> list[list[int]]:
    launch(args, *GVARP, "probe", "--device", "cpu", "-o", file, *options)
    return [outlier["ranks"] for outlier in json.loads(file.read_text())["outliers"]]


def probe(args: argparse.Namespace, work: Path) -> None:
    runs = [work / f"probe{index}.json" for index in range(args.repeats + 1)]
    outliers = [probed(args, file, "--duration", args.duration) for file in runs]
    report_repeats("probe", runs)
    print(f"probe: no rank named in {outliers.count([])} of {len(runs)} undisturbed probes")


def busy(args: argparse.Namespace, work: Path) -> None:
    named = 0
    for index in range(args.repeats):
        rank = index % 2
        load = subprocess.Popen([*GVARP, "inject", "cpu", "--duration", "600", "--cores", str(args.cores[rank])])
        try:
            named += probed(args, work / f"busy{index}.json", "--tasks", "local", "--duration", 2) == [[rank]]
        finally:
            load.terminate()
            load.wait()
    print(f"busy: the disturbed rank alone was named in {named} of {args.repeats} probes")


def main() -> None:
    experiments = {"program": program, "probe": probe, "busy": busy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--only", choices=experiments, action="append", help="may be repeated (default: all)")
    add("--repeats", type=int, default=10)
    add("--duration", type=float, default=5, help="of each repeated probe, in seconds (default: 5)")
    add("--cores", type=core_list, default=sorted(os.sched_getaffinity(0)), help="the ranks take the first two")
    add("--keep", type=Path, metavar="DIR", help="a new directory, to keep the probes and results in")
    add("--mpiexec", default="mpiexec")
    add("--mpicc", default="mpicc")
    add("--jsirun", default=shutil.which("jsirun") or HERE.parents[1] / "tracer/build/bin/jsirun")
    args = parser.parse_args()
    if len(args.cores) < 2:
        parser.error("two cores are needed")
    with tempfile.TemporaryDirectory() as scratch:
        work = args.keep or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        for name in args.only or experiments:
            experiments[name](args, work)


if __name__ == "__main__":
    main()
