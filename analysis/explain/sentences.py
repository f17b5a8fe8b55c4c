"""A finding in words, and as summary.json holds it."""

from typing import Any

import numpy as np

from ..base.tables import Grid
from ..base.words import rank_list
from ..detect.loss import Loss, Pattern
from ..detect.parameters import EXPLAINS
from ..scores.expected import Layer
from .advice import ALSO, WORDS
from .finding import Finding
from .links import behind_the_link
from .placement import gpus
from .run import Run
from .words import percent, pronouns, seconds

_VERBS = {
    Layer.CALC: "computed",
    Layer.COMM: "communicated",
    Layer.MPI_IO: "accessed files",
    Layer.ACCL_CALC: "ran GPU kernels",
    Layer.ACCL_MEMCPY: "copied GPU data",
}
# Python's pauses are told by steps and lines, as their users think in those.
_PYTHON = {
    "gc": "paused for garbage collection",
    "gil": "waited for Python's interpreter lock",
    "data_loader": "waited for {its} data loader",
}
_POINTS, _SAMPLED_RANKS = 200, 64
_STALLED = 0.4  # of its speed; a brief loss that leaves more is a short window


def who(ranks: list[int], run: Run, with_hosts: bool = True) -> str:
    if len(ranks) == run.job.size > 2:
        return f"All {run.job.size:,} ranks"
    hosts = list(dict.fromkeys(run.job.hosts[rank] for rank in ranks))
    where = " and ".join(hosts) if len(hosts) <= 2 else f"{len(hosts):,} hosts"
    return rank_list(ranks).capitalize() + f" on {where}" * bool(with_hosts and where)


def waited_for(run: Run, heaviest: list[int], gain_ns: float) -> str:
    waiting_ns = run.waiting.sum(axis=1, dtype=float)
    others = np.setdiff1d(np.flatnonzero(run.book["present"].any(axis=1)), heaviest).tolist()
    share = percent(float(waiting_ns[others].mean()) / run.slots.duration_ns)
    if not heaviest:
        told = f"The ranks waited for one another for {share} of the run, and the slowest changed all the time."
        return f"{told} Balancing each step would save about {seconds(gain_ns)}."
    waiters = rank_list(others).capitalize() if len(others) <= 4 else f"The other {len(others):,} ranks"
    told = f"{waiters} waited for {rank_list(heaviest)} for {share} of the run."
    return f"{told} Balancing would save about {seconds(gain_ns)}."


def _culprits(run: Run, finding: Finding) -> np.ndarray:
    loss = finding.loss
    if finding.cause.name != "network" or "peers" not in run.book.tables and len(loss.ranks) == 1:
        return loss.ranks
    lost_ns = np.zeros(run.job.size)
    lost_ns[loss.ranks] = loss.by_rank_ns
    nobody = dict.fromkeys(("rank", "peer"), np.empty(0, np.int64))
    return behind_the_link(loss.ranks, lost_ns, run.book.tables.get("peers", nobody), run.job.host_index)


def _performance(run: Run, finding: Finding, ranks: np.ndarray, lost_ns: float) -> float:
    loss, terms = finding.loss, run.terms
    if loss.signal.layer == Layer.CALC:
        time_ns = terms.computing[ranks] + run.book["held_in_calls"][ranks] + terms.frozen[ranks]
    else:
        time_ns = (
            terms.work[loss.signal.layer].time_ns[ranks]
            if loss.signal.layer in terms.work
            else loss.signal.value_ns[ranks]
        )
    inside = np.zeros(run.slots.bins, bool)
    inside[slice(*loss.window)] = True
    inside = loss.times_mask if loss.pattern == Pattern.STALL else inside
    return float(np.clip(1 - lost_ns * len(ranks) / max(time_ns[:, inside].sum(dtype=float), 1), 0.001, 1))


def _pattern(run: Run, loss: Loss, performance: float) -> Pattern:
    if loss.pattern == Pattern.STALL and loss.times == 1 and performance > _STALLED:
        return Pattern.WINDOW
    if loss.pattern == Pattern.WINDOW and loss.signal.layer == Layer.CALC and performance < 0.1:
        return Pattern.STALL
    return loss.pattern


def _what(run: Run, finding: Finding, pattern: Pattern, performance: float, lost_ns: float) -> str:
    loss, (start_ns, end_ns) = finding.loss, np.add(_span_ns(run, finding.loss), run.offset_ns)
    digits = 0 if end_ns - start_ns >= 1e11 else 1 if end_ns - start_ns >= 2e8 else 2 if end_ns - start_ns >= 2e7 else 3
    span = f"from {start_ns / 1e9:.{digits}f} to {end_ns / 1e9:.{digits}f} s"
    verb = _VERBS[loss.signal.layer]
    speed = "half speed" if abs(performance - 0.5) < 0.025 else f"{max(performance, 0.01):.0%} speed"
    if loss.steady and performance > 0.97 and finding.cause.name in ("shared_gpu", "oversubscribed"):
        return "are badly placed"
    if pattern == Pattern.TREND:
        return f"{verb} ever more slowly {span}, at {speed} on average"
    at_once = float(np.mean([len(patch.ranks) for patch in loss.patches])) if loss.in_turn else len(loss.ranks)
    stalled = "stalled in turn" if loss.in_turn else "stalled"
    if pattern == Pattern.PERIODIC:
        each_ns = lost_ns * len(loss.ranks) / at_once / loss.times
        return (
            f"{stalled} for {seconds(each_ns)} every {seconds((end_ns - start_ns - each_ns) / (loss.times - 1))} {span}"
        )
    if pattern == Pattern.STALL:
        if loss.times == 1:
            return f"stalled {span}, for {seconds(lost_ns)}"
        return f"{stalled} {loss.times} times {span}, for {seconds(loss.total_ns / at_once)} in all"
    if pattern == Pattern.THROUGHOUT and loss.signal.name in ("asleep", "files"):
        return f"paused for {percent(lost_ns / run.slots.duration_ns)} of the run"
    return f"{verb} at {speed} {'throughout' if pattern == Pattern.THROUGHOUT else span}"


def _span_ns(run: Run, loss: Loss) -> tuple[float, float]:
    return loss.window[0] * run.slots.width_ns, min(loss.window[1] * run.slots.width_ns, run.slots.duration_ns)


def _sentence(
    run: Run, finding: Finding, ranks: list[int], what: str, why: str, steps: list[int] | None, site: str
) -> str:
    cause, loss = finding.cause, finding.loss
    if cause.name == "imbalance":
        doubt = "" if cause.observed else " A slower machine would look the same."
        return waited_for(run, ranks, finding.job_lost_ns) + doubt
    if finding.hidden:
        cost = f"It cost the job {seconds(finding.job_lost_ns)} beyond what held it up at the same time."
    elif finding.job_lost_ns <= 0.1 * finding.lost_ns:
        cost = "That hardly delayed the job."
    else:
        cost = f"It cost the job {seconds(finding.job_lost_ns)}."
    also = [name for name, share in cause.others.items() if share >= EXPLAINS / 2]
    why += "".join(f" {ALSO[name].format(**pronouns(loss))}" for name in also if name in ALSO)
    if cause.name not in _PYTHON:
        return f"{who(ranks, run)} {what}. {why} {cost}"
    if loss.pattern == Pattern.THROUGHOUT:
        when = f"for {percent(finding.lost_ns / run.slots.duration_ns)} of the run"
    elif steps:
        when = f"in steps {steps[0]}-{steps[1]}" if steps[1] > steps[0] else f"in step {steps[0]}"
    else:
        when = "from {:.1f} to {:.1f} s".format(*np.add(_span_ns(run, loss), run.offset_ns) / 1e9)
    line = (
        f", at {site.rpartition('(')[2].rstrip(')')}"
        if site.endswith(")") and not site.startswith("computation")
        else ""
    )
    bound = (
        cause.name == "data_loader" and loss.pattern == Pattern.THROUGHOUT and len(ranks) == len(run.job.run.members)
    )
    more = " The job is bound by its input." if bound else f" {why}" if cause.name == "gil" else ""
    return f"{who(ranks, run, False)} {_PYTHON[cause.name].format(**pronouns(loss))} {when}{line}.{more} {cost}"


def _terms_over_time(run: Run, loss: Loss, ranks: np.ndarray, terms: dict[str, Grid]) -> dict[str, Any]:
    first, stop = (
        max(loss.window[0] - loss.slots // 2 - 4, 0),
        min(loss.window[1] + loss.slots // 2 + 4, run.slots.bins),
    )
    # A point holds a few steps, or the terms would only take turns.
    step = max(-(-(stop - first) // _POINTS), min(round(2 * run.step_ns / run.slots.width_ns), loss.slots // 8))
    edges, rows = np.arange(0, stop - first, step), ranks[:: -(-len(ranks) // _SAMPLED_RANKS)]
    wall_ns = np.diff(edges, append=stop - first) * run.slots.width_ns
    shares = {
        name: np.clip(np.add.reduceat(grid[rows, first:stop].mean(axis=0, dtype=float), edges) / wall_ns, 0, 1)
        for name, grid in terms.items()
    }
    return {
        "start_s": first * run.slots.width_ns / 1e9,
        "step_s": step * run.slots.width_ns / 1e9,
        "shares": {name: values.round(3).tolist() for name, values in shares.items() if values.max() >= 0.005},
    }


def describe(
    run: Run, finding: Finding, sites: list[dict[str, Any]], terms: dict[str, Grid], charged_ns: Grid
) -> dict[str, Any]:
    loss, cause, ranks = finding.loss, finding.cause, _culprits(run, finding)
    behind = np.isin(loss.ranks, ranks)
    lost_ns = finding.lost_ns if behind.all() or not behind.any() else float(loss.by_rank_ns[behind].mean())
    performance = _performance(run, finding, ranks, lost_ns)
    pattern, (start_ns, end_ns) = _pattern(run, loss, performance), _span_ns(run, loss)
    values = pronouns(loss) | cause.values | {"allowed_s": "s" * (cause.values.get("allowed") != 1)}
    why, advice = (text.format(**values) for text in WORDS[cause.name, cause.wording])
    steps = run.steps.between(*loss.window) if run.steps and not run.offset_ns else None
    what, site = _what(run, finding, pattern, performance, lost_ns), sites[0]["site"] if sites else ""
    described = {
        "category": loss.signal.layer.category.label,
        "ranks": ranks.tolist(),
        "hosts": list(dict.fromkeys(run.job.hosts[rank] for rank in ranks)),
        "start_s": round(start_ns / 1e9, 4),
        "end_s": round(end_ns / 1e9, 4),
        "steps": steps,
        "performance": round(performance, 3),
        "lost_s": round(lost_ns / 1e9, 6),
        "cause": cause.name,
        "share": round(float(cause.share), 2),
        "other_causes": [
            {"cause": name, "share": round(float(share), 2)} for name, share in cause.others.items() if share >= 0.05
        ],
        "own_work": finding.own_work,
        "confidence": cause.confidence,
        "evidence": cause.evidence + f" Most of the time was lost in {site}." * bool(site),
        "advice": advice,
        "pattern": pattern.value,
        "job_lost_s": round(finding.job_lost_ns / 1e9, 6),
        "waiting_s": round(float(charged_ns[ranks, slice(*loss.window)].sum(dtype=float)) / 1e9, 6),
        "sites": sites,
        "sentence": _sentence(run, finding, ranks.tolist(), what, why, steps, site),
        "terms": _terms_over_time(run, loss, ranks, terms),
    }
    if cause.name == "cpu_contention":
        described["intruders"] = cause.values.get("intruders", [])
    if loss.signal.layer in (Layer.ACCL_CALC, Layer.ACCL_MEMCPY):
        described["gpus"] = sorted({uuid for rank, uuid in gpus(run, "used") if rank in ranks})
    return described


def describe_briefly(run: Run, finding: Finding) -> dict[str, Any]:
    start_ns, end_ns = _span_ns(run, finding.loss)
    return {
        "label": finding.label,
        "category": finding.loss.signal.layer.category.label,
        "ranks": finding.loss.ranks.tolist(),
        "start_s": round(start_ns / 1e9, 4),
        "end_s": round(end_ns / 1e9, 4),
        "lost_s": round(finding.lost_ns / 1e9, 6),
        "evidence": finding.cause.evidence,
    }
