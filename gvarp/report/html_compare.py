"""The page of `gvarp compare --html`. It formats what --json writes, and draws both runs' steps."""

from pathlib import Path
from typing import Any

from .html_maps import chart_of, pack_charts
from .html_page import render
from .json_file import write_whole
from .look import NOTABLE_SHARE
from .steps import Steps, has_steps, read_steps
from .stored import reading

MAX_METRICS = 40


def write_comparison(path: Path, comparison: dict[str, Any]) -> None:
    runs = {side: _steps_of(Path(comparison[side])) for side in ("old", "new") if comparison["of"] == "results"}
    runs = {side: steps for side, steps in runs.items() if has_steps(steps)}
    ends_s = [(steps["start_s"] + steps["count"] * steps["duration_s"]).max() for steps in runs.values()]
    drawings = pack_charts([chart_of(steps, []) for steps in runs.values()], max(ends_s)) if runs else None
    metrics = [metric for place, metric in enumerate(comparison["metrics"]) if not place or _matters(metric)]
    # The regressions come first, so that none is left out.
    metrics = sorted(metrics, key=lambda metric: metric["verdict"] != "regression")[:MAX_METRICS]
    values = {"comparison": comparison, "kind": comparison["kind"], "charted": list(runs), "metrics": metrics}
    write_whole(path, render("compare.html", drawings, **values))


def _matters(metric: dict[str, Any]) -> bool:
    """A probe's measurements all do. A result has hundreds of segments, of which few change the run's time."""
    return "impact_percent" not in metric or abs(metric["impact_percent"] or 0) >= 100 * NOTABLE_SHARE


def _steps_of(result: Path) -> Steps:
    """A result may be named by its directory, or by a file in it."""
    file = (result if result.is_dir() else result.parent) / "steps.csv"
    with reading(file):
        return read_steps(file) if file.exists() else {}
