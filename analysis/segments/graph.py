"""The Asynchronous State Transition Graph, and the counts of calls that it is made of."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Role
from ..base.tables import Array, Tally, length, take, totals_by
from ..base.team import Team
from ..read.blocks import Block
from ..read.job import NO_NODE, Nodes
from ..read.names import Names

if TYPE_CHECKING:
    import networkx as nx

_SOLID, _DASHED = 0, 1
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass
class Totals:
    nodes: Nodes
    count: Ints  # by node, as are time_ns and bytes
    time_ns: Ints
    bytes: Ints
    edges: Columns  # style, source, target, count, time_ns

    def calls(self) -> dict[str, dict[str, int]]:
        result: dict[str, Counter[str]] = defaultdict(Counter)
        for node, count, size in zip(self.nodes.all, self.count.tolist(), self.bytes.tolist(), strict=True):
            if count and node.kind < Kind.LOST and node.kind != Kind.REGION:
                result[node.name].update(count=count, bytes=size)
        return {name: dict(result[name]) for name in sorted(result)}

    def of_kind(self, *kinds: Kind) -> int:
        return int(self.count[np.isin(self.nodes.kind, kinds)].sum())


class Census:
    """Counts nodes and edges block by block, without communication."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._count, self._time_ns, self._bytes = np.zeros((3, len(nodes)), np.int64)
        self._edges = Tally(["style", "source", "target"], ["count", "time_ns"])
        self.lost_calls: Counter[int] = Counter()  # by rank

    def add(self, block: Block, transfers: Columns) -> None:
        calls, operations = block.calls, block.operations
        nodes = totals_by(calls["node"], calls["exit_ns"] - calls["enter_ns"])
        self._count[nodes["key"]] += nodes["count"]
        self._time_ns[nodes["key"]] += nodes["total"]
        self._add_edges(_SOLID, calls["previous"], calls["node"], calls["gap_ns"])
        self.add_bytes(transfers)
        waited = np.flatnonzero(transfers["completed"] & (transfers["post_ns"] < calls["enter_ns"][transfers["call"]]))
        self._add_edges(_DASHED, calls["node"][transfers["call"][waited]], transfers["node"][waited], 0 * waited)

        polls = take(operations, operations["role"] == Role.POLLS.value, ("call", "peer", "tag"))
        np.subtract.at(self._count, calls["node"][np.unique(polls["call"])], 1)  # a run is no call of its own
        np.add.at(self._count, polls["peer"], polls["tag"])
        for row in np.flatnonzero(operations["role"] == Role.LOST.value):
            self.lost_calls[int(calls["rank"][operations["call"][row]])] += int(operations["tag"][row])

        device = take(block.device, block.device["grouped"] == 0, ("node", "launch_node", "duration_ns", "bytes"))
        self._add_edges(_DASHED, device["launch_node"], device["node"], 0 * device["node"])
        device = take(device, self._nodes.kind[device["node"]] != Kind.COMM_KERNEL)  # those are among the calls
        for total, values in ((self._count, 1), (self._time_ns, device["duration_ns"]), (self._bytes, device["bytes"])):
            np.add.at(total, device["node"], values)

    def add_bytes(self, transfers: Columns) -> None:
        if length(transfers):
            np.add.at(self._bytes, transfers["node"], transfers["bytes"])

    def _add_edges(self, style: int, source: Array, target: Array, time_ns: Array) -> None:
        size = len(self._nodes)
        pairs = totals_by(source * size + target, time_ns)
        edges = {
            "style": np.full(length(pairs), style),
            "source": pairs["key"] // size,
            "target": pairs["key"] % size,
            "count": pairs["count"],
            "time_ns": pairs["total"],
        }
        self._edges.add(take(edges, edges["source"] != NO_NODE))

    def totals(self, team: Team) -> Totals:
        count, time_ns, size = np.sum(team.share([self._count, self._time_ns, self._bytes]), axis=0)
        return Totals(self._nodes, count, time_ns, size, team.add_up(self._edges))


def build_graph(totals: Totals, names: Names) -> nx.MultiDiGraph:
    """A node per call site or device operation. Solid edges are internal segments; dashed ones lead from a wait to
    the request that it completes, and from a launch to its kernel or copy."""
    import networkx as nx  # slow, and only worker 0 needs it

    graph = nx.MultiDiGraph()
    for index in np.flatnonzero(totals.count).tolist():
        node = totals.nodes.all[index]
        texts = {
            "name": names.name(index),
            "site": names.site(index),
            "stack": names.stack(index),
            "region": node.region,
        }
        graph.add_node(
            f"n{index}",
            **{key: _NOT_IN_XML.sub("\ufffd", text) for key, text in texts.items()},
            type="device" if node.kind >= Kind.KERNEL else "host",
            kind=node.kind.name.lower(),
            count=int(totals.count[index]),
            time_ns=int(totals.time_ns[index]),
            bytes=int(totals.bytes[index]),
        )
    columns = [totals.edges[name].tolist() for name in ("style", "source", "target", "count", "time_ns")]
    for key, (style, source, target, count, time_ns) in enumerate(zip(*columns, strict=True)):
        if totals.count[source] and totals.count[target]:
            line = "dashed" if style == _DASHED else "solid"
            graph.add_edge(f"n{source}", f"n{target}", key, style=line, count=count, time_ns=time_ns)
    return graph
