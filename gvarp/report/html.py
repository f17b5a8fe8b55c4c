"""report.html. It formats the figures of summary.json and computes none of its own, so the two cannot disagree."""

import itertools
import shlex
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import networkx as nx

from ..analysis.output.result import Result
from .budget import TERMS, budget_bars
from .html_maps import pack_drawings
from .html_page import render
from .html_terms import term_charts
from .look import TITLES, numbered_findings
from .steps import has_steps

# The page stays small and readable; summary.json has the rest.
MAX_FINDINGS, MAX_FLAME_GRAPHS, MAX_WARNINGS, MAX_ROWS = 100, 20, 50, 12


def write_report(path: Path, result: Result, heatmaps: bool = True) -> None:
    summary = result.summary
    findings = [
        finding | {"charts": term_charts(finding, summary["duration_s"])}
        for finding in numbered_findings(summary)[:MAX_FINDINGS]
    ]
    page = render(
        "report.html",
        pack_drawings(result, findings, heatmaps),
        summary=summary,
        verdict=_verdict(summary["verdict"], findings),
        duration_s=max(summary["duration_s"], 1e-9),
        broke=bool(summary["ending"] and (summary["ending"]["hung"] or summary["ending"].get("first_failure"))),
        most_rows=MAX_ROWS,
        most_flame_graphs=MAX_FLAME_GRAPHS,
        bars=budget_bars(result.budget, findings) if result.budget else [],
        terms=TERMS,
        program=Path(summary["command"][0]).name if summary["command"] else "",
        command=command_line(summary["command"]),
        started=_date(summary["start_unix_s"]),
        hosts=result.hosts,
        host_count=len(set(result.hosts) - {""}),
        findings=findings,
        warnings=summary["warnings"][:MAX_WARNINGS],
        heatmaps=heatmaps,
        charted=has_steps(result.steps),
        titles=TITLES,
        device_work=heaviest_device_work(result.graph),
    )
    path.write_bytes(page)


def _verdict(verdict: str, findings: list[dict[str, Any]]) -> str:
    """A finding that follows the slowdowns' sum must not read as one of them."""
    for finding in findings:
        verdict = verdict.replace(f"%). {finding['sentence']}", f"%). Apart from that: {finding['sentence']}")
    return verdict


def command_line(words: list[str]) -> str:
    """An ellipsis stands for each run of values that the tracer left out."""
    runs = itertools.groupby(words, lambda word: "***" in word)
    return " ".join("…" if masked else shlex.join(run) for masked, run in runs)


def heaviest_device_work(graph: nx.MultiDiGraph) -> list[dict[str, Any]]:
    """The graph's kernels and copies by their short names, and by the site that launched each most often."""
    nodes = graph.nodes
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for key, node in nodes.items():
        if node["type"] == "device":
            launches = [(count, source) for source, _, count in graph.in_edges(key, data="count")]
            name, site = node["name"], node["site"] or (nodes[max(launches)[1]]["site"] if launches else "")
            row = rows.setdefault((name, site), {"name": name, "site": site, "count": 0, "time_ns": 0})
            row["count"] += node["count"]
            row["time_ns"] += node["time_ns"]
    return sorted(rows.values(), key=lambda row: -row["time_ns"])[:MAX_ROWS]


def _date(unix_s: float) -> str:
    """Empty for an imported trace whose clock counts from boot or from its own start."""
    plausible = 1e9 < unix_s < 1e10
    return f"{datetime.fromtimestamp(unix_s, timezone.utc):%Y-%m-%d %H:%M:%S} UTC" if plausible else ""
