"""A block: the events of some ranks over some time, with the job's node numbers and Unix times."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...native import Arguments, ffi, lib, new_table
from ...trace.chunks import Chunk
from ...trace.columns import Columns, Damaged, Ints, Payload, empty_table
from ...trace.events import DEVICE_TABLES, HOST_TABLES, decode_device, decode_host, open_payload
from ...trace.files import Process
from ...trace.format import MAX_COUNTERS, ChunkKind, Kind, Table
from ..base.tables import changes, concat, length, take
from .comm_kernels import CommKernels
from .job import NO_NODE, Job, Piece

DEVICE_THREAD = -1  # communication kernels count as the calls of this thread
_ADDED = ("rank", "comm_shape")  # to the format's device tables


@dataclass
class Block:
    """Each thread's calls are consecutive and in time order. The other host tables point at them with `call`."""

    ranks: range
    calls: Columns  # rank, thread, node, previous, gap_ns, enter_ns, exit_ns, work
    operations: Columns  # call, role, comm (its key), comm_shape, peer, tag, bytes, id, request (the id it ends)
    samples: Columns  # call, at_return, and the format's columns
    counters: Columns  # call, and a column per counter name, -1 where the rank lacks it
    device: Columns  # rank, and the format's columns
    device_samples: Columns
    trusted_until_ns: dict[int, int]  # of ranks that miss events: up to when their messages can be counted


def counter_names(job: Job) -> list[str]:
    return list(dict.fromkeys(name for member in job.run.members.values() for name in member.properties.counters))


class _Source(NamedTuple):
    rank: int
    process: Process
    maps: Columns  # from the file's ids to the job's
    native: Any  # points into them


class _HostTables:
    """Room for the host tables of these chunks, which C fills."""

    def __init__(self, payloads: list[Payload], counters: list[str]) -> None:
        *rows, counter_rows = (sum(payload.rows[table] for payload in payloads) for table in HOST_TABLES)
        self._tables = {n: new_table(n, r) for n, r in zip(("calls", "operations", "samples"), rows, strict=True)}
        self._counter_names = ["call", *counters]
        self._counters = np.empty((len(self._counter_names), counter_rows), np.int64)
        self._arguments = Arguments()
        fields = {name: self._arguments.table(name, table) for name, table in self._tables.items()}
        for table in fields.values():
            table.rows = 0
        fields["counters"] = ffi.from_buffer("int64_t *", self._counters)
        self.native = ffi.new("struct block *", fields | {"counter_room": counter_rows, "counter_names": len(counters)})

    def filled(self) -> dict[str, Columns]:
        tables = {name: take(table, slice(getattr(self.native, name).rows)) for name, table in self._tables.items()}
        counters = self._counters[:, : self.native.counter_rows]
        return tables | {"counters": dict(zip(self._counter_names, counters, strict=True))}


class BlockReader:
    def __init__(self, job: Job, unix_offset_ns: Ints) -> None:
        self._job, self._unix_offset_ns = job, unix_offset_ns
        self._counters = counter_names(job)
        self.comm_kernels = CommKernels(job)
        self.damage: dict[int, str] = {}
        self._trusted_until_ns: dict[int, int] = {}
        self._last_source: _Source | None = None

    def read(self, group: int, pieces: list[Piece]) -> Block:
        chunks = [chunk for piece in pieces for chunk in self._open(*piece)][::-1]
        host = _HostTables([payload for *_, payload in chunks], self._counters)
        on_device = [
            {table: empty_table(table) | dict.fromkeys(_ADDED, np.empty(0, np.int64)) for table in DEVICE_TABLES}
        ]
        while chunks:  # so that each chunk is decoded into the memory of the one before, which is in the cache
            source, chunk, payload = chunks.pop()
            try:
                if chunk.kind == ChunkKind.HOST:
                    header = decode_host(payload, source.process, chunk)
                    lib.gv_append_chunk(host.native, source.native, payload.native, header)
                else:
                    on_device.append(self._device_tables(decode_device(payload, source.process, chunk), source))
            except Damaged as error:
                self._skip(source.rank, chunk, error)
        tables = host.filled() | {t.name.lower(): concat([part[t] for part in on_device]) for t in DEVICE_TABLES}
        block = Block(self._job.groups[group], trusted_until_ns=self._trusted_until_ns, **tables)
        for row in np.flatnonzero((self._job.nodes.kind == Kind.LOST)[block.calls["node"]]):
            rank = int(block.calls["rank"][row])
            self._distrust(rank, int(block.calls["enter_ns"][row] - self._unix_offset_ns[rank]))
        _add_comm_kernels(block, self.comm_kernels.of(block.device))
        return block

    @property
    def with_holes(self) -> set[int]:
        return set(self._trusted_until_ns)

    @property
    def complete(self) -> bool:
        return not self._trusted_until_ns

    def _distrust(self, rank: int, local_ns: int) -> None:
        unix_ns = local_ns + int(self._unix_offset_ns[rank])
        self._trusted_until_ns[rank] = min(unix_ns, self._trusted_until_ns.get(rank, unix_ns))

    def _skip(self, rank: int, chunk: Chunk, error: Damaged) -> None:
        self.damage.setdefault(rank, str(error))
        self._distrust(rank, chunk.begin_ns)

    def _open(self, rank: int, process: Process, chunks: list[Chunk]) -> Iterator[tuple[_Source, Chunk, Payload]]:
        if process.extent.gap_ns is not None:
            self._distrust(rank, process.extent.gap_ns)
        if not self._last_source or self._last_source.process is not process:
            self._last_source = self._source(rank, process)
        with open(process.path, "rb", buffering=0) as file:
            for chunk in sorted(chunks, key=lambda chunk: chunk.thread):
                try:
                    yield self._last_source, chunk, open_payload(file.fileno(), chunk)
                except Damaged as error:
                    self._skip(rank, chunk, error)

    def _source(self, rank: int, process: Process) -> _Source:
        comms = [process.comms[i + 1] for i in range(process.usable_comms)]
        own = {name: index for index, name in enumerate(process.properties.counters[:MAX_COUNTERS])}
        maps = {
            "node": self._job.nodes.of(process),
            "comm": np.array([0, *(comm.key for comm in comms)]),
            "comm_shape": np.array([0, *(2 * comm.size + self._job.spans_hosts(comm) for comm in comms)]),
            "counter": np.array([own.get(name, -1) for name in self._counters], np.int64),
        }
        fields = {name: ffi.from_buffer("int64_t *", values) for name, values in maps.items()}
        fields |= {"rank": rank, "unix_offset_ns": self._unix_offset_ns[rank], "last_node": process.usable_nodes}
        return _Source(rank, process, maps, ffi.new("struct source *", fields))

    def _device_tables(self, events: dict[Table, Columns], source: _Source) -> dict[Table, Columns]:
        maps, unix_offset_ns = source.maps, self._unix_offset_ns[source.rank]
        device, samples = events.values()
        device["start_ns"] = device["start_ns"] + unix_offset_ns
        device["node"], device["launch_node"] = maps["node"][device["node"]], maps["node"][device["launch_node"]]
        device["comm"], device["comm_shape"] = maps["comm"][device["comm"]], maps["comm_shape"][device["comm"]]
        samples["time_ns"] = samples["time_ns"] + unix_offset_ns
        for table in (device, samples):
            table["rank"] = np.full(length(table), source.rank, np.int32)
        return events


def _add_comm_kernels(block: Block, kernels: Columns) -> None:
    """A communication kernel waits and transfers as a blocking call does, so it joins the calls."""
    if not length(kernels):
        return
    kernels = take(kernels, np.lexsort([kernels[name] for name in ("grouped", "stream", "start_ns", "rank")]))
    is_first = changes(kernels["rank"]) | (kernels["grouped"] == 0)
    first = take(kernels, is_first)
    zeros = np.zeros(length(kernels), np.int64)
    operations = take(kernels, slice(None), ("comm", "comm_shape", "peer", "bytes")) | {
        "call": length(block.calls) + np.cumsum(is_first) - 1,
        "role": kernels["role"].astype(np.int8),
        "tag": zeros,
        "id": zeros - 1,
        "request": zeros,
    }
    operations, zeros = take(operations, kernels["role"] > 0), zeros[is_first]
    calls = {
        "rank": first["rank"],
        "thread": zeros + DEVICE_THREAD,
        "node": first["node"],
        "previous": zeros + NO_NODE,
        "gap_ns": zeros,
        "enter_ns": first["start_ns"],
        "exit_ns": first["start_ns"] + first["duration_ns"],
        "work": zeros,
    }
    block.calls, block.operations = concat([block.calls, calls]), concat([block.operations, operations])
