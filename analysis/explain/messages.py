"""Why communication took longer: a slow link, a queue of unexpected messages, or a transfer that nobody drove."""

from dataclasses import replace

import numpy as np

from ..base.tables import sums
from ..detect.parameters import ALIKE, EXPLAINS
from ..detect.terms import Term
from ..network.links import LinkFault
from ..network.sentences import REASONS
from .contrast import Contrast
from .finding import Cause, Finding
from .words import percent, seconds, times

_QUEUE = 100  # unexpected messages in a step. MPI searches a shorter queue in less time than a message takes anyway.


def of_link(fault: LinkFault) -> Cause:
    word = " or " if fault.direction == "between" else " and "
    values = {"hosts": word.join(fault.hosts) if len(fault.hosts) <= 2 else f"{len(fault.hosts):,} hosts"}
    values["why"] = REASONS[fault.kind]
    keys = {
        "direction": fault.direction,
        "link_fault": fault.kind or None,
        "links": fault.matrix,
        "advice": fault.advice,
    }
    evidence, hosts = " ".join(fault.evidence), frozenset(fault.hosts)
    return Cause("network", fault.confidence, evidence, fault.direction, values, keys, fault.ranks, named=hosts)


def _slow_links(seen: Contrast) -> list[LinkFault]:
    """The largest first. The steps show the slowdown, so none has low confidence."""
    faults = seen.run.links.blame(seen.episode.slow, seen.episode.usual)
    if sum(fault.share for fault in faults) < EXPLAINS:
        return []
    return [replace(fault, confidence="medium") if fault.confidence == "low" else fault for fault in faults]


def by_link(finding: Finding) -> list[Finding]:
    """Links that were slow at the same time, but in different ways, each get their part of a `network` finding."""
    faults = _slow_links(finding.seen)
    whole = sum(fault.share for fault in faults)
    return [replace(finding, cause=of_link(fault), share=finding.share * fault.share / whole) for fault in faults]


def transfers(seen: Contrast) -> Cause:
    run, it, episode = seen.run, seen.it, seen.episode
    transfer_ns = run.terms.of_rank[Term.TRANSFER]
    steps = max(run.loop.within(episode.slow), 1) if run.loop else 1
    queued = seen.grown(run.book["overtaken"]) / len(seen.ranks) / steps
    if queued > _QUEUE and 2 * seen.grown(run.book["matching"]) > seen.grown(transfer_ns):
        text = f"In a step, {queued:,.0f} messages lay in the queue while {it['it']} received later ones."
        return Cause("mpi_matching", "high", text)
    if faults := _slow_links(seen):
        return of_link(faults[0])
    if (sent := seen.on(run.recorded).ratio(run.book["sent"])) - 1 > (seen.ratio(transfer_ns) - 1) / ALIKE > 0:
        return Cause("more_work", "medium", f"The ranks sent {times(sent)} as much data in a step.")
    text = "Transfers of the same size took longer, after both sides were ready. No link between hosts explains it."
    return Cause("unknown", "medium", text, wording="transfers")


def in_turns(seen: Contrast, share: float) -> Finding | None:
    """For a path that grew while no rank's own work did."""
    table, run = seen.run.book.tables.get("unattended"), seen.run
    grown_ns = share * seen.episode.excess_ns
    kept_ns = run.book["unattended"] @ (seen.slow - seen.usual)
    if table:
        kept_ns = kept_ns + sums(
            table["rank"], table["time_ns"] * (seen.slow - seen.usual)[table["slot"]], run.job.size
        )
    if 2 * kept_ns.max() > max(grown_ns, 0):
        own = seen.on(np.flatnonzero(ALIKE * kept_ns > kept_ns.max()))
        text = (
            f"Peers waited {seconds(kept_ns.max())} longer for messages that had been posted, but ended only once "
            f"{own.it['it']} called MPI again."
        ).replace("them called", "they called")
        return Finding(own, Term.COMPUTING, Cause("mpi_progress", "high", text), share=share)
    if len(run.recorded) < 2:
        return None
    waited = seen.inside(run.terms.of_rank[Term.WAITING]) / max(seen.inside(run.terms.present), 1)
    text = f"No rank had more work than usual, yet the ranks waited for one another for {percent(waited)} of the time."
    return Finding(seen, Term.COMPUTING, Cause("dependency", "medium", text), share=share)
