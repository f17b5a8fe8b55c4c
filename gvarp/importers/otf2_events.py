"""Turns the events of an OTF2 process into calls. They come in time order, so nothing needs sorting."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import otf2

from ..trace.format import PEER_NONE, Kind, Role
from .output import FLUSH_ROWS, Operation, Output, member_runs, region_name
from .profile import count

# The first that fits. Calls that fit none, such as MPI_Wtime and rank queries, stay in their gaps as the tracer's do.
_KINDS = (
    (Kind.IO, r"File_(i?read|i?write|sync)"),
    (Kind.POLL, r"(I|M|Im)?probe|Request_get_status"),
    (Kind.WAIT, r"Win_(post|start|complete|wait|test|lock|unlock|flush|sync)|Buffer_detach"),
    (Kind.SETUP, r"Init$|Init_thread|Finalize$|Abort|\w+_init$|File_(open|close|set_)|Intercomm_|Cart_(create|sub)"),
    (Kind.SETUP, r"(Comm|Win)_(i?dup|split|create(?!_(errhandler|keyval))|allocate|free$|spawn)|\w*graph_create"),
    (Kind.COMM, r"\w*(send|recv|gather|scatter|alltoall|scan|bcast|barrier|accumulate)|I?(all)?reduce$"),
    (Kind.COMM, r"Wait|Test(all|any|some)?$|Start|Cancel|Request_free|R?(put|get)$|Win_fence|Fetch_|Compare_and"),
)
_MAX_HELD_ROWS = 2 * FLUSH_ROWS
_MESSAGE_EVENTS = ("MpiSend", "MpiRecv", "MpiIsend", "MpiIrecv")
EZTRACE_END = "EZTrace finalize"
_EZTRACE_LIFE = "Working"  # the region that EZTrace puts around each thread's whole life


@cache
def _mpi_kind(name: str) -> Kind | None:
    return next((kind for kind, pattern in _KINDS if re.match(f"MPI_({pattern})", name, re.I)), None)


class Archive(NamedTuple):
    ticks_per_s: int
    first_tick: int
    rank_of: dict[Any, int]  # by location
    counters: list[str]
    by_eztrace: bool
    has_all_messages: bool


class _Request(NamedTuple):
    operation: Operation
    thread: int
    number: int
    flushes: int  # the operation can be changed while the output's count is the same


class _Comm(NamedTuple):
    id: int
    peers: list[int]  # the job's rank of each rank that a call can name


class Rank:
    def __init__(self, archive: Archive, output: Output) -> None:
        self.archive, self.output = archive, output
        self.requests: dict[int, _Request] = {}
        self.messages: dict[int, Any] = {}  # probes, by the id of the message that they matched
        self.calls = 0
        self.unmatched: set[str] = set()  # calls whose messages the archive does not have
        self.comm = cache(self._define_comm)
        self._threads: list[Thread] = []

    def thread(self, number: int) -> "Thread":
        self._threads.append(Thread(self, number))
        return self._threads[-1]

    def _define_comm(self, comm: Any) -> _Comm:
        own = self.output.rank
        groups = (comm.groupA, comm.groupB) if hasattr(comm, "groupA") else (comm.group,)
        sides = [[self.archive.rank_of.get(member, PEER_NONE) for member in group.members] or [own] for group in groups]
        members = [rank for side in sides for rank in side]
        key = f"{comm._ref} {members[0]}"  # all ranks share the one definition of MPI_COMM_SELF
        peers = next((side for side in sides if own not in side), sides[0])
        if groups[0].group_flags.value & otf2.GroupFlag.GLOBAL_MEMBERS.value:  # events name the job's ranks
            peers = sorted(set(self.archive.rank_of.values()))
        return _Comm(self.output.writer.comm(key, len(members), member_runs(members)), peers)

    def flush_if_due(self) -> None:
        # OTF2 tells a receive's communicator only at its end, so the rows wait for a moment without open requests.
        if self.output.rows >= (_MAX_HELD_ROWS if self.requests else FLUSH_ROWS):
            self.output.flush()

    def close(self) -> None:
        if any(thread.call for thread in self._threads):
            self.output.writer.warn("the OTF2 trace ends inside a call, which is left out.")
        if names := ", ".join(sorted(self.unmatched)):
            self.output.writer.warn(f"the OTF2 trace lacks the messages of {names}, which count as waiting.")
        self.output.close()


@dataclass
class _Call:
    name: str
    kind: Kind
    enter_ns: int
    counted: Sequence[int]
    depth: int = 0  # of the regions inside it
    operations: list[Operation] = field(default_factory=list)


class Thread:
    """Has a method for each class of event that it uses, under the class's name."""

    def __init__(self, rank: Rank, number: int) -> None:
        self._rank, self._number, self._output = rank, number, rank.output
        self.call: _Call | None = None
        self._regions: list[str] = []
        self._now_ns = self._operations = 0
        self._values: dict[str, int] = {}
        self._read_at_tick = self._tick = -1
        self._at_return: list[int] | None = None
        self._off_since_ns: int | None = None

    def add(self, event: Any) -> None:
        name = type(event).__name__
        # Messages pair up in their order, so where some are missing, none can be matched.
        if not self._rank.archive.has_all_messages and name.startswith(_MESSAGE_EVENTS):
            return
        if handler := getattr(self, f"_on_{name}", None):
            self._tick = event.time
            self._now_ns = max(self._now_ns, self._nanoseconds(event.time))
            handler(event)

    def _nanoseconds(self, tick: int) -> int:
        archive = self._rank.archive
        time_ns = (tick - archive.first_tick) * 10**9 // archive.ticks_per_s
        if time_ns >> 55 > 0:
            raise ValueError("an impossible time")
        return time_ns

    # Regions and calls.

    def _on_Enter(self, event: Any) -> None:
        name = (getattr(event, "calling_context", None) or event).region.name
        if self.call:
            self.call.depth += 1
        elif self._rank.archive.by_eztrace and name in (_EZTRACE_LIFE, EZTRACE_END):
            self._emit(_Call("(start)" if name == _EZTRACE_LIFE else "(end)", Kind.SETUP, self._now_ns, ()))
        elif not name.startswith("MPI_"):
            self._regions.append(self._output.region(region_name(name)))
            self._emit(_Call("region_begin", Kind.REGION, self._now_ns, self._counted()), self._regions[-1])
        elif kind := _mpi_kind(name := name.removesuffix("_c")):
            self.call = _Call(name, kind, self._now_ns, self._counted())

    def _on_Leave(self, event: Any) -> None:
        if self.call and self.call.depth:
            self.call.depth -= 1
        elif call := self.call:
            self.call = None
            if call.name.startswith("MPI_Test") and not call.operations:
                call.kind = Kind.POLL
            elif self._rank.archive.by_eztrace and call.kind == Kind.COMM and not call.operations:
                # Its wait for the other side is unknown, and must not be taken for a slow transfer.
                call.kind = Kind.WAIT
                self._rank.unmatched.add(call.name)
            self._emit(call)
        elif self._regions and not (getattr(event, "calling_context", None) or event).region.name.startswith("MPI_"):
            self._emit(_Call("region_end", Kind.REGION, self._now_ns, self._counted()), self._regions.pop())

    _on_CallingContextEnter, _on_CallingContextLeave = _on_Enter, _on_Leave

    def _on_MeasurementOnOff(self, event: Any) -> None:
        if event.measurement_mode == otf2.MeasurementMode.OFF:
            self._off_since_ns = self._now_ns
        elif self._off_since_ns is not None and not self.call:
            self._emit(_Call("(measurement off)", Kind.SETUP, self._off_since_ns, ()))

    def _on_BufferFlush(self, event: Any) -> None:
        """The time that the measurement system took to write is not the program's."""
        if not self.call:
            call = _Call("(buffer flush)", Kind.SETUP, self._now_ns, ())
            self._now_ns = max(self._now_ns, self._nanoseconds(event.stop_time))
            self._emit(call)

    def _emit(self, call: _Call, detail: str = "") -> None:
        node = self._output.node(call.kind, call.name, detail, self._regions[-1] if self._regions else "")
        self._output.call(self._number, call.enter_ns, self._now_ns, node, call.operations, call.counted)
        self._at_return, self._off_since_ns = self._reading(), None
        self._rank.calls += 1
        self._rank.flush_if_due()

    # Counters, which are read just before an entry or a return, with its time.

    def _on_Metric(self, event: Any) -> None:
        members = getattr(event.metric, "members", ())
        for member, value in zip(members, event.values, strict=False):
            if member.name in self._rank.archive.counters:
                self._values[member.name], self._read_at_tick = int(value), event.time

    def _reading(self) -> list[int] | None:
        names = self._rank.archive.counters
        fresh = self._read_at_tick == self._tick and len(self._values) == len(names)
        return [self._values[name] for name in names] if fresh else None

    def _counted(self) -> list[int]:
        now, before = self._reading(), self._at_return
        return [count(new - old) for new, old in zip(now, before, strict=True)] if now and before else []

    # Operations.

    def _add(self, operation: Operation) -> None:
        if self.call:
            self.call.operations.append(operation)
            self._operations += 1

    def _message(self, role: Role, comm: Any, peer: int, tag: int, size: int) -> Operation:
        known = self._rank.comm(comm)
        return Operation(role, known.id, known.peers[peer] if peer < len(known.peers) else PEER_NONE, tag, count(size))

    def _collective(self, event: Any) -> Operation:
        root = getattr(event.root, "value", event.root)
        return self._message(Role.COLLECTIVE, event.communicator, root, 0, max(event.size_sent, event.size_received))

    def _post(self, request: int, operation: Operation) -> None:
        if self.call:
            self._rank.requests[request] = _Request(operation, self._number, self._operations, self._output.flushes)
            self._add(operation)

    def _end(self, request: int, role: Role = Role.COMPLETE, told: Operation | None = None) -> None:
        """`told` is the blocking form of an operation that was unknown when it was posted."""
        posted = self._rank.requests.pop(request, None)
        if posted:
            end = Operation(role, request_back=self._operations - posted.number)
            end.request_thread = posted.thread - self._number
            if told and posted.flushes == self._output.flushes:
                post = posted.operation
                post.role, post.comm = told.role + Role.POST_SEND - Role.SEND, told.comm
                post.peer, post.tag, post.bytes = end.peer, end.tag, end.bytes = told.peer, told.tag, told.bytes
                told = None
            self._add(end)
        if told:
            self._add(told)

    def _on_MpiSend(self, event: Any) -> None:
        self._add(self._message(Role.SEND, event.communicator, event.receiver, event.msg_tag, event.msg_length))

    def _on_MpiRecv(self, event: Any) -> None:
        self._add(self._message(Role.RECEIVE, event.communicator, event.sender, event.msg_tag, event.msg_length))

    def _on_MpiIsend(self, event: Any) -> None:
        post = self._message(Role.POST_SEND, event.communicator, event.receiver, event.msg_tag, event.msg_length)
        self._post(event.request_id, post)

    def _on_MpiIsendComplete(self, event: Any) -> None:
        self._end(event.request_id, Role.FREED if self.call and self.call.name == "MPI_Request_free" else Role.COMPLETE)

    def _on_MpiIrecvRequest(self, event: Any) -> None:
        self._post(event.request_id, Operation(Role.POST_OTHER))

    _on_NonBlockingCollectiveRequest = _on_MpiIrecvRequest

    def _on_MpiIrecv(self, event: Any) -> None:
        told = self._message(Role.RECEIVE, event.communicator, event.sender, event.msg_tag, event.msg_length)
        self._end(event.request_id, told=told)

    def _on_MpiRequestCancelled(self, event: Any) -> None:
        self._end(event.request_id, Role.CANCELLED)

    def _on_MpiCollectiveEnd(self, event: Any) -> None:
        self._add(self._collective(event))

    def _on_NonBlockingCollectiveComplete(self, event: Any) -> None:
        self._end(event.request_id, told=self._collective(event))

    def _on_MpiProbe(self, event: Any) -> None:
        self._rank.messages[event.message_id] = event

    def _matched(self, role: Role, message: int, size: int) -> Operation:
        probe = self._rank.messages.pop(message)
        return self._message(role, probe.communicator, probe.sender, probe.tag, size)

    def _on_MpiMrecv(self, event: Any) -> None:
        self._add(self._matched(Role.RECEIVE, event.message_id, event.msg_length))

    def _on_MpiImrecvRequest(self, event: Any) -> None:
        self._post(event.request_id, self._matched(Role.POST_RECEIVE, event.message_id, 0))

    def _on_MpiImrecv(self, event: Any) -> None:
        if self.call and (posted := self._rank.requests.get(event.request_id)):
            self._end(event.request_id)
            end = self.call.operations[-1]
            end.peer, end.tag, end.bytes = posted.operation.peer, posted.operation.tag, count(event.msg_length)

    def _on_RmaPut(self, event: Any) -> None:
        self._add(Operation(Role.OTHER, bytes=count(event.bytes)))

    _on_RmaGet = _on_RmaPut

    def _on_IoOperationBegin(self, event: Any) -> None:
        if self.call and not self.call.depth:  # not again for the POSIX calls below MPI's
            self._add(Operation(Role.OTHER, bytes=count(event.bytes_request)))
