"""Made-up results, for the shapes that a simulation would take too long to give."""

import networkx as nx
import numpy as np
import pandas as pd

from gvarp.analysis.output.result import Result
from gvarp.report.budget import TERMS
from gvarp.report.look import TITLES


def finding(ranks, start_s, end_s, **changes):
    return {
        "category": "calc",
        "ranks": list(ranks),
        "hosts": ["node0"],
        "start_s": start_s,
        "end_s": end_s,
        "performance": 0.5,
        "lost_s": 1.0,
        "cause": "cpu_contention",
        "share": 1.0,
        "other_causes": [],
        "own_work": False,
        "steps": None,
        "terms": {"shares": {}},
        "confidence": "high",
        "evidence": "It waited for a core.",
        "advice": "Run `top` there.",
        "pattern": "window",
        "job_lost_s": 1.0,
        "waiting_s": 2.0,
        "sites": [{"site": "MPI_Wait -> MPI_Irecv", "workload": "", "lost_s": 0.75}],
        "sentence": "It was slow.",
    } | changes


def made_up(heat, hosts=None, graph=None, budget=None, step_table=None, **changes):
    """Bins are 100 ms wide, and a host has 4 ranks."""
    ranks, bins = next(iter(heat.values())).shape
    summary = {
        "gvarp": "0",
        "run": "run",
        "command": ["app"],
        "start_unix_s": 1.8e9,
        "duration_s": bins / 10,
        "resolution_ms": 100,
        "ranks": ranks,
        "coverage": {category: 0.5 if category in heat else None for category in TITLES},
        "sensitivity": {category: 0.1 if category in heat else None for category in TITLES},
        "sensitivity_s": 0.5,
        "steps": None,
        "ending": None,
        "expected": [],
        "unlisted": {"count": 0, "lost_s": 0},
        "warnings": [],
        "calls": {},
        "kernels": 0,
        "terms_s": {},
        "status": "slowed",
        "verdict": "The verdict.",
        "waited_for": [{"rank": 0, "waiting_s": 0.0}],
        "findings": [],
    }
    heat = {category: np.asarray(values, np.float32) for category, values in heat.items()}
    hosts = hosts or [f"node{rank // 4}" for rank in range(ranks)]
    if budget:
        budget = {name: np.array(budget.get(name, [0] * ranks), float) for name in TERMS}
        summary["budget"] = {name: values.mean() for name, values in budget.items()} | {"balance_gain_s": 2.5}
    if step_table:
        usual_s = float(np.median(step_table["expected_s"]))
        summary["steps"] = {"count": int(step_table["count"].sum()), "median_s": usual_s, "usual_s": usual_s}
    graph = graph or nx.MultiDiGraph()
    return Result(summary | changes, hosts, heat, pd.DataFrame(), graph, budget or {}, step_table or {})


def steps_of(durations_s, usual_s, start_s=0.0, count=1):
    """One after another."""
    durations_s = np.asarray(durations_s, float)
    return {
        "step": np.arange(len(durations_s)) * count,
        "count": np.full(len(durations_s), count),
        "start_s": start_s + (np.cumsum(durations_s) - durations_s) * count,
        "duration_s": durations_s,
        "expected_s": np.full(len(durations_s), usual_s),
    }


def stack(*names, usual_s, slow_s):
    """A name such as 'solve:20' has a line in app.c."""
    parts = (name.rpartition(":") if name[-1].isdigit() and ":" in name else (name, "", "") for name in names)
    frames = [{"function": name, "file": line and "app.c", "line": line and int(line)} for name, _, line in parts]
    return {"stack": frames, "usual_s": usual_s, "slow_s": slow_s}


def slower_steps(found=None, **changes):
    """Steps of 50 ms for 10 s. Steps 80 to 99, from 4 to 6 s, take twice as long, as rank 1 rebuilds a table."""
    values = np.ones((4, 100))
    values[1, 40:60] = 0.5
    details = {
        "cause": "more_work",
        "steps": [80, 99],
        "step_terms_s": {"usual": {"computing": 0.04, "transfer": 0.01}, "slow": {"computing": 0.09, "transfer": 0.01}},
        "functions": [{"function": "rebuild_table", "file": "app.c", "line": 20, "lost_s": 1.0}],
        "flame": [
            stack("main:70", "solve:41", usual_s=0.04, slow_s=0.04),
            stack("main:72", "rebuild_table:20", usual_s=0.0, slow_s=0.05),
            stack("main:74", "MPI_Allreduce", usual_s=0.01, slow_s=0.01),
        ],
    }
    changes = {"findings": [finding([1], 4, 6, **details | (found or {}))]} | changes
    return made_up({"calc": values}, step_table=steps_of([0.05] * 80 + [0.1] * 20 + [0.05] * 80, 0.05), **changes)


def ending(**changes):
    """Rank 1 sleeps, and ranks 0, 2 and 3 wait for it."""
    place = {"hosts": ["node0"], "since_s": 3.0, "last_seen_s": 15.0, "peers": [], "activity": None, "stack": []}
    place |= {"call": "gloo::allreduce", "site": "train (train.py:51)"}
    asleep = {"state": "computing", "activity": "asleep", "stack": ["load_batch (train.py:22)", "train (train.py:40)"]}
    return {
        "hung": True,
        "deadlock": False,
        "advice": "Look at what rank 1 waits for in `load_batch`.",
        "places": [
            place | asleep | {"ranks": [1], "culprit": True},
            place | {"ranks": [0, 2, 3], "culprit": False, "state": "in_call", "peers": [1]},
        ],
        "collectives": [{"sentence": "rank 1 never entered the gloo::allreduce."}],
    } | changes


def one_slow_rank(ranks=100, bins=100, slow=30, **changes):
    """At half speed from 40% to 50% of the run."""
    values = np.ones((ranks, bins), np.float32)
    values[slow, bins * 4 // 10 : bins // 2] = 0.5
    return made_up({"calc": values}, findings=[finding([slow], bins * 0.04, bins * 0.05)], **changes)


def graph_of(calls, edges):
    """From {name: (count, time_ns)} and (source, target, count, time_ns)."""
    graph = nx.MultiDiGraph()
    for name, (count, time_ns) in calls.items():
        graph.add_node(name, name=name, site=name, type="host", count=count, time_ns=time_ns)
    for source, target, count, time_ns in edges:
        graph.add_edge(source, target, style="solid", count=count, time_ns=time_ns)
    return graph
