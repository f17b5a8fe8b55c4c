"""Losses that every step has: uneven work, work in turns, shared GPUs and cores, and a slow link."""

import numpy as np

from ..base.spans import NEVER, Spans, edges_of, joined, total_ns, union, without
from ..detect.parameters import STEADY
from ..detect.terms import Term
from .balance import Balance, balance
from .contrast import over
from .finding import Finding
from .labels import writes_regularly
from .messages import of_link
from .placement import shared_cores, shared_gpus
from .run import Run


def lasting_findings(run: Run, slow: Spans, excess_ns: float, listed: list[Finding]) -> tuple[Balance, list[Finding]]:
    """They are measured in the usual steps. The `slow` ones have them too, in the time that is not their excess.

    Returns the balance, and the findings together with those that were listed before.
    """
    # A rank whose calls were lost, or whose trace has ended, was not idle.
    edges_ns, lost = edges_of(run.slots), run.book["unrecorded"].any(axis=0)
    lost |= (run.terms.present[run.recorded] == 0).any(axis=0)
    output = run.regular if writes_regularly(run) else NEVER
    usual_time = without(run.loop_time, joined(slow, output, union(edges_ns[:-1][lost], edges_ns[1:][lost])))
    listed, in_phases = _slower_in_phases(run, usual_time, listed)
    usual, excess_ns = over(run, without(usual_time, in_phases)), excess_ns + total_ns(in_phases)
    whole = over(run, run.loop_time)
    scale = max((total_ns(without(run.loop_time, output)) - excess_ns) / max(usual.time_ns, 1), 1)

    found = shared_gpus(whole)
    if found:  # that is why their kernels wait and take unequal times
        sharing = set(found[0].ranks)
        listed = [f for f in listed if not (f.seen.episode.term == Term.GPU_QUEUE and sharing.issuperset(f.ranks))]
    shares = Balance() if found else balance(usual, scale)
    found += [*shared_cores(whole, listed), *filter(None, (shares.finding, shares.in_turns))]
    transfer_ns = float(run.path.terms_ns[Term.TRANSFER] @ usual.slow) * scale
    for fault in run.links.blame(usual.episode.slow, NEVER):
        # High confidence takes a counter's proof, and then a mild loss is no noise. `gvarp history` adds those up.
        if (lost_ns := fault.share * transfer_ns) > STEADY * whole.time_ns or fault.confidence == "high":
            found.append(Finding(usual.on(np.array(fault.ranks)), Term.TRANSFER, of_link(fault), lost_ns))
    for finding in found:
        finding.seen = whole.on(finding.seen.ranks, finding.seen.peers)
    return shares, listed + [finding for finding in found if finding.job_lost_ns >= run.least_ns]


def _slower_in_phases(run: Run, usual: Spans, listed: list[Finding]) -> tuple[list[Finding], Spans]:
    """A machine that is slow for a whole phase sets that phase's usual step. Only the other ranks show the loss.

    Returns the findings, of which these join those that they go on from, and the time of these phases.
    """
    phases, taken = run.loop.phases if run.loop else [], NEVER
    for phase in phases if len(phases) > 1 else ():
        time = without(usual, without(usual, phase.edges_ns[None, [0, -1]]))
        finding = balance(over(run, time), 1).finding
        if not finding or finding.own_work or finding.seen.peers is None:
            continue
        alike = [each for each in listed if (each.cause.name, each.ranks) == (finding.cause.name, finding.ranks)]
        whole = over(run, joined(time, *(each.seen.episode.slow for each in alike)))
        finding.seen, taken = whole.on(finding.seen.ranks, finding.seen.peers), joined(taken, time)
        finding.job_lost_ns += sum(each.job_lost_ns for each in alike)
        listed = [*(each for each in listed if each not in alike), finding]
    return listed, taken
