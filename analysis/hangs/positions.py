"""Where each rank of an unfinished job last was, from its last calls and its last status."""

import re
from collections.abc import Collection, Container, Iterable

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.files import Pending, Process, Unfinished
from ...trace.format import PEER_ANY, Kind, Role
from ..base.tables import Tally, changes, length, take
from ..read.blocks import Block
from ..read.job import NO_NODE, Job
from ..read.liveness import life_of
from ..segments.transfers import UNMATCHED
from .collectives import Counts
from .doing import doing
from .falls import fall_of
from .places import ANY_RANK, STUCK_NS, Entry, Position, State
from .progress import Progresses
from .recent import Recent
from .thinned import collectives_in, confirmed, observe_sums, open_requests

INIT_NAMES = ("MPI_Init", "MPI_Init_thread")
# A call that has not returned has no operation yet, so only its name tells that it is a blocking collective.
_COLLECTIVE = re.compile(
    "MPI_(Barrier|Bcast|(All)?[Rr]educe(_scatter(_block)?)?|Scan|Exscan|(All)?[Gg]atherv?|Scatterv?|Alltoall[vw]?"
    "|Neighbor_all(gatherv?|toall[vw]?)|Finalize|Cart_(create|sub)|Graph_create|Dist_graph_create(_adjacent)?"
    "|Comm_(dup(_with_info)?|create|split(_type)?|accept|connect|spawn(_multiple)?|disconnect)|Intercomm_(create|merge)"
    "|Win_(fence|free|create(_dynamic)?|allocate(_shared)?)"
    "|File_(open|close|sync|preallocate|seek_shared|set_.*|(read|write)_((at_)?all|ordered)(_begin)?))"
)
_ON_REQUESTS = ("MPI_Wait", "MPI_Test", "MPI_Request_get_status", "gloo::wait")
_RECEIVES = re.compile("MPI_(Recv|[IM]?[Pp]robe|Improbe)")
# The record of a kernel that has finished may take 3 s to reach the tracer.
_UNFINISHED_NS = 4_000_000_000
_MAX_ENTRIES = 16  # of a rank's open collectives, the newest, which the most ranks may lack


class Tracker:
    """Follows this worker's ranks through the pass."""

    def __init__(self, job: Job, unix_offset_ns: Ints) -> None:
        self._job, self._unix_offset_ns = job, unix_offset_ns
        self._progress, self.recent = Progresses(), Recent(job.size)
        self._keeps_last = any(process.properties.keep_last_bytes for process in job.processes.values())
        self._open: dict[int, Columns] = {}
        self._collectives = Tally(["rank", "comm"], ["count"])
        self._thinned_counts: dict[tuple[int, int], int] = {}  # these take the place of the others
        self.least_issued: dict[int, int] = {}  # by communicator key, among all ranks

    def observe(self, block: Block) -> None:
        self._progress.observe(block, self._job.nodes.kind, self._keeps_last)
        if length(block.slices) or length(block.passes) or length(block.totals) or block.window:
            observe_sums(self._progress, block, self._job.nodes.kind)
            self._thinned_counts |= collectives_in(block.totals)
        own = take(block.begun, block.begun["role"] == Role.COLLECTIVE.value, ("rank", "comm"))
        self._collectives.add(own | {"rank": own["rank"].astype(np.int64), "count": np.ones(length(own), np.int64)})
        if length(skipped := take(block.operations, block.operations["role"] == Role.SKIPPED_COLLECTIVE.value)):
            ranks = block.calls["rank"][skipped["call"]].astype(np.int64)
            self._collectives.add({"rank": ranks, "comm": skipped["request"], "count": skipped["bytes"]})

    def add_open(self, requests: Columns) -> None:
        """All that are open now."""
        self._open.clear()
        if length(requests):
            requests = take(requests, np.argsort(requests["rank"], kind="stable"))
            firsts = np.flatnonzero(changes(requests["rank"])).tolist()
            for first, end in zip(firsts, [*firsts[1:], None], strict=True):
                own = take(requests, slice(first, end), ("role", "comm", "peer", "node", "key", "later"))
                self._open[int(requests["rank"][first])] = own

    def progress_ns(self, ranks: Collection[int]) -> dict[int, int]:
        """Of those of the ranks, or of all, that have made any."""
        self._take_back_aborted()
        known = ((rank, self._progress[rank]) for rank in ranks or self._job.processes)
        return {rank: progress.last_ns for rank, progress in known if progress.threads}

    def _take_back_aborted(self) -> None:
        """What a rank did between giving up and its end is no progress."""
        for rank, process in self._job.processes.items():
            if process.status.gave_up:
                since_ns = min(one.enter_ns for one in process.status.unfinished or process.status.unconfirmed)
                self._progress[rank].take_back(since_ns + int(self._unix_offset_ns[rank]))

    def loop_ns(self) -> int | None:
        return min((rank.loop_ns for rank in self._progress.values() if rank.loop_ns is not None), default=None)

    def counts(self, keys: Collection[int]) -> dict[tuple[int, int], int]:
        """By rank and communicator key, the collectives that have returned, been posted or been issued."""
        table = self._collectives.table()
        table = take(table, np.isin(table["comm"], list(keys)))
        ranks, comms, counted = (table[name].tolist() for name in ("rank", "comm", "count"))
        counts = dict(zip(zip(ranks, comms, strict=True), counted, strict=True))
        counts |= {pair: count for pair, count in self._thinned_counts.items() if pair[1] in keys}
        for rank, process in self._job.processes.items():
            for number, comm in process.comms.items() if process.cut_start else ():
                if comm.key in keys:
                    counts[rank, comm.key] = counts.get((rank, comm.key), 0) + (process.collectives_before(number) or 0)
            issued = ((process.comms[comm].key, count) for comm, count in process.status.issued)
            counts |= {(rank, key): count for key, count in issued if key in keys}
        return counts

    def positions(self, with_holes: Container[int]) -> list[Position]:
        self._take_back_aborted()
        processes = self._job.processes
        keys = {p.comms[call.comm].key for p in processes.values() for call in p.status.pending if call.comm in p.comms}
        keys.update(comm for requests in self._open.values() for comm in requests["comm"].tolist())
        keys.update(
            p.comms[request.comm].key
            for p in processes.values()
            for request in p.status.open
            if request.comm in p.comms
        )
        counts = self.counts(keys)
        self._open |= {
            rank: open_requests(rank, p, self._job, counts) for rank, p in processes.items() if p.status.open
        }
        return [self._position(rank, process, rank not in with_holes, counts) for rank, process in processes.items()]

    def _position(self, rank: int, process: Process, countable: bool, counts: dict[tuple[int, int], int]) -> Position:
        countable &= not self._progress[rank].skipped
        countable &= not process.cut_start or None not in map(process.collectives_before, process.comms)
        base, offset_ns = self._unplaced(rank, process, countable), int(self._unix_offset_ns[rank])
        if process.status.state == "capped":
            return base
        nodes, places = self._job.nodes, {}
        for number, thread in self._progress[rank].threads.items():
            state, since_ns = State.COMPUTING, thread.exit_ns
            if process.status.state == "ended":
                state = State.ENDED
            elif nodes.kind[thread.node] == Kind.POLL and base.alive_ns - thread.exit_ns < STUCK_NS:
                state, since_ns = State.POLLING, thread.progress_ns
            places[number] = base._replace(state=state, node=thread.node, since_ns=since_ns)
        for call in process.status.pending:
            before = places.get(call.thread, base)
            if before.state != State.POLLING or process.nodes[call.node].name != nodes.all[before.node].name:
                places[call.thread] = self._in_call(base, call, process, counts)
        last = max(places.values(), key=self._claim, default=base)
        if any(p.state == State.COMPUTING and nodes.all[p.node].name.startswith("MPI_") for p in places.values()):
            last = last._replace(has_free_thread=last.waiting)
        if last.waiting and nodes.all[last.node].name.startswith(_ON_REQUESTS) and rank in self._open:
            return self._with_requests(last, process, counts)
        waits_for_gpu = process.status.gave_up or (last.stuck and bool(nodes.calls_device[last.node]))
        unfinished = process.status.unfinished or confirmed(process, self.least_issued, waits_for_gpu)
        if unfinished := self._long_unfinished(base, process, unfinished):
            return self._with_unfinished(last, unfinished, process)
        if last.state == State.COMPUTING and last.alive_ns - last.since_ns >= STUCK_NS:
            return last._replace(doing=doing(process, last.since_ns - offset_ns))
        return last

    def _unplaced(self, rank: int, process: Process, countable: bool) -> Position:
        progress, offset_ns = self._progress[rank], int(self._unix_offset_ns[rank])
        alive_ns = process.end_ns + offset_ns
        began_ns = min((call.enter_ns + offset_ns for call in process.status.pending), default=alive_ns)
        return Position(
            rank,
            State.UNKNOWN if process.nodes else State.NO_CALL,
            NO_NODE,
            alive_ns,
            alive_ns,
            progress.last_ns if progress.threads else max(began_ns, progress.device_ns),
            progress.usual_ns,
            progress.slept_ns,
            in_loop=progress.loop_ns is not None,
            life=life_of(process),
            dumped=process.status.state == "dumped",
            stack=process.status.python_stack,
            countable=countable,
            initialized=any(node.name in INIT_NAMES for node in process.nodes.values()),
            fall=fall_of(process, self._job, offset_ns, process.devices.get(self.recent.gpus.get(rank, 0))),
            oom_kill_ns=process.status.oom_kill_ns and process.status.oom_kill_ns + offset_ns,
        )

    def _claim(self, place: Position) -> tuple[bool, bool, int]:
        """Of a rank's threads, the one that moved last speaks for it, as a helper may rest in one call all the time.

        One that is stuck in a collective goes before that, and a watchdog, which only queries the GPU, after it.
        """
        name = self._job.nodes.all[place.node].name
        return place.stuck and (bool(place.entries) or name == "gloo::wait"), not name.endswith("Query"), place.since_ns

    def _in_call(self, base: Position, call: Pending, process: Process, counts: dict[tuple[int, int], int]) -> Position:
        node, comm = self._job.nodes.index_of(process.nodes[call.node]), process.comms.get(call.comm)
        name, since_ns = process.nodes[call.node].name, call.enter_ns + int(self._unix_offset_ns[base.rank])
        stack = call.python_stack or base.stack
        place = base._replace(state=State.IN_CALL, node=node, since_ns=since_ns, call_ns=since_ns, stack=stack)
        if name in INIT_NAMES:
            return place._replace(entries=(Entry(None, 0, node),))
        if comm and _COLLECTIVE.fullmatch(name):
            ordinal = counts.get((base.rank, comm.key), 0) if base.countable else None
            return place._replace(entries=(Entry(comm, ordinal, node),))
        if not name.startswith("MPI_") or name.startswith(_ON_REQUESTS):
            return place
        peers, size = self._ranks([call.peer]), max(call.items, 0) * call.item_bytes
        if _RECEIVES.fullmatch(name):
            return place._replace(receives_from=peers)
        return place._replace(sends_to=peers, either_way=name.startswith("MPI_Sendrecv"), bytes=size)

    def _ranks(self, peers: Iterable[int]) -> frozenset[int]:
        return frozenset(ANY_RANK if p == PEER_ANY else p for p in peers if p == PEER_ANY or 0 <= p < self._job.size)

    def _with_requests(self, position: Position, process: Process, counts: Counts) -> Position:
        """Which of its open requests a rank waits for is not recorded, so all of them count."""
        requests, ids = self._open[position.rank], {comm.key: number for number, comm in process.comms.items()}
        sends_to, receives_from = (
            self._ranks(np.unique(requests["peer"][requests["role"] == role]).tolist())
            for role in (Role.SEND, Role.RECEIVE)
        )
        rows = np.flatnonzero(requests["role"] == Role.COLLECTIVE)[-_MAX_ENTRIES:]
        posted = zip(*(requests[name][rows].tolist() for name in ("comm", "key", "later", "node")), strict=True)
        entries = []
        for comm, key, later, node in posted:
            if comm in ids:
                ordinal = counts[position.rank, comm] - 1 - later if position.countable and key != UNMATCHED else None
                entries.append(Entry(process.comms[ids[comm]], ordinal, node))
        return position._replace(sends_to=sends_to, receives_from=receives_from, entries=tuple(entries))

    def _long_unfinished(
        self, base: Position, process: Process, unfinished: tuple[Unfinished, ...]
    ) -> tuple[Unfinished, ...]:
        if not unfinished or base.dumped:
            return unfinished
        since_ns = unfinished[0].enter_ns + int(self._unix_offset_ns[base.rank])
        return (
            unfinished if base.alive_ns - max(since_ns, self._progress[base.rank].device_ns) >= _UNFINISHED_NS else ()
        )

    def _with_unfinished(self, host: Position, unfinished: tuple[Unfinished, ...], process: Process) -> Position:
        """The rank is where its GPU is, as the host only runs ahead of that.

        A dump tells exactly which operation or batch is the oldest unfinished one; the rest are queued behind it.
        The tracer may not have heard yet that an operation has finished, so there all of them count.
        """
        entries: list[Entry | None] = []
        peers: dict[int, list[int]] = {Role.SEND: [], Role.RECEIVE: []}
        oldest = unfinished[0]
        reached = sum(not host.dumped or operation.enter_ns == oldest.enter_ns for operation in unfinished)
        for place, operation in enumerate(unfinished):
            comm, node = process.comms[operation.comm], self._job.nodes.index_of(process.nodes[operation.node])
            entries.append(Entry(comm, operation.sequence, node) if operation.role == Role.COLLECTIVE else None)
            if operation.role in peers and operation.peer >= 0 and place < reached:
                ranks = self._job.members[comm.key].tolist() if comm.place >= 0 else range(self._job.size)
                peers[operation.role] += ranks[operation.peer : operation.peer + 1]
        since_ns = max(oldest.enter_ns + int(self._unix_offset_ns[host.rank]), self._progress[host.rank].device_ns)
        return host._replace(
            state=State.IN_CALL,
            node=self._job.nodes.index_of(process.nodes[oldest.node]),
            since_ns=since_ns,
            sends_to=self._ranks(peers[Role.SEND]),
            receives_from=self._ranks(peers[Role.RECEIVE]),
            entries=tuple(filter(None, entries[:reached])),
            queued=tuple(filter(None, entries[reached:])),
        )
