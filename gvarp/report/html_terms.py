"""A finding's measured terms over time, as the small charts that report.html draws of them."""

from typing import Any, NamedTuple

import numpy as np

_LEAST_SHARE = 0.005  # a term that never reaches it would be an empty row
_FULL_HEIGHT_PX, _LEAST_HEIGHT_PX = 44, 14  # all charts have one scale, and each is as high as it needs


class Chart(NamedTuple):
    name: str
    outline: str  # an SVG path, a unit wide for each value, in pixels above the axis
    height_px: int
    inside: float  # the mean share within the finding's window
    outside: float | None


class Charts(NamedTuple):
    start_s: float
    end_s: float
    width: int
    window: tuple[float, float]  # in the units of the width
    charts: list[Chart]


def term_charts(finding: dict[str, Any]) -> Charts | None:
    """The term that rose most comes first."""
    terms = finding["terms"]
    shares = {name: np.clip(np.nan_to_num(np.array(values, float)), 0, 1) for name, values in terms["shares"].items()}
    shares = {name: values for name, values in shares.items() if values.max(initial=0) >= _LEAST_SHARE}
    if not shares:
        return None
    width = len(next(iter(shares.values())))
    first, last = np.clip(
        (np.array([finding["start_s"], finding["end_s"]]) - terms["start_s"]) / terms["step_s"], 0, width
    )
    overlap = np.clip(np.minimum(np.arange(1, width + 1), last) - np.maximum(np.arange(width), first), 0, 1)
    if not overlap.any():
        overlap[min(int(first), width - 1)] = 1
    # Values that the window only touches say nothing of the time outside it.
    apart = overlap == 0
    charts = [
        Chart(
            name=name,
            outline="M0 0" + "".join(f"V{-value * _FULL_HEIGHT_PX:.3g}h1" for value in values.round(3)) + "V0",
            height_px=max(int(np.ceil(values.max() * _FULL_HEIGHT_PX)), _LEAST_HEIGHT_PX),
            inside=float(np.average(values, weights=overlap)),
            outside=float(values[apart].mean()) if apart.any() else None,
        )
        for name, values in shares.items()
    ]
    charts.sort(key=lambda chart: (chart.outside or 0) - chart.inside)
    return Charts(terms["start_s"], terms["start_s"] + width * terms["step_s"], width, (first, last), charts)
