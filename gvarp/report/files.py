"""Writes a result as the files of the result directory."""

import json
from pathlib import Path

import networkx as nx

from ..analysis.detail import join_detail_parts
from ..analysis.result import Result
from .directory import SUMMARY
from .heat_csv import text_cell, write_heat, write_hosts
from .html import write_report


def write_result(result: Result, directory: Path, heatmaps: bool, detail: bool) -> None:
    ranks, resolution_ms = range(len(result.hosts)), result.summary["resolution_ms"]
    write_hosts(directory / "host.csv", ranks, result.hosts)
    nx.write_graphml(result.graph, directory / "astg.graphml")
    texts = {name: result.clusters[name].map(text_cell) for name in ("site", "workload", "callers")}
    result.clusters.assign(**texts).to_csv(directory / "clusters.csv", index=False)
    for category, values in result.heat.items():
        if heatmaps:
            from .figures import draw_heatmap, drawn_bins  # matplotlib takes half a second to import

            write_heat(directory / f"{category}_heat.csv", resolution_ms, ranks, values)
            drawn = values[:, : drawn_bins(result.heat, result.summary)]
            draw_heatmap(directory / f"{category}.png", category, drawn, ranks, result.hosts, resolution_ms)
        if detail:
            join_detail_parts(directory, category, len(ranks))
    write_report(directory / "report.html", result, heatmaps)
    files = sorted([SUMMARY, *(path.name for path in directory.iterdir())])
    (directory / SUMMARY).write_text(json.dumps(result.summary | {"files": files}, indent=1, allow_nan=False) + "\n")
