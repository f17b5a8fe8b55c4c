"""The faults. Each is a context around the job's life, and yields a function that disturbs the job for a time."""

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

from .isolation import in_cgroup, ip, on_two_hosts
from .job import Failed, Job

Truth = dict[str, Any]
Disturb = Callable[[float], None] | None  # takes seconds; None if the fault lasts for the whole run
Plant = Callable[[Job, Random, Truth], AbstractContextManager[Disturb]]

LAUNCH_BYTES = 100_000  # more than mpirun sends to start a rank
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


@dataclass(frozen=True)
class Fault:
    name: str
    plant: Plant
    causes: tuple[str, ...] = ()  # the right answers
    environment: dict[str, str] = field(default_factory=dict)
    window: tuple[float, float] = (0.25, 0.4)  # its shortest and longest length, as shares of an undisturbed run
    size: float = 1  # shortens a run that is slow throughout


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


@contextmanager
def slow_link(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
    """Limits what rank 0 sends to a share of its mean rate so far. A finding may name either end, or both."""
    share = random.uniform(0.5, 0.9)
    truth.update(ranks=[0, 1], any_of_ranks=True)
    with on_two_hosts(job) as near:

        def disturb(seconds: float) -> None:
            devices = Path(f"/proc/{job.pid(0)}/net/dev").read_text()
            sent_bytes = int(devices.partition("wire:")[2].split()[8])
            if sent_bytes < LAUNCH_BYTES:
                raise Failed("the ranks' messages do not pass the link")
            rate = f"{share * sent_bytes * 8 / (time.time() - job.step_ends_unix_s[0]):.0f}bit"
            truth["note"] = f"limited to {rate}/s"
            qdisc = ["netns", "exec", near, "tc", "qdisc"]
            ip(*qdisc, "add", "dev", "wire", "root", "tbf", "rate", rate, "burst", "8kb", "limit", "16mb")
            time.sleep(seconds)
            # Removing the queue would drop its packets, and TCP would then pause.
            ip(*qdisc, "change", "dev", "wire", "root", "tbf", "rate", "100gbit", "burst", "16mb", "limit", "16mb")

        yield disturb


def slab(rebalanced: bool) -> Plant:
    """The two runs of a pair have one seed, and so the same box."""

    @contextmanager
    def plant(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
        job.command += f" -var fill {random.uniform(0.58, 0.8):.2f} -var rebalance {rebalanced:d}"
        yield None

    return plant


FAULTS = {
    fault.name: fault
    for fault in (
        Fault("none", nothing),
        Fault("busy", intruder(1), ("cpu_contention",)),
        Fault("mild", intruder(0.15), ("cpu_contention",)),
        Fault("worker_active", intruder(1), ("cpu_contention",), {"OMP_WAIT_POLICY": "active"}),
        Fault("worker_passive", intruder(1), ("cpu_contention",), {"OMP_WAIT_POLICY": "passive"}),
        Fault("stop", freeze, ("blocked",), window=(0.08, 0.2)),
        Fault("same_core", same_core, ("oversubscribed",)),
        Fault("too_many_threads", too_many_threads, ("oversubscribed",), size=0.55),
        Fault("quota", quota, ("cpu_quota",)),
        Fault("slow_file", slow_file, ("io",)),
        Fault("slow_link", slow_link, ("network",)),
        Fault("uneven", slab(rebalanced=False)),
        Fault("rebalanced", slab(rebalanced=True)),
    )
}
