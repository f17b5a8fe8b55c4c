"""A block: the events of a group of ranks that end in one stretch of time, with the job's numbers and Unix times."""

from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ...native import Arguments, call, ffi, lib, new_table
from ...trace.chunks import BEGIN_NS, END_NS, KIND, THREAD
from ...trace.columns import Columns, Ints, empty_table
from ...trace.events import DEVICE_TABLES, EVIDENCE_TABLES, HOST_TABLES, SUM_TABLES
from ...trace.format import ALL_COUNTED, ChunkKind, Kind, Role, Table
from ..base.tables import changes, concat, length, take, where, zeros
from .comm_kernels import CommKernels
from .feed import CUT_NS, DONE_NS, RANK
from .job import NO_NODE, Job
from .older_formats import update_evidence
from .payloads import Batch, read_payloads
from .side_tables import read_side_tables
from .sources import Sources
from .window_edges import cut_calls, cut_streams, in_whole_windows

DEVICE_THREAD: int = lib.GV_DEVICE_THREAD
_SIDE_TABLES = {ChunkKind.DEVICE: DEVICE_TABLES, ChunkKind.EVIDENCE: EVIDENCE_TABLES, ChunkKind.SUMS: SUM_TABLES}
_AHEAD_ROWS = 1 << 14  # the calls that are under way at a tile's end have far fewer operations


@cache
def _no_rows(table: Table) -> Columns:
    added = ("rank", "comm_shape") if table == Table.DEVICE else ("rank",)
    return empty_table(table) | dict.fromkeys(added, np.empty(0, np.int64))


def _side_table(table: Table) -> Columns:
    return field(default_factory=partial(dict, _no_rows(table)))


@dataclass
class Block:
    """Each thread's calls are consecutive and in time order. The other host tables point at them with `call`."""

    ranks: range
    calls: Columns  # rank, thread, node, previous, gap_ns, enter_ns, exit_ns, work
    begun: Columns  # the transfers that they begin, as `Linker` describes them, but without keys; `call` is -1 if open
    # Ends of a `request` from another chunk, and counts of polls and lost calls. With call, role, peer, tag and bytes.
    # Counts of skipped transfers have their communicator's key in `request`.
    operations: Columns
    samples: Columns  # call, at_return, and the format's columns
    counters: Columns  # call, and a column per counter name, -1 where the rank lacks it
    arguments: Ints  # by call, a hash of its transfers' sizes; empty unless the job is interpreted
    room: Columns  # `begun`, with unset rows before it
    trusted_until_ns: dict[int, int]  # of ranks that miss events: up to when their messages can be counted
    # These have `rank` and the format's columns. `task` and `label` are the ids of the rank's file.
    device: Columns = _side_table(Table.DEVICE)
    device_samples: Columns = _side_table(Table.DEVICE_SAMPLES)
    thread_samples: Columns = _side_table(Table.THREAD_SAMPLES)
    process_samples: Columns = _side_table(Table.PROCESS_SAMPLES)
    intruders: Columns = _side_table(Table.INTRUDERS)
    activities: Columns = _side_table(Table.ACTIVITIES)
    stack_samples: Columns = _side_table(Table.STACK_SAMPLES)
    connections: Columns = _side_table(Table.CONNECTIONS)
    ports: Columns = _side_table(Table.PORTS)
    # A thinned rank has these in place of calls and device operations. The events of its `window` are in the sums too.
    slices: Columns = _side_table(Table.SLICES)
    passes: Columns = _side_table(Table.PASSES)
    totals: Columns = _side_table(Table.TOTALS)
    window: "Block | None" = None

    @cached_property
    def threads(self) -> Columns:
        """The rank and thread of each run of calls, its `first` row and its `end`."""
        firsts = np.flatnonzero(changes(self.calls["rank"], self.calls["thread"]))
        ends = np.append(firsts, length(self.calls))[1:]
        return take(self.calls, firsts, ("rank", "thread")) | {"first": firsts, "end": ends}

    @cached_property
    def is_threaded(self) -> bool:
        """Whether the calls are of threads with different numbers."""
        return bool((self.threads["thread"][1:] != self.threads["thread"][:1]).any())

    @cached_property
    def off_cpu(self) -> Columns:
        """By sample, the time that its thread was asleep, and the time that it was queued or had its core stolen."""
        split: Columns = {name: np.empty(length(self.samples), np.int64) for name in ("asleep_ns", "preempted_ns")}
        call(lib.gv_split_off_cpu, self.samples, *split.values())
        return split

    @property
    def rows(self) -> int:
        """Of events and sums."""
        own = sum(map(length, (self.calls, self.device, self.slices, self.passes)))
        return own + (self.window.rows if self.window else 0)

    def side_tables(self) -> list[Columns]:
        return [getattr(self, table.name.lower()) for table in (*DEVICE_TABLES, *EVIDENCE_TABLES, *SUM_TABLES)]


class _HostTables:
    """Room for this many rows of each of the host's tables, which C fills."""

    def __init__(self, rows: list[int], job: Job, circle_of: Ints | None, spare: int = 0) -> None:
        calls, operations, samples, counters = rows
        rooms = {"call": calls, "transfer": spare + operations, "operation": operations, "sample": samples}
        self._tables = {f"{name}s": new_table(f"{name}s", room) for name, room in rooms.items()}
        self._spare, self._counter_names = spare, ["call", *job.counters]
        self._counters = np.empty((len(self._counter_names), counters), np.int64)
        self._hashes = np.zeros(calls, np.int64) if job.nodes.interpreted.any() else None
        self._arguments = Arguments()
        fields = {name: self._arguments.table(name, table) for name, table in self._tables.items()}
        for name, table in fields.items():
            table.rows = spare if name == "transfers" else 0
        fields |= {f"{name}_room": room for name, room in (rooms | {"counter": counters}).items()}
        fields |= {"counters": self._counters, "counter_names": len(job.counters), "arguments": self._hashes}
        always_kept = job.nodes.initializes | job.nodes.are(Kind.LOST)
        fields |= {"circle_of": circle_of, "ranks": job.size, "always_kept": always_kept}
        self.native = self._arguments.struct("block", fields)

    def filled(self) -> dict[str, Any]:
        tables = {name: take(table, slice(getattr(self.native, name).rows)) for name, table in self._tables.items()}
        room, counters = tables.pop("transfers"), self._counters[:, : self.native.counter_rows]
        tables |= {"room": room, "begun": take(room, slice(self._spare, None))}
        tables["counters"] = dict(zip(self._counter_names, counters, strict=True))
        return tables | {"arguments": zeros(0) if self._hashes is None else self._hashes[: self.native.calls.rows]}


class BlockReader:
    def __init__(self, job: Job, unix_offset_ns: Ints) -> None:
        self._job, self._unix_offset_ns = job, unix_offset_ns
        self.comm_kernels = CommKernels(job)
        self.damage: dict[int, str] = {}
        self.trusted_until_ns: dict[int, int] = {}
        self.lacking_kernels: set[int] = set()  # the ranks of which some GPU windows were left out for that
        self._circle_of = job.group_of * job.size + job.clock_of
        self.look_again()

    def look_again(self) -> None:
        """After the job has read on in its files."""
        by_name, self.comm_kernels = self.comm_kernels.by_name, CommKernels(self._job)
        self.comm_kernels.by_name = by_name
        self._sources: dict[int, Sources] = {}
        for rank, process in self._job.processes.items():
            if process.extent.gap_ns is not None:
                self._distrust(rank, process.extent.gap_ns)

    def read(
        self, group: int, pieces: Ints, ahead_ns: int = 0, spare: int = 0, outward: bool = False
    ) -> tuple[Block, Block]:
        """What ends in the tile, and what begins by `ahead_ns` after its end but ends later than the tile.

        The first block has `spare` rows of room before its transfers. With `outward`, the blocks may lack the messages
        that reach neither another group nor another clock, and the calls and samples that tell nothing of the rest.
        """
        job, ranks = self._job, self._job.groups[group]
        if group not in self._sources:
            self._sources[group] = Sources(job, ranks, self._unix_offset_ns)
        batch, sources = read_payloads(pieces, job.processes, job.descriptors), self._sources[group]
        of_host, circle_of = batch.part(pieces[:, KIND] == ChunkKind.HOST.value), self._circle_of if outward else None
        on_host = self._read_host(of_host, sources, ahead_ns, spare, circle_of)
        block, ahead = (Block(ranks, trusted_until_ns=self.trusted_until_ns, **tables) for tables in on_host)
        for kind, tables in _SIDE_TABLES.items():
            if len(rows := np.flatnonzero(pieces[:, KIND] == kind.value)):
                own = batch.part(rows)
                read, later, damage = read_side_tables(own, tables, sources, self._unix_offset_ns, ahead_ns)
                vars(block).update({table.name.lower(): columns for table, columns in read.items()})
                ahead.device = later or ahead.device
                self._skip(own.pieces, damage, holds_transfers=kind == ChunkKind.DEVICE)
        update_evidence(block.activities, block.process_samples, job.processes)
        if Kind.LOST in job.nodes.kinds:
            uncounted = (job.nodes.kind == Kind.LOST)[block.calls["node"]]
            counted = (block.operations["role"] == Role.LOST.value) & (block.operations["peer"] == ALL_COUNTED)
            uncounted[block.operations["call"][counted]] = False
            for row in np.flatnonzero(uncounted):
                rank = int(block.calls["rank"][row])
                self._distrust(rank, int(block.calls["enter_ns"][row] - self._unix_offset_ns[rank]))
        for part in (block, ahead):
            call(lib.gv_settle_samples, part.samples, part.calls)
            if length(part.device):
                _add_comm_kernels(part, self.comm_kernels.of(part.device))
        # A window is read whole, in the tile in which it ends.
        windows = (pieces[:, KIND] >= ChunkKind.HOST_WINDOW.value) & (pieces[:, END_NS] <= pieces[:, CUT_NS])
        block.window = self._read_window(ranks, batch.part(windows), sources) if windows.any() else None
        return block, ahead

    def _read_window(self, ranks: range, batch: Batch, sources: Sources) -> Block:
        batch.pieces[:, DONE_NS] = batch.pieces[:, BEGIN_NS] - 1
        on_host = batch.pieces[:, KIND] == ChunkKind.HOST_WINDOW.value
        window = Block(ranks, trusted_until_ns={}, **self._read_host(batch.part(on_host), sources, 0, 0)[0])
        cut_calls(window.calls)
        if not on_host.all():
            own = batch.part(~on_host)
            read, _, damage = read_side_tables(own, DEVICE_TABLES, sources, self._unix_offset_ns, 0)
            self._skip(own.pieces, damage, holds_transfers=False)
            whole = in_whole_windows(device := read[Table.DEVICE], window.begun, self._job.nodes)
            self.lacking_kernels.update(np.unique(device["rank"][~whole]).tolist())
            window.device = where(device, whole)
            cut_streams(window.device)
            _add_comm_kernels(window, self.comm_kernels.of(window.device))
        return window

    def _read_host(
        self, batch: Batch, sources: Sources, ahead_ns: int, spare: int, circle_of: Ints | None = None
    ) -> list[dict[str, Any]]:
        batch = batch.part(np.lexsort((batch.pieces[:, THREAD], batch.pieces[:, RANK])))
        rooms = batch.rows.sum(axis=0)[list(HOST_TABLES)].tolist()
        block = _HostTables(rooms, self._job, circle_of, spare)
        ahead = _HostTables([min(room, _AHEAD_ROWS + room // 8) for room in rooms], self._job, circle_of)
        words = (batch.words + batch.rows[:, Table.CALLS]).max(initial=0)
        scratch = ffi.from_buffer("int64_t *", np.empty(words, np.int64))
        lib.gv_read_host(batch.native, sources.native, scratch, block.native, ahead.native, ahead_ns)
        self._skip(batch.pieces, batch.damage(), holds_transfers=True)
        return [block.filled(), ahead.filled()]

    @property
    def with_holes(self) -> set[int]:
        return set(self.trusted_until_ns)

    def _distrust(self, rank: int, local_ns: int) -> None:
        unix_ns = local_ns + int(self._unix_offset_ns[rank])
        self.trusted_until_ns[rank] = min(unix_ns, self.trusted_until_ns.get(rank, unix_ns))

    def _skip(self, pieces: Ints, damage: dict[int, str], holds_transfers: bool) -> None:
        for row, problem in sorted(damage.items()):
            self.damage.setdefault(int(pieces[row, RANK]), problem)
            if holds_transfers and pieces[row, KIND] < ChunkKind.SUMS:
                self._distrust(int(pieces[row, RANK]), int(pieces[row, BEGIN_NS]))


def _add_comm_kernels(block: Block, kernels: Columns) -> None:
    """A communication kernel waits and transfers as a blocking call does, so it joins the calls."""
    if not length(kernels):
        return
    kernels = take(kernels, np.lexsort([kernels[name] for name in ("grouped", "stream", "start_ns", "rank")]))
    is_first = changes(kernels["rank"]) | (kernels["grouped"] == 0)
    first = take(kernels, is_first)
    begun = take(kernels, slice(None), ("rank", "role", "node", "comm", "comm_shape", "peer", "bytes", "ordinal"))
    begun |= dict.fromkeys(("tag", "id", "key"), zeros(length(kernels)))
    own_call = np.cumsum(is_first) - 1
    begun |= {"call": length(block.calls) + own_call, "node": first["node"][own_call]}
    begun |= {"post_ns": first["start_ns"][own_call], "completed": np.ones(length(kernels), bool)}
    begun = {name: begun[name][kernels["role"] > 0].astype(column.dtype) for name, column in block.begun.items()}
    nothing = zeros(length(first))
    calls = {"rank": first["rank"], "thread": nothing + DEVICE_THREAD, "node": first["node"]}
    calls |= {"previous": nothing + NO_NODE, "gap_ns": nothing, "work": nothing}
    calls |= {"enter_ns": first["start_ns"], "exit_ns": first["start_ns"] + first["duration_ns"]}
    block.calls = {name: np.append(own, calls[name].astype(own.dtype)) for name, own in block.calls.items()}
    block.room = block.begun = concat([block.begun, begun])
