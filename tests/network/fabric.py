"""Traces of one rank a host, whose messages and counters a test dictates. Of three seconds, the second is slow."""

from pathlib import Path

import numpy as np

from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.network.traffic import Traffic
from gvarp.analysis.read.job import open_job
from gvarp.analysis.segments.sweep import Sweep
from gvarp.trace.definitions import Properties
from gvarp.trace.format import Kind, PortKind, Role
from gvarp.trace.writer import TraceWriter

MS, SECOND = 10**6, 10**9
ZERO_NS = 10**18
STEP_NS, STEPS = 20 * MS, 150
LATENCY_NS, DELAY_NS = 20_000, 3 * MS
SLOW = ZERO_NS + np.array([[1, 2]]) * SECOND
USUAL = ZERO_NS + np.array([[0, 1], [2, 3]]) * SECOND
ALL, NEVER = ZERO_NS + np.array([[0, 3]]) * SECOND, np.empty((0, 2), np.int64)


def ring(host, hosts):
    return sorted({(host - 1) % hosts, (host + 1) % hosts})


def everyone(host, hosts):
    return [other for other in range(hosts) if other != host]


def write_job(directory, hosts, is_slow, peers=ring, style="waitall", throughout=False, tcp=None, port=None, **steps):
    """In each step every host hears from its peers, `DELAY_NS` later where `is_slow(sender, receiver)`.

    `style` is waitall, poll, allreduce or barrier. That is a waitall and then a barrier, so the delay slows the steps.
    `tcp(sender, receiver)` and `port(host)` give the columns that differ from a sound network's in the slow time;
    without them, nothing is measured. `size_in(step)` gives its messages' bytes, and `delayed(step)` can spare it.
    """
    for host in range(hosts):
        names = dict(host=f"h{host}", clock="c", run="r", rank_source="mpi")
        with TraceWriter(
            directory, Properties(**names, pid=1, rank=host, size=hosts, unix_offset_ns=ZERO_NS)
        ) as writer:
            others = peers(host, hosts)
            slowed = [is_slow(other, host) for other in others] if style != "allreduce" else [True]
            _write_calls(writer, hosts, others, slowed, style, throughout, np.random.default_rng(host), **steps)
            if tcp or port:
                _write_counters(writer, host, others, throughout, tcp or (lambda *_: {}), port or (lambda _: {}))
    return directory


def _write_calls(
    writer, hosts, others, slowed, style, throughout, random, size_in=lambda _: 1000, delayed=lambda _: True
):
    world, calls, operations = writer.comm("world", hosts, [(0, hosts, 1)]), [], []

    def call(name, enter_ns, exit_ns, rows, kind=Kind.COMM):
        calls.append((enter_ns, exit_ns, nodes.setdefault((kind, name), None) or writer.node(kind, name)))
        nodes[kind, name] = calls[-1][2]
        operations.extend((len(calls) - 1, world, role, peer, size_in(step), back) for role, peer, back in rows)

    nodes, next_ns = {}, MS
    while (at_ns := next_ns) < STEPS * STEP_NS:
        step = at_ns // STEP_NS
        late = (throughout or SECOND <= at_ns < 2 * SECOND) and delayed(step)
        next_ns += STEP_NS + DELAY_NS * (late and style == "barrier")
        arrivals_ns = [at_ns + int(LATENCY_NS * random.uniform(1, 1.5)) + DELAY_NS * (late and slow) for slow in slowed]
        if style == "allreduce":
            call("MPI_Allreduce", at_ns, max(arrivals_ns), [(Role.COLLECTIVE, -1, 0)])
            continue
        first = len(operations)
        call("MPI_Startall", at_ns - 300, at_ns - 200, [(Role.POST_RECEIVE, other, 0) for other in others])
        call("MPI_Send", at_ns - 100, at_ns, [(Role.SEND, other, 0) for other in others])
        if style != "poll":
            call("MPI_Waitall", at_ns, max(arrivals_ns), [(Role.COMPLETE, other, 2 * len(others)) for other in others])
            if style == "barrier":
                call("MPI_Barrier", max(arrivals_ns), next_ns - STEP_NS + 2 * LATENCY_NS, [(Role.COLLECTIVE, -1, 0)])
            continue
        waiting = dict(enumerate(arrivals_ns))
        while waiting:  # between two looks, it computes for 0.3 ms
            at_ns += 300_000
            for place in [place for place, arrival_ns in waiting.items() if arrival_ns <= at_ns]:
                back = len(operations) - first - place
                call(
                    "MPI_Test", at_ns + 1000 * place, at_ns + 1000 * place + 500, [(Role.COMPLETE, others[place], back)]
                )
                del waiting[place]
            if waiting:
                call("MPI_Test", at_ns + 50_000, at_ns + 51_000, [], Kind.POLL)
    writer.write_calls(
        dict(zip(("enter_ns", "exit_ns", "node"), zip(*calls, strict=True), strict=True)),
        dict(
            zip(("call", "comm", "role", "peer", "bytes", "request_back"), zip(*operations, strict=True), strict=True)
        ),
    )


def _write_counters(writer, host, others, throughout, tcp, port):
    connections, ports = [], []
    for time_ns in range(90 * MS, STEPS * STEP_NS, 100 * MS):
        late, span = throughout or SECOND < time_ns <= 2 * SECOND, {"time_ns": time_ns, "span_ns": 100 * MS}
        for other in others:
            sound = {"local": 100 + host, "remote": 100 + other, "sent_bytes": 10**6, "received_bytes": 10**6}
            sound |= {"sent_packets": 700, "resent_packets": 0, "unsent_bytes": 0}
            sound |= {"round_trip_ns": 2 * LATENCY_NS, "least_round_trip_ns": 2 * LATENCY_NS}
            connections.append(span | sound | (tcp(host, other) if late else {}))
        sound = {"label": writer.label("eth0"), "port_kind": PortKind.INTERFACE, "packets": 3000, "errors": 0}
        sound |= {"sent_bytes": len(others) * 1_050_000, "received_bytes": len(others) * 1_050_000}
        ports.append(span | sound | {"link_mbit_s": 1000} | (port(host) if late else {}))
    tables = ({name: [row[name] for row in rows] for name in rows[0]} for rows in (connections, ports))
    writer.write_evidence(**dict(zip(("connections", "ports"), tables, strict=True)))


def links_of(directory: Path, team: Team | None = None):
    team = team or Team()
    job = open_job(directory, None, team)
    sweep = Sweep(job, team, Scratch())
    traffic = Traffic(job, sweep.from_ns)
    for tile in sweep.tiles():
        traffic.add(tile)
    return traffic.collect(team)
