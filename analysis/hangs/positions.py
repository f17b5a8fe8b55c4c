"""Where each rank of an unfinished job last was, from its last calls and its last status."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.definitions import Comm
from ...trace.files import Process
from ...trace.format import Kind, Role
from ..base.tables import Tally, changes, length, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE, Job
from ..segments.transfers import UNMATCHED

# Ranks write their last statuses up to a second apart, so shorter waits say nothing about who is missing.
STUCK_NS = 2_000_000_000
INIT_NAMES = ("MPI_Init", "MPI_Init_thread")
# A call that has not returned has no operation yet, so only its name tells that it is a blocking collective.
_COLLECTIVE = re.compile(
    "MPI_(Barrier|Bcast|(All)?[Rr]educe(_scatter(_block)?)?|Scan|Exscan|(All)?[Gg]atherv?|Scatterv?|Alltoall[vw]?"
    "|Neighbor_all(gatherv?|toall[vw]?)|Finalize|Cart_(create|sub)|Graph_create|Dist_graph_create(_adjacent)?"
    "|Comm_(dup(_with_info)?|create|split(_type)?|accept|connect|spawn(_multiple)?|disconnect)|Intercomm_(create|merge)"
    "|Win_(fence|free|create(_dynamic)?|allocate(_shared)?)"
    "|File_(open|close|sync|preallocate|seek_shared|set_.*|(read|write)_((at_)?all|ordered)(_begin)?))"
)
_ON_REQUESTS = ("MPI_Wait", "MPI_Test", "MPI_Request_get_status")


class State(Enum):
    IN_CALL = "in_call"
    POLLING = "polling"
    COMPUTING = "computing"  # anywhere outside traced calls
    ENDED = "ended"
    NO_CALL = "no_call"
    UNKNOWN = "unknown"  # recording had stopped


class Entry(NamedTuple):
    """A collective that a rank has entered and not left."""

    comm: Comm | None  # None for MPI_Init
    ordinal: int | None  # how many the rank made on that communicator before; None if its trace has holes
    node: int


class Position(NamedTuple):
    """Times are Unix times on the rank's own clock."""

    rank: int
    state: State
    node: int  # the call that it is in, or the last that it left
    since_ns: int
    alive_ns: int
    progress_ns: int  # when any of its threads or GPUs last finished something other than a poll
    usual_ns: int  # the longest that it went without such progress before
    peers: tuple[int, ...] = ()
    entries: tuple[Entry, ...] = ()
    countable: bool = True  # its trace has no holes
    initialized: bool = False

    @property
    def waiting(self) -> bool:
        return self.state in (State.IN_CALL, State.POLLING)

    @property
    def stuck(self) -> bool:
        return self.waiting and self.alive_ns - self.since_ns >= STUCK_NS


@dataclass
class _Thread:
    progress_ns: int
    node: int = NO_NODE
    exit_ns: int = 0
    usual_ns: int = 0


def is_unfinished(process: Process) -> bool:
    return process.status.state == "running" or bool(process.status.pending)


class Tracker:
    """Follows this worker's ranks through the first pass."""

    def __init__(self, job: Job, unix_offset_ns: Ints) -> None:
        self._job, self._unix_offset_ns = job, unix_offset_ns
        self._threads: dict[int, dict[int, _Thread]] = defaultdict(dict)
        self._device_ns: dict[int, int] = {}
        self._open: dict[int, Columns] = {}
        self._collectives = Tally(["rank", "comm"], ["count"])

    def observe(self, block: Block) -> None:
        calls, operations, device = block.calls, block.operations, block.device
        progressed = self._job.nodes.kind[calls["node"]] != Kind.POLL
        firsts = np.flatnonzero(changes(calls["rank"], calls["thread"])).tolist()
        for first, end in zip(firsts, [*firsts[1:], length(calls)], strict=False):
            if calls["thread"][first] == DEVICE_THREAD:
                continue
            threads, exit_ns = self._threads[int(calls["rank"][first])], calls["exit_ns"][first:end]
            thread = threads.setdefault(int(calls["thread"][first]), _Thread(int(exit_ns[0])))
            thread.node, thread.exit_ns = int(calls["node"][end - 1]), int(exit_ns[-1])
            if len(steps_ns := exit_ns[progressed[first:end]]):
                thread.usual_ns = max(thread.usual_ns, int(np.diff(steps_ns, prepend=thread.progress_ns).max()))
                thread.progress_ns = int(steps_ns[-1])
        firsts = np.flatnonzero(changes(device["rank"])).tolist()
        for first, end_ns in zip(
            firsts, np.maximum.reduceat(device["start_ns"] + device["duration_ns"], firsts), strict=True
        ):
            rank = int(device["rank"][first])
            self._device_ns[rank] = max(int(end_ns), self._device_ns.get(rank, 0))
        rows = np.flatnonzero(np.isin(operations["role"], (Role.COLLECTIVE, Role.POST_COLLECTIVE)))
        ranks = calls["rank"][operations["call"][rows]].astype(np.int64)
        self._collectives.add({"rank": ranks, "comm": operations["comm"][rows], "count": np.ones_like(ranks)})

    def add_open(self, requests: Columns) -> None:
        if length(requests):
            requests = take(requests, np.argsort(requests["rank"], kind="stable"))
            firsts = np.flatnonzero(changes(requests["rank"])).tolist()
            for first, end in zip(firsts, [*firsts[1:], None], strict=True):
                own = take(requests, slice(first, end), ("role", "comm", "peer", "node", "key", "ordinal"))
                self._open[int(requests["rank"][first])] = own

    def counts(self, keys: list[int] | None = None) -> dict[tuple[int, int], int]:
        """By rank and communicator key, the collectives that have returned or been posted."""
        table = self._collectives.table()
        table = table if keys is None else take(table, np.isin(table["comm"], keys))
        ranks, comms, counts = (table[name].tolist() for name in ("rank", "comm", "count"))
        return dict(zip(zip(ranks, comms, strict=True), counts, strict=True))

    def positions(self, with_holes: Container[int]) -> list[Position]:
        processes = self._job.processes
        keys = {p.comms[call.comm].key for p in processes.values() for call in p.status.pending if call.comm in p.comms}
        counts = self.counts(list(keys))
        return [self._position(rank, process, rank not in with_holes, counts) for rank, process in processes.items()]

    def _position(self, rank: int, process: Process, countable: bool, counts: dict[tuple[int, int], int]) -> Position:
        offset_ns, nodes, threads = int(self._unix_offset_ns[rank]), self._job.nodes, self._threads[rank]
        alive_ns = process.end_ns + offset_ns
        began_ns = [call.enter_ns + offset_ns for call in process.status.pending] or [alive_ns]
        progress_ns = [thread.progress_ns for thread in threads.values()] or [min(began_ns)]
        base = Position(
            rank,
            State.UNKNOWN if process.nodes else State.NO_CALL,
            NO_NODE,
            alive_ns,
            alive_ns,
            max(*progress_ns, self._device_ns.get(rank, progress_ns[0])),
            max((thread.usual_ns for thread in threads.values()), default=0),
            countable=countable,
            initialized=any(node.name in INIT_NAMES for node in process.nodes.values()),
        )
        if process.status.state == "capped":
            return base
        places = {}
        for number, thread in threads.items():
            if process.status.state == "ended":
                places[number] = base._replace(state=State.ENDED, node=thread.node, since_ns=thread.exit_ns)
            elif nodes.kind[thread.node] == Kind.POLL and alive_ns - thread.exit_ns < STUCK_NS:
                places[number] = base._replace(state=State.POLLING, node=thread.node, since_ns=thread.progress_ns)
            else:
                places[number] = base._replace(state=State.COMPUTING, node=thread.node, since_ns=thread.exit_ns)
        for call in process.status.pending:
            node, before = nodes.index_of(process.nodes[call.node]), places.get(call.thread, base)
            name, comm = nodes.all[node].name, process.comms.get(call.comm)
            if before.state == State.POLLING and name == nodes.all[before.node].name:
                continue
            place = base._replace(state=State.IN_CALL, node=node, since_ns=call.enter_ns + offset_ns)
            if name in INIT_NAMES:
                place = place._replace(entries=(Entry(None, 0, node),))
            elif comm and _COLLECTIVE.fullmatch(name):
                ordinal = counts.get((rank, comm.key), 0) if countable else None
                place = place._replace(entries=(Entry(comm, ordinal, node),))
            elif 0 <= call.peer < self._job.size:
                place = place._replace(peers=(call.peer,))
            places[call.thread] = place
        # Of several threads, a helper may rest in one call all the time, and one that has ended says nothing.
        last = max(places.values(), key=lambda p: (p.stuck and bool(p.entries), p.since_ns), default=base)
        on_requests = last.waiting and not last.peers and nodes.all[last.node].name.startswith(_ON_REQUESTS)
        return self._with_requests(last, process) if on_requests and rank in self._open else last

    def _with_requests(self, position: Position, process: Process) -> Position:
        """Which of its open requests a rank waits for is not recorded, so all of them count."""
        requests, comms = self._open[position.rank], {comm.key: comm for comm in process.comms.values()}
        peers = np.unique(requests["peer"][requests["role"] <= Role.RECEIVE])
        entries = {}
        posted = take(requests, requests["role"] == Role.COLLECTIVE, ("comm", "key", "ordinal", "node"))
        for comm, key, ordinal, node in zip(*(column.tolist() for column in posted.values()), strict=True):
            if comm in comms:  # the last one is the one that most ranks may lack
                entries[comm] = Entry(comms[comm], None if key == UNMATCHED else ordinal, node)
        peers = peers[(peers >= 0) & (peers < self._job.size)]
        return position._replace(peers=tuple(peers.tolist()), entries=tuple(entries.values()))
