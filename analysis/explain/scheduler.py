"""Why a rank had no core: a quota, the job's own ranks or threads, another process, or the hypervisor."""

from collections import Counter

import numpy as np

from ...trace.columns import Columns
from ...trace.definitions import Task
from ..base.tables import length, take
from ..base.words import number_list
from ..detect.parameters import EXPLAINS
from .contrast import Contrast
from .finding import Cause
from .words import percent

_MOST_INTRUDERS = 5
_MINOR = 0.1  # of the largest intruder's time; the rest is the machine's daemons
_WATCHER = "gvarp-watch"  # it takes the lowest priority once it has loaded, and is never the process to stop


def without_core(seen: Contrast) -> Cause:
    run, book, it = seen.run, seen.run.book, seen.it
    own_share = book["own_queue"] / np.maximum(book["longest_queue"], 1)
    own_ns, total_ns = (seen.grown(run.terms.crowded * share) for share in (own_share, 1 - own_share))
    if own_ns > total_ns:
        return _own_threads(seen, own_ns)
    total_ns, crowded = max(total_ns, 1), seen.rows("crowded")
    intruders, own_tasks_ns = _intruders(seen, crowded)
    sharers, shared_ns = _ranks_on_one_core(seen)
    claims_ns = {
        "quota": seen.grown(run.terms.covered(run.terms.crowded, book["throttled"])),
        "stolen": seen.grown(run.terms.stolen),
        "others": sum(intruders.values()),
        "own": max(own_tasks_ns, shared_ns),
    }
    shares, left = {}, 1.0
    for name, claim_ns in claims_ns.items():  # each explains only what those before it have not
        shares[name] = min(claim_ns / total_ns, left)
        left -= shares[name]
    # What is left is the samples' imprecision if one claim covers most, and otherwise somebody who was not seen.
    best = max(shares, key=shares.__getitem__)
    shares[best if shares[best] > left else "others"] += left
    best = max(shares, key=shares.__getitem__)

    waited = f"for {percent(total_ns / max(seen.inside(run.terms.present), 1))} of the time"
    cores = []
    if length(crowded):
        numbers, core = np.unique(crowded["cpu"], return_inverse=True)
        by_core = np.bincount(core, crowded["queue_ns"]) * (numbers >= 0)
        cores = numbers[by_core > _MINOR * by_core.max()].tolist()
    where = f"core{'s' * (len(cores) > 1)} {number_list(cores)}" if cores else "a core"
    in_workers = seen.grown(run.terms.crowded - run.terms.queue - run.terms.stolen) > total_ns / 2
    who = f"One of {it['its']} worker threads was" if in_workers else f"{it['It']} {it['was']}"
    queued = f"{who} runnable but waited for {where} {waited}."

    if best == "quota":
        quota = int(book["quota_millicores"][seen.ranks][:, seen.slow > 0].max())
        limit = f" to {quota / 1000:g} core{'s' * (quota != 1000)}" if quota else ""
        return Cause(
            "cpu_quota", "high", f"{it['Its']} cgroup was throttled {waited}, by a quota that limits it{limit}."
        )
    if best == "own":
        which = f"Ranks {number_list(sharers)}" if sharers else "Other ranks"
        return Cause("oversubscribed", "high", f"{queued} {which} ran on the same core.")
    if best == "stolen":
        steal, interrupts = (seen.inside(book[term]) for term in ("steal", "interrupts"))
        wording = "interrupts" if interrupts > steal else "hypervisor" if steal else "taken"
        sign = {"interrupts": ", and the core served interrupts", "hypervisor": ", and the core had steal time"}
        text = f"{it['It']} neither ran nor slept nor queued {waited}{sign.get(wording, '')}."
        return Cause("cpu_contention", "high", text, wording, keys={"intruders": []})
    watched = "intruders" in run.job.run.members[int(seen.ranks[0])].properties.evidence
    return _contention(intruders, queued, where, watched, steady=not len(seen.episode.usual))


def _contention(intruders: Counter[Task], queued: str, where: str, watched: bool, steady: bool) -> Cause:
    if not watched:  # a quota and the rank's own threads look just the same, and those last
        return Cause("cpu_contention", "medium" if steady else "high", queued, "unseen", keys={"intruders": []})
    # Many short processes of one name, as a script or a compiler makes, are one intruder: the largest of them.
    by_name: Counter[str] = Counter()
    for task, time_ns in intruders.items():
        by_name[task.name] += time_ns
    largest = {task.name: task for task, _ in sorted(intruders.items(), key=lambda item: (item[0].pid > 0, item[1]))}
    if 2 * by_name.pop(_WATCHER, 0) > intruders.total():
        text = f"{queued} That time went to gvarp's watcher, which gives way once it has started."
        unlisted = {"intruders": [], "by_watcher": True}
        return Cause("cpu_contention", "medium", text, "watcher", keys=unlisted, named=frozenset([_WATCHER]))
    listed = by_name.most_common(_MOST_INTRUDERS)
    tasks = [largest[name] for name, time_ns in listed if time_ns >= _MINOR * listed[0][1] and name]
    named = ", ".join(f"{task.name} (pid {task.pid})" if task.pid else task.name for task in tasks)
    values = {"named": named, "where": where, "them": "them" if len(tasks) > 1 else "it"}
    keys = {"intruders": [{"name": task.name, "pid": task.pid} for task in tasks]}
    if not tasks:
        return Cause("cpu_contention", "high", f"{queued} The job's user may not see what ran there.", keys=keys)
    names = frozenset(task.name for task in tasks)
    if tasks[0].own:
        values["named"] = named = named.split(", ")[0] if not all(task.own for task in tasks) else named
        text = f"{queued} That time went to {named}, which the job itself started."
        return Cause("cpu_contention", "high", text, "children", values, keys, named=names)
    text = f"{queued} That time went to {named}."
    return Cause("cpu_contention", "high", text, "named", values, keys, named=names)


def _own_threads(seen: Contrast, queued_ns: float) -> Cause:
    """A library's helper threads, such as Gloo's, need a core now and then. Only busy threads can be too many."""
    crowded, it = seen.rows("crowded"), seen.it
    share = queued_ns / max(seen.inside(seen.run.terms.present), 1)
    queued = f"{it['Its']} threads waited for one another's cores for {percent(share)} of the time."
    too_many = take(crowded, crowded["threads"] > crowded["allowed"]) if length(crowded) else {}
    if not length(too_many) or 2 * too_many["own_threads_ns"].sum() < crowded["own_threads_ns"].sum():
        confidence, wording = ("medium", "helpers") if share < EXPLAINS else ("high", "bound")
        return Cause("oversubscribed", confidence, queued, wording)
    usual = np.argmax(np.bincount(too_many["threads"], too_many["own_threads_ns"]))
    threads, allowed = int(usual), int(np.median(too_many["allowed"][too_many["threads"] == usual]))
    text = f"{queued} {threads} of the rank's own threads ran on {allowed} allowed core{'s' * (allowed != 1)}."
    return Cause("oversubscribed", "high", text, wording="threads", values={"threads": threads, "allowed": allowed})


def _intruders(seen: Contrast, crowded: Columns) -> tuple[Counter[Task], float]:
    """The time of each other process on the cores that the ranks waited for, and that of the job's other ranks."""
    run, hosts = seen.run, seen.run.job.host_index
    table = seen.rows("intruders", np.flatnonzero(np.isin(hosts, hosts[seen.ranks])))
    if not length(table):
        return Counter(), 0
    # A thread that may use several cores also waits when it is pushed off one of them.
    waited = (
        set(zip(hosts[crowded["rank"]].tolist(), crowded["cpu"].tolist(), strict=True)) if length(crowded) else set()
    )
    for rank in set(crowded["rank"][crowded["allowed"] > 1].tolist() if length(crowded) else seen.ranks.tolist()):
        waited |= {(hosts[rank], core) for core in run.job.run.members[rank].properties.cpus}
    reported: Counter[tuple[int, int, int]] = Counter()
    for *key, time_ns in zip(*(table[name].tolist() for name in ("rank", "cpu", "task", "cpu_ns")), strict=True):
        reported[tuple(key)] += time_ns  # type: ignore[index]
    largest: dict[tuple[int, int, Task], int] = {}  # several ranks of a host may have seen the same
    for (rank, core, number), time_ns in reported.items():
        task = run.book.facts.get(("task", rank, number))
        if (hosts[rank], core) in waited:
            place = hosts[rank], core, task if isinstance(task, Task) else Task(0, "", False)
            largest[place] = max(largest.get(place, 0), time_ns)
    near = np.flatnonzero(np.isin(hosts, hosts[seen.ranks])).tolist()
    ranks = {(hosts[rank], run.job.run.members[rank].properties.pid) for rank in near if rank in run.job.run.members}
    others: Counter[Task] = Counter()
    for (host, _, task), time_ns in sorted(largest.items()):
        others[task] += time_ns * ((host, task.pid) not in ranks)
    return +others, sum(largest.values()) - sum(others.values())


def _ranks_on_one_core(seen: Contrast) -> tuple[list[int], float]:
    """The ranks that ran on one core with these, and how long those waited for a core meanwhile."""
    run, hosts = seen.run, seen.run.job.host_index
    if "core" not in run.book or not seen.slow.any():
        return [], 0
    first, stop = np.flatnonzero(seen.slow)[[0, -1]] + (0, 1)
    ranks = np.flatnonzero(np.isin(hosts, hosts[seen.ranks]))
    cores = run.book["core"][ranks, :stop]
    cores = np.take_along_axis(cores, np.maximum.accumulate(np.arange(stop) * (cores > 0), axis=1), axis=1)[:, first:]
    place = (hosts[ranks][:, None] * (int(cores.max(initial=0)) + 1) + cores) * cores.shape[1] + np.arange(
        cores.shape[1]
    )
    _, codes, counts = np.unique(place, return_inverse=True, return_counts=True)
    shared = (counts[codes].reshape(cores.shape) > 1) & (cores > 0) & (seen.slow[first:stop] > 0)
    # Ranks on one core wait in turn. If only one of them waits, the core's number is out of date or not known.
    queue_ns = run.terms.queue[ranks, first:stop] * shared
    waits = queue_ns.sum(axis=1) > _MINOR * queue_ns.sum(axis=1).max()
    own = np.isin(ranks, seen.ranks)
    ran_ns = float(((run.terms.present - run.terms.crowded)[ranks, first:stop] * shared)[waits].clip(0).sum())
    sharers = waits.sum() / max(len(np.unique(hosts[ranks][waits] * 2**20 + cores.max(axis=1)[waits])), 1)
    if waits.sum() < 2:
        return [], 0
    return ranks[waits].tolist(), min(float(queue_ns[own].sum()), ran_ns * max(sharers - 1, 1))
