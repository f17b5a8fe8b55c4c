"""The findings of real two-rank runs, with and without a known disturbance. Wants Open MPI and two quiet cores.

busy       LAMMPS, with a busy process on rank 1's core for 5 s
quiet      LAMMPS, undisturbed
sleep      a program in which rank 1 sleeps for a while
network    a ping-pong between two network namespaces whose link is rate-limited for a while (needs root and iproute2)

Each finding that was not planted is checked against the raw segment times.
Traces stay in the work directory, and are only analysed again on the next call.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gvarp
from gvarp.api import Trace

ROOT = Path(__file__).resolve().parents[2]
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
TOLERANCE_S = 0.3
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
Window = tuple[float, float] | None  # in Unix time


def tool(name: str) -> str:
    return shutil.which(f"{name}.openmpi") or name


def traced(trace: Path, jsirun: str, *program: object) -> list[str]:
    words = [tool("mpirun"), "-n", 2, "--bind-to", "core", jsirun, "--backtrace", "-o", trace, "--", *program]
    return [str(word) for word in words]


def compiled(source: Path, work: Path) -> Path:
    subprocess.run([tool("mpicc"), "-O2", "-g", source, "-o", work / source.stem], check=True)
    return work / source.stem


def melt_input(work: Path, steps: int) -> Path:
    """LAMMPS's melt example, grown to 16,384 atoms."""
    grown = MELT.read_text().replace("0 10 0 10 0 10", "0 16 0 16 0 16")
    (work / "in.melt").write_text(re.sub(r"(?m)^run.*", f"run {steps}", grown))
    return work / "in.melt"


def lammps(trace: Path, jsirun: str, busy: bool) -> Window:
    script = melt_input(trace.parent, steps=1500)
    window = None
    with subprocess.Popen(traced(trace, jsirun, "lmp", "-in", script, "-log", "none", "-screen", "none")):
        if busy:
            time.sleep(3)
            with subprocess.Popen(["taskset", "-c", "1", "sh", "-c", "while :; do :; done"]) as spinner:
                start_s = time.time()
                time.sleep(5)
                spinner.kill()
                window = start_s, time.time()
    return window


def sleeper(trace: Path, jsirun: str) -> Window:
    spin = compiled(ROOT / "tests/analysis/spin.c", trace.parent)
    began_s = float(subprocess.check_output(traced(trace, jsirun, spin, 3.5, 1, 1, 2.5, "sleep")))
    return began_s + 1, began_s + 2.5


@contextmanager
def linked_namespaces() -> Iterator[list[str]]:
    names = [f"gvarp{os.getpid()}{side}" for side in "ab"]
    try:
        for name in names:
            subprocess.run(["ip", "netns", "add", name], check=True)
        peer = ["peer", "name", "wire", "netns", names[1]]
        subprocess.run(["ip", "link", "add", "wire", "netns", names[0], "type", "veth", *peer], check=True)
        for number, name in enumerate(names, 1):
            for step in (f"addr add 10.77.0.{number}/24 dev wire", "link set wire up", "link set lo up"):
                subprocess.run(["ip", "-n", name, *step.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def limited_link(trace: Path, jsirun: str) -> Window:
    program = compiled(Path(__file__).with_name("exchange.c"), trace.parent)
    agent = trace.parent / "agent"  # stands in for ssh
    with linked_namespaces() as (near, far):
        agent.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {far} unshare -u sh -c "hostname far; $*"\n')
        agent.chmod(0o755)
        options = f"--host 10.77.0.1,10.77.0.2 --bind-to none --mca plm_rsh_agent {agent} --mca btl self,tcp"
        options += " --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire"
        command = ["ip", "netns", "exec", near, tool("mpirun"), "-n", "2", *options.split()]
        limit = ["tbf", "rate", "400mbit", "burst", "64kb", "latency", "50ms"]
        qdisc = ["ip", "netns", "exec", near, "tc", "qdisc"]
        with subprocess.Popen([*command, jsirun, "-o", str(trace), "--", str(program), "4"]):
            time.sleep(2)
            subprocess.run([*qdisc, "add", "dev", "wire", "root", *limit], check=True)
            start_s = time.time()
            time.sleep(1.5)
            subprocess.run([*qdisc, "del", "dev", "wire", "root"], check=True)
            return start_s, time.time()


# How to run it, and the cause and ranks to expect.
CASES: dict[str, tuple[Callable[[Path, str], Window], str, list[int]]] = {
    "busy": (lambda trace, jsirun: lammps(trace, jsirun, True), "cpu_contention", [1]),
    "quiet": (lambda trace, jsirun: lammps(trace, jsirun, False), "", []),
    "sleep": (sleeper, "blocked", [1]),
    "network": (limited_link, "network", [0, 1]),
}


def heaviest_segments(trace: Trace, category: str) -> pd.DataFrame:
    table = trace.segments()
    table = table[table["category"] == category]
    table["time_ns"] = table["end_ns"] - table["start_ns"] - table["wait_ns"]
    total_ns = table.groupby(["node", "previous"], observed=True, dropna=False)["time_ns"].transform("sum")
    return table[total_ns == total_ns.max()]


def save_noise(folders: list[Path], path: Path) -> None:
    """Each rank's force computations in turn, in us, twenty to a line."""
    tables = [heaviest_segments(gvarp.open_trace(folder), "calc") for folder in folders]
    steps_us = pd.concat(table.sort_values(["rank", "start_ns"]) for table in tables)["time_ns"].to_numpy() // 1000
    np.savetxt(path, steps_us[: len(steps_us) // 20 * 20].reshape(-1, 20), "%d")


def raw_speed(trace: Trace, summary: dict[str, Any], finding: dict[str, Any]) -> float:
    """From the segment times alone: the heaviest segment's mean outside all findings, over its mean in this one."""
    table = heaviest_segments(trace, finding["category"])
    end_s, own = table["end_ns"] / 1e9 - summary["start_unix_s"], table["rank"].isin(finding["ranks"])

    def within(one: dict[str, Any]) -> pd.Series:
        return table["rank"].isin(one["ranks"]) & end_s.between(one["start_s"], one["end_s"])

    windows = [within(other) for other in summary["findings"] if other["pattern"] != "throughout"]
    outside = (~own if finding["pattern"] == "throughout" else own) & ~np.any(windows, axis=0)
    return float(table["time_ns"][outside].mean() / table["time_ns"][within(finding)].mean())


def judge(case: str, folder: Path, window: Window) -> bool:
    _, cause, ranks = CASES[case]
    trace = gvarp.open_trace(folder)
    summary = trace.analyze().summary
    found = blamed_victim = False
    for finding in summary["findings"]:
        line = f"{finding['confidence']} {finding['category']} {finding['cause']}, ranks {finding['ranks']}, "
        line += f"{finding['start_s']:.2f} to {finding['end_s']:.2f} s at {finding['performance']:.2f}"
        if window:
            start_s, end_s = (time_s - summary["start_unix_s"] for time_s in window)
            error_s = max(abs(finding["start_s"] - start_s), abs(finding["end_s"] - end_s))
            if finding["cause"] == cause and set(finding["ranks"]) <= set(ranks) and error_s <= TOLERANCE_S:
                found, line = True, f"{line}: the planted one, within {error_s:.2f} s"
            overlap_s = min(end_s, finding["end_s"]) - max(start_s, finding["start_s"])
            if (
                overlap_s > (end_s - start_s) / 2
                and finding["confidence"] != "low"
                and set(finding["ranks"]) - set(ranks)
            ):
                blamed_victim, line = True, f"{line}: another rank, in the planted window"
        if "the planted one" not in line:
            line += f" (raw {raw_speed(trace, summary, finding):.2f}): {finding['evidence'][:70]}"
        print(f"  {folder.name}: {line}")
    return found and not blamed_victim if window else all(f["confidence"] == "low" for f in summary["findings"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "gvarp-real-runs")
    parser.add_argument("--jsirun", default=shutil.which("jsirun") or str(ROOT / "tracer/build/bin/jsirun"))
    parser.add_argument("--save-noise", type=Path, metavar="FILE", help="write four quiet runs' steps for accuracy.py")
    args = parser.parse_args()
    os.environ.update(MPI_SETTINGS)
    args.work.mkdir(parents=True, exist_ok=True)
    for case in args.cases:
        passed = 0
        for repeat in range(args.repeats):
            trace, truth = args.work / f"{case}{repeat}", args.work / f"{case}{repeat}.json"
            if not truth.exists():
                shutil.rmtree(trace, ignore_errors=True)
                truth.write_text(json.dumps(CASES[case][0](trace, args.jsirun)))
            passed += judge(case, trace, json.loads(truth.read_text()))
        what = f"give {CASES[case][1]} in the right place" if CASES[case][1] else "have no medium or high finding"
        print(f"{case}: {passed} of {args.repeats} {what}", flush=True)
    if args.save_noise:
        save_noise(sorted(args.work.glob("quiet?"))[:4], args.save_noise)


if __name__ == "__main__":
    main()
