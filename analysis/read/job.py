"""The run under analysis: its ranks, hosts and nodes, and how its work is shared among the workers."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import GvarpError
from ...trace.columns import Ints
from ...trace.comm_kernels import classified
from ...trace.definitions import Comm, Frame, Location, Node
from ...trace.files import Process, Status, read_on, read_process
from ...trace.format import MAX_RANKS, Kind
from ...trace.runs import Member, Run, choose_run, find_runs, list_files, member_of, read_members
from ..base.bins import most_slots
from ..base.team import Team

# Calls and device operations in a block. Few enough that its columns stay near the cache, and enough to hide Python.
BLOCK_ROWS = 1 << 17
# A chunk that reaches across a tile's end is decoded twice, so a tile holds several of each rank.
CHUNKS_PER_TILE = 3
_MAX_GROUP_RANKS = 64
_CELLS_PER_SLOT = 8  # of a typical rank. A group's cells are in memory together, as its block is.
# Every rank has a row in every grid, so a damaged rank or size must not conjure up a million of them.
MAX_MISSING_RANKS = 65_536

# No member leaves these before the last one has arrived, so all leave at nearly the same time.
_MEETINGS = re.compile("barrier|all_?reduce|all_?gather|all_?to_?all|reduce_?scatter|comm_split", re.IGNORECASE)

NO_NODE = 0  # stands before a thread's first call


class Nodes:
    """Every node of the job, numbered alike on all workers. Those that a running job adds later come last."""

    def __init__(self, nodes: Mapping[int, Node]) -> None:
        self.all = [Node(0, Kind.LOST, "start")]
        self._index = {0: NO_NODE}
        self.sites: dict[Frame, Location] = {}  # the names that the tracer recorded
        self.extend(nodes)

    def extend(self, nodes: Mapping[int, Node]) -> None:
        for key in sorted(nodes.keys() - self._index.keys()):
            self._index[key] = len(self.all)
            self.all.append(classified(nodes[key]))
        self.key = np.array([node.key for node in self.all], np.int64)
        self.kind = np.array([node.kind for node in self.all], np.int8)
        self.kinds = {node.kind for node in self.all[1:]}
        self.interpreted = np.array([node.interpreted for node in self.all])
        self.meets = np.array([bool(_MEETINGS.search(n.name)) and "eighbor" not in n.name for n in self.all])
        self.initializes = np.array([node.name in ("MPI_Init", "MPI_Init_thread") for node in self.all])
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
    directory: Path = Path()
    files: dict[str, Member] = field(default_factory=dict)  # all readable ones there, by path
    on_one_gpu: bool = False  # every rank began its work on the same one
    fully_matched: bool = True  # every rank's events are there, on one time axis
    known_until_ns: Ints | None = None  # by rank, where some traces end before their process did

    def __post_init__(self) -> None:
        self.group_of = np.repeat(np.arange(len(self.groups)), [len(ranks) for ranks in self.groups])
        self._spans: dict[Comm, bool] = {}
        names = (name for member in self.run.members.values() for name in member.properties.counters)
        self.counters = list(dict.fromkeys(names))

    @property
    def own_ranks(self) -> range:
        own = [self.groups[group] for group in self.own_groups]
        return range(own[0].start, own[-1].stop) if own else range(0)

    def rows(self, ranks: range) -> int:
        return sum(self.run.members[rank].rows for rank in ranks if rank in self.run.members)

    def spans_hosts(self, comm: Comm) -> bool:
        if comm not in self._spans:
            ranks = self.members[comm.key] if comm.place >= 0 else np.array(comm.ranks() or range(self.size))
            hosts = self.host_index[ranks[(ranks >= 0) & (ranks < self.size)]]
            self._spans[comm] = bool(len(hosts) and hosts.min() != hosts.max())
        return self._spans[comm]

    def refresh(self) -> bool:
        """Reads what a running job has added to its files, for a worker that is alone.

        Returns False if other files are now the run's ranks. The job must then be opened again.
        """
        changed = False
        for rank, process in self.processes.items():
            before = self.run.members[rank]
            identity = process.rank, process.properties.size, process.properties.counters[:]
            try:
                if not read_on(process):
                    continue
            except FileNotFoundError:
                return False
            if identity != (process.rank, process.properties.size, process.properties.counters):
                return False
            self.files[before.path] = self.run.members[rank] = member_of(before.path, process)
            changed |= before.recorded != self.run.members[rank].recorded
        if (self._read_other_files() or changed) and not self._has_same_ranks():
            return False
        nodes = {node.key: node for process in self.processes.values() for node in process.nodes.values()}
        if len(nodes) >= len(self.nodes):
            self.nodes.extend(nodes)
        self.nodes.sites |= _sites(self.processes, Team())
        self.members = _members(self.processes, Team())
        self._spans = {comm: spans for comm, spans in self._spans.items() if comm.place < 0}
        return True

    def _read_other_files(self) -> bool:
        """New ones, and those that may yet turn out to be a rank. Returns whether there were any."""
        ranks = {member.path for member in self.run.members.values()}
        vacant = len(ranks) < self.size or not all(member.recorded for member in self.run.members.values())
        paths = []
        for path in list_files(self.directory):
            known = self.files.get(path)
            with suppress(OSError):
                if not known or (vacant and path not in ranks and os.stat(path).st_size != known.file_bytes):
                    paths.append(path)
        members = read_members(paths)[0]
        self.files |= {member.path: member for member in members}
        return bool(members)

    def _has_same_ranks(self) -> bool:
        paths = {rank: member.path for rank, member in self.run.members.items()}
        for run in find_runs(self.files.values()):
            if {rank: member.path for rank, member in run.members.items()} == paths:
                self.run = run
                return True
        return False


def open_job(directory: Path, run_id: str | None, team: Team) -> Job:
    paths = list_files(directory)
    # Names begin with the host, so a stretch of them is mostly the ranks that this worker gets, and is read only once.
    first, end = (len(paths) * worker // team.size for worker in (team.index, team.index + 1))
    read: dict[str, Process] = {}
    shares = team.share(read_members(paths[first:end], read))
    chunks = {path: n for share in team.share({p: read[p].extent.chunks for p in read}) for path, n in share.items()}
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
    groups, rows = _make_groups(run.members, chunks, size)
    middles = np.cumsum(rows) - np.array(rows) / 2
    owners = (middles * team.size // (sum(rows) + 1)).astype(int).tolist()
    own = [group for group, owner in enumerate(owners) if owner == team.index]
    own_members = {rank: run.members[rank] for group in own for rank in groups[group] if rank in run.members}
    processes = {rank: read.get(member.path) or _reopen(member) for rank, member in own_members.items()}
    own_nodes = {node.key: node for process in processes.values() for node in process.nodes.values()}
    nodes = Nodes({key: node for share in team.share(own_nodes) for key, node in share.items()})
    nodes.sites = _sites(processes, team)
    host_index = np.unique(hosts, return_inverse=True)[1]
    places, files = _members(processes, team), {member.path: member for member in members}
    job = Job(run, size, hosts, host_index, groups, owners, own, processes, nodes, notes, places, directory, files)
    gpus = set().union(*team.share({(hosts[rank], process.devices.get(1)) for rank, process in processes.items()}))
    job.on_one_gpu = len(gpus) == 1 and len(run.members) == size
    return job


def _sites(processes: dict[int, Process], team: Team) -> dict[Frame, Location]:
    own: dict[Frame, Location] = {}
    for process in processes.values():
        own |= process.sites
    return {frame: location for share in team.share(own) for frame, location in share.items()}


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


def tile_rows(size: int) -> int:
    """Of all ranks together. In a wide job each rank needs some thousands, or opening its file costs the most."""
    return max(BLOCK_ROWS * min(size, 4), BLOCK_ROWS // 64 * size)


def _make_groups(members: dict[int, Member], chunks: dict[str, int], size: int) -> tuple[list[range], list[int]]:
    """The groups, and the rows of each. They depend on the trace alone, so the workers cannot change a result."""
    firsts, rows, held = [0], [0], 0
    least = max(tile_rows(size) // size, _CELLS_PER_SLOT * most_slots(size))
    for rank, member in sorted(members.items()):
        at_once = min(member.rows, max(least, CHUNKS_PER_TILE * member.rows // max(chunks[member.path], 1)))
        if held and held + at_once > BLOCK_ROWS or rank - firsts[-1] >= _MAX_GROUP_RANKS:
            firsts.append(rank)
            rows.append(0)
            held = 0
        rows[-1] += member.rows
        held += at_once
    return [range(first, end) for first, end in zip(firsts, [*firsts[1:], size], strict=True)], rows
