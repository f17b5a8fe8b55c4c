"""What the sums and the status of a thinned rank tell of where it stands."""

from collections.abc import Mapping

import numpy as np

from ...trace.columns import Columns
from ...trace.files import Process, Unfinished
from ...trace.format import Kind, Role, Total
from ..base.tables import changes, length, take
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import Job
from .collectives import Counts
from .progress import LOOP_REPEATS, NOTABLE_PAUSE_NS, Progresses, Thread


def observe_sums(progresses: Progresses, block: Block, kinds: np.ndarray) -> None:
    """The tracer gives each thread's last call, and its last one that is no poll, a row before every status."""
    passes = take(block.passes, np.lexsort([block.passes[name] for name in ("time_ns", "thread", "rank")]))
    firsts = np.flatnonzero(changes(passes["rank"], passes["thread"])).tolist()
    for first, end in zip(firsts, [*firsts[1:], None], strict=False):
        own = take(passes, slice(first, end), ("time_ns", "span_ns", "node", "count"))
        progress, number, last_ns = progresses[int(passes["rank"][first])], passes["thread"][first], own["time_ns"][-1]
        if number == DEVICE_THREAD:
            progress.device_ns = max(progress.device_ns, int(last_ns))
            continue
        thread = progress.threads.setdefault(int(number), Thread(int(own["time_ns"][0])))
        if last_ns >= thread.exit_ns:
            thread.node, thread.exit_ns = int(own["node"][-1]), int(last_ns)
        own = take(own, kinds[own["node"]] != Kind.POLL)
        thread.progress_ns = int(own["time_ns"].max(initial=thread.progress_ns))
        for node, count, time_ns in zip(own["node"], own["count"], own["time_ns"], strict=True):
            if progress.loop_ns is not None:
                break
            progress.early_calls[node] += count
            if progress.early_calls[node] >= LOOP_REPEATS:
                progress.loop_ns = int(time_ns)
    slices = block.slices
    for rank in np.unique(slices["rank"]).tolist():
        if (progress := progresses[rank]).loop_ns is not None:
            rows = np.flatnonzero(
                (slices["rank"] == rank) & (slices["time_ns"] - slices["span_ns"] >= progress.loop_ns)
            )
            progress.usual_ns = int(slices["pause_ns"][rows].max(initial=progress.usual_ns))
            rows = rows[slices["span_ns"][rows] >= NOTABLE_PAUSE_NS]
            progress.slept_ns = int(slices["asleep_ns"][rows].max(initial=progress.slept_ns))
    # While a GPU's tracing rests, the tracer looks at it again as soon as the host seems to stall.
    device = block.window.device if block.window else {}
    for rank in np.unique(device["rank"]).tolist() if length(device) else ():
        end_ns = (device["start_ns"] + device["duration_ns"])[device["rank"] == rank].max()
        progresses[rank].device_ns = max(progresses[rank].device_ns, int(end_ns))


def collectives_in(totals: Columns) -> dict[tuple[int, int], int]:
    """By rank and communicator key, how many were begun since the process started."""
    rows = take(totals, totals["kind"] == Total.COLLECTIVES.value, ("rank", "comm", "count"))
    rows = take(rows, np.argsort(rows["count"], kind="stable"))
    return dict(
        zip(zip(rows["rank"].tolist(), rows["comm"].tolist(), strict=True), rows["count"].tolist(), strict=True)
    )


def open_requests(rank: int, process: Process, job: Job, counts: Counts) -> Columns:
    """Those that its status lists, in the form of `Linker.open_requests`."""
    rows = []
    for node, comm, role, peer, ordinal in sorted(process.status.open, key=lambda request: request.ordinal):
        key = process.comms[comm].key if comm in process.comms else 0
        later = counts.get((rank, key), 0) - ordinal
        rows.append((role, key, peer, job.nodes.index_of(process.nodes[node]), ordinal > 0, later))
    columns = np.array(rows, np.int64).reshape(-1, 6).T
    return dict(zip(("role", "comm", "peer", "node", "key", "later"), columns, strict=True))


def least_issued(processes: Mapping[int, Process]) -> dict[int, int]:
    """By communicator key, the fewest collectives that one of these processes has handed to its GPU."""
    least: dict[int, int] = {}
    for process in processes.values():
        for comm, count in process.status.issued:
            key = process.comms[comm].key
            least[key] = min(count, least.get(key, count))
    return least


def confirmed(process: Process, least: Mapping[int, int], waits_for_gpu: bool) -> tuple[Unfinished, ...]:
    """Of the last operations of a GPU whose tracing rests, those that cannot have finished, oldest first.

    A collective cannot while a member has not issued it. Failing that, a host that is stuck on its GPU is taken
    to wait for its newest operation.
    """
    listed = sorted(process.status.unconfirmed, key=lambda operation: operation.enter_ns)
    collectives = (operation for operation in listed if operation.role == Role.COLLECTIVE)
    lacking = [one for one in collectives if one.sequence >= least.get(process.comms[one.comm].key, one.sequence + 1)]
    return tuple(lacking or listed[-1:] * waits_for_gpu)
