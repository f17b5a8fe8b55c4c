"""Writes a simulated rank's file, as the tracer would have."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..trace.columns import Columns, Ints
from ..trace.definitions import Device, Frame, Location, Properties
from ..trace.format import Kind, StreamState
from ..trace.writer import TraceWriter
from . import evidence
from .disturbance import Disturbance
from .patterns import Call, Operation, round_of
from .scenario import Floats, Scenario
from .thinning import Thinner
from .timeline import INIT_ENTER_NS, INIT_EXIT_NS
from .workload import CLOCKS, EVIDENCE, Work, Workload, generator

FINALIZE_ENTER_NS, FINALIZE_EXIT_NS = 1e4, 1e6  # after the last rank has left the last round
PROGRAM = Frame("/simulated/app", "51" * 20, 0x1000)
COUNTED_SHARE = 0.05  # the tracer reads counters only around edges that are usually long
BLOCKS, THREADS_PER_BLOCK = 4096, 256
STREAM = 7
INTRUDER, INTRUDER_PID = "intruder", 4700


class Clock(NamedTuple):
    """A host's monotonic clock."""

    at_start_ns: int
    rate: float
    unix_offset_ns: int

    def __call__(self, since_start_ns: Floats) -> Ints:
        return (since_start_ns * self.rate).astype(np.int64) + self.at_start_ns


def host_name(scenario: Scenario, rank: int) -> str:
    host = rank // scenario.ranks_per_host
    return scenario.hosts[host] if scenario.hosts else f"node{host}"


def clock_of(scenario: Scenario, host: int) -> Clock:
    random = generator(scenario, CLOCKS, host)
    at_start_ns = int(random.integers(10**12, 10**15))
    skew, drift = random.uniform(-1, 1, 2) * (host > 0)
    unix_offset_ns = int(scenario.start_unix_s) * 10**9 - at_start_ns + round(skew * scenario.clock_skew_s * 1e9)
    return Clock(at_start_ns, 1 + drift * scenario.clock_drift_ppm * 1e-6, unix_offset_ns)


class Recorder:
    def __init__(self, workload: Workload, disturbances: Sequence[Disturbance], rank: int) -> None:
        self._workload, self._rank = workload, rank
        self._scenario = scenario = workload.scenario
        self._disturbances = [disturbance for disturbance in disturbances if disturbance.hits[rank]]
        self._calls = round_of(scenario, rank).calls
        self._host, self._cpu = divmod(rank, scenario.ranks_per_host)
        self._clock = clock_of(scenario, self._host)
        self._random = generator(scenario, EVIDENCE, rank)
        self._thinner: Thinner | None = None

    def totals(self) -> Counter[tuple[str, str]]:
        """The `count` and the `bytes` of each call."""
        totals = Counter({("MPI_Init", "count"): 1, ("MPI_Finalize", "count"): 1})
        for call in self._calls:
            totals[call.name, "count"] += self._workload.rounds
            totals[call.name, "bytes"] += self._workload.rounds * call.bytes
        return totals

    def write(self, directory: Path, pieces: Iterable[Floats], end_ns: float) -> None:
        """`pieces` are this rank's times, and `end_ns` is when the last rank left the last round."""
        with TraceWriter(directory, self._properties(), chunk_ns=int(self._scenario.chunk_s * 1e9)) as writer:
            writer.comm("world", self._scenario.ranks, [(0, self._scenario.ranks, 1)])
            nodes = np.array([self._nodes(writer, phase) for phase in range(self._scenario.phases)])
            first_round, previous_ns = 0, INIT_EXIT_NS
            if self._scenario.slice_s:
                self._thinner = Thinner(writer, self._properties(), int(self._scenario.slice_s * 1e9))
            for times in pieces:
                rounds = first_round + np.arange(len(times))
                work = self._workload.work(rounds, slice(self._rank, self._rank + 1))
                nodes_by_round = nodes[self._workload.phase(rounds)]
                boundaries = np.concatenate(([previous_ns], times[:, : 2 * len(self._calls)].ravel()))
                host = evidence.Host(
                    self._rank,
                    boundaries,
                    work.gap_ns.ravel(),
                    work.cold.ravel(),
                    np.tile([call.action == "write" for call in self._calls], len(rounds)),
                    self._disturbances,
                )
                self._write_host(writer, rounds, nodes_by_round, host, end_ns)
                if self._scenario.samples:
                    self._write_intruder(writer, evidence.crowded_times(host))
                if self._workload.launches:
                    device = {"device": np.array(self._device(writer))}
                    samples = evidence.device_samples(host)
                    samples["time_ns"] = self._clock(samples["time_ns"])
                    rows = self._device_rows(writer, rounds, nodes_by_round, times, work)
                    writer.write_device(rows | device, samples | device)
                first_round, previous_ns = first_round + len(times), boundaries[-1]

    def _write_intruder(self, writer: TraceWriter, taken: Columns) -> None:
        if len(taken["time_ns"]):
            known = {"span_ns": np.array(evidence.TICK_NS), "cpu": np.array(self._cpu)}
            task = np.array(writer.task(INTRUDER_PID + self._cpu, INTRUDER, False))
            writer.write_evidence(intruders=taken | known | {"time_ns": self._clock(taken["time_ns"]), "task": task})

    def _properties(self) -> Properties:
        scenario = self._scenario
        return Properties(
            host=host_name(scenario, self._rank),
            pid=1000 + self._rank,
            command=[PROGRAM.path, scenario.pattern],
            start_ns=self._clock.at_start_ns,
            unix_offset_ns=self._clock.unix_offset_ns,
            clock=f"boot-{self._host}",
            run=f"simulated-{scenario.seed}",
            rank=self._rank,
            size=scenario.ranks,
            rank_source="mpi",
            cpus=[self._cpu],
            counters=evidence.COUNTERS if scenario.counters else [],
            options={"pmu": scenario.counters, "backtrace": False, "accl": scenario.pattern == "gpu"},
            mpi="simulated",
            evidence=["reference", "intruders"] if scenario.samples else [],
        )

    def _nodes(self, writer: TraceWriter, phase: int) -> list[int]:
        def define(call: Call) -> int:
            stack = [_site(writer, call.site + 64 * phase)]
            if call.device and call.device.kind == Kind.KERNEL:
                return writer.node(call.kind, call.name, stack, detail=call.device.name)
            return writer.node(call.kind, call.name, stack)

        ids = {site: define(call) for site, call in {call.site: call for call in self._calls}.items()}
        return [ids[call.site] for call in self._calls]

    def _write_host(self, writer: TraceWriter, rounds: Ints, nodes: Ints, host: evidence.Host, end_ns: float) -> None:
        scenario, clock_ns = self._scenario, self._clock(host.boundaries)
        counted = np.tile(self._workload.shares >= COUNTED_SHARE, len(rounds))
        operations = self._operations(rounds)
        samples = evidence.scheduler_samples(host, clock_ns, self._cpu, self._random) if scenario.samples else None
        counters = evidence.counters(host, counted, self._random) if scenario.counters else None
        node, clock_ns = nodes.ravel(), clock_ns[1:]
        if rounds[0] == 0:
            node = np.concatenate(([writer.node(Kind.SETUP, "MPI_Init", [_site(writer, -1)])], node))
            clock_ns = np.concatenate((self._clock(np.array([INIT_ENTER_NS, INIT_EXIT_NS])), clock_ns))
            for table, column, shift in (operations, "call", 1), (samples, "boundary", 2), (counters, "call", 1):
                if table:
                    table[column] += shift
        if rounds[-1] == self._workload.rounds - 1:
            node = np.concatenate((node, [writer.node(Kind.SETUP, "MPI_Finalize", [_site(writer, -2)])]))
            finalize = np.array([host.boundaries[-1] + FINALIZE_ENTER_NS, end_ns + FINALIZE_EXIT_NS])
            clock_ns = np.concatenate((clock_ns, self._clock(finalize)))
        calls = {"enter_ns": clock_ns[::2], "exit_ns": clock_ns[1::2], "node": node}
        if not self._thinner:
            writer.write_calls(calls, operations, samples, counters)
            return
        kinds = np.full(node.max() + 1, Kind.SETUP.value)
        kinds[nodes] = [call.kind for call in self._calls]
        self._thinner.write(calls, kinds[node], operations, samples)

    def _operations(self, rounds: Ints) -> Columns:
        one = np.array([(row, *operation) for row, call in enumerate(self._calls) for operation in call.operations])
        columns = dict(zip(("call", *Operation._fields), np.tile(one.T, len(rounds)), strict=True))
        columns["call"] = (len(self._calls) * np.arange(len(rounds))[:, None] + one[:, 0]).ravel()
        if self._workload.launches:
            columns["tag"][np.tile(np.isin(one[:, 0], self._workload.launches), len(rounds))] = self._launch_ids(rounds)
        return columns

    def _launch_ids(self, rounds: Ints) -> Ints:
        per_round = len(self._workload.launches)
        return 1 + rounds[0] * per_round + np.arange(len(rounds) * per_round)

    def _device(self, writer: TraceWriter) -> int:
        """Defines the host's GPUs, one for each of its ranks, and returns the one that this rank uses."""
        per_host = self._scenario.ranks_per_host
        uuids = [f"GPU-{self._host:08x}-0000-0000-0000-{i:012x}" for i in range(per_host)]
        ids = [writer.device(Device(uuid, f"0000:{i + 1:02x}:00.0", "Simulated GPU")) for i, uuid in enumerate(uuids)]
        for disturbance in self._disturbances:
            if disturbance.cause == "shared_gpu":
                return ids[disturbance.ranks[disturbance.ranks // per_host == self._host][0] % per_host]
        return ids[self._cpu]

    def _device_rows(self, writer: TraceWriter, rounds: Ints, nodes: Ints, times: Floats, work: Work) -> Columns:
        rows = np.array(self._workload.launches)
        launched = [call.device for call in self._calls if call.device]
        is_kernel = np.array([device.kind == Kind.KERNEL for device in launched])
        ids = [
            writer.node(kind, name, parameters="complete") if kind == Kind.KERNEL else writer.node(kind, name)
            for kind, name, _ in launched
        ]
        clock_ns = self._clock(times)
        start_ns = clock_ns[:, 2 * len(self._calls) :: 2]
        columns = {
            "start_ns": start_ns,
            "duration_ns": clock_ns[:, 2 * len(self._calls) + 1 :: 2] - start_ns,
            "node": np.array(ids),
            "stream": np.array(STREAM),
            "stream_state": np.array(StreamState.FREE),
            "correlation": self._launch_ids(rounds).reshape(start_ns.shape),
            "launch_node": nodes[:, rows],
            "launch_enter_ns": start_ns - clock_ns[:, 2 * rows],
            "launch_exit_ns": start_ns - clock_ns[:, 2 * rows + 1],
            "bytes": np.array([self._calls[row].bytes for row in rows]),
            "grid0": np.rint(BLOCKS * work.scale[:, rows, 0]) * is_kernel,
            "block0": THREADS_PER_BLOCK * is_kernel,
            **dict.fromkeys(("grid1", "grid2", "block1", "block2"), is_kernel),
        }
        return {name: np.broadcast_to(values, start_ns.shape).ravel() for name, values in columns.items()}


def _site(writer: TraceWriter, number: int) -> Frame:
    """The program is stripped: the tracer looks its sites up, and finds no names."""
    frame = PROGRAM._replace(offset=PROGRAM.offset + 0x40 * number)
    writer.site(frame, Location())
    return frame
