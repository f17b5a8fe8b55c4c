"""A finding in words, and as summary.json holds it."""

from typing import Any

import numpy as np

from ..base.spans import edges_of, total_ns
from ..base.words import rank_list
from ..detect.parameters import ALIKE, FEWEST_STEPS, MOST
from ..detect.terms import PAUSES, Term
from .advice import ALSO, WORDS
from .contrast import Contrast
from .finding import Finding
from .patterns import Pattern, Timing, timing
from .placement import gpus
from .run import Run
from .sites import category_of, describe_sites
from .words import function_at, in_seconds, percent, pronouns, seconds, times

_POINTS, _SAMPLED_RANKS = 200, 64
_OF_MACHINE = ("cpu_contention", "cpu_quota", "oversubscribed", "cpu_slow", "network", "gpu_contention", "gpu_slow")


def who(ranks: list[int], run: Run) -> str:
    if len(ranks) == run.job.size > 2:
        return f"All {run.job.size:,} ranks"
    hosts = list(dict.fromkeys(run.job.hosts[rank] for rank in ranks))
    where = " and ".join(hosts) if len(hosts) <= 2 else f"{len(hosts):,} hosts"
    return rank_list(ranks).capitalize() + f" on {where}" * bool(where)


def step_numbers(run: Run, time: Timing) -> list[int] | None:
    """The first and the last step, from 0. A watcher that looks at the last minutes does not know them."""
    if not run.steps or run.offset_ns:
        return None
    begun, done = run.steps.made_by(np.array([time.start_ns, time.end_ns]))
    first = min(int(begun + 1 - MOST), run.steps.count - 1)
    return [first, max(int(np.ceil(done - 1 + MOST)) - 1, first)] if done > begun else None


def _when(finding: Finding, time: Timing, steps: list[int] | None) -> str:
    """The sentence that says what the steps show, or when the pause was measured."""
    run, episode = finding.seen.run, finding.seen.episode
    start_s, end_s = ((each - run.slots.start_ns + run.offset_ns) / 1e9 for each in (time.start_ns, time.end_ns))
    digits = int(np.clip(1.7 - np.log10(max(end_s - start_s, 1e-3)), 0, 3)) if end_s - start_s < 1 else int(end_s < 1e3)
    span = f"{start_s:.{digits}f} to {end_s:.{digits}f} s"
    if time.pattern == Pattern.THROUGHOUT:
        return ""
    if time.pattern == Pattern.PERIODIC:
        every = seconds((time.end_ns - time.start_ns) / time.stalls)
        return f"From {span}, the job lost {seconds(finding.job_lost_ns / time.stalls)} every {every}."
    if not len(episode.usual) or not run.loop:
        how = f"stalled {time.stalls} times" if time.stalls > 1 else "was held up"
        return f"From {span}, the job {how}."
    count, slow_ns = run.loop.within(episode.slow), total_ns(episode.slow)
    usual_ns = max(slow_ns - episode.excess_ns, 1)
    if time.pattern == Pattern.STALL:
        took = f"took {seconds(slow_ns / max(count, 1))} in place of {seconds(usual_ns / max(count, 1))}"
        if round(count) <= 1:
            return f"{f'Step {steps[0]}' if steps else 'One step'} ({span}) {took}."
        return f"{round(count):,} steps from {span} {took} each."
    whole_ns = max(time.end_ns - time.start_ns, slow_ns)
    ratio = times(whole_ns / max(whole_ns - episode.lost_ns, usual_ns))
    since = f"From step {steps[0]} on ({span})" if steps else f"From {span}"
    if time.pattern == Pattern.TREND:
        return f"{since}, the steps grew ever longer, and took {ratio} as long on average."
    if not steps or (steps[1] + 2 >= run.loop.count and run.finished):
        return f"{since}, a step took {ratio} as long."
    return f"Steps {steps[0]}-{steps[1]} ({span}) took {ratio} as long."


def _functions(finding: Finding) -> list[dict[str, Any]]:
    """A slower machine slows whatever runs, so no function is named for it."""
    seen = finding.seen
    if "functions" in finding.cause.keys or finding.cause.name in _OF_MACHINE or finding.cause.wording == "stopped":
        return finding.cause.keys.get("functions", [])
    return seen.growth.functions if len(seen.episode.usual) or finding.term not in PAUSES else []


def _code(finding: Finding, functions: list[dict[str, Any]], sites: list[dict[str, Any]]) -> str:
    """The function that most of the loss lies in; or else the line that a pause was recorded at."""
    lost_s = finding.job_lost_ns / 1e9
    if functions and functions[0]["lost_s"] * ALIKE > lost_s and finding.seen.growth.uniform is not True:
        return f", in {function_at(functions[0])}"
    site = sites[0]["site"] if sites else ""
    return f", at {site}" if finding.term in PAUSES and site and not site.startswith(("computation", "region")) else ""


def _per_step_s(seen: Contrast) -> dict[str, dict[str, float]] | None:
    """The critical path of a slow step and of a usual one, by term."""
    run = seen.run
    if not run.loop or not len(seen.episode.usual):
        return None
    steps = max(float(np.diff(run.loop.made_by(edges_of(run.slots))) @ seen.slow), 1)
    return {
        side: {
            term.value: round(float(by_slot @ weights / steps / 1e9), 9)
            for term, by_slot in run.path.terms_ns.items()
            if by_slot @ (seen.slow + seen.usual) > 0
        }
        for side, weights in (("usual", seen.usual), ("slow", seen.slow))
    }


def _terms_over_time(run: Run, time: Timing, ranks: np.ndarray) -> dict[str, Any]:
    width_ns = run.slots.width_ns
    first, stop = ((time_ns - run.slots.start_ns) // width_ns for time_ns in (time.start_ns, time.end_ns + width_ns))
    margin = (stop - first) // 2 + FEWEST_STEPS
    # A point holds a few steps, or the terms would only take turns.
    fewest = min(round(2 * (run.loop.main.usual_ns if run.loop else 0) / width_ns), margin // FEWEST_STEPS)
    first, stop = max(first - margin, 0), min(stop + margin, run.slots.bins)
    step = max(-(-(stop - first) // _POINTS), fewest)
    edges, rows = np.arange(0, stop - first, step), ranks[:: -(-len(ranks) // _SAMPLED_RANKS)]
    wall_ns = np.diff(edges, append=stop - first) * width_ns
    shares = {
        term.value: np.clip(np.add.reduceat(grid[rows, first:stop].mean(axis=0, dtype=float), edges) / wall_ns, 0, 1)
        for term, grid in run.terms.of_host.items()
    }
    return {
        "start_s": int(first) * width_ns / 1e9,
        "step_s": int(step) * width_ns / 1e9,
        "shares": {name: values.round(3).tolist() for name, values in shares.items() if values.round(2).any()},
    }


def _loss(finding: Finding) -> tuple[float, float]:
    """What the ranks themselves lost, on average, and their speed at the work that was slowed."""
    seen = finding.seen
    on_gpu = finding.term in (Term.KERNELS, Term.GPU_QUEUE)
    terms = {Term.KERNELS, Term.GPU_QUEUE} if on_gpu else {finding.term}
    lost_ns = sum(seen.grown(seen.run.terms.own(term)) for term in terms)
    if not len(seen.episode.usual) and seen.peers is None and not seen.episode.term:
        lost_ns = finding.job_lost_ns * len(seen.ranks)
    terms |= {Term.COMPUTING} if category_of(seen, finding.term).label == "calc" else set()
    time_ns = sum(seen.inside(seen.run.terms.own(term)) for term in terms)
    return max(lost_ns, 0) / len(seen.ranks), float(np.clip(1 - lost_ns / max(time_ns, 1), 0.001, 1))


def describe(finding: Finding) -> dict[str, Any]:
    seen, cause, ranks, time = finding.seen, finding.cause, finding.ranks, timing(finding)
    run, steps, (lost_ns, performance) = seen.run, step_numbers(seen.run, time), _loss(finding)
    sites, functions = describe_sites(seen, finding.term, lost_ns), _functions(finding)
    values = pronouns(len(ranks)) | {"who": who(ranks, run), "at": _code(finding, functions, sites)} | cause.values
    what, advice = (
        text.format(**values, allowed_s="s" * (values.get("allowed") != 1)) for text in WORDS[cause.name, cause.wording]
    )
    also = [ALSO[name].format(**values) for name in cause.others if name in ALSO]
    cost = f"It cost the job {seconds(finding.job_lost_ns)}."
    if time.pattern == Pattern.THROUGHOUT:
        share = percent(finding.job_lost_ns / run.slots.duration_ns)
        cost = f"That went on throughout, and cost the job {seconds(finding.job_lost_ns)} ({share})."
    if cause.name == "imbalance":
        cost = f"Balancing would save about {seconds(finding.job_lost_ns)}."
    # The calls around a computation say less than the function that the samples name.
    where = (
        f" Most of the time was lost in {sites[0]['site']}." if sites and not values["at"].startswith(", in") else ""
    )
    others = seen.on(np.setdiff1d(run.recorded, ranks))
    described = {
        "category": category_of(seen, finding.term).label,
        "ranks": ranks,
        "hosts": list(dict.fromkeys(run.job.hosts[rank] for rank in ranks)),
        "start_s": run.seconds(time.start_ns),
        "end_s": run.seconds(time.end_ns),
        "steps": steps,
        "pattern": time.pattern.value,
        "performance": round(performance, 3),
        "lost_s": in_seconds(lost_ns),
        "job_lost_s": in_seconds(finding.job_lost_ns),
        "waiting_s": in_seconds(max(others.grown(run.terms.of_host[Term.WAITING]), 0)),
        "cause": cause.name,
        "share": round(min(finding.share, 1 - sum(cause.others.values())), 2),
        "other_causes": [{"cause": name, "share": round(float(share), 2)} for name, share in cause.others.items()],
        "own_work": finding.own_work,
        "confidence": cause.confidence,
        "sentence": " ".join(filter(None, (_when(finding, time, steps), what, *also, cost))),
        "evidence": cause.evidence + where,
        "advice": advice,
        "functions": functions,
        "sites": sites,
        "step_terms_s": _per_step_s(seen),
        "flame": seen.growth.flame,
        "terms": _terms_over_time(run, time, np.array(ranks)),
    }
    if finding.term in (Term.KERNELS, Term.GPU_QUEUE, Term.COPIES):
        described["gpus"] = sorted({uuid for rank, uuid in gpus(run, "used") if rank in ranks})
    return described | cause.keys
