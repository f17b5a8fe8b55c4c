"""What the page's script draws, as report.html embeds it: the steps, and the heatmaps with a byte per cell."""

import base64
import json
import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from markupsafe import Markup

from ..analysis.output.result import Result
from .grids import drawn_bins, mean_of_groups
from .look import COLOURS
from .steps import RARE_SHARE, USUAL_STEPS_SHOWN, Mark, Steps, has_steps, marks_of
from .terminal import printable

# Over all categories. Even random values then take under 14 MB. Beyond it bins are merged, but never ranks.
MAX_CELLS = 12_000_000
MAX_STEP_ROWS = 1 << 15
_CELLS_AT_ONCE = 1 << 20
_COLUMNS_WITHOUT_MAPS = 100_000  # the finest zoom of a chart that shares its axis with no map


@dataclass(frozen=True)
class Drawings:
    layout: Markup
    """Axes, hosts, colours, steps and the findings' regions."""
    cells: dict[str, Markup] = field(default_factory=dict)
    """By category; empty for one without any data."""
    bins_merged: int = 1
    scale: list[str] = field(default_factory=list)
    """The legend's colours, from standstill to full speed."""


def pack_drawings(result: Result, findings: list[dict[str, Any]], heatmaps: bool) -> Drawings | None:
    """None if there is nothing to draw."""
    summary = result.summary
    charts = [chart_of(result.steps, marks_of(summary))] if has_steps(result.steps) else []
    keys = ("category", "start_s", "end_s", "tone", "pattern", "cause")
    regions = [{key: finding[key] for key in keys} | {"ranks": _runs(finding["ranks"])} for finding in findings]
    host_number = {host: number for number, host in enumerate(dict.fromkeys(result.hosts))}
    layout = {
        "hosts": [printable(host) or "unknown host" for host in host_number],
        "hostOfRank": [host_number[host] for host in result.hosts],
        "findings": regions,
    }
    # The map of the first finding comes first, so that it is on the first screen.
    order = dict.fromkeys([*(finding["category"] for finding in findings), *result.heat])
    filled = [name for name, values in result.heat.items() if heatmaps and not np.isnan(values).all()]
    if not filled:
        return pack_charts(charts, summary["duration_s"], layout) if charts else None

    import matplotlib  # slow, and needed only for the maps' colours

    bins = drawn_bins(result.heat, summary)
    heat = {category: result.heat[category][:, :bins] for category in order if category in result.heat}
    merged = math.ceil(bins / max(MAX_CELLS // (len(result.hosts) * len(filled)), 1)) or 1
    colours = matplotlib.colormaps[COLOURS](np.arange(101) / 100, bytes=True)
    layout |= {"colours": [[0, 0, 0, 0], *colours[:0:-1].tolist()]}
    return Drawings(
        layout=_layout(charts, math.ceil(bins / merged), summary["resolution_ms"] * merged, layout),
        cells={name: _text(_deflated(values, merged) if name in filled else b"") for name, values in heat.items()},
        bins_merged=merged,
        scale=[f"#{colour[:3].tobytes().hex()}" for colour in colours[::10]],
    )


def pack_charts(charts: list[dict[str, Any]], duration_s: float, layout: dict[str, Any] | None = None) -> Drawings:
    """Charts alone, on one axis of time."""
    column_ms = 10 ** math.ceil(math.log10(max(duration_s * 1000 / _COLUMNS_WITHOUT_MAPS, 1)))
    return Drawings(_layout(charts, max(math.ceil(duration_s * 1000 / column_ms), 1), column_ms, layout or {}))


def chart_of(steps: Steps, marks: list[Mark]) -> dict[str, Any]:
    """Beyond MAX_STEP_ROWS, neighbouring rows merge. A merged row remembers its slowest."""
    starts = np.arange(0, len(steps["step"]), math.ceil(len(steps["step"]) / MAX_STEP_ROWS))
    count = np.add.reduceat(steps["count"], starts)

    def mean_ns(times_s: np.ndarray) -> list[int]:
        return _ns(np.add.reduceat(np.nan_to_num(times_s) * steps["count"], starts) / np.maximum(count, 1))

    return {
        "step": steps["step"][starts].tolist(),
        "count": count.tolist(),
        "startNs": _ns(steps["start_s"][starts]),
        "meanNs": mean_ns(steps["duration_s"]),
        "longestNs": _ns(np.maximum.reduceat(steps["duration_s"], starts)),
        "expectedNs": mean_ns(steps["expected_s"]),
        "marks": [mark._replace(label=printable(mark.label))._asdict() for mark in marks],
    }


def codes(values: np.ndarray) -> np.ndarray:
    """0 for no data, then 1 for full speed up to 100 for 1% speed or less: the largest code is the slowest cell."""
    return np.fmax(101 - np.clip(np.rint(values * 100), 1, 100), 0).astype(np.uint8)


def _layout(charts: list[dict[str, Any]], columns: int, column_ms: int, rest: dict[str, Any]) -> Markup:
    layout = {"hosts": [""], "hostOfRank": [0], "findings": [], "colours": []} | rest
    layout |= {"charts": charts, "columns": columns, "columnMs": column_ms}
    layout |= {"usualStepsShown": USUAL_STEPS_SHOWN, "rareShare": RARE_SHARE}
    return _text(zlib.compress(json.dumps(layout, separators=(",", ":")).encode()))


def _ns(times_s: np.ndarray) -> list[int]:
    return np.rint(times_s * 1e9).astype(np.int64).tolist()


def _deflated(values: np.ndarray, bins_merged: int) -> bytes:
    # Noise has no repeats worth searching for, and looking only for runs is several times faster.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    step, parts = max(_CELLS_AT_ONCE // values.shape[1], 1), []
    for first in range(0, len(values), step):
        part = values[first : first + step]
        if bins_merged > 1:
            part = mean_of_groups(part, np.arange(0, part.shape[1], bins_merged), axis=1)
        parts.append(packer.compress(codes(part).tobytes()))
    return b"".join([*parts, packer.flush()])


def _runs(ranks: list[int]) -> list[list[int]]:
    """The first and last of each run of consecutive ranks."""
    ordered = np.unique(ranks)
    first, last = np.diff(ordered, prepend=-2) > 1, np.diff(ordered, append=np.inf) > 1
    return np.column_stack([ordered[first], ordered[last]]).tolist()


def _text(data: bytes) -> Markup:
    return Markup(base64.b64encode(data).decode())
