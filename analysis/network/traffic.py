"""What is kept of the tiles about the traffic between hosts."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...trace.columns import Columns
from ...trace.definitions import stable_hash
from ..base.tables import Tally, add_up, combine, concat, length, take, where
from ..base.team import Team
from ..read.job import Job
from ..segments.sweep import Tile
from .patterns import LINK, find_patterns
from .timed import Admitted, TimedSums

if TYPE_CHECKING:
    from .links import Links

_SLOTS_TIMES_RANKS, _FEWEST_SLOTS, _MOST_SLOTS = 1 << 16, 64, 1024
_MOST_KEYS = 4096  # patterns, pairs of addresses and ports of one group of ranks
_LONGEST_US = 1_000_000  # keeps the sums of squares within 64 bits

_OF_CALLS = ("count", "time_ns", "slack_ns", "off_ns", "square_us")
_COUNTED = ("sent_bytes", "received_bytes", "sent_packets", "resent_packets")
# Counts are booked at the middle of their span, which may last seconds, and readings at its end, where they were taken.
# A reading is added up times its span in ms, and a round trip as the logarithm of its ns, times 1000.
_OF_CONNECTIONS = (*_COUNTED, "unsent", "backlog_ms", "timed_ms", "timed_packets", "round_trip", "least_round_trip")
_PORT_COUNTS = ("sent_bytes", "received_bytes", "packets", "drops", "errors")
_OF_PORTS = (*_PORT_COUNTS, "span_ms", "rated_ms", "rate")


class Traffic:
    """`add` every tile, then `collect`. It does nothing for a job on one host."""

    def __init__(self, job: Job, from_ns: int) -> None:
        self._job, self._wanted = job, len(set(job.hosts) - {""}) > 1
        slots = min(max(_SLOTS_TIMES_RANKS // job.size, _FEWEST_SLOTS), _MOST_SLOTS)
        self._calls = TimedSums(("pattern",), _OF_CALLS, from_ns, slots)
        self._collectives = TimedSums(("pattern", "host"), ("count", "time_ns"), from_ns, slots)
        self._connections = TimedSums(("host", "local", "remote"), _OF_CONNECTIONS, from_ns, slots)
        self._ports = TimedSums(("host", "port", "port_kind"), _OF_PORTS, from_ns, slots)
        self._links = Tally(LINK, ())
        self._port_names: dict[int, str] = {}
        self._admitted: dict[tuple[str, int], Admitted] = defaultdict(partial(Admitted, _MOST_KEYS))

    def add(self, tile: Tile) -> None:
        if not self._wanted:
            return
        for part in tile.with_window():
            if length(part.transfers):
                self._add_calls(part)
        if length(tile.block.connections):
            self._add_connections(tile.block.connections, self._admitted["connections", tile.group])
        if length(tile.block.ports):
            self._add_ports(tile.block.ports, self._admitted["ports", tile.group])

    def _add_calls(self, tile: Tile) -> None:
        calls, links = find_patterns(tile, self._job)
        admitted = self._admitted["calls", tile.group]
        calls, links = (where(table, admitted.admit(table["pattern"])) for table in (calls, links))
        calls["square_us"] = np.minimum(calls["time_ns"] // 1000, _LONGEST_US) ** 2
        sums = {name: calls[name] * calls["count"] for name in _OF_CALLS[1:]}
        calls |= sums
        self._calls.add(take(calls, slice(None), ("pattern", *_OF_CALLS)), calls["end_ns"])
        collectives = take(calls, calls["is_collective"], ("pattern", "host", "count", "time_ns", "end_ns"))
        self._collectives.add(collectives, collectives.pop("end_ns"))
        self._links.add(links | {"awaited": links["awaited"].astype(np.int64)})

    def _add_connections(self, rows: Columns, admitted: Admitted) -> None:
        is_known, span_ms = admitted.admit(combine(rows["local"], rows["remote"])), rows["span_ns"] // 1_000_000
        timed_ms = span_ms * (rows["round_trip_ns"] > 0)
        keys = {name: rows[name] * is_known for name in ("local", "remote")}
        keys["host"] = self._job.host_index[rows["rank"]]
        nothing = dict.fromkeys(_OF_CONNECTIONS, np.zeros_like(span_ms))
        counts = take(rows, slice(None), _COUNTED)
        self._connections.add(keys | nothing | counts, rows["time_ns"] - rows["span_ns"] // 2)
        readings = {"unsent": rows["unsent_bytes"] * span_ms, "backlog_ms": span_ms * (rows["unsent_bytes"] > 0)}
        readings |= {"timed_ms": timed_ms, "timed_packets": rows["sent_packets"] * (timed_ms > 0)}
        for name in ("round_trip", "least_round_trip"):
            readings[name] = (1000 * np.log(np.maximum(rows[f"{name}_ns"], 1))).astype(np.int64) * timed_ms
        self._connections.add(keys | nothing | readings, rows["time_ns"])

    def _add_ports(self, rows: Columns, admitted: Admitted) -> None:
        rows = take(rows, admitted.admit(combine(rows["rank"], rows["label"])))
        labels, codes = np.unique(np.column_stack([rows["rank"], rows["label"]]), axis=0, return_inverse=True)
        names = [self._job.processes[rank].labels.get(label, "") for rank, label in labels.tolist()]
        self._port_names |= {stable_hash(name): name for name in names}
        span_ms = rows["span_ns"] // 1_000_000
        rated_ms = span_ms * (rows["link_mbit_s"] > 0)
        table = {name: np.maximum(rows[name], 0) for name in _PORT_COUNTS}
        table |= {"host": self._job.host_index[rows["rank"]], "port_kind": rows["port_kind"], "span_ms": span_ms}
        table |= {"port": np.array([stable_hash(name) for name in names], np.int64)[codes.ravel()]}
        table |= {"rated_ms": rated_ms, "rate": rows["link_mbit_s"] * rated_ms}
        self._ports.add(table, rows["time_ns"] - rows["span_ns"] // 2)

    def collect(self, team: Team) -> Links | None:
        """On worker 0."""
        timed = [sums.collect(team) for sums in (self._calls, self._collectives, self._connections, self._ports)]
        shares = team.collect((self._links.table(), self._port_names))
        if not shares:
            return None
        from .links import Links  # with pandas and SciPy, which only worker 0 should pay for

        links = add_up(concat([links for links, _ in shares]), LINK, ())
        port_names = {key: name for _, names in shares for key, name in names.items()}
        return Links(self._job.hosts, links, port_names, *timed)
