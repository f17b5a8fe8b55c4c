"""Faults of the machine. Each is a context around the job's life, and yields a function that disturbs the job."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from .isolation import in_cgroup
from .job import Failed, Job

Truth = dict[str, Any]
Disturb = Callable[[float], None] | None  # takes seconds; None if the fault lasts for the whole run
Plant = Callable[[Job, Random, Truth], AbstractContextManager[Disturb]]

WINDOW_START = (0.15, 0.45)  # as shares of an undisturbed run, so that steps remain on either side
INTRUDER_NAMES = ["indexer", "backup", "monitor", "scanner"]
INTRUDER = """
import sys, time
seconds, duty, period_s = map(float, sys.argv[1:])
end = time.monotonic() + seconds
while (began := time.monotonic()) < end:
    used = time.process_time() + duty * period_s
    while time.process_time() < used and time.monotonic() < end:
        pass
    time.sleep(max(0, min(began + period_s, end) - time.monotonic()))
"""
DAEMON = """
import random, sys, time
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    time.sleep(min(random.uniform(0.05, 0.2), max(end - time.monotonic(), 0)))
    used = time.process_time() + 0.008
    while time.process_time() < used and time.monotonic() < end:
        pass
"""
COPIER = """
import sys, time
end, source, target = time.monotonic() + float(sys.argv[1]), bytearray(b"x") * 2**27, bytearray(2**27)
while time.monotonic() < end:
    target[:] = source
"""
GPU_USER = """
import time, torch
seconds = float(input())
matrix = torch.randn(6144, 6144, device="cuda", dtype=torch.bfloat16)
(matrix @ matrix)[0, 0].item()
print(start := time.time(), flush=True)
while time.time() < start + seconds:
    (matrix @ matrix)[0, 0].item()
print(time.time(), flush=True)
"""


@dataclass(frozen=True)
class Fault:
    name: str
    plant: Plant
    causes: tuple[str, ...] = ()  # the right answers
    environment: dict[str, str] = field(default_factory=dict)
    window: tuple[float, float] = (0.25, 0.4)  # its shortest and longest length, as shares of an undisturbed run
    size: float = 1  # makes the run shorter or longer than an undisturbed one
    spare_cores: int = 0  # for the fault itself, beside the job's


def pick_rank(job: Job, random: Random, truth: Truth) -> int:
    truth["ranks"] = [random.randrange(len(job.cores))]
    return truth["ranks"][0]


@contextmanager
def nothing(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    yield None


def intruder(duty: float) -> Plant:
    """A process that asks for a share of the core of a rank's last thread."""

    @contextmanager
    def plant(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
        core, period_s = job.cores[pick_rank(job, random, truth)][-1], random.choice([0.01, 0.03, 0.1])
        named = job.work / random.choice(INTRUDER_NAMES)
        named.symlink_to(Path(sys.executable).resolve())
        truth.update(intruder=named.name, note=f"asks for {duty:.0%} of core {core} in every {period_s} s")
        command = ["taskset", "-c", str(core), str(named), "-IS", "-c", INTRUDER]

        def disturb(seconds: float) -> None:
            subprocess.run([*command, str(seconds), str(duty), str(period_s)], check=True, capture_output=True)

        yield disturb

    return plant


@contextmanager
def freeze(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    rank = pick_rank(job, random, truth)

    def disturb(seconds: float) -> None:
        os.kill(job.pid(rank), signal.SIGSTOP)
        time.sleep(seconds)
        os.kill(job.pid(rank), signal.SIGCONT)

    yield disturb


@contextmanager
def same_core(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    moved, other = random.sample(range(len(job.cores)), 2)
    truth["ranks"] = sorted((moved, other))

    def bind(cores: list[int]) -> None:
        for thread in os.listdir(f"/proc/{job.pid(moved)}/task"):
            os.sched_setaffinity(int(thread), cores)

    def disturb(seconds: float) -> None:
        bind(job.cores[other])
        time.sleep(seconds)
        bind(job.cores[moved])

    yield disturb


@contextmanager
def too_many_threads(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    """Binds each rank to one core, as mpirun does unless it is told of the threads."""
    job.cores = [cores[:1] for cores in job.cores]
    truth["ranks"] = list(range(len(job.cores)))
    yield None


@contextmanager
def quota(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    cores = round(random.uniform(0.4, 0.75), 2) * job.program.threads
    truth["note"] = f"a quota of {cores} cores"
    with in_cgroup(job, pick_rank(job, random, truth)) as set_quota:

        def disturb(seconds: float) -> None:
            set_quota(cores)
            time.sleep(seconds)
            set_quota(None)

        yield disturb


@contextmanager
def slow_file(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    """Whoever opens a leased file waits until the lease is given up, as when a file server recalls a delegation."""
    held_s = round(random.uniform(0.2, 0.4), 2)
    truth.update(ranks=[0], note=f"opening {job.program.reopens} takes up to {held_s} s")

    def disturb(seconds: float) -> None:
        end_s = time.time() + seconds
        while (left_s := end_s - time.time()) > 0:
            # No lease is given while the program has the file open.
            with suppress(BlockingIOError, FileNotFoundError), open(job.work / str(job.program.reopens)) as file:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which, unlike SIGIO, is ignored
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                time.sleep(min(held_s, left_s))
            time.sleep(0.01)

    yield disturb


def on_each_core(cores: list[int], script: str, seconds: float) -> None:
    command = [sys.executable, "-IS", "-c", script, str(seconds)]
    for process in [subprocess.Popen(["taskset", "-c", str(core), *command]) for core in cores]:
        process.wait()


@contextmanager
def daemons(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    """On every core, a process wakes at random for 8 ms. The job waits for each of them."""
    truth["ranks"] = list(range(len(job.cores)))
    yield lambda seconds: on_each_core([cores[0] for cores in job.cores], DAEMON, seconds)


@contextmanager
def memory_traffic(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    """Neighbours copy memory on other cores than the job's. Which ranks feel it depends on the machine."""
    truth.update(ranks=list(range(len(job.cores))), any_of_ranks=True)
    yield lambda seconds: on_each_core(job.spare_cores, COPIER, seconds)


@contextmanager
def other_gpu_user(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    truth["ranks"] = list(range(len(job.cores)))
    command = ["taskset", "-c", str(job.cores[-1][-1]), sys.executable, "-c", GPU_USER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as user:
        times_unix_s: list[float] = []

        def disturb(seconds: float) -> None:
            times_unix_s.extend(map(float, user.communicate(f"{seconds}\n")[0].split()))
            if user.returncode:
                raise Failed("a second process cannot use the GPU")

        yield disturb
    truth["start_unix_s"], truth["end_unix_s"] = times_unix_s


MACHINE_FAULTS = (
    Fault("none", nothing),
    Fault("busy", intruder(1), ("cpu_contention",)),
    Fault("mild", intruder(0.15), ("cpu_contention",)),
    Fault("daemons", daemons, ("cpu_contention",)),
    Fault("worker_active", intruder(1), ("cpu_contention",), {"OMP_WAIT_POLICY": "active"}),
    Fault("worker_passive", intruder(1), ("cpu_contention",), {"OMP_WAIT_POLICY": "passive"}),
    Fault("stop", freeze, ("blocked",), window=(0.08, 0.2)),
    Fault("same_core", same_core, ("oversubscribed",)),
    Fault("too_many_threads", too_many_threads, ("oversubscribed",), size=0.55),
    Fault("quota", quota, ("cpu_quota",)),
    Fault("slow_file", slow_file, ("io",)),
    Fault("membw", memory_traffic, ("memory",), spare_cores=8),
    Fault("gpu", other_gpu_user, ("gpu_contention",), size=1.3),
)
