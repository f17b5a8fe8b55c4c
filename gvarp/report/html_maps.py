"""The heatmaps as report.html embeds them: a byte per cell, deflated. page/cells.js reads them."""

import base64
import json
import math
import zlib
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup

from ..analysis.output.result import Result
from .grids import drawn_bins, mean_of_groups
from .look import COLOURS
from .terminal import printable

# Over all categories: two maps of 16,000 ranks by 1,000 bins. Even random values then stay under 40 MB, and a browser
# goes through all of them in a fraction of a second. Beyond it bins are merged, but never ranks.
MAX_CELLS = 1 << 25
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Maps:
    layout: Markup
    """Axes, hosts, colours and the findings' regions."""
    cells: dict[str, Markup]
    """By category; empty for one without any data."""
    bins_merged: int
    scale: list[str]
    """The legend's colours, from standstill to full speed."""


def pack_maps(result: Result, findings: list[dict[str, Any]]) -> Maps:
    summary, bins = result.summary, drawn_bins(result.heat, result.summary)
    # The map of the first finding comes first, so that it is on the first screen.
    order = dict.fromkeys([*(finding["category"] for finding in findings), *result.heat])
    heat = {category: result.heat[category][:, :bins] for category in order if category in result.heat}
    filled = [category for category, values in heat.items() if not np.isnan(values).all()]
    merged = math.ceil(bins / max(MAX_CELLS // (len(result.hosts) * max(len(filled), 1)), 1)) or 1
    colours = matplotlib.colormaps[COLOURS](np.arange(101) / 100, bytes=True)
    host_number = {host: number for number, host in enumerate(dict.fromkeys(result.hosts))}
    layout = {
        "columns": math.ceil(bins / merged),
        "columnMs": summary["resolution_ms"] * merged,
        "hosts": [printable(host) or "unknown host" for host in host_number],
        "hostOfRank": [host_number[host] for host in result.hosts],
        "colours": [[0, 0, 0, 0], *colours[:0:-1].tolist()],
        "findings": [
            {key: finding[key] for key in ("category", "start_s", "end_s", "tone")} | {"ranks": _runs(finding["ranks"])}
            for finding in findings
        ],
    }
    return Maps(
        layout=_text(zlib.compress(json.dumps(layout, separators=(",", ":")).encode())),
        cells={name: _text(_deflated(values, merged) if name in filled else b"") for name, values in heat.items()},
        bins_merged=merged,
        scale=[f"#{colour[:3].tobytes().hex()}" for colour in colours[::10]],
    )


def codes(values: np.ndarray) -> np.ndarray:
    """0 for no data, then 1 for full speed up to 100 for 1% speed or less: the largest code is the slowest cell."""
    return np.fmax(101 - np.clip(np.rint(values * 100), 1, 100), 0).astype(np.uint8)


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
