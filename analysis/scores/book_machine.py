"""Books the timed evidence in the ledger: threads, the process, intruders and activities. Times are in ns."""

import numpy as np

from ...trace.columns import Columns
from ...trace.format import Activity
from ..base.tables import combine, group, integer_sums, length, take
from ..read.job import Job
from .book_calls import MAIN_THREAD
from .ledger import Ledger

UNTRACED_THREAD = -1
ACTIVITY_TERMS = {
    **dict.fromkeys((kind for kind in Activity if kind.name.startswith("FILE_")), "files"),
    Activity.GC: "gc",
    Activity.GIL: "gil",
    Activity.DATA_LOADER: "loader",
    Activity.BLOCKED: "blocked",
}
_FILLED = 0.9
_CROWDED_SHARE = 0.02  # of a sample in the run queue; an idle machine's daemons take less


def book_threads(ledger: Ledger, threads: Columns) -> None:
    """`main_cpu` and `main_queue`; of the threads that make no call, such as OpenMP's, the largest `worker_cpu` and
    `worker_queue`; any thread's `longest_queue`, and the `own_queue` in that for which the process's other threads
    account; and the table `crowded`, of the cores that any thread waited for."""
    if not length(threads):
        return
    rank, end_ns, cpu_ns = threads["rank"], threads["time_ns"], threads["cpu_ns"]
    queue_ns, main = np.maximum(threads["queue_ns"], 0), threads["thread"] == MAIN_THREAD
    # The kernel books a wait when it ends, so it may reach back beyond the sample's span.
    start_ns = end_ns - np.maximum(threads["span_ns"], queue_ns)
    ledger.book("main_cpu", rank, end_ns - threads["span_ns"], end_ns, cpu_ns * main)
    ledger.book("main_queue", rank, start_ns, end_ns, queue_ns * main)
    sample, worker = group(combine(rank, end_ns))[0], threads["thread"] == UNTRACED_THREAD
    for term, values in (("worker_cpu", cpu_ns * worker), ("worker_queue", queue_ns * worker)):
        rows = _largest_of_each(sample, values)
        ledger.book(term, rank[rows], start_ns[rows], end_ns[rows], values[rows])

    core, cores = group(combine(sample, threads["cpu"]))
    others_ns = integer_sums(core, cpu_ns, len(cores))[core] - cpu_ns
    # Threads that are free to move are seen only on their last core, but together they may fill all that they have.
    filled = integer_sums(sample, cpu_ns, len(sample))[sample] > _FILLED * threads["allowed"] * threads["span_ns"]
    foreign_ns = np.maximum(queue_ns - others_ns, 0) * ~(filled & (threads["allowed"] > 1))
    longest, foreign = _largest_of_each(sample, queue_ns), _largest_of_each(sample, foreign_ns)
    spans = rank[longest], start_ns[longest], end_ns[longest]
    ledger.book("longest_queue", *spans, queue_ns[longest])
    ledger.book("own_queue", *spans, queue_ns[longest] - foreign_ns[foreign])

    rows = _largest_of_each(core, queue_ns)
    rows = rows[queue_ns[rows] > _CROWDED_SHARE * threads["span_ns"][rows]]
    runnable = cpu_ns + queue_ns > threads["span_ns"] / 2
    keys = take(threads, rows, ("rank", "cpu", "allowed"))
    keys["threads"] = integer_sums(sample, runnable, len(sample))[sample[rows]]
    totals = {"queue_ns": foreign_ns[rows], "own_threads_ns": (queue_ns - foreign_ns)[rows]}
    ledger.tally("crowded", keys, totals, (start_ns[rows] + end_ns[rows]) // 2)


def _largest_of_each(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.lexsort((values, codes))
    return order[np.append(np.diff(codes[order]) > 0, True)]


def book_process(ledger: Ledger, samples: Columns) -> None:
    """`throttled`, `steal`, `interrupts` and `stopped`, the `watched` time, and the levels of memory and quota."""
    if not length(samples):
        return
    rank, end_ns = samples["rank"], samples["time_ns"]
    spans = rank, end_ns - samples["span_ns"], end_ns
    ledger.book("watched", *spans)
    names = {"throttled": "throttled_ns", "steal": "steal_ns", "interrupts": "interrupt_ns", "stopped": "stopped_ns"}
    for term, name in names.items():
        ledger.book(term, *spans, np.maximum(samples[name], 0))
    for term in ("resident_bytes", "swapped_bytes", "quota_millicores"):
        ledger.keep_largest(term, rank, end_ns, np.maximum(samples[term], 0))
    ledger.book_readings("reference", *spans, samples["reference_ps"])


def book_intruders(ledger: Ledger, intruders: Columns, job: Job) -> None:
    """The table `intruders`. The fact ("task", rank, id) says who each one is."""
    if not length(intruders):
        return
    keys = take(intruders, slice(None), ("rank", "cpu", "task"))
    ledger.tally("intruders", keys, {"cpu_ns": intruders["cpu_ns"]}, intruders["time_ns"] - intruders["span_ns"] // 2)
    for rank, task in set(zip(keys["rank"].tolist(), keys["task"].tolist(), strict=True)):
        ledger.facts["task", rank, task] = job.processes[rank].tasks.get(task)


def book_activities(ledger: Ledger, activities: Columns, job: Job) -> None:
    """The main thread's ACTIVITY_TERMS, the bytes `written`, the `elements` of each step's batch, and
    the table `activities`, whose
    labels are the facts ("label", rank, id)."""
    if not length(activities):
        return
    table = take(activities, activities["thread"] == MAIN_THREAD)
    rank, start_ns, kind = table["rank"], table["start_ns"], table["kind"]
    end_ns = start_ns + table["duration_ns"]
    for activity, term in ACTIVITY_TERMS.items():
        ledger.book(term, rank, start_ns, end_ns, table["busy_ns"] * (kind == activity))
    ledger.book("written", rank, start_ns, end_ns, table["bytes"] * (kind == Activity.FILE_WRITE))
    ledger.book("elements", rank, start_ns, end_ns, table["bytes"] * (kind == Activity.STEP))
    rows = np.flatnonzero(kind != Activity.STEP)
    keys, totals = take(table, rows, ("rank", "kind", "node", "label")), take(table, rows, ("busy_ns", "bytes"))
    ledger.tally("activities", keys, totals, (start_ns[rows] + end_ns[rows]) // 2)
    for own, label in set(zip(keys["rank"].tolist(), keys["label"].tolist(), strict=True)):
        ledger.facts["label", own, label] = job.processes[own].labels.get(label, "")
