"""How soon `gvarp watch` tells of a busy core and a hang in real jobs, what it costs, and whether it keeps up.

The watcher has a session of its own. Where Linux groups processes by session, it then gets a core although the job
spins on both, as on a host with one to spare. With --crowded it gets only what its lowest priority is worth.
Wants two quiet cores, Debian's openmpi-bin, lammps and lammps-examples, and PyTorch.
"""

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from applications import lammps
from overhead import find_jsirun
from real_runs.job import MPI_SETTINGS, tool

import gvarp
from gvarp.simulate import Scenario, Slowdown, simulate, steps_for_calls
from gvarp.trace.runs import list_files, read_members

CORES = sorted(os.sched_getaffinity(0))[:2]
SETTLE_S, BUSY_S, PAUSE_S, STILL_S = 8, 6, 7, 11
APART: dict[str, Any] = {"start_new_session": True}  # how each process gets a group of its own


@contextmanager
def started(*command: object, **options: Any) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), **APART, **options) as process:
        try:
            yield process
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, number)
                    process.wait(10)


class Watch:
    def __init__(self, stack: ExitStack, work: Path, *prefix: object) -> None:
        self._log, self._metrics = work / "events", work / "metrics"
        options = "-i", work / "trace", "--json", "--prometheus", self._metrics
        log = stack.enter_context(self._log.open("w"))
        self.process = stack.enter_context(
            started(*prefix, sys.executable, "-m", "gvarp", "watch", *options, stdout=log)
        )
        while not self._metrics.exists():
            self._wait()

    def wait_for_job(self) -> None:
        while not self.metric("job_running"):
            self._wait()

    def _wait(self) -> None:
        if self.process.poll() is not None:
            sys.exit("gvarp watch has ended before its time")
        time.sleep(0.1)

    def events(self, name: str) -> list[dict[str, Any]]:
        return [event for event in map(json.loads, self._log.read_text().splitlines()) if event["event"] == name]

    def metric(self, name: str) -> float:
        found = re.search(rf"(?m)^gvarp_{name}{{.*}} (\S+)", self._metrics.read_text())
        return float(found[1]) if found else 0

    def usage(self) -> tuple[float, float]:
        """CPU seconds, and resident MiB."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf(
            "SC_PAGESIZE"
        ) / 2**20


def start_job(stack: ExitStack, program: str, work: Path, thinned: bool) -> None:
    traced = [find_jsirun(), *["--thin-after", 0] * thinned, "-o", work / "trace", "--"]
    quiet = {"cwd": work, "stderr": subprocess.DEVNULL}
    environment = os.environ | MPI_SETTINGS | {"OMP_NUM_THREADS": "1", "OMPI_MCA_mpi_yield_when_idle": "0"}
    if program == "lammps":
        command, deck = lammps(work), work / "in.melt"
        deck.write_text(re.sub(r"(?m)^run.*", "run 100000000", deck.read_text()))
        ranks = [word for core in CORES for word in (":", "-n", 1, "taskset", "-c", core, *traced, *command)][1:]
        stack.enter_context(started(tool("mpirun"), "--bind-to", "none", *ranks, env=environment, **quiet))
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    environment |= {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    for rank, core in enumerate(CORES):
        command = [
            "taskset",
            "-c",
            core,
            *traced,
            sys.executable,
            Path(__file__).resolve().with_name("watched_training.py"),
        ]
        stack.enter_context(started(*command, env=environment | {"RANK": str(rank)}, **quiet))


def disturbed_run(program: str, work: Path, thinned: bool) -> tuple[list[float], list[float], bool]:
    """The delay of each alarm for the busy core and for the hang, and whether watcher and analysis agree at the end."""
    with ExitStack() as outer:
        watch = Watch(outer, work)
        with ExitStack() as job:
            start_job(job, program, work, thinned)
            watch.wait_for_job()
            time.sleep(SETTLE_S)
            with started("taskset", "-c", CORES[1], "sh", "-c", "while :; do :; done"):
                busy_s = time.time()
                time.sleep(BUSY_S)
            time.sleep(PAUSE_S)
            (work / "stop").touch()
            still_s = time.time()
            if program == "lammps":
                members = read_members(list_files(work / "trace"))[0]
                pid = next(member.properties.pid for member in members if member.properties.rank == 1)
                os.kill(pid, signal.SIGSTOP)
                job.callback(os.kill, pid, signal.SIGKILL)
            time.sleep(STILL_S)
        watch.process.wait(120)
    slowdowns = [event for event in watch.events("slowdown") if event["finding"]["cause"] == "cpu_contention"]
    if others := [event["finding"]["cause"] for event in watch.events("slowdown") if event not in slowdowns]:
        print(f"  other alarms: {', '.join(others)}")
    both = watch.events("ended")[0], gvarp.open_trace(work / "trace").analyze().summary
    ours, theirs = (
        sorted((f["cause"], f["ranks"]) for f in told["findings"] if f["confidence"] != "low") for told in both
    )
    return (
        [event["unix_s"] - busy_s for event in slowdowns if event["finding"]["ranks"] == [1]],
        [
            event["unix_s"] - still_s if event["ending"]["culprits"] == [1] else np.inf
            for event in watch.events("stalled")
        ],
        ours == theirs,
    )


def alarms(options: argparse.Namespace, scratch: Path) -> None:
    for program in options.programs:
        runs = []
        for number in range(options.runs):
            runs.append(disturbed_run(program, Path(tempfile.mkdtemp(dir=scratch)), options.thinned))
            print(f"  {program} {number}: busy core {np.round(runs[-1][0], 1)} s, still {np.round(runs[-1][1], 1)} s")
        for what, column, limit_s in (("a busy core", 0, 4), ("a standstill", 1, 10)):
            once = [run[column][0] for run in runs if len(run[column]) == 1]
            in_time = sum(0 < delay_s <= limit_s for delay_s in once)
            median_s = np.median(once or np.nan)
            counts = f"once in {len(once)} of {len(runs)}, within {limit_s} s in {in_time}"
            print(f"{program}: {what} {counts}, median {median_s:.1f} s")
        print(f"{program}: the findings at the end are the analysis's in {sum(run[2] for run in runs)} of {len(runs)}")


def quiet(options: argparse.Namespace, work: Path) -> None:
    with ExitStack() as stack:
        watch = Watch(stack, work)
        start_job(stack, options.programs[0], work, options.thinned)
        watch.wait_for_job()
        before_s, _ = watch.usage()
        time.sleep(60 * options.minutes)
        cpu_s, resident_mib = watch.usage()
        told = watch.events("slowdown") + watch.events("stalled") + watch.events("hang")
    share = (cpu_s - before_s) / (60 * options.minutes)
    print(f"{options.programs[0]} for {options.minutes:g} min: {len(told)} alerts")
    print(f"The watcher took {before_s:.1f} s to start, then {share:.1%} of a core and {resident_mib:.0f} MiB")
    for event in told:
        print(
            "  ",
            event["finding"]["cause"] + ": " + event["finding"]["evidence"] if "finding" in event else event["ending"],
        )


def replay(work: Path, scenario: Scenario, pieces: int, every_s: float) -> Iterator[Watch]:
    """Lets a simulated trace grow under a watcher on one core. Without a pace, each piece waits until it is read."""
    simulate(work / "whole", scenario)
    (work / "trace").mkdir()
    with ExitStack() as stack:
        watch, began_s = Watch(stack, work, "taskset", "-c", CORES[0]), time.monotonic()
        for piece in range(pieces):
            seen_s = watch.metric("last_seen_timestamp_seconds")
            for path in (work / "whole").iterdir():
                first, end = (path.stat().st_size * n // (pieces + 1) for n in (piece, piece + 1))
                with path.open("rb") as source, (work / "trace" / path.name).open("ab") as target:
                    target.write(os.pread(source.fileno(), end - first, first))
            time.sleep(max(began_s + (piece + 1) * every_s - time.monotonic(), 0))
            while not every_s and (
                watch.metric("last_seen_timestamp_seconds") == seen_s or watch.metric("watch_lag_seconds")
            ):
                time.sleep(0.5)
            yield watch


def scale(options: argparse.Namespace, work: Path) -> None:
    length_s, slow = options.seconds, [options.ranks // 2]
    steps = steps_for_calls(Scenario(options.ranks, "halo"), 1000 * length_s)
    slowdown = Slowdown("cpu_contention", slow, 0.6 * length_s, 0.8 * length_s)
    scenario = Scenario(options.ranks, "halo", steps, 0.85 * length_s / steps, 0, [slowdown], message_bytes=4096)
    cpu_s, lag_s = [], 0.0
    for watch in replay(work, scenario, length_s, 1):
        (used_s, resident_mib), lag_s = watch.usage(), max(lag_s, watch.metric("watch_lag_seconds"))
        cpu_s.append(used_s)
        found = [event["finding"]["ranks"] for event in watch.events("slowdown")]
    share = np.diff(cpu_s[len(cpu_s) // 2 :]).mean()
    print(f"{options.ranks:,} ranks at 1,000 calls a second for {length_s} s: at most {lag_s:.0f} s behind")
    print(f"{share:.0%} of a core in the second half, {resident_mib:,.0f} MiB; found ranks {found}, planted {slow}")


def day(options: argparse.Namespace, work: Path) -> None:
    scenario = Scenario(options.ranks, "collective", 25 * 60, 60.0)
    sizes = [f"{watch.usage()[1]:,.0f}" for watch in replay(work, scenario, 24, 0)]
    print(f"{options.ranks:,} ranks at a step a minute; MiB after each hour of a day: {', '.join(sizes)}")


def main() -> None:
    parts = {part.__name__: part for part in (alarms, quiet, scale, day)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--programs", nargs="+", choices=["lammps", "gloo"], default=["lammps", "gloo"])
    parser.add_argument("--runs", type=int, default=10, help="of each program, for alarms")
    parser.add_argument("--minutes", type=float, default=15, help="of the quiet run")
    parser.add_argument("--ranks", type=int, default=1024, help="for scale and day")
    parser.add_argument("--seconds", type=int, default=150, help="for scale")
    parser.add_argument("--thinned", action="store_true", help="thin the real jobs' traces from their start")
    parser.add_argument("--crowded", action="store_true", help="run the watcher in the job's session")
    options = parser.parse_args()
    if options.crowded:
        APART.update(start_new_session=False, preexec_fn=os.setpgrp)
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](options, Path(scratch))


if __name__ == "__main__":
    main()
