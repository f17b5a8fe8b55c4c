"""Books the slices of thinned ranks in the ledger, under the terms of book_calls.py.

Sums cannot tell waiting for a peer from the transfer, so both are `wait`, like any call whose peer is not known.
`thinned` is the part of `present` that comes from slices, `unsplit` that part of `wait`, and a term after `summed_` the
same of that term. `rested` is the time in which the GPU was traced only in windows.
detect/thinned.py goes on from there.
"""

import re

import numpy as np

from ...trace.columns import Columns
from ..base.tables import length, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import Job
from .book_calls import MAIN_THREAD
from .book_device import RUNTIME_CALLS
from .ledger import LONG_NS, Ledger

_MAIN_TERMS = {
    "present": "span_ns",
    "thinned": "span_ns",
    "wait": "comm_ns",
    "unsplit": "comm_ns",
    "device_wait": "device_wait_ns",
    "summed_device_wait": "device_wait_ns",
    "summed_queue_in_calls": "queue_in_calls_ns",
    "mpi_io": "io_ns",
    "setup": "setup_ns",
    "unrecorded": "lost_ns",
    "asleep_in_calls": "asleep_in_calls_ns",
}


def book_sums(ledger: Ledger, block: Block, job: Job) -> None:
    if length(block.slices):
        _book_slices(ledger, block.slices, job)
    if length(block.thread_samples):
        _book_side_threads(ledger, block.thread_samples, job)
    if length(block.passes) and job.nodes.calls_device.any():
        _book_runtime_calls(ledger, take(block.passes, block.passes["thread"] != DEVICE_THREAD), job)


def _book_side_threads(ledger: Ledger, threads: Columns, job: Job) -> None:
    threads = take(threads, threads["thread"] > MAIN_THREAD, ("rank", "time_ns", "span_ns", "cpu_ns"))
    thinned = [own for own in np.unique(threads["rank"]).tolist() if job.processes[own].properties.thinned_ns]
    rank, end_ns, span_ns, cpu_ns = take(threads, np.isin(threads["rank"], thinned)).values()
    ledger.book("side_cpu", rank, end_ns - span_ns, end_ns, cpu_ns)


def _book_runtime_calls(ledger: Ledger, passes: Columns, job: Job) -> None:
    """As book_device.py does. A lone call is booked where it lay, and several over their span."""
    end_ns, names = passes["time_ns"], [node.name for node in job.nodes.all]
    spans = passes["rank"], end_ns - np.where(passes["count"] > 1, passes["span_ns"], passes["last_ns"]), end_ns
    for term in ("gpu_memory_calls", "gpu_load_calls"):
        wanted = np.array([bool(re.match(RUNTIME_CALLS[term], name)) for name in names])[passes["node"]]
        ledger.book(term, *spans, passes["duration_ns"] * wanted)
        # Freeing is a call that waits for the device, but its time is the runtime's own.
        frees = wanted & job.nodes.calls_device[passes["node"]] & (passes["thread"] == MAIN_THREAD)
        ledger.book("summed_device_frees", *spans, passes["duration_ns"] * frees)
    is_sync = np.array(["Synchronize" in name for name in names]) & job.nodes.calls_device
    ledger.book("syncs", *spans, passes["count"] * is_sync[passes["node"]])


def _book_slices(ledger: Ledger, slices: Columns, job: Job) -> None:
    rank, end_ns, span_ns = slices["rank"], slices["time_ns"], slices["span_ns"]
    spans, main = (rank, end_ns - span_ns, end_ns), slices["thread"] == MAIN_THREAD
    for term, name in _MAIN_TERMS.items():
        ledger.book(term, *spans, slices[name] * main)
    ledger.book("side_transfer", *spans, slices["comm_ns"] * ~main)
    ledger.book("sent", *spans, slices["sent_bytes"])
    for own in np.unique(rank).tolist() if job.nodes.calls_device.any() else ():
        if rested_ns := (given := job.processes[own].properties).rested_ns:
            from_ns = np.clip(rested_ns + given.unix_offset_ns, end_ns - span_ns, end_ns)
            ledger.book("rested", rank, from_ns, end_ns, (end_ns - from_ns) * (main & (rank == own)))
    ledger.book("sampled", *spans, span_ns * (main & (slices["cpu"] >= 0)))
    for term in ("minor_faults", "major_faults"):
        ledger.book(term, *spans, slices[term])
    ledger.keep_largest("core", rank, end_ns, (slices["cpu"] + 1) * main)
    ledger.book_readings("reference", *spans, slices["reference_ps"] * main)
    ledger.book_readings("memory_latency", *spans, slices["memory_ps"])
    _book_absences(ledger, slices, job)
    for own in np.unique(rank[slices["counted_ns"] > 0]).tolist():
        rows = rank == own
        names = {f"value{index}": name for index, name in enumerate(job.processes[own].properties.counters)}
        for column, term in (names | {"counted_ns": "counted"}).items():
            ledger.book(term, rank[rows], spans[1][rows], end_ns[rows], slices[column][rows])


def _book_absences(ledger: Ledger, slices: Columns, job: Job) -> None:
    """A slice of more than LONG_NS is one gap or call, which the timed samples divide."""
    rank, end_ns, span_ns = slices["rank"], slices["time_ns"], slices["span_ns"]
    spans, main = (rank, end_ns - span_ns, end_ns), slices["thread"] == MAIN_THREAD
    timed = [own for own in np.unique(rank).tolist() if "threads" in job.processes[own].properties.evidence]
    is_long = main & (span_ns > LONG_NS) & np.isin(rank, timed)
    in_call = 2 * sum(slices[name] for name in ("comm_ns", "device_wait_ns", "io_ns", "setup_ns")) > span_ns
    ledger.book("long_calls", *spans, span_ns * (is_long & in_call))
    ledger.book("long_gaps", *spans, span_ns * (is_long & ~in_call))
    ledger.book("queue", *spans, (slices["queue_ns"] + slices["queue_in_calls_ns"]) * ~is_long)
    ledger.book("stolen", *spans, slices["stolen_ns"] * ~is_long)
    ledger.book("held", *spans, (slices["queue_ns"] + slices["stolen_ns"]) * ~is_long)
    for term in ("asleep", "summed_asleep"):
        ledger.book(term, *spans, slices["asleep_ns"] * (main & ~is_long))
