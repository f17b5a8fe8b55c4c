"""The heaviest paths through the state transition graph, as report.html lists them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

MAX_PATHS, MAX_STEPS, MAX_DEVICE_ROWS = 5, 10, 8
_SEEDS = 4 * MAX_PATHS  # a path of many middling steps may outweigh one that begins with a heavier step
_MIN_SHARE = 0.01  # of the heaviest path's time: lighter ones are start-up and the like


class _Edge(NamedTuple):
    source: str
    target: str
    times: int
    time_ns: int


@dataclass
class Step:
    kind: str  # "call", "computation", "device", or "others" for a stretch of light steps
    name: str
    site: str
    count: int
    time_ns: int | None  # None for a call whose time another path holds


@dataclass
class Path:
    time_ns: int = 0
    loop: bool = False
    steps: list[Step] = field(default_factory=list)


def heaviest_paths(graph: nx.MultiDiGraph) -> list[Path]:
    """Each grows from the heaviest edge left, along edges taken about as often. No time is counted twice."""
    nodes = graph.nodes
    edges = [
        _Edge(source, target, data["count"], data["time_ns"])
        for source, target, data in graph.edges(data=True)
        if data["style"] == "solid"
    ]
    edges.sort(key=lambda e: -e.time_ns - nodes[e.target]["time_ns"] * min(e.times / nodes[e.target]["count"], 1))
    leaving: dict[str, list[_Edge]] = {}
    for edge in edges:
        leaving.setdefault(edge.source, []).append(edge)
    paths: list[Path] = []
    used: set[_Edge] = set()
    counted: set[str] = set()
    for seed in edges:
        if seed not in used and len(paths) < _SEEDS:
            walk = _walk(seed, leaving, used, counted)
            used.update(walk)
            paths.append(_path(walk, graph, counted))
    paths.sort(key=lambda path: -path.time_ns)
    return [path for path in paths[:MAX_PATHS] if path.time_ns > _MIN_SHARE * paths[0].time_ns]


def _walk(seed: _Edge, leaving: dict[str, list[_Edge]], used: set[_Edge], counted: set[str]) -> list[_Edge]:
    walk, visited = [seed], {seed.target}
    while walk[-1].target != seed.source and walk[-1].target not in counted:
        onward = [
            edge
            for edge in leaving.get(walk[-1].target, [])
            if edge not in used and edge.target not in visited and 2 * edge.times >= seed.times
        ]
        if not onward:
            break
        walk.append(max(onward, key=lambda edge: edge.times))
        visited.add(walk[-1].target)
    return walk


def _path(walk: list[_Edge], graph: nx.MultiDiGraph, counted: set[str]) -> Path:
    def call(key: str) -> Step:
        node, new = graph.nodes[key], key not in counted
        counted.add(key)
        return Step("call", node["name"], node["site"], node["count"], node["time_ns"] if new else None)

    loop = walk[-1].target == walk[0].source
    steps = []
    for edge in walk:
        steps += [call(edge.source), Step("computation", "", "", edge.times, edge.time_ns)]
    steps += [] if loop else [call(walk[-1].target)]
    return Path(sum(step.time_ns or 0 for step in steps), loop, _abridged(steps))


def _abridged(steps: list[Step]) -> list[Step]:
    """The heaviest steps in their order. A computation keeps the calls around it, which are its only name."""
    total_ns = sum(step.time_ns or 0 for step in steps)
    kept: set[int] = set()
    for index in sorted(range(len(steps)), key=lambda index: -(steps[index].time_ns or 0)):
        if len(kept) >= MAX_STEPS or (kept and (steps[index].time_ns or 0) < _MIN_SHARE * total_ns):
            break
        kept |= {index - 1, index, (index + 1) % len(steps)} if steps[index].kind == "computation" else {index}
    result: list[Step] = []
    for index, step in enumerate(steps):
        if index in kept or {index - 1, index + 1} <= kept | {-1, len(steps)}:
            result.append(step)
            continue
        if not result or result[-1].kind != "others":
            result.append(Step("others", "", "", 0, 0))
        result[-1].count += 1
        result[-1].time_ns = (result[-1].time_ns or 0) + (step.time_ns or 0)
    return result


def heaviest_device_work(graph: nx.MultiDiGraph) -> list[Step]:
    """Kernels and copies run beside the host's paths. Each comes with the site that launched it most often."""
    nodes = graph.nodes
    work = sorted((key for key in nodes if nodes[key]["type"] == "device"), key=lambda key: -nodes[key]["time_ns"])
    steps = []
    for key in work[:MAX_DEVICE_ROWS]:
        launches = [(count, source) for source, _, count in graph.in_edges(key, data="count")]
        site = nodes[key]["site"] or (nodes[max(launches)[1]]["site"] if launches else "")
        steps.append(Step("device", nodes[key]["name"], site, nodes[key]["count"], nodes[key]["time_ns"]))
    return steps
