"""Books a block's calls, absences and device operations in the ledger. All terms are in ns.

A rank's first thread is its main one, and its time is divided among:
    present         from its first call to its last; what the other terms leave of it is computation
    wait            for another rank
    transfer, mpi_io, device_wait, setup, polling (for nothing that is known)
    handed_over     gaps in which other threads worked, or an untraced library communicated
    unrecorded      calls that were lost, or whose chunk is damaged
Its other threads and its communication kernels have `side_wait`, `side_transfer` and `side_asleep`.
`wait_in_collectives` is a part of both waits.
"""

import numpy as np

from ...native import call, lib, new_table
from ...trace.columns import Columns
from ...trace.format import Kind
from ..base.tables import changes, length, take, where
from ..read.blocks import Block
from ..read.job import Job
from ..segments.category import Category, Segments
from ..segments.off_core import LAUNCH_NS
from .ledger import LONG_NS, Ledger

MAIN_THREAD = 0
_LARGE = 4096  # bytes. MPI libraries send smaller messages at once, without the help of a later call.
_CLOCK_STEP_NS = 1_000_000  # the correction of a host's clock changes by less from tile to tile
REFERENCE_SCALE: int = lib.GV_READING_SCALE


def book_calls(ledger: Ledger, block: Block, segments: Segments, job: Job) -> None:
    calls, calc, comm = block.calls, segments[Category.CALC], segments[Category.COMM]
    if not length(calls):
        return
    main = take(block.threads, block.threads["thread"] == MAIN_THREAD)
    first, last = main["first"], main["end"] - 1
    ledger.book(
        "present", calls["rank"][first], (calls["enter_ns"][first] - calls["gap_ns"][first]), calls["exit_ns"][last]
    )
    if block.trusted_until_ns:
        _book_damage(ledger, block)
    ledger.read_until_ns[calls["rank"][last] - ledger.ranks.start] = calls["exit_ns"][last]
    if calc["idle"].any():
        idle = take(calc, calc["idle"] & (calc["thread"] == MAIN_THREAD), ("rank", "start_ns", "end_ns"))
        ledger.book("handed_over", *idle.values())
    kinds = job.nodes.kind
    call(lib.gv_book_calls, *ledger.opened("call_terms"), comm, kinds, job.nodes.calls_device)
    for term, kind, own_ns in (("device_wait", Kind.LAUNCH, LAUNCH_NS), ("unrecorded", Kind.LOST, 0)):
        if kind in job.nodes.kinds:
            rows = take(
                calls,
                (kinds == kind)[calls["node"]] & (calls["thread"] == MAIN_THREAD),
                ("rank", "enter_ns", "exit_ns"),
            )
            ledger.book(term, rows["rank"], np.minimum(rows["enter_ns"] + own_ns, rows["exit_ns"]), rows["exit_ns"])


def _book_damage(ledger: Ledger, block: Block) -> None:
    """A gap begins where the previous call returned, unless a chunk between them was left out."""
    calls = block.calls
    wanted = (calls["thread"] == MAIN_THREAD) & np.isin(calls["rank"], list(block.trusted_until_ns))
    rank, enter_ns, gap_ns, exit_ns = (calls[name][wanted] for name in ("rank", "enter_ns", "gap_ns", "exit_ns"))
    if not len(rank):
        return
    is_first = changes(rank)
    from_ns = np.where(is_first, ledger.read_until_ns[rank - ledger.ranks.start], np.roll(exit_ns, 1))
    to_ns = enter_ns - gap_ns
    hole = from_ns < to_ns - _CLOCK_STEP_NS
    ledger.book("unrecorded", rank[hole], from_ns[hole], to_ns[hole])
    ledger.book("present", rank[hole & is_first], from_ns[hole & is_first], to_ns[hole & is_first])


def book_messages(ledger: Ledger, block: Block, transfers: Columns, comm: Columns) -> None:
    """The bytes `sent`, and how long each rank kept a peer waiting by staying outside MPI with a request open.

    That is the term `unattended` within a group, and the table of that name between groups.
    """
    if not length(transfers):
        return
    call(lib.gv_book_sent, ledger.grid("sent"), ledger.slots.native, transfers, ledger.ranks.start)
    waits = new_table("bookings", length(comm))
    waits = take(waits, slice(call(lib.gv_list_unattended, comm, comm["waited_ns"], _LARGE, waits)))
    within = (waits["rank"] >= block.ranks.start) & (waits["rank"] < block.ranks.stop)
    ledger.book("unattended", *where(waits, within).values())
    beyond = take(waits, ~within)
    ledger.tally("unattended", {"rank": beyond["rank"]}, {"time_ns": beyond["amount"]}, beyond["end_ns"])


def book_overtaken(ledger: Ledger, block: Block, transfers: Columns, peers: Columns) -> None:
    """The count of `overtaken` messages, which lay in the queue while later ones were received, and the `matching` time
    of their receives."""
    rows, of_call = np.empty(length(transfers), np.int64), np.zeros(length(block.calls), bool)
    if count := call(lib.gv_list_overtaken, transfers, peers, rows, of_call):
        ledger.book("matching", *take(block.calls, of_call, ("rank", "enter_ns", "exit_ns")).values())
        rank, post_ns = take(transfers, rows[:count], ("rank", "post_ns")).values()
        ledger.book("overtaken", rank, post_ns, post_ns, np.ones(count, np.int64))


def book_absences(ledger: Ledger, block: Block, absences: Columns, job: Job) -> None:
    """The scheduler's terms: `queue` and `stolen` (all time without a core), `held` (the part that delayed the rank),
    `asleep` outside calls, `asleep_in_calls` and its part `frozen`.

    Where there are timed samples, they divide the main thread's `long_gaps` and `long_calls` instead.
    """
    is_timed = np.zeros(len(ledger.ranks), bool)
    for rank in filter(job.processes.__contains__, block.ranks):
        is_timed[rank - ledger.ranks.start] = "threads" in job.processes[rank].properties.evidence
    call(lib.gv_book_absences, *ledger.opened("absence_terms"), absences, is_timed, LONG_NS)


def book_samples(ledger: Ledger, block: Block, calc: Columns) -> None:
    """`sampled` time, page faults, the core, the reference loop, and each counter with its `counted` time."""
    calls, spans = block.calls, new_table("bookings", length(block.samples))
    call(lib.gv_book_samples, *ledger.opened("sample_terms", largest=["core"]), block.samples, calls, spans)
    where = spans["rank"], spans["start_ns"], spans["end_ns"]
    ledger.book_readings("reference", *where, spans["amount"])
    ledger.book_readings("memory_latency", *where, block.samples["memory_ps"])

    if length(block.counters):
        busy = np.ones(length(calls), bool)
        busy[calc["call"][calc["idle"]]] = False
        counters = take(block.counters, busy[block.counters["call"]])
        gap = take(calls, counters.pop("call"), ("rank", "enter_ns", "gap_ns"))
        for name, values in (counters | {"counted": gap["gap_ns"]}).items():
            ledger.book(name, gap["rank"], gap["enter_ns"] - gap["gap_ns"], gap["enter_ns"], np.maximum(values, 0))
