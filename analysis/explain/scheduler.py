"""Why a rank had no core: a quota, the job's own ranks or threads, another process, or the hypervisor."""

from collections import Counter, defaultdict

import numpy as np

from ...trace.columns import Columns
from ...trace.definitions import Task
from ..base.tables import length, take
from ..base.words import number_list
from ..detect.loss import Loss
from ..detect.parameters import EXPLAINS
from .finding import Cause
from .run import Run
from .words import percent, pronouns

_SAMPLE_NS = 100_000_000  # a timed sample is booked at its middle, up to this far from the time that it tells of
_MOST_INTRUDERS = 5
_MINOR = 0.1  # of the largest intruder's time; the rest is the machine's daemons


def rows_within(run: Run, name: str, loss: Loss, ranks: np.ndarray | None = None) -> Columns:
    """The rows of one of the ledger's tables in the loss's time, and of its ranks unless others are given."""
    table = run.book.tables.get(name)
    if not table:
        return {}
    reach = _SAMPLE_NS // 2 // run.slots.width_ns
    near = np.convolve(loss.times_mask, np.ones(2 * reach + 1))[reach : reach + run.slots.bins] > 0
    inside = near[np.minimum(table["slot"], len(near) - 1)]
    return take(table, inside & np.isin(table["rank"], loss.ranks if ranks is None else ranks))


def without_core(run: Run, loss: Loss) -> Cause:
    book, it = run.book, pronouns(loss)
    total_ns = max(loss.inside(run.terms.crowded * (1 - run.terms.own_share)), 1)
    crowded = rows_within(run, "crowded", loss)
    intruders, own_tasks_ns = _intruders(run, loss, crowded)
    sharers, shared_ns = _ranks_on_one_core(run, loss)
    claims_ns = {
        "quota": loss.inside(book["throttled"]),
        "stolen": loss.inside(run.terms.stolen),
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

    waited = f"for {percent(total_ns / max(loss.inside(run.terms.present), 1))} of the time"
    cores = sorted(set(crowded["cpu"][crowded["queue_ns"] > 0].tolist())) if length(crowded) else []
    if cores:
        by_core = np.bincount(crowded["cpu"] - cores[0], crowded["queue_ns"])
        cores = (np.flatnonzero(by_core > _MINOR * by_core.max()) + cores[0]).tolist()
    where = f"core{'s' * (len(cores) > 1)} {number_list(cores)}" if cores else "a core"
    in_workers = loss.inside(run.terms.crowded - run.terms.queue - run.terms.stolen) > total_ns / 2
    who = f"One of {it['its']} worker threads was" if in_workers else f"{it['It']} {it['was']}"
    queued = f"{who} runnable but waited for {where} {waited}."

    if best == "quota":
        quota = int(book["quota_millicores"][loss.ranks][loss.mask].max())
        limit = f" to {quota / 1000:g} core{'s' * (quota != 1000)}" if quota else ""
        cause = Cause(
            "cpu_quota", "high", f"{it['Its']} cgroup was throttled {waited}, by a quota that limits it{limit}."
        )
    elif best == "own":
        which = f"Ranks {number_list(sharers)}" if sharers else "Other ranks"
        cause = Cause("oversubscribed", "high", f"{queued} {which} ran on the same core.")
    elif best == "stolen":
        steal, interrupts = (loss.inside(book[term]) for term in ("steal", "interrupts"))
        wording = "interrupts" if interrupts > steal else "hypervisor" if steal else "taken"
        seen = {"interrupts": ", and the core served interrupts", "hypervisor": ", and the core had steal time"}
        text = f"{it['It']} neither ran nor slept nor queued {waited}{seen.get(wording, '')}."
        cause = Cause("cpu_contention", "high", text, wording=wording)
    else:
        watched = "intruders" in run.job.run.members[int(loss.ranks[0])].properties.evidence
        cause = _contention(intruders, queued, where, watched, loss.steady)
    names = {"quota": "cpu_quota", "own": "oversubscribed"}
    by_cause: dict[str, float] = defaultdict(float)
    for name, share in shares.items():
        by_cause[names.get(name, "cpu_contention")] += share
    cause.share, cause.others = by_cause.pop(cause.name), dict(by_cause)
    return cause


def _contention(intruders: Counter[Task], queued: str, where: str, watched: bool, steady: bool) -> Cause:
    if not watched:  # a quota and the rank's own threads look just the same, and those last
        return Cause("cpu_contention", "medium" if steady else "high", queued, wording="unseen")
    # Many short processes of one name, as a script or a compiler makes, are one intruder: the largest of them.
    by_name: Counter[str] = Counter()
    for task, time_ns in intruders.items():
        by_name[task.name] += time_ns
    largest = {task.name: task for task, _ in sorted(intruders.items(), key=lambda item: (item[0].pid > 0, item[1]))}
    listed = by_name.most_common(_MOST_INTRUDERS)
    tasks = [largest[name] for name, time_ns in listed if time_ns >= _MINOR * listed[0][1] and name]
    named = ", ".join(f"{task.name} (pid {task.pid})" if task.pid else task.name for task in tasks)
    values = {"intruders": [{"name": task.name, "pid": task.pid} for task in tasks], "named": named, "where": where}
    if not tasks:
        return Cause("cpu_contention", "high", f"{queued} The job's user may not see who ran there.", values=values)
    if all(task.own for task in tasks):
        text = f"{queued} There ran {named}, which the job itself started."
        return Cause("cpu_contention", "high", text, wording="children", values=values)
    return Cause("cpu_contention", "high", f"{queued} There ran {named}.", wording="named", values=values)


def own_threads(run: Run, loss: Loss) -> Cause:
    """A library's helper threads, such as Gloo's, need a core now and then. Only busy threads can be too many."""
    crowded, it = rows_within(run, "crowded", loss), pronouns(loss)
    share = loss.inside(run.terms.crowded * run.terms.own_share) / max(loss.inside(run.terms.present), 1)
    queued = f"{it['Its']} threads waited for one another's cores for {percent(share)} of the time."
    too_many = take(crowded, crowded["threads"] > crowded["allowed"]) if length(crowded) else {}
    if not length(too_many) or 2 * too_many["own_threads_ns"].sum() < crowded["own_threads_ns"].sum():
        if share < EXPLAINS:
            return Cause("oversubscribed", "low", queued, wording="helpers")
        return Cause("oversubscribed", "high", queued, wording="bound")
    usual = np.argmax(np.bincount(too_many["threads"], too_many["own_threads_ns"]))
    threads, allowed = int(usual), int(np.median(too_many["allowed"][too_many["threads"] == usual]))
    text = f"{queued} {threads} of the rank's own threads ran on {allowed} allowed core{'s' * (allowed != 1)}."
    return Cause("oversubscribed", "high", text, wording="threads", values={"threads": threads, "allowed": allowed})


def _intruders(run: Run, loss: Loss, crowded: Columns) -> tuple[Counter[Task], float]:
    """The time of each other process on the cores that the ranks waited for, and that of the job's other ranks."""
    hosts = run.job.host_index
    table = rows_within(run, "intruders", loss, np.flatnonzero(np.isin(hosts, hosts[loss.ranks])))
    if not length(table):
        return Counter(), 0
    # A thread that may use several cores also waits when it is pushed off one of them.
    waited = (
        set(zip(hosts[crowded["rank"]].tolist(), crowded["cpu"].tolist(), strict=True)) if length(crowded) else set()
    )
    for rank in set(crowded["rank"][crowded["allowed"] > 1].tolist() if length(crowded) else loss.ranks.tolist()):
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
    ranks = {(hosts[rank], member.properties.pid) for rank, member in run.job.run.members.items()}
    others: Counter[Task] = Counter()
    for (host, _, task), time_ns in sorted(largest.items()):
        others[task] += time_ns * ((host, task.pid) not in ranks)
    return +others, sum(largest.values()) - sum(others.values())


def _ranks_on_one_core(run: Run, loss: Loss) -> tuple[list[int], float]:
    """The ranks that ran on one core with the loss's, and how long those waited for a core meanwhile."""
    if "core" not in run.book:
        return [], 0
    hosts, (first, stop) = run.job.host_index, loss.window
    ranks = np.flatnonzero(np.isin(hosts, hosts[loss.ranks]))
    cores = run.book["core"][ranks, :stop]
    cores = np.take_along_axis(cores, np.maximum.accumulate(np.arange(stop) * (cores > 0), axis=1), axis=1)[:, first:]
    place = (hosts[ranks][:, None] * (int(cores.max(initial=0)) + 1) + cores) * cores.shape[1] + np.arange(
        cores.shape[1]
    )
    _, codes, counts = np.unique(place, return_inverse=True, return_counts=True)
    shared = (counts[codes].reshape(cores.shape) > 1) & (cores > 0)
    # Ranks on one core wait in turn. If only one of them waits, the core's number is out of date or not known.
    queue_ns = run.terms.queue[ranks, first:stop] * shared
    waits = queue_ns.sum(axis=1) > _MINOR * queue_ns.sum(axis=1).max()
    own = np.isin(ranks, loss.ranks)
    ran_ns = float(((run.terms.present - run.terms.crowded)[ranks, first:stop] * shared)[waits].clip(0).sum())
    sharers = waits.sum() / max(len(np.unique(hosts[ranks][waits] * 2**20 + cores.max(axis=1)[waits])), 1)
    if waits.sum() < 2:
        return [], 0
    return ranks[waits].tolist(), min(float(queue_ns[own].sum()), ran_ns * max(sharers - 1, 1))
