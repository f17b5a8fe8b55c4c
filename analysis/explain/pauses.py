"""Why a rank paused: sleep, a freeze, pages from disk, file calls, and Python's collector, lock and loader."""

from collections import Counter

import numpy as np

from ...trace.columns import Columns
from ...trace.format import Activity
from ..base.tables import length, take
from ..detect.loss import Loss
from ..detect.parameters import EXPLAINS
from ..scores.book_machine import ACTIVITY_TERMS
from .finding import Cause
from .run import Run
from .scheduler import rows_within
from .words import percent, pronouns, size

_PAGE_NS = 10_000_000  # no disk takes longer for a page
_FILE_VERBS = {
    Activity.FILE_READ: "reading",
    Activity.FILE_WRITE: "writing",
    Activity.FILE_SYNC: "syncing",
    Activity.FILE_OPEN: "opening",
    Activity.FILE_CLOSE: "closing",
}


def activities_of(run: Run, loss: Loss) -> Columns:
    """The recorded activities that make up the loss."""
    table = rows_within(run, "activities", loss)
    terms = [ACTIVITY_TERMS.get(kind, "asleep") for kind in table["kind"].tolist()] if table else []
    return take(table, np.array(terms) == loss.signal.name) if terms else {}


def _share_of_time(run: Run, loss: Loss) -> str:
    first, stop = loss.window
    return f"for {percent(loss.mean_ns / ((stop - first) * run.slots.width_ns))} of the time"


def asleep(run: Run, loss: Loss) -> Cause:
    book, it, total_ns = run.book, pronouns(loss), max(loss.total_ns, 1)
    share = _share_of_time(run, loss)
    if loss.inside(book["stopped"]) > total_ns / 2:
        return Cause("blocked", "high", f"The whole process stood still {share}.", wording="stopped")
    if loss.inside(book["throttled"]) > total_ns / 2:
        return Cause("cpu_quota", "high", f"{it['Its']} cgroup was throttled {share}.")
    slept = f"{it['It']} {it['was']} asleep {share}"
    faults = loss.inside(book["major_faults"])
    if faults * _PAGE_NS > total_ns:
        swapped = loss.inside(book["swapped_bytes"]) > 0
        wording = "swap" if swapped else "file" if loss.inside(book["watched"]) else ""
        source = {"swap": "from swap or a file", "file": "of a file from disk", "": "from disk"}[wording]
        return Cause(
            "memory", "high", f"{slept}, in {faults:,.0f} page faults that read pages {source}.", wording=wording
        )
    if loss.inside(run.terms.frozen) > total_ns / 2:
        return Cause("blocked", "high", f"{slept}, inside calls that otherwise never sleep.", wording="in_calls")
    explicit = activities_of(run, loss)
    unexplained = not length(explicit) or explicit["busy_ns"].sum() < EXPLAINS * total_ns
    if unexplained and loss.inside(book["worker_cpu"]) > total_ns:
        return Cause(
            "blocked", "low", f"{slept}, while {it['its']} other threads ran.", observed=False, wording="threads"
        )
    return Cause("blocked", "high", f"{slept}.")


def in_activity(run: Run, loss: Loss) -> Cause:
    table, it, share = activities_of(run, loss), pronouns(loss), _share_of_time(run, loss)
    times_ns: Counter[str] = Counter()
    kinds_ns: Counter[int] = Counter()
    for rank, kind, label, time_ns in zip(
        *(table.get(name, ()) for name in ("rank", "kind", "label", "busy_ns")), strict=True
    ):
        times_ns[str(run.book.facts.get(("label", rank, label)) or "")] += time_ns
        kinds_ns[kind] += time_ns
    label = max(sorted(times_ns), key=times_ns.__getitem__, default="")
    match loss.signal.name:
        case "gc":
            return Cause(
                "gc", "high", f"Python's garbage collector ran {share}{f', most of it in {label}' * bool(label)}."
            )
        case "gil":
            holder = f"The thread {label}" if label else "Another thread"
            return Cause("gil", "high", f"{holder} held Python's interpreter lock {share}.", values={"holder": holder})
        case "loader":
            return Cause("data_loader", "high", f"{it['It']} waited for the next batch {share}.")
    verb = _FILE_VERBS[Activity(kinds_ns.most_common(1)[0][0])] if kinds_ns else "using"
    moved = f", and moved {size(table['bytes'].sum())}" if length(table) and table["bytes"].any() else ""
    text = f"{it['It']} {it['was']} in file calls {share}{moved}; most of that went to {verb} {label or 'files'}."
    return Cause("io", "high", text, wording="files", values={"verb": verb, "file": label or "files"})
