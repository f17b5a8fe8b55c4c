"""The segments on a GPU: kernels and copies, and how late each of them started."""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.files import Process
from ...trace.format import Kind, StreamState
from ..base.tables import changes, length, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.comm_kernels import lacks_device_records
from ..read.job import NO_NODE, Job
from .category import Category, Segments

# An idle GPU starts an operation 3 to 10 us after its launch. Interference delays it by 100 us or more.
_LAUNCH_LATENCY_NS = 20_000


def device_segments(block: Block, job: Job) -> Segments:
    """Kernels and copies. Adds the device table's workload columns, concurrent, delay_ns and stream_wait_ns.

    The last two divide the time for which an operation was launched while its process left the GPU idle. It is delay
    if the stream is known to have been free, and a stream's wait if it is known to have waited; else it is neither.
    """
    device = take(block.device, block.device["grouped"] == 0)
    device = take(device, np.lexsort([device[name] for name in ("start_ns", "device", "rank")]))
    kind = job.nodes.kind[device["node"]]
    device["end_ns"] = device["start_ns"] + device["duration_ns"]
    device["thread"], device["previous"] = np.full(len(kind), DEVICE_THREAD), np.full(len(kind), NO_NODE)

    # Ready means launched, with the process's own earlier work on that device done.
    is_copy, returned = kind == Kind.COPY, device["launch_exit_ns"] >= 0
    since_launch_ns = np.where(returned, device["launch_exit_ns"], device["launch_enter_ns"] * is_copy)
    ready_for_ns = np.minimum(since_launch_ns * (device["launch_node"] != NO_NODE), _idle_before(device))
    gap_ns, state = np.maximum(ready_for_ns - _LAUNCH_LATENCY_NS, 0), _stream_states(device, job)
    # A graph takes its own time to start, but not to go on from one node to the next.
    in_graph = (state == StreamState.GRAPH) & ~changes(device["rank"], device["device"], device["correlation"])
    device["delay_ns"] = gap_ns * ((state == StreamState.FREE) | in_graph)
    device["stream_wait_ns"] = gap_ns * (state == StreamState.WAITED)

    result = {}
    for category, rows in ((Category.ACCL_CALC, ~is_copy), (Category.ACCL_MEMCPY, is_copy)):
        table = take(device, rows)
        # The program's own streams slow each other down; that is its workload, not interference.
        overlaps = _idle_before(table) < 0
        table["concurrent"] = overlaps | (np.roll(overlaps, -1) & (np.roll(table["start_ns"], -1) < table["end_ns"]))
        result[category] = take(table, kind[rows] != Kind.COMM_KERNEL)
    return result


def _stream_states(device: Columns, job: Job) -> Ints:
    state = device["stream_state"].copy()
    for rank in np.unique(device["rank"]).tolist():
        process, rows = job.processes[rank], device["rank"] == rank
        if lacks_device_records(process):
            state[rows] = StreamState.UNKNOWN  # a gap may be where a record is missing
        elif process.version == 1 and _uses_one_gpu(process, device["device"][rows], job):
            graphs = np.array(["GraphLaunch" in node.name for node in job.nodes.all])
            state[rows] = np.where(graphs[device["launch_node"][rows]], StreamState.GRAPH, StreamState.FREE)
    return state


def _uses_one_gpu(process: Process, devices: Ints, job: Job) -> bool:
    """Format 1 has no stream states. But where a whole job runs on one GPU, no stream waits for another GPU."""
    # HIP defines every GPU at its start, so the first one need not be the one in use.
    first_is_used = job.size == 1 or not any(node.name.startswith("hip") for node in process.nodes.values())
    return job.on_one_gpu and first_is_used and process.properties.rank_source != "import" and np.ptp(devices) == 0


def _idle_before(device: Columns) -> Ints:
    """From the end of all earlier rows of the same rank and device to each row's start; 0 for the first."""
    idle_ns = np.zeros(length(device), np.int64)
    firsts = np.flatnonzero(changes(device["rank"], device["device"]))
    for first, end in zip(firsts, [*firsts[1:], len(idle_ns)], strict=False):
        busy_until_ns = np.maximum.accumulate(device["end_ns"][first : end - 1])
        idle_ns[first + 1 : end] = device["start_ns"][first + 1 : end] - busy_until_ns
    return idle_ns
