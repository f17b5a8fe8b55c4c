"""What a host's own counters say against its link: a queue, another job's traffic, errors, or a low link rate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...trace.columns import Columns
from ...trace.format import PortKind
from ..base.spans import Spans
from ..base.words import duration
from .clues import BOTH, IN, OUT
from .timed import divide

_APART = 4  # times the usual value, or the other hosts'
_SHORTEST_QUEUE_NS = 50_000
_FEWEST_ERRORS, _NEGLIGIBLE_ERRORS = 5, 1e-6  # in all, and of the packets
_LOW_RATE = 0.75  # of the usual link rate. A link that loses lanes or falls back to an older speed has half or less.
_FULL = 0.8  # of the link rate
_FOREIGN = 2  # times the job's own traffic, whose headers and acknowledgements add far less
_LEAST_FOREIGN_BYTES_S = 1e6
_HEADERS = 1.1
_ALIKE = 1.5  # times as many bytes


class Sign(NamedTuple):
    host: int
    direction: int
    kind: str  # as in `LinkFault`; empty for a sign that no counter gave
    clause: str  # which follows the host's name in a sentence
    slowdown: float = 1  # of the host's transfers, where the sign itself tells
    during: float = 1  # the share of the time for which that held


def rate_text(bytes_s: float) -> str:
    bits_s = 8 * bytes_s
    return f"{bits_s / 1e9:.3g} Gbit/s" if bits_s >= 999.5e6 else f"{bits_s / 1e6:.3g} Mbit/s"


def sum_ports(table: Columns, names: dict[int, str], slow: Spans, usual: Spans) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For the slow spans and the usual ones, the sums by host and the port's `name`."""
    frame = pd.DataFrame(table).assign(name=[names[port] for port in table["port"].tolist()])
    frame = frame.drop(columns=["port", "slot", "start_ns", "end_ns"])
    keys = ["host", "name", "port_kind"]
    first, second = (frame[rows].groupby(keys, as_index=False).sum() for rows in divide(table, slow, usual))
    return first, second


def _loads(ports: pd.DataFrame, connections: pd.DataFrame) -> pd.DataFrame:
    """The ports that carry the job's messages, by host and name, with what is judged of each."""
    own = connections.groupby("host").sum().reindex(ports["host"], fill_value=0).set_index(ports.index)
    own_bytes = {way: own[f"{way}_bytes"] - own[f"outside_{way}_bytes"] for way in ("sent", "received")}
    carried, tcp_bytes = ports["sent_bytes"] + ports["received_bytes"], own_bytes["sent"] + own_bytes["received"]
    is_rdma = ports["port_kind"] != PortKind.INTERFACE
    # A job uses RDMA if those ports carry far more than its connections. Else it uses the interface that carried the
    # least of those that carried enough: a busier one may be the way to the file system.
    rdma_bytes = (carried * is_rdma).groupby(ports["host"]).transform("sum")
    uses_rdma, fits = rdma_bytes > _APART * tcp_bytes, ~is_rdma & (tcp_bytes > 0) & (carried >= tcp_bytes / 2)
    least = carried.where(fits).groupby(ports["host"]).transform("min")
    used = np.where(uses_rdma, is_rdma & (carried >= rdma_bytes / 32), fits & (carried == least))

    seconds = ports["span_ms"].clip(lower=1) / 1000
    loads = ports[["host", "name"]].assign(is_rdma=is_rdma, faults=ports["errors"] + ports["drops"])
    for way, job_bytes in own_bytes.items():
        loads[f"{way}_s"], loads[f"own_{way}_s"] = ports[f"{way}_bytes"] / seconds, job_bytes / seconds
    loads["fault_share"] = loads["faults"] / ports["packets"].clip(lower=1)
    loads["capacity_s"] = ports["rate"] / ports["rated_ms"].where(ports["rated_ms"] > 0) * 1e6 / 8
    # By Little's law, the mean length of a queue over its throughput is the time spent in it.
    loads["queue_ns"] = 1e6 * own["unsent"] / own["sent_bytes"].clip(lower=1) * ~is_rdma
    loads["backlog"] = (own["backlog_ms"] / ports["span_ms"].clip(lower=1)).clip(upper=1)
    return loads[used].set_index(["host", "name"])


def find_signs(ports: tuple[pd.DataFrame, ...], connections: tuple[pd.DataFrame, ...], has_usual: bool) -> list[Sign]:
    """Both have the sums of the slow spans, and of the usual ones."""
    if ports[0].empty:
        return []
    slow = _loads(ports[0], connections[0])
    peers = slow.astype(float).quantile(0.5, interpolation="lower")
    peers["capacity_s"] = slow["capacity_s"].quantile(0.5, "higher")
    usual = _loads(ports[1], connections[1]).reindex(slow.index) if has_usual and not ports[1].empty else slow * np.nan
    usual = usual.astype(float).fillna(peers)
    against = "usually" if has_usual else "on the other hosts"
    rows = zip(slow.index, slow.to_dict("records"), usual.to_dict("records"), strict=True)
    return [sign for (host, name), now, before in rows for sign in _signs_of_port(host, name, now, before, against)]


def _signs_of_port(host: int, name: str, now: dict, usual: dict, against: str) -> Iterator[Sign]:
    if now["capacity_s"] < _LOW_RATE * usual["capacity_s"]:
        rates = f"{rate_text(now['capacity_s'])}, against {rate_text(usual['capacity_s'])} {against}"
        yield Sign(host, BOTH, "link_rate", f"ran {name} at {rates}", usual["capacity_s"] / now["capacity_s"])
    if now["faults"] >= _FEWEST_ERRORS and now["fault_share"] > _APART * usual["fault_share"] + _NEGLIGIBLE_ERRORS:
        yield Sign(host, BOTH, "loss", f"counted {now['faults']:,.0f} dropped or damaged packets on {name}")
    queues = now["queue_ns"] > _APART * usual["queue_ns"] + _SHORTEST_QUEUE_NS
    for way, direction in (("sent", OUT), ("received", IN)):
        all_s, is_full = now[f"{way}_s"], now[f"{way}_s"] > _FULL * now["capacity_s"]
        # No counter has a job's own RDMA traffic. But a job that has slowed down moves no more than it usually does.
        own_s = usual[f"{way}_s"] if now["is_rdma"] else now[f"own_{way}_s"]
        foreign_s, usual_s = (
            all_s - _HEADERS * own_s,
            0 if now["is_rdma"] else usual[f"{way}_s"] - usual[f"own_{way}_s"],
        )
        if foreign_s > max((_FOREIGN - 1) * own_s, _APART * usual_s, _LEAST_FOREIGN_BYTES_S):
            own = f"of which {'at most about ' * now['is_rdma']}{rate_text(own_s)} were this job's messages"
            crowded = is_full or (queues and direction == OUT)
            yield Sign(
                host,
                direction,
                "neighbour",
                f"{way} {rate_text(all_s)} through {name}, {own}",
                all_s / max(own_s, 1) if crowded else 1,
            )
        elif is_full and usual[f"{way}_s"] < _FULL * usual["capacity_s"]:
            yield Sign(host, direction, "saturated", f"{way} {rate_text(all_s)} through {name}, nearly all that it can")
    if queues:
        # A burst stays in the queue the longer, the slower the link is. But a host that sends more has longer bursts.
        sends_alike = now["own_sent_s"] < _ALIKE * usual["own_sent_s"]
        slowdown = now["queue_ns"] / (usual["queue_ns"] + _SHORTEST_QUEUE_NS) if sends_alike else 1
        held = f"held each packet for {duration(now['queue_ns'] / 1e9)} before {name} could send it"
        yield Sign(host, OUT, "saturated", held, slowdown, now["backlog"])
