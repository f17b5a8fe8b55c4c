"""Writes a result as the files of the result directory."""

import json
from collections.abc import Callable
from pathlib import Path

import networkx as nx
import pandas as pd  # now, while worker 1 imports matplotlib

from ..analysis.output.detail import join_detail_parts
from ..analysis.output.result import Result
from .budget import write_budget
from .directory import SUMMARY
from .heat_csv import text_cell, write_heat, write_hosts
from .html import write_report
from .steps import write_steps


def write_result(
    result: Result, directory: Path, heatmaps: bool, detail: bool, figures: Callable[[], dict[str, bytes]] | None = None
) -> None:
    """`figures` fetches the figures, if another process draws them meanwhile."""
    ranks, resolution_ms = range(len(result.hosts)), result.summary["resolution_ms"]
    write_hosts(directory / "host.csv", ranks, result.hosts)
    write_budget(directory / "budget.csv", result.budget, result.hosts)
    if result.steps:
        write_steps(directory / "steps.csv", result.steps)
    (directory / "stacks.folded").write_text(result.stacks, encoding="utf-8")
    nx.write_graphml(result.graph, directory / "astg.graphml")
    texts: dict[str, pd.Series] = {
        name: result.clusters[name].map(text_cell) for name in ("site", "workload", "callers")
    }
    result.clusters.assign(**texts).to_csv(directory / "clusters.csv", index=False)
    for category, values in result.heat.items():
        if heatmaps:
            write_heat(directory / f"{category}_heat.csv", resolution_ms, ranks, values)
        if detail:
            join_detail_parts(directory, category, len(ranks))
    write_report(directory / "report.html", result, heatmaps)
    if heatmaps:
        for name, content in (figures() if figures else _draw(result)).items():
            (directory / name).write_bytes(content)
    files = sorted([SUMMARY, *(path.name for path in directory.iterdir())])
    contents = {"files": files, "cluster_rows": len(result.clusters)}  # by which a copy that was cut short shows
    (directory / SUMMARY).write_text(json.dumps(result.summary | contents, indent=1, allow_nan=False) + "\n")


def _draw(result: Result) -> dict[str, bytes]:
    from .figures import draw_figures  # matplotlib takes half a second to import

    return draw_figures(result.heat, result.hosts, result.summary, result.steps)
