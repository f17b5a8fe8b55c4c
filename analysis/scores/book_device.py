"""Books a rank's GPU in the ledger, and finds when that GPU set the rank's pace.

A GPU works through its queue while the host goes on. A busy stretch of it is on the critical path up to the last moment
at which the host waited for it. All else is the host's time, whether or not some kernel ran meanwhile.
"""

import re

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind, StreamState
from ..base.spans import Spans, joined, overlap_ns, union, without
from ..base.tables import changes, combine, concat, length, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import Job
from ..segments.category import Category
from ..segments.off_core import LAUNCH_NS
from ..segments.sweep import Tile
from .book_calls import MAIN_THREAD
from .ledger import Ledger

# NVML's reasons for a lower clock, without "idle" and the settings that hold for the whole run.
THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
# The GPU runtime's calls that take the host's time by themselves, by the term that they are booked to.
RUNTIME_CALLS = {
    "gpu_memory_calls": r"(cu|hip)\w*(Alloc|Malloc|Free|Mem(Create|Release|Map|Unmap|SetAccess)|Host(Unr|R)egister)",
    "gpu_load_calls": r"(cu|hip)\w*((Module|Library)Load|Link|GraphInstantiate)",
    "gpu_copy_calls": r"(cu|hip)Memcpy",
}
_TIMES = ("rank", "start_ns", "end_ns")


def book_device(ledger: Ledger, tile: Tile, job: Job) -> dict[int, Spans]:
    """Returns by rank the times that it books as `on_device`. Within them lie `path_kernels`, `path_copies`,
    `unstarted` (waits for a graph to start) and the main thread's `device_calls_covered`.
    Outside them lie the runtime's own calls. `syncs` counts the host's waits."""
    block, segments = tile.block, tile.segments
    if not length(block.device) and not job.nodes.calls_device.any():
        return {}
    _book_gpus(ledger, block, _book_operations(ledger, tile), job)
    calls = take(block.calls, slice(None), ("rank", "thread", "node"))
    calls |= {"start_ns": block.calls["enter_ns"], "end_ns": block.calls["exit_ns"]}
    of_runtime = np.array([node.name.startswith(("cu", "hip")) for node in job.nodes.all]) | job.nodes.calls_device
    on_stream = calls["thread"] == DEVICE_THREAD
    work = [take(segments[category], slice(None), _TIMES) for category in (Category.ACCL_CALC, Category.ACCL_MEMCPY)]
    ready = [
        table | {"start_ns": table["start_ns"] - segments[category]["delay_ns"] - segments[category]["stream_wait_ns"]}
        for table, category in zip(work, (Category.ACCL_CALC, Category.ACCL_MEMCPY), strict=True)
    ]
    busy = concat([*ready, take(calls, on_stream, _TIMES)])
    calls = take(calls, of_runtime[calls["node"]] & ~on_stream)
    blocking = calls["end_ns"] - calls["start_ns"] > LAUNCH_NS
    gaps = tile.absences
    asleep = (2 * gaps["asleep_ns"] > gaps["end_ns"] - gaps["start_ns"]) & (gaps["thread"] == MAIN_THREAD)
    waits = concat([take(calls, blocking, _TIMES), take(gaps, asleep & ~gaps["idle"], _TIMES)])

    is_sync = np.array(["Synchronize" in node.name and node.kind == Kind.WAIT for node in job.nodes.all])[calls["node"]]
    syncs = take(calls, is_sync & blocking & (calls["thread"] == MAIN_THREAD), _TIMES)

    on_device, covered_ns = {}, np.zeros(length(calls), np.int64)
    for rank in np.unique(busy["rank"]).tolist():
        # A queued operation starts within half a launch's time of the one before.
        start_ns, end_ns = _of(busy, rank)
        spans = working = union(start_ns, end_ns + LAUNCH_NS // 2) - (0, LAUNCH_NS // 2)
        if job.nodes.calls_device.any():  # else the host's calls were not recorded, and it waits for everything
            spans = _waited_for(joined(working, _until_done(working, *_of(syncs, rank))), union(*_of(waits, rank)))
        else:
            ledger.facts["hostless", rank] = True
        on_device[rank], unstarted = spans, without(spans, working)
        # The GPU idled before an operation that had been launched. A graph was then free to start, and any other
        # operation has its delay already, or waited for something that was not recorded.
        own = take(block.device, (block.device["rank"] == rank) & (block.device["stream_state"] == StreamState.GRAPH))
        is_graph = np.isin(unstarted[:, 1], own["start_ns"])
        for term, rows in (
            ("unstarted", unstarted[is_graph]),
            ("side_wait", unstarted[~is_graph]),
            ("on_device", spans),
        ):
            ledger.book(term, np.full(len(rows), rank), *rows.T)
        for term, table in zip(("path_kernels", "path_copies"), work, strict=True):
            start_ns, end_ns = union(*_of(table, rank)).T
            ledger.book(term, np.full(len(end_ns), rank), start_ns, end_ns, overlap_ns(spans, start_ns, end_ns))
        covered_ns[calls["rank"] == rank] = overlap_ns(spans, *_of(calls, rank))

    times = calls["rank"], calls["start_ns"], calls["end_ns"]
    ledger.book("device_calls_covered", *times, covered_ns * (calls["thread"] == MAIN_THREAD))
    exposed_ns = calls["end_ns"] - calls["start_ns"] - covered_ns
    for term, pattern in RUNTIME_CALLS.items():
        wanted = np.array([bool(re.match(pattern, node.name)) for node in job.nodes.all])[calls["node"]]
        ledger.book(term, *times, exposed_ns * (wanted & blocking if term == "gpu_copy_calls" else wanted))
    ledger.book("syncs", times[0], times[2], times[2], is_sync)
    return on_device


def _of(table: Columns, rank: int) -> tuple[Ints, Ints]:
    return table["start_ns"][table["rank"] == rank], table["end_ns"][table["rank"] == rank]


def _until_done(working: Spans, start_ns: Ints, end_ns: Ints) -> Spans:
    """The part of each wait up to the end of the GPU's work, which may have had to wait for its turn."""
    return union(start_ns, np.append(0, working[:, 1])[np.searchsorted(working[:, 1], end_ns, "right")])


def _waited_for(stretches: Spans, waits: Spans) -> Spans:
    last_end_ns = np.append(0, waits[:, 1])[np.searchsorted(waits[:, 0], stretches[:, 1])]
    return union(stretches[:, 0], np.minimum(stretches[:, 1], last_end_ns))


def _book_operations(ledger: Ledger, tile: Tile) -> set[tuple[int, int]]:
    """`device_busy` and each category's delay. Returns the ranks and the GPUs on which they ran kernels."""
    used = set()
    for category in (Category.ACCL_CALC, Category.ACCL_MEMCPY):
        table = tile.segments[category]
        if length(table):
            rank, start_ns = table["rank"], table["start_ns"]
            ledger.book("device_busy", rank, start_ns, table["end_ns"])
            ledger.book(f"{category.label}_delay", rank, start_ns - table["delay_ns"], start_ns)
            ledger.book("side_wait", rank, start_ns - table["stream_wait_ns"], start_ns)
            first = changes(rank, table["device"]) & (category == Category.ACCL_CALC)
            used |= set(zip(rank[first].tolist(), table["device"][first].tolist(), strict=True))
    return used


def _book_gpus(ledger: Ledger, block: Block, used: set[tuple[int, int]], job: Job) -> None:
    """Which GPUs each rank used, their clock, and the reasons for a low one."""
    for rank, device in used:
        devices = job.processes[rank].devices
        if device in devices:
            ledger.facts["used", rank, devices[device].uuid] = devices[device]
            ledger.facts |= {("listed", job.hosts[rank], gpu.uuid): gpu for gpu in devices.values()}
    samples = block.device_samples
    if not length(samples):
        return
    # A thinned rank has no operations here. Its source samples only the GPUs that it uses.
    pairs = set(zip(samples["rank"].tolist(), samples["device"].tolist(), strict=True))
    used = used | {pair for pair in pairs if job.processes[pair[0]].properties.thinned_ns}
    samples = take(samples, np.isin(combine(samples["rank"], samples["device"]), [combine(*pair) for pair in used]))
    amounts: Columns = {"clock_samples": samples["core_mhz"] > 0, "core_mhz": samples["core_mhz"]}
    for bit, word in THROTTLES.items():
        amounts[word] = amounts.get(word, False) | (samples["throttle_reasons"] & bit > 0)
    for term, values in amounts.items():
        ledger.book(term, samples["rank"], samples["time_ns"], samples["time_ns"], values)
