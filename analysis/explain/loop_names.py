"""Names the loops within a step, and tells which of them made more iterations."""

from collections import Counter
from typing import Any

import numpy as np

from ..base.spans import Spans, overlap_ns, total_ns
from ..detect.loops import Level
from ..detect.parameters import ALIKE, EXPLAINS, LEAST_SLOWDOWN, MOST
from ..detect.steps import Phase
from ..scores.passes import node_of
from .contrast import Contrast
from .run import Run


def inner_loops(phase: Phase) -> list[Level]:
    """The loops that were passed on the way out to the step; or, in a marked step, its busiest one."""
    steps, time_ns = phase.count.sum(), phase.time_ns.sum()
    busy = (level for level in phase.loop.places if level.is_even and level.covered_ns > EXPLAINS * time_ns)
    levels = phase.loop.inner or sorted(busy, key=lambda level: -level.passes.count)[:1]
    # A call that an iteration makes two or three times is no loop of its own.
    outer = [*(ALIKE * level.passes.count for level in levels[1:]), (2 - LEAST_SLOWDOWN) * steps]
    return [level for level, least in zip(levels, outer, strict=False) if level.passes.count > least]


def _passes_in(level: Level, spans: Spans) -> float:
    return float(np.diff(level.passes.made_by(spans.ravel()))[::2].sum())


def describe_loops(run: Run, phase: Phase) -> list[dict[str, Any]]:
    whole = phase.edges_ns[None, [0, -1]]
    return [
        {"site": _name(run, phase, level), "per_step": round(_passes_in(level, whole) / int(phase.count.sum()), 1)}
        for level in inner_loops(phase)
    ]


def grown_loop(seen: Contrast) -> tuple[str, float, float] | None:
    """The outermost inner loop whose further iterations explain the loss: where it is, and its iterations in a slow and
    in a usual step."""
    run, episode = seen.run, seen.episode
    if not run.loop or not len(episode.usual):
        return None
    phase = max(run.loop.phases, key=lambda each: overlap_ns(episode.slow, each.edges_ns[:1], each.edges_ns[-1:])[0])
    steps, usual_steps = (max(run.loop.within(spans), 1) for spans in (episode.slow, episode.usual))
    for level in reversed(inner_loops(phase)):
        slow, usual = _passes_in(level, episode.slow) / steps, _passes_in(level, episode.usual) / usual_steps
        if round(slow) > round(usual) and (slow - usual) * steps * level.usual_ns > EXPLAINS * episode.excess_ns:
            name = _name(run, phase, level)
            return f"{'around' if name == run.names.call(level.passes.node) else 'in'} {name}", slow, usual
    return None


def _name(run: Run, phase: Phase, level: Level) -> str:
    """The function that holds the loop: by the callers of its calls where they were recorded, or by the samples."""
    assert run.steps
    count = level.passes.count
    nodes = {
        node_of(each.passes.place) for each in phase.loop.places if count / ALIKE < each.passes.count < count * ALIKE
    }
    stacks = [[function for function, _ in run.names.frames(node) if function] for node in sorted(nodes)]
    callers = Counter(function for stack in stacks for function in dict.fromkeys(stack[1:]))
    if 2 * max(callers.values(), default=0) > len(stacks):
        return callers.most_common(1)[0][0]
    times_ns, ids = run.profile.samples_of(run.steps.rank)
    ids = ids[(times_ns > phase.edges_ns[0]) & (times_ns < phase.edges_ns[-1])]
    holding: Counter[tuple[int, str]] = Counter()
    for stack, samples in Counter(ids.tolist()).items():
        holding.update(dict.fromkeys(enumerate(place.function for place in run.profile.frames(stack)), samples))
    least = MOST * len(ids) * level.covered_ns / max(total_ns(phase.edges_ns[None, [0, -1]]), 1)
    innermost = max((key for key, samples in holding.items() if samples > least), default=None)
    return innermost[1] if innermost else run.names.call(node_of(level.passes.place))
