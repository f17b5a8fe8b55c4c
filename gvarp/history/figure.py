"""The worst hosts and GPUs over time: a mark for each job that they ran."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from ..report.figures import DPI, STYLE, short_label
from ..report.look import COLOURS
from .jobs import Job
from .records import History, date_of
from .table import label, shown

_MOST_ROWS = 60
_SLOWEST = 0.8  # the end of the scale, since hosts that stay in service are seldom slower
_UNKNOWN_COLOUR, _SLOW_COLOUR = "#b8b8b8", "#d9380c"


def draw_history(path: Path, history: History) -> None:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        history_figure(history).savefig(path, dpi=DPI)


def history_figure(history: History) -> Figure:
    rows = [(record, "host") for record in shown(history.hosts)]
    rows += [(record, "GPU") for record in history.gpus if record.state]
    rows = sorted(rows, key=lambda row: not row[0].suspect)[:_MOST_ROWS]
    figure = Figure(figsize=(10, 1.9 + 0.28 * len(rows)), layout="constrained")
    axes = figure.add_subplot()
    dated = all(map(date_of, history.jobs))
    places = {id(job): date2num(date_of(job)) if dated else place + 1 for place, job in enumerate(history.jobs)}

    def at(job: Job) -> float:
        return float(places[id(job)])

    colours = matplotlib.colormaps[COLOURS].with_extremes(bad=_UNKNOWN_COLOUR)
    visits = [(visit, row) for row, (record, _) in enumerate(rows) for visit in record.visits]
    speeds = [(v.speed if v.proven else None) or v.reference_speed or v.speed or float("nan") for v, _ in visits]
    look: dict[str, Any] = {"cmap": colours, "vmin": _SLOWEST, "vmax": 1, "edgecolors": "#555", "linewidths": 0.4}
    dots = axes.scatter(
        [at(v.job) for v, _ in visits], [row for _, row in visits], 40, speeds, plotnonfinite=True, **look
    )
    slow = [(at(visit.job), row) for row, (record, _) in enumerate(rows) for visit in record.slow]
    look = {"facecolors": "none", "edgecolors": _SLOW_COLOUR, "linewidths": 1.2}
    axes.scatter([x for x, _ in slow], [row for _, row in slow], 95, label="slow in this job", **look)
    spells = [(row, at(record.since.job)) for row, (record, _) in enumerate(rows) if record.suspect and record.since]
    if spells:
        look = {"color": _SLOW_COLOUR, "alpha": 0.18, "linewidth": 13, "zorder": 0}
        axes.hlines([row for row, _ in spells], [x for _, x in spells], at(history.jobs[-1]), label="suspect", **look)

    axes.set_yticks(range(len(rows)), [short_label(label(*row)) for row in rows])
    axes.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    if dated:
        locator = AutoDateLocator()
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    axes.set_xlabel("Start of the job (UTC)" if dated else "Jobs, in the order of their start")
    axes.set_title("The worst hosts and GPUs, job by job", loc="left", fontweight="bold")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0.1)
    figure.colorbar(dots, label="Speed against peers\n(grey: unknown)", extend="both")
    return figure
