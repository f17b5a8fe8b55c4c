"""Books a block's calls, absences and device operations in the ledger. All terms are in ns.

A rank's first thread is its main one, and its time is divided among:
    present         from its first call to its last; what the other terms leave of it is computation
    wait            for another rank
    transfer, mpi_io, device_wait, setup, polling (for nothing that is known)
    handed_over     gaps in which other threads worked, or an untraced library communicated
    unrecorded      calls that were lost
Its other threads and its communication kernels have `side_wait`, `side_transfer` and `side_asleep`.
`wait_in_collectives` is a part of both waits. `late` links each slot to the rank that was waited for the longest.
"""

import numpy as np

from ...native import call, lib
from ...trace.columns import Columns
from ...trace.format import Kind
from ..base.keyed import Keyed
from ..base.tables import changes, combine, length, take
from ..read.blocks import Block
from ..read.job import Job
from ..segments.category import Category, Segments
from ..segments.off_core import LAUNCH_NS
from .ledger import LONG_NS, Ledger

MAIN_THREAD = 0
# NVML's reasons for a lower clock, without "idle" and the settings that hold for the whole run.
THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
REFERENCE_SCALE = 1000  # the logarithm of the reference loop's time is added up in whole thousandths


def book_calls(ledger: Ledger, block: Block, segments: Segments, job: Job) -> None:
    calls, calc, comm = block.calls, segments[Category.CALC], segments[Category.COMM]
    if not length(calls):
        return
    first = np.flatnonzero(changes(calls["rank"], calls["thread"]))
    last = np.append(first[1:], length(calls))[calls["thread"][first] == MAIN_THREAD] - 1
    first = first[calls["thread"][first] == MAIN_THREAD]
    ledger.book(
        "present", calls["rank"][first], (calls["enter_ns"][first] - calls["gap_ns"][first]), calls["exit_ns"][last]
    )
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


def book_links(ledger: Ledger, block: Block, transfers: Columns, peers: Columns) -> None:
    """Per slot, the latest message (`needed`) and collective (`met`) that a rank could not go on without, for the
    replay; and the table `peers`, of who sent to whom."""
    pairs = Keyed(0)
    pairs.fill(lib.gv_book_links, *ledger.opened("link_terms"), transfers, peers, block.calls)
    ledger.tally("peers", {"rank": pairs.keys & 0xFFFFFFFF, "peer": pairs.keys >> 32}, {})


def book_absences(ledger: Ledger, block: Block, absences: Columns, job: Job) -> None:
    """The scheduler's terms: `queue` and `stolen` (all time without a core), `held` (the part that delayed the rank),
    `asleep` outside calls, `asleep_in_calls` and its part `frozen`. `unplaced` is in no segment's `off_ns`.

    Where there are timed samples, they divide the main thread's `long_gaps` and `long_calls` instead.
    """
    is_timed = np.zeros(len(ledger.ranks), bool)
    for rank in filter(job.processes.__contains__, block.ranks):
        is_timed[rank - ledger.ranks.start] = "threads" in job.processes[rank].properties.evidence
    call(lib.gv_book_absences, *ledger.opened("absence_terms"), absences, is_timed, LONG_NS)


def book_samples(ledger: Ledger, block: Block, calc: Columns) -> None:
    """`sampled` time, page faults, the core, the reference loop, and each counter with its `counted` time."""
    calls, samples = block.calls, block.samples
    row = samples["call"]
    rank, end_ns = (
        calls["rank"][row],
        np.where(samples["at_return"] > 0, calls["exit_ns"][row], calls["enter_ns"][row]),
    )
    spans = rank, end_ns - samples["span_ns"], end_ns
    main = calls["thread"][row] == MAIN_THREAD
    ledger.book("sampled", *spans, samples["span_ns"] * main)
    for term in ("minor_faults", "major_faults"):
        ledger.book(term, *spans, samples[term])
    ledger.keep_largest("core", rank, end_ns, (samples["cpu"] + 1) * main)
    book_reference(ledger, *spans, samples["reference_ps"] * main)

    if length(block.counters):
        busy = np.ones(length(calls), bool)
        busy[calc["call"][calc["idle"]]] = False
        counters = take(block.counters, busy[block.counters["call"]])
        gap = take(calls, counters.pop("call"), ("rank", "enter_ns", "gap_ns"))
        for name, values in (counters | {"counted": gap["gap_ns"]}).items():
            ledger.book(name, gap["rank"], gap["enter_ns"] - gap["gap_ns"], gap["enter_ns"], np.maximum(values, 0))


def book_reference(
    ledger: Ledger, rank: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray, time_ps: np.ndarray
) -> None:
    """A reading stands for the time just before it. Logarithms keep one interrupted loop from moving the mean."""
    if not time_ps.any():
        return
    start_ns = np.maximum(start_ns, end_ns - LONG_NS)
    weight = ((end_ns - start_ns) // 1000) * (time_ps > 0)
    ledger.book("reference_weight", rank, start_ns, end_ns, weight)
    logarithm = np.rint(np.log(np.maximum(time_ps, 1)) * REFERENCE_SCALE).astype(np.int64)
    ledger.book("reference", rank, start_ns, end_ns, weight * logarithm)


def book_device(ledger: Ledger, block: Block, segments: Segments, job: Job) -> None:
    """`device_busy`, each category's delay, the GPU's clock and its reasons, and which GPUs each rank used."""
    used = set()
    for category in (Category.ACCL_CALC, Category.ACCL_MEMCPY):
        table = segments[category]
        if length(table):
            rank, start_ns = table["rank"], table["start_ns"]
            ledger.book("device_busy", rank, start_ns, table["end_ns"])
            ledger.book(f"{category.label}_delay", rank, start_ns - table["delay_ns"], start_ns)
            ledger.book("side_wait", rank, start_ns - table["stream_wait_ns"], start_ns)
            first = changes(rank, table["device"]) & (category == Category.ACCL_CALC)
            used |= set(zip(rank[first].tolist(), table["device"][first].tolist(), strict=True))
    for rank, device in used:
        devices = job.processes[rank].devices
        if device in devices:
            ledger.facts["used", rank, devices[device].uuid] = devices[device]
            ledger.facts |= {("listed", job.hosts[rank], gpu.uuid): gpu for gpu in devices.values()}
    samples = block.device_samples
    if not length(samples):
        return
    samples = take(samples, np.isin(combine(samples["rank"], samples["device"]), [combine(*pair) for pair in used]))
    amounts: Columns = {"clock_samples": samples["core_mhz"] > 0, "core_mhz": samples["core_mhz"]}
    for bit, word in THROTTLES.items():
        amounts[word] = amounts.get(word, False) | (samples["throttle_reasons"] & bit > 0)
    for term, values in amounts.items():
        ledger.book(term, samples["rank"], samples["time_ns"], samples["time_ns"], values)
