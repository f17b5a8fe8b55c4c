"""Takes the samples. Each round visits every task once, so that a task's samples see the machine's changing moods."""

import time
from dataclasses import dataclass, field

import numpy as np

from .backends import Call, Group, Unsupported
from .collectives import Buffers, true_bytes
from .devices import Cpu
from .job import Job
from .local import Workload, check, measure_rate
from .words import size_text

MIN_ROUNDS, MAX_ROUNDS = 5, 25
_TIMED_SHARE = 1 / 16  # of the duration, in one round; preparing and checking come on top
_MIN_LOCAL_S = 0.04  # many time slices, so that a rival for the core shows in every sample
_MAX_CALLS = 1000  # in a round: enough for a median, and their times stay a small message


@dataclass
class LocalTask:
    workload: Workload
    device: Cpu
    samples: list[float] = field(default_factory=list)

    def sample(self, job: Job, seconds: float) -> None:
        name, seconds = f"{self.workload.task} {self.workload.variant}", max(seconds, _MIN_LOCAL_S)
        # New arrays each round: where they lie in memory is part of the noise.
        work = job.each(name, self.workload.prepare)
        job.each(name, lambda: measure_rate(work, self.device, 0))
        rate = job.each(name, lambda: measure_rate(work, self.device, seconds), allow_s=seconds)
        job.each(name, lambda: check(work))
        self.samples.append(rate * self.workload.amount)


@dataclass
class CollectiveTask:
    task: str
    size: int
    grouping: str
    group: Group
    supported: bool = True
    calls: int = 0  # in a round
    times_us: list[np.ndarray] = field(default_factory=list)  # per round and call, the slowest member's

    def sample(self, job: Job, seconds: float) -> None:
        group = self.group
        size = true_bytes(self.task, self.size, group.size)
        name = f"{self.task} of {size_text(size)}" if size else self.task
        salt = len(self.times_us)
        buffers = job.each(name, lambda: Buffers(self.task, self.size, group.rank, group.size, group.memory, salt))
        call = group.call(self.task, buffers)
        try:
            self._time(job, name, call, buffers, 1)  # the first call pays for connections and fresh pages
        except Unsupported:
            self.supported = False
        self.supported = not job.world.maximum([not self.supported])[0]
        if not self.supported:
            return
        job.each(name, buffers.check)
        began_s = time.perf_counter()
        calls = self.calls or 1
        times_us = self._time(job, name, call, buffers, calls)
        each_s = job.world.maximum([(time.perf_counter() - began_s) / calls])[0]
        job.each(name, buffers.check)
        if self.calls:
            self.times_us.append(group.maximum(times_us))
        first, self.calls = not self.calls, int(np.clip(seconds / each_s, 1, _MAX_CALLS))
        if first:
            del buffers, call
            self.sample(job, seconds)

    def _time(self, job: Job, name: str, call: Call, buffers: Buffers, calls: int) -> list[float]:
        """A barrier starts each call, or the root of a broadcast would run ahead, and queue calls unseen."""
        times_us, wait, barrier = [], self.group.memory.wait, self.group.barrier
        for left in reversed(range(calls)):
            job.watchdog.step(name)
            if not left:
                buffers.clear()
            call.refill()
            barrier()
            began_ns = time.perf_counter_ns()
            call.run()
            wait()
            times_us.append((time.perf_counter_ns() - began_ns) / 1e3)
        return times_us


def run_rounds(job: Job, local: list[LocalTask], collective: list[CollectiveTask], duration_s: float) -> int:
    """Returns the number of rounds. Local and collective tasks get half the time each."""
    half_s = duration_s * _TIMED_SHARE / (bool(local) + bool(collective))
    began_s = time.monotonic()
    for rounds in range(1, MAX_ROUNDS + 1):
        for own in local:
            own.sample(job, half_s / len(local))
        for shared in collective:
            if shared.supported:
                shared.sample(job, half_s / len(collective))
        elapsed_s = job.world.maximum([time.monotonic() - began_s])[0]
        if rounds >= MIN_ROUNDS and elapsed_s * (rounds + 0.5) / rounds > duration_s:
            break
    return rounds
