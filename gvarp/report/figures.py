"""The heatmap of one category: a row per rank, a column per time bin, lighter where it ran slower."""

import io
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from .grids import drawn_bins, mean_of_groups
from .look import COLOURS, NO_DATA, TITLES
from .steps import Steps, has_steps
from .steps_figure import steps_figure

DPI = 120
PLOT_WIDTH_IN = 8.0
MIN_PLOT_HEIGHT_IN, MAX_PLOT_HEIGHT_IN, ROW_HEIGHT_IN = 1.8, 5.0, 0.3
LABEL_PITCH_IN = 0.15  # one line of 8-point text
CHARACTER_WIDTH_IN = 0.072  # a generous average at 8 points
MAX_LABEL_CHARACTERS = 28

# Past these counts, cells are merged here and not dropped by the renderer. A row keeps two pixels, to catch the eye.
MAX_ROWS = int(MAX_PLOT_HEIGHT_IN * DPI) // 2
MAX_COLUMNS = int(PLOT_WIDTH_IN * DPI)
# Closer boundary lines would pass for slow ranks, or hide them.
MIN_HOST_HEIGHT_IN = 0.1

# Names stay text, and the layout holds, whatever the user's matplotlibrc says.
STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "axes.grid": False,
    "savefig.bbox": "standard",
    "svg.hashsalt": "gvarp",
}


def draw_figures(
    heat: Mapping[str, np.ndarray], hosts: Sequence[str], summary: Mapping[str, Any], steps: Steps
) -> dict[str, bytes]:
    """A result's PNG files, by name."""
    files, bins = {}, drawn_bins(heat, summary)
    for category, values in heat.items():
        file = io.BytesIO()
        draw_heatmap(file, category, values[:, :bins], range(len(hosts)), hosts, summary["resolution_ms"])
        files[f"{category}.png"] = file.getvalue()
    if has_steps(steps):
        file = io.BytesIO()
        with _own_style():
            steps_figure(steps, summary).savefig(file, dpi=DPI, format="png")
        files["steps.png"] = file.getvalue()
    return files


@contextmanager
def _own_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def draw_heatmap(
    path: Path | io.BytesIO,
    category: str,
    values: np.ndarray,
    ranks: Sequence[int],
    hosts: Sequence[str],
    resolution_ms: int,
    *,
    start_ms: float = 0,
    node_level: bool = False,
) -> None:
    """Draw `values` (ranks x bins, nan where there is no data) in the format that `path`'s suffix names, or PNG.

    `ranks` and `hosts` go with the rows; an unknown host is "". The first bin begins at `start_ms`.
    """
    with _own_style():
        figure = heatmap_figure(category, values, ranks, hosts, resolution_ms, start_ms, node_level)
        figure.savefig(path, dpi=DPI, format=None if isinstance(path, Path) else "png")


def heatmap_figure(
    category: str,
    values: np.ndarray,
    ranks: Sequence[int],
    hosts: Sequence[str],
    resolution_ms: int,
    start_ms: float = 0,
    node_level: bool = False,
) -> Figure:
    if not values.size:
        values = np.full((max(len(ranks), 1), 1), np.nan)
    # Other tools' files hold values far above 1, which would swamp a mean.
    values = np.minimum(values, 1, dtype=np.float32)
    if node_level:
        hosts, values = mean_by_host(values, hosts)
    rows, bins = values.shape
    image, rows_merged, bins_merged = shrink(values)

    host_margin_in = 0.2 + CHARACTER_WIDTH_IN * min(max(map(len, hosts), default=0), MAX_LABEL_CHARACTERS)
    left_in, right_in = (0.45 + host_margin_in, 0.15) if node_level else (0.9, host_margin_in)
    plot_height_in = min(max(rows * ROW_HEIGHT_IN, MIN_PLOT_HEIGHT_IN), MAX_PLOT_HEIGHT_IN)
    width_in, height_in = left_in + PLOT_WIDTH_IN + right_in + 1.1, plot_height_in + 1.1
    figure = Figure(figsize=(width_in, height_in), dpi=DPI)

    def place(x_in: float, across_in: float) -> Axes:
        return figure.add_axes((x_in / width_in, 0.6 / height_in, across_in / width_in, plot_height_in / height_in))

    axes = place(left_in, PLOT_WIDTH_IN)
    axes.patch.set(**NO_DATA)
    start_s, bin_s = start_ms / 1000, resolution_ms / 1000
    extent = (start_s, start_s + bins * bin_s, rows, 0)
    cells = axes.imshow(
        image, cmap=COLOURS, vmin=0, vmax=1, extent=extent, origin="upper", aspect="auto", interpolation="nearest"
    )
    # Behind the cells, where the frame cannot cover the first or last row.
    axes.spines[:].set_linewidth(1.6)
    axes.spines[:].set_zorder(-1)

    title = TITLES.get(category)
    axes.set_title(f"{title} ({category})" if title else short_label(category), loc="left", fontweight="bold")
    merged_note = f"; a column is the mean of up to {bins_merged:,}" if bins_merged > 1 else ""
    axes.set_xlabel(f"Time (s), in bins of {resolution_ms:,} ms{merged_note}")
    axes.ticklabel_format(axis="x", useOffset=False, style="plain")
    merged_note = f"; a row is the slowest of up to {rows_merged:,}" if rows_merged > 1 else ""
    axes.set_ylabel(("Host (mean of its ranks)" if node_level else "Rank") + merged_note)
    if node_level:
        _mark_hosts(axes, axes, hosts, plot_height_in)
    else:
        _mark_ranks(axes, ranks)
        if any(hosts):
            side = axes.secondary_yaxis("right")
            side.spines[:].set_visible(False)  # the frame has that edge already
            _mark_hosts(axes, side, hosts, plot_height_in)

    figure.colorbar(cells, cax=place(left_in + PLOT_WIDTH_IN + right_in + 0.1, 0.18), label="Speed (1 = full speed)")
    legend = [Patch(label="no data", **NO_DATA)]
    axes.legend(handles=legend, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0.1)
    return figure


def shrink(values: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Merge cells until each has a pixel: the image, and the most rows and bins in one of its cells.

    Bins merge by their mean, as a coarser resolution would. Rows merge by their minimum: one slow rank holds up a job.
    """
    rows, bins = values.shape
    if bins > MAX_COLUMNS:
        values = mean_of_groups(values, np.arange(MAX_COLUMNS) * bins // MAX_COLUMNS, axis=1)
    if rows > MAX_ROWS:
        values = np.fmin.reduceat(values, np.arange(MAX_ROWS) * rows // MAX_ROWS, axis=0)
    return values, math.ceil(rows / MAX_ROWS), math.ceil(bins / MAX_COLUMNS)


def mean_by_host(values: np.ndarray, hosts: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The hosts in the order of their first rank, and a row for each."""
    number = {host: index for index, host in enumerate(dict.fromkeys(hosts))}
    host_of_row = np.array([number[host] for host in hosts])
    order = np.argsort(host_of_row, kind="stable")
    starts = np.searchsorted(host_of_row[order], np.arange(len(number)))
    return list(number), mean_of_groups(values[order], starts, axis=0)


def _mark_ranks(axes: Axes, ranks: Sequence[int]) -> None:
    locator = MaxNLocator(16, integer=True, steps=[1, 2, 4, 8, 10], min_n_ticks=1)
    rows = sorted({round(row) for row in locator.tick_values(0, max(len(ranks) - 1, 1)) if 0 <= row < len(ranks)})
    axes.set_yticks([row + 0.5 for row in rows], [str(ranks[row]) for row in rows])


def _mark_hosts(axes: Axes, side: Any, hosts: Sequence[str], height_in: float) -> None:
    """Name each run of rows that share a host, as far as there is room, and draw the lines between the runs."""
    runs = [(host, len(list(rows))) for host, rows in itertools.groupby(hosts)]
    edges = np.cumsum([0] + [length for _, length in runs])
    labels: dict[float, str] = {}
    last = -math.inf
    for (host, length), first in zip(runs, edges, strict=False):
        middle = first + length / 2
        if (middle - last) * height_in / len(hosts) >= LABEL_PITCH_IN:
            labels[middle], last = short_label(host), middle
    side.set_yticks(list(labels), list(labels.values()), fontsize=8)
    if height_in / len(runs) >= MIN_HOST_HEIGHT_IN:
        # Dashed, and in a colour that the scale lacks, so that a boundary is never taken for a slow rank.
        axes.hlines(edges[1:-1], 0, 1, "#ff7f50", "dashed", linewidth=0.7, transform=axes.get_yaxis_transform())


def short_label(text: str) -> str:
    text = "".join(character if character.isprintable() else "?" for character in text)
    if len(text) <= MAX_LABEL_CHARACTERS:
        return text
    # Names differ at the front (node7.cluster.example) or at the back (trainer-worker-17).
    half = (MAX_LABEL_CHARACTERS - 1) // 2
    return f"{text[:half]}…{text[-half:]}"
