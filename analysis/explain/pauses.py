"""Why a rank paused: sleep, a freeze, pages from disk, file calls, and Python's collector, lock and loader."""

import os
from collections import Counter

import numpy as np

from ...trace.columns import Columns
from ...trace.format import Activity
from ..base.tables import length, take
from ..detect.parameters import EXPLAINS, MOST
from ..detect.terms import ACTIVITIES, Term
from ..scores.book_machine import ACTIVITY_TERMS
from .contrast import Contrast
from .finding import Cause
from .pace import on_core, some_functions_grew
from .words import function_at, percent, size

_PAGE_NS = 10_000_000  # no disk takes longer for a page
_FILE_VERBS = {
    Activity.FILE_READ: "reading",
    Activity.FILE_WRITE: "writing",
    Activity.FILE_SYNC: "syncing",
    Activity.FILE_OPEN: "opening",
    Activity.FILE_CLOSE: "closing",
}
# What a blocked thread waited for, by the tracer's label, and the wording of the advice for it.
_AWAITED = {"full pipe": "output", "terminal": "output", "sleep": "sleep", "socket": "socket", "pipe": "pipe"}


def activities_of(seen: Contrast, term: Term) -> Columns:
    """The recorded activities that make up the term."""
    table, name = seen.rows("activities"), (ACTIVITIES | {Term.ASLEEP: "blocked"}).get(term)
    kinds = [kind for kind, own in ACTIVITY_TERMS.items() if own == name]
    return take(table, np.isin(table["kind"], kinds)) if table else {}


def _labels_ns(seen: Contrast, table: Columns) -> Counter[str]:
    times_ns: Counter[str] = Counter()
    for rank, label, time_ns in zip(*(table.get(name, ()) for name in ("rank", "label", "busy_ns")), strict=True):
        times_ns[str(seen.run.book.facts.get(("label", rank, label)) or "")] += time_ns
    return times_ns


def _share_of_time(seen: Contrast, term: Term) -> str:
    share, usual = seen.rates(seen.run.terms.of_host[term], seen.run.terms.present)
    return f"for {percent(np.nan_to_num(share))} of the time" + f", against {percent(usual)} as a rule" * (usual > 0.01)


def asleep(seen: Contrast) -> Cause:
    book, it, terms = seen.run.book, seen.it, seen.run.terms
    share, slept_ns = _share_of_time(seen, Term.ASLEEP), max(seen.grown(terms.of_host[Term.ASLEEP]), 1)
    stopped_ns, throttled_ns = (terms.covered(terms.of_host[Term.ASLEEP], book[n]) for n in ("stopped", "throttled"))
    if 2 * seen.grown(stopped_ns) > slept_ns:
        return Cause("blocked", "high", f"The whole process stood still {share}.", wording="stopped")
    if 2 * seen.grown(throttled_ns) > slept_ns:
        return Cause("cpu_quota", "high", f"{it['Its']} cgroup was throttled {share}.")
    slept = f"{it['It']} {it['was']} asleep {share}"
    if seen.grown(book["blocked"]) > EXPLAINS * slept_ns:
        label = max(
            _labels_ns(seen, activities_of(seen, Term.ASLEEP)).items(), key=lambda item: item[1], default=("",)
        )[0]
        wording = "output" if label.startswith("/dev/") else _AWAITED.get(label, "")
        # A lock or a future is how a thread waits for the work of the process's other threads.
        if wording or seen.grown(book["worker_cpu"]) < slept_ns / 2:
            on = f", on a {label}" if label and label != "sleep" and not label.startswith("/") else ""
            return Cause("blocked", "high", f"{slept}{on}.", wording)
    faults = seen.grown(book["major_faults"])
    if faults * _PAGE_NS > slept_ns:
        swapped = seen.inside(book["swapped_bytes"]) > 0
        wording = "swap" if swapped else "file" if seen.inside(book["watched"]) else ""
        source = {"swap": "from swap or a file", "file": "of a file from disk", "": "from disk"}[wording]
        return Cause("memory", "high", f"{slept}, in {faults:,.0f} page faults that read pages {source}.", wording)
    if 2 * seen.grown(terms.frozen) > slept_ns:
        return Cause("blocked", "high", f"{slept}, inside calls that otherwise never sleep.", wording="in_calls")
    if 2 * seen.grown(book["worker_cpu"]) > slept_ns:
        cause = (
            on_core(seen)
            if len(seen.episode.usual) and some_functions_grew(seen)
            else Cause("unknown", "medium", "", wording="threads")
        )
        cause.evidence = f"{slept}, while {it['its']} other threads worked. {cause.evidence}".strip()
        return cause
    return Cause("blocked", "high", f"{slept}.")


def in_activity(seen: Contrast, term: Term) -> Cause:
    table, it, share = activities_of(seen, term), seen.it, _share_of_time(seen, term)
    labels_ns = _labels_ns(seen, table)
    label = max(sorted(labels_ns), key=labels_ns.__getitem__, default="")
    match term:
        case Term.GC:
            return Cause("gc", "high", f"Python's garbage collector ran {share}{f', in {label}' * bool(label)}.")
        case Term.GIL:
            holder = f"the thread {label}" if label else "another thread"
            text = f"{holder[0].upper()}{holder[1:]} held Python's interpreter lock {share}."
            return Cause("gil", "high", text, values={"holder": holder})
        case Term.LOADER:
            return _loader(seen, f"{it['It']} waited for the next batch {share}.")
    if 2 * seen.grown(seen.run.book["mpi_io"]) > seen.grown(seen.run.terms.of_host[term]):
        return Cause("io", "high", f"{it['It']} {it['was']} in MPI's file calls {share}.")
    kind = int(np.bincount(table["kind"], table["busy_ns"]).argmax()) if length(table) else 0
    verb = _FILE_VERBS[Activity(kind)] if length(table) else "using"
    if 2 * labels_ns[label] < labels_ns.total() and all(name.startswith("/") for name in labels_ns):
        label = os.path.join(os.path.commonpath(labels_ns), "*")
    file = f"files in {label[:-2] or '/'}" if label.endswith("/*") else label or "files"
    moved = f", and moved {size(table['bytes'].sum())}" if length(table) and table["bytes"].any() else ""
    text = f"{it['It']} {it['was']} in file calls {share}{moved}; most of that went to {verb} {file}."
    return Cause("io", "high", text, wording="files", values={"verb": verb, "file": file})


def of_loader_workers(seen: Contrast, contention: Cause) -> Cause | None:
    """A job whose loader's workers take its cores is bound by its input."""
    cause = _loader(seen, contention.evidence, full=True) if contention.wording == "children" else None
    return cause if cause and cause.wording else None


def _loader(seen: Contrast, text: str, full: bool = False) -> Cause:
    functions = seen.run.profile.loader_functions(seen.ranks.tolist(), seen.episode.slow)
    if not functions:
        return Cause("data_loader", "high", text)
    has_workers, share = seen.run.profile.has_workers(seen.ranks.tolist()), percent(functions[0]["share"])
    spent = f"'s workers spent {share} of their" if has_workers else f" has no workers, and spent {share} of its"
    text += f" The loader{spent} time in {function_at(functions[0])}."
    scale = seen.episode.lost_ns / 1e9
    keys = {"functions": [function | {"lost_s": round(function["share"] * scale, 6)} for function in functions]}
    # The workers inherit their rank's cores. If they already fill those, more of them would not help.
    cores = len(seen.run.job.run.members[int(seen.ranks[0])].properties.cpus)
    sharing = sum(seen.run.job.hosts[rank] == seen.run.job.hosts[seen.ranks[0]] for rank in seen.run.recorded)
    busy = sum(function["time_s"] for function in functions) * 1e9 / seen.time_ns
    crowded = seen.inside(seen.run.terms.crowded) > EXPLAINS * seen.inside(seen.run.terms.of_host[Term.COMPUTING])
    full = full or crowded or busy > MOST * max(cores / sharing, 1)
    return Cause("data_loader", "high", text, "cores" if full and has_workers else "code", keys=keys)
