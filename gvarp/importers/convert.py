"""Writes the profiles of one job as a native trace."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..trace.columns import Columns, Ints
from ..trace.comm_kernels import is_comm_kernel
from ..trace.definitions import Device, Properties
from ..trace.format import PEER_NONE, Kind, Role
from .annotations import activities
from .flatten import Flattener
from .nccl import Transfer, operation_in
from .output import Output
from .profile import SHAPE, WHOLE_GRAPH, Profile, Span
from .routes import Routes, match
from .rows import BATCH_ROWS, Index, map_distinct, select

_MAX_LAUNCH_NS = 1 << 54


def convert(profiles: Sequence[Profile], directory: Path, run: str) -> None:
    ranks = [_Rank(profile, directory, run) for profile in profiles]
    match([rank.routes for rank in ranks])
    for rank in ranks:
        rank.write()


class _Rank:
    """A transfer's id is its row among the device's operations, or the complement of its row among the calls."""

    def __init__(self, profile: Profile, directory: Path, run: str) -> None:
        self._profile, self._names = profile, list(profile.names)
        properties = Properties(
            host=profile.host or "unknown",
            pid=profile.pid,
            command=[profile.program] if profile.program else [],
            start_ns=profile.first_ns + profile.unix_offset_ns,
            clock=profile.host or f"rank {profile.rank}",
            run=run,
            rank=profile.rank,
            size=profile.size,
            rank_source="import",
        )
        # The offset is added to every time: profiles of one host may count from different bases.
        self._offset_ns = profile.unix_offset_ns
        self._output = Output(directory, properties, profile.interpreted)
        self._lacks: set[str] = set()
        flattener = Flattener(profile, self._output)
        flattener.run()
        self._calls, self._launches = flattener.calls, flattener.launches
        self._communicates = np.array([self._is_comm(name) for name in self._names])
        self.routes = Routes(profile, self._output.writer, self._transfers(), self._lacks)
        self._output.writer.suspend()  # there may be more ranks than file descriptors

    def _is_comm(self, name: str) -> bool:
        if name.startswith(WHOLE_GRAPH) and self._profile.size > 1:
            self._lacks.add("graph")  # it may wait for other ranks, which must not count as slow work
            return True
        return is_comm_kernel(name)

    def _comm_kernels(self, device: Columns) -> Ints:
        return np.flatnonzero((device["kind"] == Kind.KERNEL) & self._communicates[device["name"]])

    def _kernels_transfers(self, kernels: Columns, around_launch: Ints) -> Ints:
        """The best that is known of each. Its name comes last: one kernel serves many operations."""
        numbers = self._profile.transfers
        by_name = map_distinct(lambda name: numbers[Transfer(operation_in(self._names[name]))], kernels["name"])
        return np.select([kernels["transfer"] > 0, around_launch > 0], [kernels["transfer"], around_launch], by_name)

    def _transfers(self) -> Columns:
        parts, launches = [np.empty((4, 0), np.int64)], Index(self._launches)
        for number, device in enumerate(self._profile.device_rows.batches()):
            kernels = select(device, rows := self._comm_kernels(device))
            around = self._launches.take(launches.find(kernels["correlation"]))["transfer"]
            transfers, ids = self._kernels_transfers(kernels, around), number * BATCH_ROWS + rows
            parts.append(np.stack((kernels["start_ns"], kernels["end_ns"], transfers, ids)))
        for number, calls in enumerate(self._calls.batches()):
            own = select(calls, rows := np.flatnonzero(calls["transfer"]))
            parts.append(np.stack((own["enter_ns"], own["exit_ns"], own["transfer"], ~(number * BATCH_ROWS + rows))))
        table = np.concatenate(parts, axis=1)
        table[:2] += self._offset_ns
        return dict(zip(("start_ns", "end_ns", "transfer", "id"), table, strict=True))

    def write(self) -> None:
        """All threads and the device go on together, as the analysis reads a large rank by stretches of its file."""
        profile, writer = self._profile, self._output.writer
        writer.resume()
        shown = activities(profile, writer)
        times_ns = np.concatenate((*self._calls.columns("enter_ns"), *profile.device_rows.columns("start_ns")))
        order = np.argsort(times_ns, kind="stable")
        firsts_ns = times_ns[order[::BATCH_ROWS]] + self._offset_ns
        del times_ns
        batch_of = firsts_ns.searchsorted(shown["start_ns"] + shown["duration_ns"], "right") - 1
        launches = Index(self._launches)
        for number in range(len(firsts_ns)):
            rows = order[number * BATCH_ROWS : (number + 1) * BATCH_ROWS]
            self._write_calls(rows[rows < len(self._calls)])
            if len(rows := rows[rows >= len(self._calls)] - len(self._calls)):
                self._write_device(rows, launches)
            if (own := batch_of == number).any():
                writer.write_evidence(activities=select(shown, own))
        for text in profile.warnings + self._gaps():
            writer.warn(text)
        self._output.close()
        for table in (profile.host_rows, profile.device_rows, self._calls, self._launches):
            table.discard()

    def _write_calls(self, rows: Ints) -> None:
        calls = self._calls.take(rows)
        operations = {"role": Role.OTHER, "comm": 0, "peer": PEER_NONE, "tag": calls["correlation"]}
        columns = {name: np.full(len(rows), value) for name, value in operations.items()} | {"bytes": calls["bytes"]}
        transfers = np.flatnonzero(calls["transfer"])
        for name, values in self.routes.of(calls["transfer"][transfers], ~rows[transfers]).items():
            columns[name][transfers] = np.where(values, values, Role.OTHER) if name == "role" else values
        for thread in np.unique(calls["thread"]).tolist():
            own = np.flatnonzero(calls["thread"] == thread)
            with_operation = np.flatnonzero(calls["correlation"][own] | calls["transfer"][own])
            times = {name: calls[name][own] + self._offset_ns for name in ("enter_ns", "exit_ns")}
            self._output.writer.write_calls(
                times | {"node": calls["node"][own]},
                select(columns, own[with_operation]) | {"call": with_operation},
                thread=thread,
            )

    def _write_device(self, rows: Ints, launches: Index) -> None:
        device = self._profile.device_rows.take(rows)
        launch = self._launches.take(launches.find(device["correlation"]))
        start_ns, kind = device["start_ns"], device["kind"]
        columns = {name: device[name] for name in ("stream", "correlation", "bytes", *SHAPE)}
        columns |= {name: np.zeros_like(rows) for name in ("role", "comm", "peer")}

        comm, transfers = self._comm_kernels(device), np.zeros_like(rows)
        kind[comm], transfers[comm] = (
            Kind.COMM_KERNEL,
            self._kernels_transfers(select(device, comm), launch["transfer"][comm]),
        )
        for name, values in self.routes.of(transfers[comm], rows[comm]).items():
            columns[name][comm] = values

        # In a thinned profile, a GPU that is busy with missing kernels would seem to delay the others.
        known = (
            (launch["node"] > 0) & (abs(start_ns - launch["enter_ns"]) < _MAX_LAUNCH_NS) & (not self._profile.thinned)
        )
        lacking = {"launch": ~known, "grid": (kind == Kind.KERNEL) & (device["grid0"] == 0)}
        lacking["copy size"] = (kind == Kind.COPY) & (device["bytes"] == 0)
        self._lacks |= {what for what, those in lacking.items() if those.any()}
        columns |= {
            "start_ns": start_ns + self._offset_ns,
            "duration_ns": device["end_ns"] - start_ns,
            "node": map_distinct(self._device_node, kind, device["name"], transfers),
            "device": map_distinct(self._define_device, device["device"]),
            "launch_node": launch["node"] * known,
            "launch_enter_ns": (start_ns - launch["enter_ns"]) * known,
            "launch_exit_ns": (start_ns - launch["exit_ns"]) * known,
        }
        self._output.writer.write_device(columns)

    def _device_node(self, kind: int, name: int, transfer: int) -> int:
        if operation := self.routes.transfers[transfer].operation:
            return self._output.node(Kind(kind), f"nccl{operation}", self._names[name])
        return self._output.node(Kind(kind), self._names[name])

    def _define_device(self, number: int) -> int:
        known = self._profile.devices.get(number, Device("", "", ""))
        # A GPU's number within the process says nothing of who else uses it, nor does its address on an unknown host.
        if not (known.pci and self._profile.host):
            known = Device("", "", f"{known.name} #{number}".strip())
        return self._output.writer.device(known)

    def _gaps(self) -> list[str]:
        """The same words on every rank, so that the analysis says each once."""
        profile, lacks = self._profile, set(self._lacks)
        if profile.thinned:
            lacks = lacks - {"launch"} | {"thinned"}
        if not profile.spans[Span.CALL] and "launch" in lacks:
            lacks ^= {"launch", "host"}
        if not len(profile.device_rows):
            lacks.add("device")
        if profile.malformed:
            lacks.add("times")
        return [text for what, text in _GAPS.items() if what in lacks]


_GAPS = {
    "host": "the profile has no host calls or launch times, so a slow host does not show. "
    "Record with ProfilerActivity.CPU, or with rocprofv3's --hip-runtime-trace.",
    "thinned": "most events have been removed from the profile, so host segments hold work that is not known.",
    "device": "the profile has no GPU work, so only the host is analysed.",
    "launch": "the profile lacks the launches of some GPU operations.",
    "graph": "the profile has whole CUDA graphs, which may hold waits for other ranks, so they are not scored. "
    "Record with --cuda-graph-trace=node.",
    "grid": "the profile lacks the grids of some kernels, so those are told apart by name alone.",
    "copy size": "the profile lacks the sizes of some copies, so those are told apart by direction alone.",
    "bytes": "the profile lacks the sizes of some communication. PyTorch's profiler has them with record_shapes=True.",
    "communicator": "the profile names no communicator for some collectives, so those are matched across all ranks by "
    "operation, order and time.",
    "operation": "the profile does not say with whom some communication was, so it is not scored.",
    "partner": "some communication is missing from the other ranks' profiles, so it is not scored.",
    "times": "some events of the profile are incomplete or have impossible times, and are left out.",
}
