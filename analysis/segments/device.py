"""The segments on a GPU: kernels and copies, and how late each of them started."""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind
from ..base.tables import changes, length, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE, Job
from .category import Category, Segments

# An idle GPU starts an operation 3 to 10 us after its launch. Interference delays it by 100 us or more.
_LAUNCH_LATENCY_NS = 20_000


def device_segments(block: Block, job: Job) -> Segments:
    """Kernels and copies. Adds the device table's workload columns, delay_ns and concurrent."""
    device = take(block.device, block.device["grouped"] == 0)
    device = take(device, np.lexsort([device[name] for name in ("start_ns", "device", "rank")]))
    kind = job.nodes.kind[device["node"]]
    device["end_ns"] = device["start_ns"] + device["duration_ns"]
    device["thread"], device["previous"] = np.full(len(kind), DEVICE_THREAD), np.full(len(kind), NO_NODE)

    # Ready means launched, with the process's own earlier work on that device done.
    is_copy, returned = kind == Kind.COPY, device["launch_exit_ns"] >= 0
    since_launch_ns = np.where(returned, device["launch_exit_ns"], device["launch_enter_ns"] * is_copy)
    ready_for_ns = np.minimum(since_launch_ns * (device["launch_node"] != NO_NODE), _idle_before(device))
    device["delay_ns"] = np.maximum(ready_for_ns - _LAUNCH_LATENCY_NS, 0)

    result = {}
    for category, rows in ((Category.ACCL_CALC, ~is_copy), (Category.ACCL_MEMCPY, is_copy)):
        table = take(device, rows)
        # The program's own streams slow each other down; that is its workload, not interference.
        overlaps = _idle_before(table) < 0
        table["concurrent"] = overlaps | (np.roll(overlaps, -1) & (np.roll(table["start_ns"], -1) < table["end_ns"]))
        result[category] = take(table, kind[rows] != Kind.COMM_KERNEL)
    return result


def _idle_before(device: Columns) -> Ints:
    """From the end of all earlier rows of the same rank and device to each row's start; 0 for the first."""
    idle_ns = np.zeros(length(device), np.int64)
    firsts = np.flatnonzero(changes(device["rank"], device["device"]))
    for first, end in zip(firsts, [*firsts[1:], len(idle_ns)], strict=False):
        busy_until_ns = np.maximum.accumulate(device["end_ns"][first : end - 1])
        idle_ns[first + 1 : end] = device["start_ns"][first + 1 : end] - busy_until_ns
    return idle_ns
