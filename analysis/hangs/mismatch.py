"""Finds a collective that its members entered with different operations, sizes or roots.

The n-th collective on a communicator is the same one for all members. One side may well have finished it and gone on.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.definitions import Comm
from ...trace.format import Kind, Role
from ..base.tables import length
from ..base.team import Team
from ..read.job import Job
from .collectives import Counts
from .places import Position
from .recent import COLLECTIVE_COLUMNS, Recent, matched_collectives

_UNKNOWN = -1
_LIBRARY = re.compile("^(mpi_|gloo::|nccl)")
# All members give these the same number of bytes. Others may be uneven, such as the all-to-all of NCCL and Gloo.
_EVEN = re.compile(
    "MPI_I?(bcast|(all)?reduce|(ex)?scan|reduce_scatter_block|(all)?gather|scatter|alltoall)"
    "|(gloo::|nccl)(bcast|broadcast|(all)?reduce|(all)?gather|(reduce)?scatter)",
    re.IGNORECASE,
)
_ROOTED = re.compile("i?(broadcast|reduce|gatherv?|scatterv?)")
# Sloppy programs get away with some differences, and an intercommunicator allows some. Those recur without harm.
# Only a reduction is blamed once all have left it: its algorithm depends on the size, so it leaves stray messages.
_HARMLESS_REPEATS = 3


class Call(NamedTuple):
    """One member's part in a collective."""

    node: int
    bytes: int
    items: int  # where the size of its type is not known
    root: int


class Mismatch(NamedTuple):
    comm: Comm
    ordinal: int
    what: str  # "operations", "sizes" or "roots"
    sides: list[tuple[Call, list[int]]]  # with their ranks; the rarest first
    holds_all: bool  # every member is still inside it

    @property
    def odd_ranks(self) -> list[int]:
        """Those that differ from the majority; all, if there is none."""
        most = len(self.sides[-1][1])
        odd = [ranks for _, ranks in self.sides if len(ranks) < most] or [ranks for _, ranks in self.sides]
        return sorted(rank for ranks in odd for rank in ranks)


def find_mismatch(
    recent: Recent, requests: Columns, positions: Mapping[int, Position], counts: Counts, job: Job, team: Team
) -> Mismatch | None:
    """The earliest one. All workers take part, with the counts and the open requests of their own ranks."""
    rows = _own_rows(recent, requests, positions, counts, job)
    calls: dict[tuple[int, int], set[Call]] = defaultdict(set)
    entered = set()
    for share in team.share(np.unique(rows[:, 1:], axis=0)):
        for comm, ordinal, *call, inside in share.tolist():
            calls[comm, ordinal].add(Call(*call))
            entered.update([(comm, ordinal)] * inside)
    differing = {key: what for key, found in calls.items() if (what := _difference(found, job))}
    marks = {key: (key[0], frozenset(call.node for call in calls[key])) for key in differing}
    survived = Counter(mark for key, mark in marks.items() if key not in entered)
    busy = {comm for comm, _ in entered}
    suspects = [
        key
        for key, mark in marks.items()
        if survived[mark] < _HARMLESS_REPEATS
        and (key in entered or (key[0] in busy and any("reduce" in _operation(node, job) for node in mark[1])))
    ]
    if not suspects:
        return None
    key, ordinal = min(suspects)
    own = rows[(rows[:, 1] == key) & (rows[:, 2] == ordinal)]
    members = {rank: (Call(*call), inside) for share in team.share(own) for rank, _, _, *call, inside in share.tolist()}
    own_comm = next((c for process in job.processes.values() for c in process.comms.values() if c.key == key), None)
    if not (comm := next(filter(None, team.share(own_comm)), None)):
        return None
    sides, what = defaultdict(list), differing[key, ordinal]
    for rank, (call, _) in sorted(members.items()):
        sides[call if what == "roots" else call._replace(root=_UNKNOWN)].append(rank)
    holds_all = sum(inside for _, inside in members.values()) == comm.size
    return Mismatch(comm, ordinal, what, sorted(sides.items(), key=lambda side: (len(side[1]), side[1])), holds_all)


def _own_rows(recent: Recent, requests: Columns, positions: Mapping[int, Position], counts: Counts, job: Job) -> Ints:
    """Rank, communicator, ordinal, the fields of a `Call`, and whether the rank is still inside."""
    inside = [row for rank in job.processes for row in _unreturned(rank, positions[rank], job)]
    tables = [(table, 0) for table in recent.collectives] + ([(matched_collectives(requests), 1)] if requests else [])
    parts = [np.empty((0, 8), np.int64)]
    for table, is_open in tables:
        rank, comm, ordinal, node, size, root = (table[name] for name in COLLECTIVE_COLUMNS)
        items, flags = np.full(length(table), _UNKNOWN), np.full(length(table), is_open)
        parts.append(np.column_stack([rank, comm, ordinal, node, size, items, root, flags]))
    past = np.concatenate(parts)
    # The trace's ordinals hold only where they lead up to the rank's own count, which a gap or a late start prevents.
    blocked = {(rank, comm): ordinal for rank, comm, ordinal, *_ in reversed(inside)}
    following = dict(counts) | blocked
    # A window of a thinned trace does not tell whether its collectives have ended. The last is open while a call waits.
    waiting = {
        (r, p.comms[c.comm].key)
        for r, p in job.processes.items()
        for c in p.status.pending
        if c.comm in p.comms and p.nodes[c.node].name.startswith(("gloo::wait", "MPI_Wait"))
    }
    channels, which = np.unique(past[:, :2], axis=0, return_inverse=True)
    lasts = np.full(len(channels), -1, np.int64)
    np.maximum.at(lasts, which.ravel(), past[:, 2])
    expected = [following.get((rank, comm)) if positions[rank].countable else None for rank, comm in channels.tolist()]
    sound = np.array([last + 1 == count for last, count in zip(lasts.tolist(), expected, strict=True)], bool)
    waits = np.array(
        [(rank, comm) in waiting and (rank, comm) not in blocked for rank, comm in channels.tolist()], bool
    )
    past[:, -1] |= waits[which.ravel()] & (past[:, 2] == lasts[which.ravel()])
    return np.concatenate([past[sound[which.ravel()]], np.array(inside, np.int64).reshape(-1, 8)])


def _unreturned(rank: int, position: Position, job: Job) -> Iterator[tuple[int, ...]]:
    """Blocking calls of MPI and operations on the GPU, which only the last status shows."""
    process = job.processes[rank]
    for call in process.status.pending:
        node, comm = job.nodes.index_of(process.nodes[call.node]), process.comms.get(call.comm)
        for entry in position.entries:
            if comm and entry.ordinal is not None and (entry.comm, entry.node) == (comm, node):
                items = call.items * (comm.size if job.nodes.all[node].name == "MPI_Alltoall" else 1)
                size = items * call.item_bytes if items == 0 or (items > 0 and call.item_bytes) else _UNKNOWN
                yield rank, comm.key, entry.ordinal, node, min(size, 1 << 62), max(items, _UNKNOWN), call.peer, 1
    held = {(entry.comm, entry.ordinal) for entry in position.entries}
    for operation in process.status.unfinished or process.status.unconfirmed:
        if operation.role == Role.COLLECTIVE and operation.sequence >= 0:
            comm, node = process.comms[operation.comm], job.nodes.index_of(process.nodes[operation.node])
            places = job.members[comm.key].tolist() if comm.place >= 0 else []
            root = places[operation.peer] if 0 <= operation.peer < len(places) else _UNKNOWN
            inside = bool(process.status.unfinished) or (comm, operation.sequence) in held
            yield rank, comm.key, operation.sequence, node, operation.bytes or _UNKNOWN, _UNKNOWN, root, inside


def _operation(node: int, job: Job) -> str:
    """Empty where the name does not tell, as for a kernel, or the start of a persistent request."""
    name = job.nodes.all[node].name.lower()
    if job.nodes.kind[node] in (Kind.COMM_KERNEL, Kind.IO) or name.startswith(("mpi_start", "ncclgroup")):
        return ""
    return _LIBRARY.sub("", name).replace("bcast", "broadcast")


def _difference(calls: set[Call], job: Job) -> str:
    if len(calls) == 1:
        return ""
    operations = {_operation(call.node, job) for call in calls} - {""}
    if len(operations) != 1:
        return "operations" if operations else ""
    if any(_EVEN.fullmatch(job.nodes.all[call.node].name) for call in calls):
        sizes = {call.bytes for call in calls}
        # Counts of different types may mean the same, so they are compared only within one line of the program.
        counted = {(call.node, call.items) for call in calls if call.items >= 0}
        if len(sizes - {_UNKNOWN}) > 1 or (_UNKNOWN in sizes and len(counted) > len({node for node, _ in counted})):
            return "sizes"
    roots = {call.root for call in calls if call.root >= 0}
    return "roots" if len(roots) > 1 and _ROOTED.fullmatch(operations.pop()) else ""
