"""Whole stacks with their times, for flame graphs."""

import os
from collections import defaultdict
from typing import Any

import numpy as np

from ...trace.format import Whose
from ..base.tables import Floats, sums
from .growth import Side
from .labels import Labels
from .origins import Origin
from .places import Place
from .reading import Stack

_MOST_STACKS = 200
_ROOTS = {Whose.MAIN: [], Whose.THREAD: ["[other threads]"], Whose.WORKER: ["[worker processes]"]}
_REST = (Place("[other]", "", 0, Origin.SYSTEM),)


def folded(labels: Labels) -> str:
    """In milliseconds: of running threads, and of the loop's thread when it is blocked."""
    milliseconds: defaultdict[str, float] = defaultdict(float)
    whose = np.where(labels.leading, Whose.MAIN, np.maximum(labels.rows["whose"], Whose.THREAD))
    for owner, root in _ROOTS.items():
        for wanted, leaf in ((labels.computing, []), (labels.leading & ~labels.running, ["[blocked]"])):
            seconds = sums(labels.stack, labels.seconds * (wanted & (whose == owner)), 1)
            for stack in np.flatnonzero(seconds).tolist():
                milliseconds[";".join([*root, *map(_label, labels.readings[stack].shown), *leaf])] += (
                    1e3 * seconds[stack]
                )
    return "".join(f"{stack} {round(ms)}\n" for stack, ms in sorted(milliseconds.items()) if round(ms))


def _label(place: Place) -> str:
    """A semicolon or a line's end in a name would begin another frame or stack."""
    text = f"{place.full_name} ({os.path.basename(place.file)})" if place.is_python else place.function
    return " ".join(text.replace(";", ",").split()) or "?"


def flame(labels: Labels, slow: Side, usual: Side, steps: float) -> list[dict[str, Any]]:
    """Of too many stacks, the smaller ones end at their leading function, and the smallest are summed up."""
    readings = labels.readings
    times = np.array([side.sums(labels.stack, len(readings)) for side in (usual, slow)]).T / steps
    present = np.flatnonzero(times.any(axis=1))
    present = present[np.argsort(-times[present].sum(axis=1), kind="stable")]
    whole, cut = (paths[present] for paths in labels.paths)
    is_whole = (np.arange(len(present)) < _MOST_STACKS // 2) | (len(np.unique(whole)) <= _MOST_STACKS)
    _, firsts, path = np.unique(np.where(is_whole, whole, cut), return_index=True, return_inverse=True)
    totals = np.column_stack([sums(path, side, 0) for side in times[present].T])
    order = np.lexsort((firsts, -totals.sum(axis=1)))
    listed = len(order) if len(order) <= _MOST_STACKS else _MOST_STACKS - 1
    places: dict[tuple[str, str], Place] = {}  # one line stands for each function
    stacks: list[tuple[Stack, Floats]] = []
    for row, seconds in zip(firsts[order[:listed]], totals[order], strict=False):
        reading = readings[present[row]]
        shown = reading.shown if is_whole[row] else reading.shown[: reading.depth]
        stacks.append((tuple(places.setdefault(at.key, at) for at in shown), seconds))
    stacks += [(_REST, totals[order[listed:]].sum(axis=0))] if listed < len(order) else []
    return [
        {"stack": [place.as_json() for place in stack], "usual_s": usual_s, "slow_s": slow_s}
        for stack, (usual_s, slow_s) in ((stack, seconds.round(9).tolist()) for stack, seconds in stacks)
    ]
