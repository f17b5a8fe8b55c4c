"""Which functions take another time in the new run, from both results' sampled stacks."""

import math
import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from ..noise import SIGMAS
from ..report.stored import amount
from ..text import read_text
from .metrics import MIN_IMPACT_PERCENT

STACKS = "stacks.folded"
_SIDE_ROOTS = ("[other threads]", "[worker processes]")
_BLOCKED = "[blocked]"
_WAITS = re.compile(r"MPI(_|$)|(cuda|cu|hip)\w+Synchronize")
_MOST_FUNCTIONS, _MOST_FLAME_STACKS = 10, 200

Stack = tuple[str, ...]  # outermost first


class Samples(NamedTuple):
    """Of the threads that run the ranks' loops."""

    seconds: dict[Stack, float]  # a rank's mean
    sample_s: float  # what one sample adds to that
    hotspots: dict[str, dict[str, Any]]  # function, file and line, by the name in the stacks


def read_samples(summary: dict[str, Any], directory: Path) -> Samples | None:
    if not summary.get("samples") or not (directory / STACKS).exists():
        return None
    milliseconds: Counter[Stack] = Counter()
    for line in filter(None, map(str.strip, read_text(directory / STACKS, "text").splitlines())):
        frames, _, count = line.rpartition(" ")
        milliseconds[tuple(frames.split(";"))] += round(amount(count))
    own = {stack: ms for stack, ms in milliseconds.items() if stack[0] not in _SIDE_ROOTS}
    if not sum(own.values()):
        return None
    # Those threads are sampled whether they run or wait, so their time is the run's.
    scale = min(amount(summary["duration_s"]) / sum(own.values()), 1e-3)
    running_ms = sum(ms for stack, ms in milliseconds.items() if stack[-1] != _BLOCKED)
    hotspots = {}
    for hotspot in summary.get("hotspots", []):
        place = {key: hotspot.get(key) for key in ("function", "file", "line")}
        hotspots[place["function"]] = hotspots[f"{place['function']} ({os.path.basename(place['file'] or '')})"] = place
    seconds = {stack: ms * scale for stack, ms in own.items()}
    return Samples(seconds, running_ms * scale / amount(summary["samples"]), hotspots)


def changed_functions(old: Samples, new: Samples, ratio: float) -> list[dict[str, Any]]:
    """`lost_s` is per rank, over as many steps as the old run had, and negative for a gain. The largest come first."""
    hotspots = old.hotspots | new.hotspots
    before, after = _by_function(old, hotspots), _by_function(new, hotspots)
    least_s = MIN_IMPACT_PERCENT / 100 * sum(old.seconds.values())
    changed = []
    for name in sorted(before.keys() | after.keys()):
        old_variance, new_variance = (
            side.sample_s * (s[name] + side.sample_s) for side, s in ((old, before), (new, after))
        )
        lost_s = after[name] / ratio - before[name]
        # The set-up takes as long however many steps follow.
        in_all = abs(after[name] - before[name]) > SIGMAS * math.sqrt(old_variance + new_variance)
        if in_all and abs(lost_s) > max(SIGMAS * math.sqrt(old_variance + new_variance / ratio**2), least_s):
            changed.append(hotspots.get(name, _place(name)) | {"lost_s": round(lost_s, 4)})
    return sorted(changed, key=lambda function: -abs(function["lost_s"]))[:_MOST_FUNCTIONS]


def _by_function(samples: Samples, hotspots: dict[str, dict[str, Any]]) -> defaultdict[str, float]:
    """A library's time goes to its caller where the analysis gave it there. Waiting is among the terms instead."""
    seconds: defaultdict[str, float] = defaultdict(float)
    for stack, time_s in samples.seconds.items():
        frames = [name for name in reversed(stack) if name != _BLOCKED]
        if frames and not any(map(_WAITS.match, frames)):
            seconds[next((name for name in frames if name in hotspots), frames[0])] += time_s
    return seconds


def flame(old: Samples, new: Samples, old_steps: float, new_steps: float) -> list[dict[str, Any]]:
    """As a finding's, with the old step as the usual one and the new step as the slow one."""
    times_s = {
        stack: (old.seconds.get(stack, 0) / old_steps, new.seconds.get(stack, 0) / new_steps)
        for stack in old.seconds | new.seconds
    }
    ordered = sorted(times_s.items(), key=lambda item: (-sum(item[1]), item[0]))
    if rest := [times for _, times in ordered[_MOST_FLAME_STACKS:]]:
        ordered[_MOST_FLAME_STACKS:] = [(("[other]",), (sum(s for s, _ in rest), sum(s for _, s in rest)))]
    return [
        {"stack": [_place(name) for name in stack], "usual_s": round(old_s, 9), "slow_s": round(new_s, 9)}
        for stack, (old_s, new_s) in ordered
    ]


def _place(name: str) -> dict[str, Any]:
    python = re.fullmatch(r"(.+) \((\S+\.py)\)", name)
    return {"function": python[1] if python else name, "file": python[2] if python else None, "line": None}
