"""The Asynchronous State Transition Graph, and the counts of calls that it is made of."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...native import lib
from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Role, Total
from ..base.keyed import Keyed
from ..base.tables import Tally, changes, concat, length, take
from ..base.team import Team
from ..read.blocks import DEVICE_THREAD, Block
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
        return int(self.count[self.nodes.are(*kinds)].sum())


class Census:
    """Counts nodes and edges tile by tile, without communication."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._steps, self._waits = Keyed(3), Keyed(2)  # counts.c explains their columns
        self._launches = Tally(["source", "target"], ["count", "time_ns", "bytes"])
        self._polls = Tally(["node"], ["count"])
        self._summed_steps = Tally(["source", "target"], ["count", "time_ns", "call_ns"])
        self._summed_waits = Tally(["source", "target"], ["count", "bytes"])
        self.lost_calls: Counter[int] = Counter()  # by rank

    def add(self, block: Block, transfers: Columns) -> None:
        calls, operations = block.calls, block.operations
        self._steps.fill(lib.gv_count_calls, calls)
        self._waits.fill(lib.gv_count_transfers, transfers, calls)
        if len(rare := np.flatnonzero(operations["role"] >= Role.POLLS.value)):
            polls = take(operations, rare[operations["role"][rare] == Role.POLLS.value], ("call", "peer", "tag"))
            runs = calls["node"][polls["call"][changes(polls["call"])]]  # a run of polls is no call of its own
            self._polls.add({"node": runs, "count": np.full(len(runs), -1)})
            self._polls.add({"node": polls["peer"].astype(np.int64), "count": polls["tag"]})
            for row in rare[operations["role"][rare] == Role.LOST.value]:
                self.lost_calls[int(calls["rank"][operations["call"][row]])] += int(operations["tag"][row])
        if length(block.passes) or length(block.totals):
            self._add_sums(block)
        if length(block.device):
            device = take(block.device, block.device["grouped"] == 0, ("launch_node", "node", "duration_ns", "bytes"))
            launches = dict(zip(("source", "target", "time_ns", "bytes"), device.values(), strict=True))
            self._launches.add(launches | {"count": np.ones(length(device), np.int64)})

    def _add_sums(self, block: Block) -> None:
        passes, totals = block.passes, block.totals
        edges = {"source": passes["previous"], "target": passes["node"], "count": passes["count"]}
        on_device, times_ns = passes["thread"] == DEVICE_THREAD, passes["duration_ns"]
        self._launches.add(take(edges | {"time_ns": times_ns, "bytes": 0 * times_ns}, on_device))
        # Communication kernels count as calls too, which no call precedes.
        edges |= {"source": edges["source"] * ~on_device, "time_ns": passes["gap_ns"], "call_ns": times_ns}
        self._summed_steps.add(take(edges, ~on_device | (self._nodes.kind[passes["node"]] == Kind.COMM_KERNEL)))

        rows = take(totals, slice(None), ("source", "count", "bytes")) | {"target": totals["node"]}
        of_device, kind = totals["kind"] == Total.DEVICE.value, totals["kind"]
        communicates = of_device & (self._nodes.kind[totals["node"]] == Kind.COMM_KERNEL)
        transfers = rows | {"source": rows["source"] * ~of_device}
        self._summed_waits.add(take(transfers, (kind == Total.TRANSFERS.value) | communicates))
        self._launches.add(take(rows | {"time_ns": 0 * kind}, of_device))
        self._polls.add(take(totals, kind == Total.POLLS.value, ("node", "count")))
        for row in np.flatnonzero(kind == Total.LOST.value):
            self.lost_calls[int(totals["rank"][row])] += int(totals["count"][row])

    def totals(self, open_requests: Columns, team: Team) -> Totals:
        steps = _edges(self._steps, ("count", "time_ns", "call_ns"))
        waits, launches, polls = _edges(self._waits, ("count", "bytes")), self._launches.table(), self._polls.table()
        steps, waits = concat([steps, self._summed_steps.table()]), concat([waits, self._summed_waits.table()])
        on_device = take(launches, self._nodes.kind[launches["target"]] != Kind.COMM_KERNEL)  # those are calls
        count, time_ns, size = own = np.zeros((3, len(self._nodes)), np.int64)
        for total, nodes, values in (
            (count, steps["target"], steps["count"]),
            (count, polls["node"], polls["count"]),
            (count, on_device["target"], on_device["count"]),
            (time_ns, steps["target"], steps["call_ns"]),
            (time_ns, on_device["target"], on_device["time_ns"]),
            (size, waits["target"], waits["bytes"]),
            (size, on_device["target"], on_device["bytes"]),
        ):
            np.add.at(total, nodes, values)
        if length(open_requests):
            np.add.at(size, open_requests["node"], open_requests["bytes"])
        edges = Tally(["style", "source", "target"], ["count", "time_ns"])
        for style, table in ((_SOLID, steps), (_DASHED, waits), (_DASHED, launches)):
            time_between_ns = table["time_ns"] if style == _SOLID else 0 * table["count"]
            table = take(table, slice(None), ("source", "target", "count")) | {"time_ns": time_between_ns}
            edges.add(take(table | {"style": np.full(length(table), style)}, table["source"] != NO_NODE))
        count, time_ns, size = np.sum(team.share(own), axis=0)
        return Totals(self._nodes, count, time_ns, size, team.add_up(edges))


def _edges(table: Keyed, names: tuple[str, ...]) -> Columns:
    return {"source": table.keys >> 32, "target": table.keys & 0xFFFFFFFF} | dict(
        zip(names, table.values.T, strict=True)
    )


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
