"""A block: the events of some ranks over some time, with the job's node numbers and Unix times."""

from dataclasses import dataclass

import numpy as np

from ..trace.columns import Columns, Damaged, Ints, empty_table
from ..trace.events import read_events
from ..trace.files import Chunk, Process
from ..trace.format import ChunkKind, Kind, Role, Table
from .comm_kernels import CommKernels
from .job import NO_NODE, Job, Piece
from .tables import changes, concat, length, take

DEVICE_THREAD = -1  # communication kernels count as the calls of this thread
_NUMBER_BITS = 40  # an operation's id is its thread above its number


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


class BlockReader:
    def __init__(self, job: Job, unix_offset_ns: Ints) -> None:
        self._job, self._unix_offset_ns = job, unix_offset_ns
        self._counters = counter_names(job)
        self._maps_of: tuple[Process, Ints, Ints, Ints] | None = None
        self.comm_kernels = CommKernels(job)
        self.damage: dict[int, str] = {}
        self._trusted_until_ns: dict[int, int] = {}

    def read(self, group: int, pieces: list[Piece]) -> Block:
        parts: dict[Table, list[Columns]] = {table: [] for table in Table}
        first_call = 0
        for rank, process, chunks in pieces:
            if process.first_gap is not None and process.first_gap < len(process.chunks):
                self._distrust(rank, process.chunks[process.first_gap].begin_ns)
            with open(process.path, "rb", buffering=0) as file:
                for chunk in sorted(chunks, key=lambda chunk: chunk.thread):
                    try:
                        events = read_events(file.fileno(), process, chunk)
                    except Damaged as error:
                        self.damage.setdefault(rank, str(error))
                        self._distrust(rank, chunk.begin_ns)
                        continue
                    if chunk.kind == ChunkKind.DEVICE:
                        events = self._device_tables(events, rank, process)
                    elif chunk.rows:
                        events = self._host_tables(events, rank, process, chunk, first_call)
                        first_call += chunk.rows
                    for table, columns in events.items():
                        if length(columns):
                            parts[table].append(columns)
        tables = {table.name.lower(): concat(parts[table] or [self._empty(table)]) for table in Table}
        block = Block(self._job.groups[group], trusted_until_ns=self._trusted_until_ns, **tables)
        for row in np.flatnonzero(self._job.nodes.kind[block.calls["node"]] == Kind.LOST):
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

    def _maps(self, process: Process) -> tuple[Ints, Ints, Ints]:
        """From the file's ids to the job's nodes, communicator keys and communicator shapes."""
        if not self._maps_of or self._maps_of[0] is not process:
            comms = [process.comms[i + 1] for i in range(process.usable_comms)]
            keys = np.array([0, *(comm.key for comm in comms)])
            shapes = np.array([0, *(2 * comm.size + self._job.spans_hosts(comm) for comm in comms)])
            self._maps_of = process, self._job.nodes.of(process), keys, shapes
        return self._maps_of[1:]

    def _host_tables(
        self, events: dict[Table, Columns], rank: int, process: Process, chunk: Chunk, first_call: int
    ) -> dict[Table, Columns]:
        nodes, comm_keys, comm_shapes = self._maps(process)
        calls, operations, samples, counters = events.values()
        node = nodes[calls["node"]]
        exit_ns = calls["exit_ns"] + self._unix_offset_ns[rank]
        first_id = (chunk.thread % (1 << 22) << _NUMBER_BITS) + chunk.first_operation % (1 << _NUMBER_BITS)
        ids = np.arange(first_id, first_id + length(operations))
        polled = np.flatnonzero(operations["role"] == Role.POLLS)
        if len(polled):
            operations["peer"] = operations["peer"].copy()
            operations["peer"][polled] = nodes.take(operations["peer"][polled], mode="clip")
        boundary = samples.pop("boundary")
        own = dict(zip(process.properties.counters, list(counters.values())[1:], strict=False))
        absent = np.full(length(counters), -1)
        return {
            Table.CALLS: {
                "rank": np.full(chunk.rows, rank, np.int32),
                "thread": np.full(chunk.rows, chunk.thread % (1 << 31), np.int32),
                "node": node,
                "previous": np.concatenate((nodes[chunk.previous_node : chunk.previous_node + 1], node[:-1])),
                "gap_ns": calls["gap_ns"],
                "enter_ns": exit_ns - calls["duration_ns"],
                "exit_ns": exit_ns,
                "work": calls["work"],
            },
            Table.OPERATIONS: {
                "call": np.repeat(np.arange(first_call, first_call + chunk.rows), calls["operations"]),
                "role": operations["role"].astype(np.int8),
                "comm": comm_keys[operations["comm"]],
                "comm_shape": comm_shapes[operations["comm"]],
                "peer": operations["peer"],
                "tag": operations["tag"],
                "bytes": operations["bytes"],
                "id": ids,
                "request": ids - operations["request_back"] + (operations["request_thread"] << _NUMBER_BITS),
            },
            Table.SAMPLES: samples | {"call": first_call + (boundary >> 1), "at_return": boundary & 1},
            Table.COUNTERS: {"call": counters["call"] + first_call} | {n: own.get(n, absent) for n in self._counters},
        }

    def _device_tables(self, events: dict[Table, Columns], rank: int, process: Process) -> dict[Table, Columns]:
        nodes, comm_keys, comm_shapes = self._maps(process)
        device, samples = events.values()
        device["start_ns"] = device["start_ns"] + self._unix_offset_ns[rank]
        device["node"], device["launch_node"] = nodes[device["node"]], nodes[device["launch_node"]]
        device["comm"], device["comm_shape"] = comm_keys[device["comm"]], comm_shapes[device["comm"]]
        samples["time_ns"] = samples["time_ns"] + self._unix_offset_ns[rank]
        for table in (device, samples):
            table["rank"] = np.full(length(table), rank, np.int32)
        return events

    def _empty(self, table: Table) -> Columns:
        names = {
            Table.CALLS: ["rank", "thread", "node", "previous", "gap_ns", "enter_ns", "exit_ns", "work"],
            Table.OPERATIONS: ["call", "role", "comm", "comm_shape", "peer", "tag", "bytes", "id", "request"],
            Table.COUNTERS: ["call", *self._counters],
        }.get(table) or [*empty_table(table), "call", "at_return", "rank", "comm_shape"]
        return {name: np.empty(0, np.int64) for name in names}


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
