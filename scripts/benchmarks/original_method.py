"""The published method, for comparison: a cluster's minimum as its baseline, a mean of ratios per bin, a threshold.

It has no findings of its own, so here three bins in a row below the threshold make one, merged across ranks.
"""

from typing import Any

import numpy as np

from gvarp.analysis.detect.departures import runs_along_time
from gvarp.analysis.detect.suspects import same_windows
from gvarp.api import Trace

THRESHOLDS = {f"original, below {value:.1f}": value for value in np.arange(0.1, 0.95, 0.1)}
BIN_S = 0.1


def original_findings(trace: Trace, start_unix_s: float) -> dict[str, list[dict[str, Any]]]:
    table = trace.segments()
    table["time_ns"] = np.maximum(table["end_ns"] - table["start_ns"], 1)
    clusters = table.groupby(["category", "node", "previous", "bytes"], observed=True, dropna=False)["time_ns"]
    table["ratio"] = clusters.transform("min") / table["time_ns"]
    table["bin"] = ((table["start_ns"] / 1e9 - start_unix_s) // BIN_S).astype(int)
    findings: dict[str, list[dict[str, Any]]] = {name: [] for name in THRESHOLDS}
    for category, rows in table.groupby("category", observed=True):
        heat = rows.groupby(["rank", "bin"])["ratio"].mean().unstack().reindex(columns=range(table["bin"].max() + 1))
        for name, threshold in THRESHOLDS.items():
            spells = runs_along_time(heat.to_numpy() < threshold, 1)[1]
            spells["lost_ns"] = spells["stop"] - spells["first"]
            for ranks, bins in same_windows({key: values[spells["lost_ns"] >= 3] for key, values in spells.items()}):
                window = {"start_s": bins[0] * BIN_S, "end_s": (bins[-1] + 1) * BIN_S}
                findings[name].append({"category": category, "ranks": heat.index[ranks].tolist(), **window})
    return findings
