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
    present = sorted(np.flatnonzero(times.any(axis=1)).tolist(), key=lambda stack: -times[stack].sum())
    places: dict[tuple[str, str], Place] = {}  # one line stands for each function

    def add_up(whole: int) -> list[tuple[Stack, Floats]]:
        totals: defaultdict[Stack, Floats] = defaultdict(lambda: np.zeros(2))
        for number, stack in enumerate(present):
            shown = readings[stack].shown[: None if number < whole else readings[stack].depth]
            totals[tuple(places.setdefault(at.key, at) for at in shown)] += times[stack]
        return sorted(totals.items(), key=lambda item: -item[1].sum())

    if len(stacks := add_up(len(present))) > _MOST_STACKS and len(stacks := add_up(_MOST_STACKS // 2)) > _MOST_STACKS:
        stacks[_MOST_STACKS - 1 :] = [(_REST, np.sum([seconds for _, seconds in stacks[_MOST_STACKS - 1 :]], axis=0))]
    return [
        {"stack": [place.as_json() for place in stack], "usual_s": usual_s, "slow_s": slow_s}
        for stack, (usual_s, slow_s) in ((stack, seconds.round(9).tolist()) for stack, seconds in stacks)
    ]
