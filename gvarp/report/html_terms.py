"""The terms of a step or a run, such as computing or waiting for a core, as the page's bars and charts show them."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_LEAST_SHARE = 0.005  # a term that never reaches it would be an empty row
_FULL_HEIGHT_PX, _LEAST_HEIGHT_PX = 36, 14  # all charts have one scale, and each is as high as it needs
_MOST_CHARTS = 3
# The classes of page/parts.css. A term that the budget has too keeps its colour there.
_COLOURS = {
    "computing": "compute_s",
    "waiting": "wait_s",
    "transfer": "transfer_s",
    "files": "io_s",
    "waiting for the GPU": "device_wait_s",
    "other": "other_s",
}
_SPARE_COLOURS = ("spare1", "spare2", "spare3", "spare4", "spare5")


class Term(NamedTuple):
    name: str
    colour: str
    usual_s: float
    slow_s: float


class Chart(NamedTuple):
    name: str
    outline: str  # an SVG path, a unit wide for each value, in pixels above the axis
    height_px: int


class Charts(NamedTuple):
    start_s: float
    end_s: float
    width: float
    window: tuple[float, float]  # in the units of the width
    charts: list[Chart]


def changed_terms(usual_s: Mapping[str, float], slow_s: Mapping[str, float]) -> list[Term]:
    """The term that grew most comes first. Those too small to see in either step are left out."""
    least_s = _LEAST_SHARE * max(sum(usual_s.values()), sum(slow_s.values()))
    times_s = {name: (usual_s.get(name, 0), slow_s.get(name, 0)) for name in {**usual_s, **slow_s}}
    names = [name for name, pair in times_s.items() if max(pair) > least_s]
    names.sort(key=lambda name: times_s[name][0] - times_s[name][1])
    spare = itertools.cycle(_SPARE_COLOURS)
    return [Term(name, _COLOURS.get(name) or next(spare), *times_s[name]) for name in names]


def term_charts(finding: dict[str, Any], duration_s: float) -> Charts | None:
    """The finding's measured terms over time. The term that rose most in its window comes first."""
    terms = finding.get("terms") or {"shares": {}}
    shares = {name: np.clip(np.nan_to_num(np.array(values, float)), 0, 1) for name, values in terms["shares"].items()}
    shares = {name: values for name, values in shares.items() if values.max(initial=0) >= _LEAST_SHARE}
    if not shares:
        return None
    width = len(next(iter(shares.values())))
    first, last = np.clip(
        (np.array([finding["start_s"], finding["end_s"]]) - terms["start_s"]) / terms["step_s"], 0, width
    )
    begin = min(int(first), width - 1)
    inside = slice(begin, max(int(np.ceil(last)), begin + 1))
    rise = {name: values[inside].mean() - values.mean() for name, values in shares.items()}
    shown = sorted(shares, key=lambda name: (-abs(rise[name]), -shares[name].mean()))[:_MOST_CHARTS]
    charts = [
        Chart(
            name=name,
            outline="M0 0" + "".join(f"V{-value * _FULL_HEIGHT_PX:.3g}h1" for value in shares[name].round(3)) + "V0",
            height_px=max(int(np.ceil(shares[name].max() * _FULL_HEIGHT_PX)), _LEAST_HEIGHT_PX),
        )
        for name in sorted(shown, key=lambda name: -rise[name])
    ]
    end_s = max(min(terms["start_s"] + width * terms["step_s"], duration_s), terms["start_s"] + terms["step_s"])
    return Charts(
        terms["start_s"], end_s, round((end_s - terms["start_s"]) / terms["step_s"], 2), (first, last), charts
    )
