"""The simulated programs. Each repeats a round: one or more steps, and then an Allreduce."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from ..trace.format import PEER_NONE, Kind, Role
from .scenario import Scenario

WORLD = 1  # the id of the first communicator that a file defines
STEPS_PER_ALLREDUCE = 4
_BRIEF = 0.002  # the share of a step between calls that follow each other at once


class Operation(NamedTuple):
    role: int
    comm: int = WORLD
    peer: int = PEER_NONE
    tag: int = 0
    bytes: int = 0
    request_back: int = 0


class Transfer(NamedTuple):
    """A message from rank r to r + `toward`, which starts once both have made the calls this many rows back."""

    toward: int
    send_back: int = 0
    receive_back: int = 0
    parity: int | None = None  # None: all ranks send, in a ring; else the even or the odd ones, in a chain


class DeviceWork(NamedTuple):
    kind: Kind
    name: str
    share: float = 0.0  # kernels: of a step's time


class Call(NamedTuple):
    name: str
    site: int
    share: float  # of a step's work, which is done before the call
    action: Literal["post", "exchange", "collective", "write", "launch", "synchronize"]
    operations: tuple[Operation, ...] = ()
    transfers: tuple[Transfer, ...] = ()
    device: DeviceWork | None = None

    @property
    def kind(self) -> Kind:
        return {"write": Kind.IO, "launch": Kind.LAUNCH, "synchronize": Kind.WAIT}.get(self.action, Kind.COMM)

    @property
    def bytes(self) -> int:
        """A receive's bytes count where it is posted."""
        return sum(operation.bytes for operation in self.operations if operation.role != Role.COMPLETE)


class Round(NamedTuple):
    calls: list[Call]
    steps: int
    step_of_call: list[int]


def _collective_call(name: str, site: int, share: float, size: int) -> Call:
    return Call(name, site, share, "collective", (Operation(Role.COLLECTIVE, bytes=size),))


def _halo(scenario: Scenario, rank: int) -> list[Call]:
    left, right = (rank - 1) % scenario.ranks, (rank + 1) % scenario.ranks
    ends = (Role.POST_RECEIVE, left, 1), (Role.POST_RECEIVE, right, 0), (Role.POST_SEND, left, 0)
    posts = [Operation(role, WORLD, peer, tag, scenario.message_bytes) for role, peer, tag in ends]
    posts.append(Operation(Role.POST_SEND, WORLD, right, 1, scenario.message_bytes))
    completions = tuple(post._replace(role=Role.COMPLETE, request_back=len(posts)) for post in posts)
    return [
        Call("MPI_Irecv", 0, 0.65, "post", (posts[0],)),
        Call("MPI_Irecv", 1, _BRIEF, "post", (posts[1],)),
        Call("MPI_Isend", 2, 0.3, "post", (posts[2],)),
        Call("MPI_Isend", 3, _BRIEF, "post", (posts[3],)),
        Call("MPI_Waitall", 4, _BRIEF, "exchange", completions, (Transfer(-1, 2, 3), Transfer(1, 1, 4))),
    ]


def _collective(scenario: Scenario, rank: int) -> list[Call]:
    return [
        _collective_call("MPI_Alltoall", 0, 0.5, scenario.message_bytes),
        _collective_call("MPI_Allgather", 1, 0.3, scenario.message_bytes // 4),
    ]


def _pipeline(scenario: Scenario, rank: int) -> list[Call]:
    """Data moves up the chain and back down. Even ranks send first and odd ones receive first, so none deadlocks."""
    calls = []
    for tag, (toward, share) in enumerate(((1, 0.18), (-1, 0.3))):
        for parity in (0, 1):
            sends = rank % 2 == parity
            peer = rank + toward if sends else rank - toward
            peer, size = (peer, scenario.message_bytes) if 0 <= peer < scenario.ranks else (PEER_NONE, 0)
            operation = Operation(Role.SEND if sends else Role.RECEIVE, WORLD, peer, tag, size)
            name, transfer = "MPI_Send" if sends else "MPI_Recv", Transfer(toward, parity=parity)
            calls.append(Call(name, 2 * tag + sends, share, "exchange", (operation,), (transfer,)))
    return calls


def _gpu(scenario: Scenario, rank: int) -> list[Call]:
    def launch(site: int, share: float, device: DeviceWork) -> Call:
        name, size = ("cudaMemcpyAsync", 4 * scenario.message_bytes) if device.kind == Kind.COPY else ("", 0)
        operation = Operation(Role.OTHER, comm=0, bytes=size)
        return Call(name or "cudaLaunchKernel", site, share, "launch", (operation,), device=device)

    return [
        launch(0, 0.15, DeviceWork(Kind.COPY, "HtoD pinned")),
        launch(1, _BRIEF, DeviceWork(Kind.KERNEL, "_Z4packPfi", 0.005)),
        launch(2, _BRIEF, DeviceWork(Kind.KERNEL, "_Z7stencilPfS_i", 0.6)),
        launch(3, _BRIEF, DeviceWork(Kind.KERNEL, "_Z6reducePfi", 0.04)),
        launch(4, _BRIEF, DeviceWork(Kind.COPY, "DtoH pinned")),
        Call("cudaStreamSynchronize", 5, _BRIEF, "synchronize"),
    ]


_STEP: dict[str, Callable[[Scenario, int], list[Call]]] = {
    "halo": _halo,
    "collective": _collective,
    "pipeline": _pipeline,
    "gpu": _gpu,
}


def round_of(scenario: Scenario, rank: int = 0) -> Round:
    """Ranks differ in their calls' names, sites and operations only, so any rank's round gives the timing."""
    step = _STEP[scenario.pattern](scenario, rank)
    steps = STEPS_PER_ALLREDUCE if scenario.pattern in ("halo", "pipeline") else 1
    closing = [_collective_call("MPI_Allreduce", len(step), 0.2, 8)]
    if scenario.file_bytes:
        written = Operation(Role.OTHER, comm=0, bytes=scenario.file_bytes)
        closing.insert(0, Call("MPI_File_write", len(step) + 1, 0.05, "write", (written,)))
    step_of_call = [i for i in range(steps) for _ in step] + [steps - 1] * len(closing)
    return Round(step * steps + closing, steps, step_of_call)


def steps_for_calls(scenario: Scenario, calls: int) -> int:
    """How many steps make at least this many calls per rank."""
    one = round_of(scenario)
    return math.ceil(calls / len(one.calls)) * one.steps
