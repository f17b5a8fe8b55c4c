"""How one rank's process ended, from its last words or from their absence."""

import signal
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from ...trace.columns import Damaged
from ...trace.definitions import Device, Failure
from ...trace.events import read_events
from ...trace.files import Process
from ...trace.format import ChunkKind, Kind, Table
from ..read.job import NO_NODE, Job
from ..read.liveness import Life, life_of

CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP, signal.SIGABRT)
# Shells, and many programs that handle these signals, exit with 128 plus the signal's number.
_TOLD_STATUSES = (128 + signal.SIGINT, 128 + signal.SIGTERM)
_COMMUNICATION_ERRORS = ("DistBackendError", "DistNetworkError", "DistStoreError")
# MPI's classes of error for wrong arguments and a truncated message, which no peer's death causes. Open MPI exits with
# the class, and MPICH aborts with a code that ends in it.
_OWN_MPI_ERRORS = {"exit": (*range(2, 14), 15), "abort": (*range(1, 13), 14)}
_GROWTH_NS = 60 * 10**9  # how far back a killed process's memory is looked at


class Way(Enum):
    OWN = "own"  # it crashed, raised, aborted or exited with an error
    IN_CALL = "in_call"  # the same while it communicated, as ranks do whose peer has died
    TOLD = "told"  # a signal told it to end
    SILENT = "silent"  # its trace just stops
    FINISHED = "finished"


class Memory(NamedTuple):
    """Of a process, at the end of its trace."""

    resident_bytes: int
    bytes_per_s: float  # how fast that grew at the very end
    earlier_bytes: int
    earlier_ns: int  # how long before the end it had those
    limit_bytes: int


class Fall(NamedTuple):
    """Times are Unix times on the rank's own clock."""

    way: Way
    time_ns: int  # of its first failure, or else of its last sign of life
    failure: Failure | None = None
    node: int = NO_NODE  # the call in which it communicated then
    by_launcher: bool = False  # the signal came from one of its ancestors
    gpu: Device | None = None
    memory: Memory | None = None
    surely_gone: bool = True  # False where its file may only lag
    gave_up: bool = False  # it had aborted an operation of NCCL that was stuck


def fall_of(process: Process, job: Job, offset_ns: int, gpu: Device | None) -> Fall | None:
    """None while it runs, and where its trace cannot tell."""
    if process.has_failed:
        failure = _first_failure(process)
        node = next((node for node in _pending_nodes(process, job) if job.nodes.kind[node] == Kind.COMM), NO_NODE)
        by_launcher = failure.sender in process.properties.ancestors
        way = Way.OWN if is_mpi_error(failure, node, job) else _way(failure, node, process)
        gave_up = process.status.gave_up and way == Way.IN_CALL
        return Fall(way, failure.time_ns + offset_ns, failure, node, by_launcher, gpu, gave_up=gave_up)
    if not process.nodes or process.status.state in ("capped", "dumped"):
        return None
    if process.status.state == "ended":
        return Fall(Way.FINISHED, process.end_ns + offset_ns)
    if (life := life_of(process)) == Life.RUNNING:
        return None
    return Fall(Way.SILENT, process.end_ns + offset_ns, gpu=gpu, memory=_memory(process), surely_gone=life == Life.GONE)


def _first_failure(process: Process) -> Failure:
    """With what the later ones add: the Python line at which a GPU's error showed, and a full GPU."""
    first, *later = sorted(process.failures, key=lambda failure: failure.time_ns)
    stacks = (failure.python_stack for failure in later if first.kind == "gpu" and failure.python_stack)
    full_ns = max(failure.gpu_full_ns for failure in process.failures)
    return first._replace(python_stack=first.python_stack or next(stacks, ()), gpu_full_ns=full_ns)


def _pending_nodes(process: Process, job: Job) -> list[int]:
    return [job.nodes.index_of(process.nodes[call.node]) for call in process.status.pending]


def is_mpi_error(failure: Failure, node: int, job: Job) -> bool:
    """Whether MPI ended the process inside that call, for an error in the program."""
    return job.nodes.all[node].name.startswith("MPI_") and failure.code & 0x7F in _OWN_MPI_ERRORS.get(failure.kind, ())


def _way(failure: Failure, node: int, process: Process) -> Way:
    kind, code = failure.kind, failure.code
    if kind == "signal" and code not in CRASHES:
        return Way.OWN if code == signal.SIGXCPU else Way.TOLD
    if (kind == "exit" and code in _TOLD_STATUSES) or (kind == "exception" and failure.name == "KeyboardInterrupt"):
        return Way.TOLD
    if kind == "signal":  # Gloo's threads and NCCL's watchdog abort the process
        waited = node or process.status.unfinished or process.status.unconfirmed or process.has_aborted_nccl
        return Way.IN_CALL if code == signal.SIGABRT and waited else Way.OWN
    if kind in ("exception", "exit", "abort") and (
        node or failure.name in _COMMUNICATION_ERRORS or process.status.gave_up
    ):
        return Way.IN_CALL
    return Way.OWN


def _memory(process: Process) -> Memory | None:
    if not process.status.memory_limit_bytes:
        return None
    chunks = []
    with suppress(OSError, Damaged), open(process.path, "rb", buffering=0) as file:
        for chunk in process.newest_chunks(ChunkKind.EVIDENCE):
            if chunk.end_ns < process.end_ns - _GROWTH_NS:
                break
            chunks.append(chunk)
        tables = [read_events(file.fileno(), process, chunk) for chunk in {*chunks[:3], *chunks[-1:]}]
        readings = sorted(
            (time_ns, size)
            for rows in (table[Table.PROCESS_SAMPLES] for table in tables)
            for time_ns, size in zip(rows["time_ns"].tolist(), rows["resident_bytes"].tolist(), strict=True)
            if size > 0
        )
        if readings:
            (first_ns, first), (before_ns, before), (last_ns, last) = readings[0], readings[-3:][0], readings[-1]
            rate = (last - before) * 1e9 / max(last_ns - before_ns, 1)
            return Memory(last, rate, first, last_ns - first_ns, process.status.memory_limit_bytes)
    return None
