"""What the scheduler, the counters and the GPU would have shown of a rank's timeline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..trace.columns import Columns
from .disturbance import Disturbance
from .scenario import Floats

COUNTERS = ["PAPI_TOT_INS", "PAPI_TOT_CYC", "PAPI_L3_TCM"]
CYCLES_PER_NS = 2.5
INSTRUCTIONS_PER_NS = 4.0
MISSES_PER_INSTRUCTION = 0.001
COUNTER_NOISE = 0.002
MISS_NS = 80.0
FAULT_NS = 2000.0
FAULT_SHARE = 0.3  # of the time that memory trouble costs; cache misses take the rest
SAMPLE_NS = 4e6
BACKGROUND_QUEUE_SHARE = 0.001  # even an idle machine's daemons preempt now and then
MIN_SLEEP_NS = 50e3  # the kernel's timer slack
FILE_SLEEP_SHARE = 0.8
TICK_NS = 100e6  # between two timed samples
REFERENCE_PS, REFERENCE_NOISE = 1e6, 0.02
CORE_MHZ, MEMORY_MHZ = 1980, 2619
THERMAL_THROTTLE = 0x20  # NVML's software thermal slowdown


class Host(NamedTuple):
    """A stretch of one rank's timeline."""

    rank: int
    boundaries: Floats  # the previous call's return, then entry and return of each call
    work_ns: Floats  # the rest is by call
    cold: Floats
    writes: NDArray[np.bool_]
    disturbances: Sequence[Disturbance]  # those that hit this rank

    def held_ns(self, begin_ns: Floats, end_ns: Floats, *causes: str) -> Floats:
        held = (d.held_ns(begin_ns, end_ns, self.rank) for d in self.disturbances if d.cause in causes)
        return sum(held, np.zeros(len(begin_ns)))

    def held_in_gaps_ns(self, *causes: str) -> Floats:
        return self.held_ns(self.boundaries[:-1:2], self.boundaries[1::2], *causes)

    def memory_stall_ns(self) -> Floats:
        gaps_ns = self.boundaries[1::2] - self.boundaries[:-1:2]
        return self.held_in_gaps_ns("memory") + gaps_ns * (1 - 1 / self.cold)


def scheduler_samples(host: Host, clock_ns: NDArray[np.int64], cpu: int, random: np.random.Generator) -> Columns:
    """A sample at the first boundary after each tick, and at the last. `clock_ns` are the boundaries in the file."""
    ticks = (host.boundaries * (1 / SAMPLE_NS)).astype(np.int64)
    due = ticks[1:] != ticks[:-1]
    due[-1] = True
    boundary = np.flatnonzero(due)
    edges = np.concatenate(([0], boundary + 1))

    def per_sample(in_gaps: Floats | NDArray[np.bool_], in_calls: Floats | NDArray[np.bool_] | int = 0) -> Floats:
        amounts = np.empty(len(due))
        amounts[::2], amounts[1::2] = in_gaps, in_calls
        return np.add.reduceat(amounts, edges[:-1])

    span_ns, times = np.diff(clock_ns[edges]), host.boundaries[edges]
    queue_ns = host.held_ns(times[:-1], times[1:], "cpu_contention")
    queue_ns = np.minimum(queue_ns + span_ns * random.exponential(BACKGROUND_QUEUE_SHARE, len(span_ns)), span_ns)
    blocked_ns = host.held_in_gaps_ns("blocked")
    writing_ns = FILE_SLEEP_SHARE * host.writes * (host.boundaries[2::2] - host.boundaries[1::2])
    return {
        "boundary": boundary,
        "span_ns": span_ns,
        "cpu_ns": np.maximum(span_ns - queue_ns - per_sample(blocked_ns, writing_ns), 0),
        "queue_ns": queue_ns,
        "sleeps": per_sample(blocked_ns >= MIN_SLEEP_NS, host.writes),
        "minor_faults": per_sample(host.memory_stall_ns()) * (FAULT_SHARE / FAULT_NS),
        "cpu": np.array(cpu),
        "reference_ps": REFERENCE_PS
        / _speed(host, times[1:], "cpu_slow")
        * random.lognormal(0, REFERENCE_NOISE, len(span_ns)),
    }


def _speed(host: Host, time_ns: Floats, cause: str) -> Floats:
    instant_ns = 1000
    return np.maximum(1 - host.held_ns(time_ns - instant_ns, time_ns, cause) / instant_ns, 0.01)


def crowded_times(host: Host) -> Columns:
    """The ticks at which another process had taken the core since the last one; `time_ns` is since the job's start."""
    first, stop = np.ceil(host.boundaries[[0, -1]] / TICK_NS)
    windows = [(d.start_ns, d.end_ns) for d in host.disturbances if d.cause == "cpu_contention"]
    ticks = [np.arange(max(first, begin // TICK_NS), min(stop, end / TICK_NS + 1)) for begin, end in windows]
    time_ns = np.unique(np.concatenate([[], *ticks])) * TICK_NS
    taken_ns = host.held_ns(time_ns - TICK_NS, time_ns, "cpu_contention")
    return {"time_ns": time_ns[taken_ns > 0], "cpu_ns": taken_ns[taken_ns > 0]}


def counters(host: Host, counted: NDArray[np.bool_], random: np.random.Generator) -> Columns:
    """Counters stand still while the thread is off its core, and a slower clock makes no more cycles."""
    call = np.flatnonzero(counted)
    gaps_ns = host.boundaries[1::2] - host.boundaries[:-1:2]
    cycling_ns = np.maximum(gaps_ns - host.held_in_gaps_ns("cpu_contention", "blocked", "cpu_slow"), 0)
    jitter = 1 + COUNTER_NOISE * random.standard_normal((2, len(call)))
    instructions = host.work_ns[call] * INSTRUCTIONS_PER_NS
    misses = instructions * MISSES_PER_INSTRUCTION + host.memory_stall_ns()[call] * ((1 - FAULT_SHARE) / MISS_NS)
    return {
        "call": call,
        "value0": instructions * jitter[0],
        "value1": cycling_ns[call] * CYCLES_PER_NS,
        "value2": misses * jitter[1],
    }


def device_samples(host: Host) -> Columns:
    """The GPU's clocks at each tick; `time_ns` is since the job's start."""
    first, stop = np.ceil(host.boundaries[[0, -1]] / TICK_NS)
    time_ns = np.arange(first, stop) * TICK_NS
    core_mhz = np.rint(CORE_MHZ * _speed(host, time_ns, "gpu_slow"))
    return {
        "time_ns": time_ns,
        "core_mhz": core_mhz,
        "memory_mhz": np.array(MEMORY_MHZ),
        "throttle_reasons": (core_mhz < CORE_MHZ) * THERMAL_THROTTLE,
    }
