"""Books the slices of thinned ranks in the ledger, under the terms of book_calls.py.

Sums cannot tell waiting for a peer from the transfer, so both are `wait`, like any call whose peer is not known.
`thinned` is the part of `present` that comes from slices, and `unsplit` that part of `wait`.
"""

import numpy as np

from ...trace.columns import Columns
from ..base.tables import length
from ..read.job import Job
from .book_calls import MAIN_THREAD, book_reference
from .ledger import LONG_NS, Ledger

_MAIN_TERMS = {
    "present": "span_ns",
    "thinned": "span_ns",
    "wait": "comm_ns",
    "unsplit": "comm_ns",
    "device_wait": "device_wait_ns",
    "mpi_io": "io_ns",
    "setup": "setup_ns",
    "unrecorded": "lost_ns",
    "asleep_in_calls": "asleep_in_calls_ns",
}


def book_slices(ledger: Ledger, slices: Columns, job: Job) -> None:
    if not length(slices):
        return
    rank, end_ns, span_ns = slices["rank"], slices["time_ns"], slices["span_ns"]
    spans, main = (rank, end_ns - span_ns, end_ns), slices["thread"] == MAIN_THREAD
    for term, name in _MAIN_TERMS.items():
        ledger.book(term, *spans, slices[name] * main)
    ledger.book("side_transfer", *spans, slices["comm_ns"] * ~main)
    ledger.book("sampled", *spans, span_ns * (main & (slices["cpu"] >= 0)))
    for term in ("minor_faults", "major_faults"):
        ledger.book(term, *spans, slices[term])
    ledger.keep_largest("core", rank, end_ns, (slices["cpu"] + 1) * main)
    book_reference(ledger, *spans, slices["reference_ps"] * main)
    _book_absences(ledger, slices, job)
    for own in np.unique(rank[slices["counted_ns"] > 0]).tolist():
        rows = rank == own
        names = {f"value{index}": name for index, name in enumerate(job.processes[own].properties.counters)}
        for column, term in (names | {"counted_ns": "counted"}).items():
            ledger.book(term, *(edge[rows] for edge in spans), slices[column][rows])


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
    ledger.book("asleep", *spans, slices["asleep_ns"] * (main & ~is_long))
