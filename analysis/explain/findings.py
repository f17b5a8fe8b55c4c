"""From losses to findings: causes, labels, the program's own imbalance, and what each cost the job."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Columns
from ..clusters.cluster import Clusters
from ..detect.detector import Detection
from ..detect.loss import Loss, Patch, Pattern, shared_slots
from ..detect.parameters import ALIKE, LEAST_SHARE, LEAST_SLOWDOWN, MOST, STEADY_OF_RUN
from ..detect.terms import Signal
from ..scores.expected import Layer
from .aftermath import aftermath
from .budget import Balance, balance
from .causes import find_cause
from .finding import Cause, Finding
from .labels import add_labels
from .placement import shared_cores, shared_gpus
from .replay import Replay
from .run import Run
from .sites import NO_CLUSTERS
from .words import percent

MOST_FINDINGS = 200  # nobody reads more; the rest are counted


@dataclass
class Findings:
    listed: list[Finding]  # the costliest first
    expected: list[Finding]  # those with a label
    unlisted: list[Loss]
    job_lost_ns: float  # of those that count, together
    balance: Balance


def worth_listing(run: Run, detection: Detection, replay: Replay) -> tuple[list[Loss], list[Loss]]:
    """The losses to explain, and those that are only counted."""
    steady_ns = STEADY_OF_RUN * run.slots.duration_ns
    listed: list[Loss] = []
    unlisted: list[Loss] = []
    for loss in sorted(detection.losses, key=lambda loss: -loss.by_rank_ns.max()):
        worst_ns = float(np.quantile(loss.by_rank_ns, 0.9, method="higher"))
        if not loss.steady:
            # Many stalls that are each too small to list must together take a notable share of their time.
            large = max(float(patch.lost_ns.sum(axis=1).max()) for patch in loss.patches) >= detection.least_ns
            large |= loss.times > 1 and loss.total_ns >= max(
                detection.least_ns, LEAST_SHARE * loss.slots * run.slots.width_ns
            )
            (listed if large and len(listed) < MOST_FINDINGS else unlisted).append(loss)
        elif worst_ns >= steady_ns or (
            loss.total_ns >= steady_ns and loss.signal.measured and replay.saving_ns([loss]) >= steady_ns
        ):
            listed.append(loss)
    return listed, unlisted


def explain(
    run: Run, losses: list[Loss], unlisted: list[Loss], by_cluster: list[Columns], clusters: Clusters, replay: Replay
) -> Findings:
    found = [
        Finding(loss, table, find_cause(run, loss, table, clusters))
        for loss, table in zip(losses, by_cluster, strict=True)
    ]
    # A rank that is always behind its peers for no measured reason has more work, which the balance tells.
    found = [
        f
        for f in found
        if not (f.loss.steady and not f.loss.signal.measured and f.cause.name in ("unknown", "more_work"))
    ]
    for sharing in shared_gpus(run):
        same = [
            f
            for f in found
            if f.loss.steady and f.loss.signal.name == "accl_calc" and np.isin(f.loss.ranks, sharing.loss.ranks).all()
        ]
        sharing.by_cluster = same[0].by_cluster if same else NO_CLUSTERS
        found = [sharing, *(f for f in found if f not in same)]
    found += shared_cores(run, found)
    add_labels(run, found)
    listed = [finding for finding in found if not finding.label]
    for finding in listed:
        _weigh(run, finding, replay)

    counted = [loss for finding in listed if finding.counts for loss in finding.costs]
    counted += [loss for loss in unlisted if loss.signal.measured and len(losses) >= MOST_FINDINGS]
    foreign = [loss for f in listed if not f.own_work and f.cause.name != "unknown" for loss in f.losses]
    foreign += [loss for loss in unlisted if loss.signal.measured]
    everything = [loss for finding in listed for loss in finding.losses] + unlisted
    listed += _imbalance(run, balance(run, everything, replay.saving_ns(everything)))
    for finding in listed:
        rivals = [f for f in listed if f is not finding and 2 * shared_slots(f.loss, finding.loss) > finding.loss.slots]
        if rivals and 2 * finding.job_lost_ns < finding.lost_ns and finding.cause.name != "imbalance":
            others = [loss for rival in rivals if rival.cause.name != "imbalance" for loss in rival.losses]
            together_ns = replay.saving_ns(finding.losses + others)
            finding.hidden = (
                bool(others)
                and together_ns - replay.saving_ns(others) < finding.lost_ns
                and together_ns > finding.lost_ns / 2
            )
    listed.sort(key=lambda finding: -(finding.job_lost_ns + finding.lost_ns * (0.5 if finding.hidden else 0.01)))
    expected = [f for f in found if f.label and not any(f in other.parts for other in found)]
    # The replay estimates the waiting within slots anew each time, but all losses together cost no less than one.
    job_lost_ns = max([replay.saving_ns(counted), *(finding.job_lost_ns for finding in listed if finding.counts)])
    return Findings(listed, expected, unlisted, job_lost_ns, balance(run, foreign, replay.saving_ns(foreign)))


def _weigh(run: Run, finding: Finding, replay: Replay) -> None:
    """Sets its cost, and its cause's share and confidence in the light of its parts and its cost."""
    cause, loss = finding.cause, finding.loss
    finding.job_lost_ns = replay.saving_ns(finding.losses)
    felt = loss.signal.measured and not loss.steady and ALIKE * finding.job_lost_ns > loss.mean_ns
    if felt and run.calc_search:
        finding.aftermath = aftermath(loss, run.calc_search)
        finding.job_lost_ns = replay.saving_ns(finding.costs)
    total_ns = max(sum(each.total_ns for each in finding.losses), 1)
    shares = {
        name: share * loss.total_ns / total_ns for name, share in (cause.others | {cause.name: cause.share}).items()
    }
    for part in finding.parts:
        name = part.cause.name if part.cause.observed else cause.name
        shares[name] = shares.get(name, 0) + part.loss.total_ns / total_ns
    cause.share, cause.others = min(shares.pop(cause.name), 1), shares
    # A program that always sleeps on most ranks is written that way, and threads share an interpreter by design.
    if cause.name in ("blocked", "gil") and not cause.wording:
        span_ns = loss.slots * run.slots.width_ns
        always = loss.steady and cause.name == "blocked" and len(loss.ranks) >= MOST * len(run.job.run.members)
        slight = loss.mean_ns < 2 * STEADY_OF_RUN * span_ns and (
            loss.steady or finding.job_lost_ns < LEAST_SHARE * span_ns
        )
        if always or (slight and (loss.steady or cause.name == "gil")):
            cause.confidence = "low"


def _imbalance(run: Run, left: Balance) -> list[Finding]:
    """`left` is the balance of the run without any of its losses."""
    ranks, terms = left.heaviest, run.terms
    if not len(ranks):
        return []
    surplus_ns = np.nanmean(left.waiting_ns) - left.waiting_ns[ranks]
    if min(left.gain_ns, surplus_ns.max()) < STEADY_OF_RUN * run.slots.duration_ns:
        return []
    on_device = run.book["device_busy"][ranks].sum() > terms.computing[ranks].sum()
    layer, busy_ns = (Layer.ACCL_CALC, run.book["device_busy"]) if on_device else (Layer.CALC, terms.computing)
    share = np.minimum(surplus_ns / np.maximum(busy_ns[ranks].sum(axis=1), 1), 1)
    signal = Signal("imbalance", layer, busy_ns, terms.present, busy_ns)
    loss = Loss(signal, [Patch(ranks, 0, busy_ns[ranks] * share[:, None])], Pattern.THROUGHOUT, steady=True)

    others = np.setdiff1d(np.flatnonzero(~np.isnan(left.waiting_ns)), ranks)
    waited = [float(np.mean(left.waiting_ns[rows])) / run.slots.duration_ns for rows in (ranks, others)]
    these = "these" if len(ranks) > 1 else "this one"
    text = f"The other ranks waited for {percent(waited[1])} of the run, and {these} for {percent(waited[0])}."
    slowness = float(run.terms.reference(ranks) - run.terms.reference(others))
    if run.metrics and not on_device:
        cause = Cause("imbalance", "high", f"{text} By {run.metrics[0]}, the pace was the same.")
    elif slowness < max(LEAST_SLOWDOWN, float(share.mean())) and not on_device:
        cause = Cause("imbalance", "medium", f"{text} A fixed loop shows no slower core that would explain it.")
    else:
        cause = Cause(
            "imbalance", "low", f"{text} Nothing shows whether the work or the speed differs.", observed=False
        )
    return [Finding(loss, NO_CLUSTERS, cause, job_lost_ns=left.gain_ns)]
