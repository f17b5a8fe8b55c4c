"""The run under analysis: its ranks, hosts and nodes, and how its work is shared among the workers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import GvarpError
from ...trace.chunks import Chunk
from ...trace.columns import Ints
from ...trace.definitions import Comm, Node
from ...trace.files import Process, Status, read_process
from ...trace.format import MAX_RANKS, Kind
from ...trace.runs import Member, Run, choose_run, find_runs, list_files, read_members
from ..base.team import Team

# Rows in memory at once. Small enough that a block's columns stay in the cache, large enough to hide Python.
BLOCK_ROWS = 1 << 17
# Every rank has a row in every grid, so a damaged rank or size must not conjure up a million of them.
MAX_MISSING_RANKS = 65_536

NO_NODE = 0  # stands before a thread's first call

Piece = tuple[int, Process, list[Chunk]]


class Nodes:
    """Every node of the job, numbered alike on all workers."""

    def __init__(self, nodes: dict[int, Node]) -> None:
        self.all = [Node(0, Kind.LOST, "start"), *(nodes[key] for key in sorted(nodes))]
        self._index = {node.key: index for index, node in enumerate(self.all)}
        self.kind = np.array([node.kind for node in self.all], np.int8)
        self.interpreted = np.array([node.interpreted for node in self.all])
        of_mpi = np.array([node.name.startswith("MPI_") for node in self.all])
        self.calls_device = np.isin(self.kind, (Kind.WAIT, Kind.LAUNCH)) & ~of_mpi

    def __len__(self) -> int:
        return len(self.all)

    def index_of(self, node: Node) -> int:
        return self._index[node.key]

    def of(self, process: Process) -> Ints:
        """Maps the process's ids to the job's."""
        return np.array([NO_NODE, *(self._index[process.nodes[i + 1].key] for i in range(process.usable_nodes))])


@dataclass
class Job:
    run: Run
    size: int
    hosts: list[str]  # by rank; empty for a rank without a file
    host_index: Ints
    groups: list[range]  # runs of ranks that are analysed together: several small ranks, or one large one
    owners: list[int]  # the worker of each group
    own_groups: list[int]
    processes: dict[int, Process]  # this worker's, by rank
    nodes: Nodes
    notes: list[str]
    members: dict[int, Ints]  # of the communicators that state places, by key: each place's rank, or -1
    fully_matched: bool = True  # every rank's events are there, on one time axis
    known_until_ns: Ints | None = None  # by rank, where some traces end before their process did

    def __post_init__(self) -> None:
        self.group_of = np.repeat(np.arange(len(self.groups)), [len(ranks) for ranks in self.groups])
        self._spans: dict[Comm, bool] = {}

    def rows(self, ranks: range) -> int:
        return sum(self.run.members[rank].rows for rank in ranks if rank in self.run.members)

    def spans_hosts(self, comm: Comm) -> bool:
        if comm not in self._spans:
            ranks = self.members[comm.key] if comm.place >= 0 else np.array(comm.ranks() or range(self.size))
            hosts = self.host_index[ranks[(ranks >= 0) & (ranks < self.size)]]
            self._spans[comm] = bool(len(hosts) and hosts.min() != hosts.max())
        return self._spans[comm]

    def blocks(self, group: int) -> Iterator[list[Piece]]:
        """A group of several ranks is one block; a large rank is cut in time."""
        pieces = [(r, self.processes[r], self.processes[r].chunks) for r in self.groups[group] if r in self.processes]
        pieces = [piece for piece in pieces if piece[2]]
        if len(pieces) != 1:
            yield pieces
            return
        rank, process, chunks = pieces[0]
        first = rows = 0
        for last, chunk in enumerate(chunks, 1):
            rows += chunk.rows
            # The tracer writes its threads in turn. One turn stays together, so that they are seen side by side.
            if last == len(chunks) or rows >= BLOCK_ROWS * (4 if chunks[last].thread > chunk.thread else 1):
                yield [(rank, process, chunks[first:last])]
                first, rows = last, 0


def open_job(directory: Path, run_id: str | None, team: Team) -> Job:
    paths = list_files(directory)
    # Names begin with the host, so a stretch of them is mostly the ranks that this worker gets, and is read only once.
    first, end = (len(paths) * worker // team.size for worker in (team.index, team.index + 1))
    read: dict[str, Process] = {}
    shares = team.share(read_members(paths[first:end], read))
    problems = sorted(problem for _, problems in shares for problem in problems)
    members = [member for members, _ in shares for member in members]
    if not members:
        problem = problems[0] if problems else "its files have just been removed"
        raise GvarpError(f"No file of the trace can be read: {problem}. Copy it again, or trace the run again.")
    run, notes = choose_run(find_runs(members), run_id)
    notes += [f"{problem}; it is left out." for problem in problems[:5]]
    notes += [f"{len(problems) - 5} more files cannot be read."] if len(problems) > 5 else []

    size = max(run.size, max(run.members) + 1)
    if size - len(run.members) > MAX_MISSING_RANKS:
        raise GvarpError(
            f"Run {run.id} has files for only {len(run.members):,} of its {size:,} ranks, and at most "
            f"{MAX_MISSING_RANKS:,} may be missing. Gather every host's files in {directory}, or take another --run."
        )
    hosts = [run.members[rank].properties.host if rank in run.members else "" for rank in range(size)]
    groups, rows = _make_groups(run.members, size)
    middles = np.cumsum(rows) - np.array(rows) / 2
    owners = (middles * team.size // (sum(rows) + 1)).astype(int).tolist()
    own = [group for group, owner in enumerate(owners) if owner == team.index]
    own_members = {rank: run.members[rank] for group in own for rank in groups[group] if rank in run.members}
    processes = {rank: read.get(member.path) or _reopen(member) for rank, member in own_members.items()}
    own_nodes = {node.key: node for process in processes.values() for node in process.nodes.values()}
    nodes = Nodes({key: node for share in team.share(own_nodes) for key, node in share.items()})
    host_index = np.unique(hosts, return_inverse=True)[1]
    return Job(run, size, hosts, host_index, groups, owners, own, processes, nodes, notes, _members(processes, team))


def _members(processes: dict[int, Process], team: Team) -> dict[int, Ints]:
    own = [
        (c.key, c.size, c.place, r) for r, process in processes.items() for c in process.comms.values() if c.place >= 0
    ]
    members: dict[int, Ints] = {}
    for key, size, place, rank in (entry for share in team.share(own) for entry in share):
        if key not in members:
            members[key] = np.full(min(max(size, 0), MAX_RANKS), -1, np.int32)
        members[key][place : place + 1] = rank
    return members


def _reopen(member: Member) -> Process:
    """As it was when the run was chosen, though a running job has written on since."""
    if not member.recorded:  # the file goes once its program records
        status = Status("ended" if member.ended else "running", member.end_ns)
        with suppress(FileNotFoundError):
            return read_process(member.path, member.file_bytes)
        return Process(member.properties, path=Path(member.path), status=status)
    return read_process(member.path, member.file_bytes)


def _make_groups(members: dict[int, Member], size: int) -> tuple[list[range], list[int]]:
    """The groups depend on the trace alone, so the number of workers cannot change a result."""
    firsts, rows = [0], [0]
    for rank in sorted(members):
        if rows[-1] and rows[-1] + members[rank].rows > BLOCK_ROWS:
            firsts.append(rank)
            rows.append(0)
        rows[-1] += members[rank].rows
    return [range(first, end) for first, end in zip(firsts, [*firsts[1:], size], strict=True)], rows
