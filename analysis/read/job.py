"""The run under analysis: its ranks, hosts and nodes, and how its work is shared among the workers."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import cast

import numpy as np

from ...errors import GvarpError
from ...text import natural_order
from ...trace.columns import Ints
from ...trace.comm_kernels import classified
from ...trace.definitions import Comm, Frame, Location, Node
from ...trace.descriptors import Descriptors
from ...trace.files import Process, read_on
from ...trace.format import MAX_RANKS, Kind
from ...trace.runs import Member, Run, choose_run, find_runs, list_files, member_of, read_members
from ..base.bins import most_slots
from ..base.team import Team
from .members import PackedMembers

# Calls and device operations in a block. Their columns take about 100 MB, and fewer would not hide Python.
BLOCK_ROWS = 1 << 18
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
        self._masks: dict[tuple[Kind, ...], np.ndarray] = {}
        polled = {node.name for node in self.all if node.kind == Kind.POLL}
        self.may_poll = np.array([node.name in polled for node in self.all])  # also where it found what it asked for
        of_mpi = np.array([node.name.startswith("MPI_") for node in self.all])
        self.calls_device = self.are(Kind.WAIT, Kind.LAUNCH) & ~of_mpi

    def __len__(self) -> int:
        return len(self.all)

    def are(self, *kinds: Kind) -> np.ndarray:
        """By node, whether it is of one of these kinds."""
        if kinds not in self._masks:
            self._masks[kinds] = np.isin(self.kind, kinds)
        return self._masks[kinds]

    def index_of(self, node: Node) -> int:
        return self._index[node.key]

    def of(self, process: Process) -> Ints:
        """Maps the process's ids to the job's."""
        return np.array([NO_NODE, *(self._index[process.nodes[i + 1].key] for i in range(process.usable_nodes))])


@dataclass
class Layout:
    """What worker 0 finds out from all files' first words, and tells the others."""

    run: Run
    size: int
    hosts: list[str]  # by rank; empty for a rank without a file
    host_index: Ints
    groups: list[range]  # runs of ranks that are analysed together: several small ranks, or one large one
    owners: list[int]  # the worker of each group
    notes: list[str]
    counters: list[str]  # of any rank
    asked_for_counters: bool
    imported: bool
    clock_of: Ints  # by rank, numbered from the lowest rank's on; 0 for a rank without a file
    unix_offset_ns: Ints  # by rank, that of the first rank on its clock
    first_on_clock: Ints  # by clock, that rank


@dataclass
class Job(Layout):
    own_groups: list[int]
    processes: dict[int, Process]  # this worker's, by rank
    nodes: Nodes
    members: dict[int, Ints]  # of the communicators that state places, by key: each place's rank, or -1
    directory: Path = Path()
    files: dict[str, Member] = field(default_factory=dict)  # on worker 0, all readable ones there, by path
    on_one_gpu: bool = False  # every rank began its work on the same one
    fully_matched: bool = True  # every rank's events are there, on one time axis
    known_until_ns: Ints | None = None  # by rank, where some traces end before their process did

    def __post_init__(self) -> None:
        self.group_of = np.repeat(np.arange(len(self.groups)), [len(ranks) for ranks in self.groups])
        self.descriptors = Descriptors()
        self._spans: dict[Comm, bool] = {}

    @property
    def own_ranks(self) -> range:
        own = [self.groups[group] for group in self.own_groups]
        return range(own[0].start, own[-1].stop) if own else range(0)

    def mark_as_restarted(self) -> None:
        """A later attempt has begun, so these processes are gone, however fresh their files look."""
        for process in self.processes.values():
            process.replaced = True

    def spans_hosts(self, comm: Comm) -> bool:
        if comm not in self._spans:
            runs = [first + stride * np.arange(count) for first, count, stride in comm.members if count]
            ranks = self.members[comm.key] if comm.place >= 0 else np.concatenate(runs or [np.arange(self.size)])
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
    """Each file is read by one worker. Only worker 0 lists the directory, and sees all that the files say."""
    # Names begin with the host, so in this order a stretch of them is mostly the ranks that one worker gets.
    paths = [] if team.index else sorted(list_files(directory), key=natural_order)
    stretches = [
        paths[len(paths) * worker // team.size : len(paths) * (worker + 1) // team.size] for worker in range(team.size)
    ]
    read: dict[str, Process] = {}
    members, problems = read_members(team.exchange(stretches)[0], read)
    shares = team.collect((members, problems, {path: process.extent.chunks for path, process in read.items()}))
    files = {member.path: member for members, _, _ in shares for member in members}
    orders: list[tuple[Layout, dict[str, int]] | None] = [None] * team.size
    if not team.index:
        problems = sorted(problem for _, problems, _ in shares for problem in problems)
        chunks = {path: count for _, _, counts in shares for path, count in counts.items()}
        orders[:] = _orders(_lay_out(directory, run_id, files, problems, chunks, team.size), [s[2] for s in shares])
    order = team.exchange(orders)[0]
    assert order
    layout, rank_of = order

    processes = _hand_over({rank: read[path] for path, rank in rank_of.items()}, layout, team)
    own_nodes = {node.key: node for process in processes.values() for node in process.nodes.values()}
    nodes = Nodes({key: node for share in team.share(own_nodes) for key, node in share.items()})
    nodes.sites = _sites(processes, team)
    own = [group for group, owner in enumerate(layout.owners) if owner == team.index]
    places = _members(processes, team)
    job = Job(
        **vars(layout),
        own_groups=own,
        processes=processes,
        nodes=nodes,
        members=places,
        directory=directory,
        files=files,
    )
    gpus = {(job.hosts[rank], process.devices.get(1)) for rank, process in processes.items()}
    gpus = set().union(*team.share(set(islice(gpus, 2))))
    job.on_one_gpu = len(gpus) == 1 and len(job.run.members) == job.size
    return job


def _lay_out(
    directory: Path,
    run_id: str | None,
    files: dict[str, Member],
    problems: list[str],
    chunks: dict[str, int],
    workers: int,
) -> Layout:
    if not files:
        problem = problems[0] if problems else "its files have just been removed"
        raise GvarpError(f"No file of the trace can be read: {problem}. Copy it again, or trace the run again.")
    run, notes = choose_run(find_runs(files.values()), run_id)
    notes += [f"{problem}; it is left out." for problem in problems[:5]]
    notes += [f"{len(problems) - 5} more files cannot be read."] if len(problems) > 5 else []
    size = max(run.size, max(run.members) + 1)
    if size - len(run.members) > MAX_MISSING_RANKS:
        raise GvarpError(
            f"Run {run.id} has files for only {len(run.members):,} of its {size:,} ranks, and at most "
            f"{MAX_MISSING_RANKS:,} may be missing. Gather every host's files in {directory}, or take another --run."
        )
    groups, rows = _make_groups(run.members, chunks, size)
    middles = np.cumsum(rows) - np.array(rows) / 2
    said = [member.properties for member in run.members.values()]
    hosts, (clock_of, unix_offset_ns) = [""] * size, np.zeros((2, size), np.int64)
    clocks: dict[str, tuple[int, int, int]] = {}
    for rank, member in sorted(run.members.items()):
        own = member.properties
        hosts[rank] = sys.intern(own.host)
        clock_of[rank], unix_offset_ns[rank], _ = clocks.setdefault(
            own.clock or own.host, (len(clocks), own.unix_offset_ns, rank)
        )
    return Layout(
        run=run,
        size=size,
        hosts=hosts,
        host_index=np.unique(hosts, return_inverse=True)[1],
        groups=groups,
        owners=(middles * workers // (sum(rows) + 1)).astype(int).tolist(),
        notes=notes,
        counters=list(dict.fromkeys(name for own in said for name in own.counters)),
        asked_for_counters=any(own.options.get("pmu") for own in said),
        imported=any(own.rank_source == "import" for own in said),
        clock_of=clock_of,
        unix_offset_ns=unix_offset_ns,
        first_on_clock=np.array([rank for _, _, rank in clocks.values()]),
    )


def _orders(layout: Layout, read: Sequence[Iterable[str]]) -> list[tuple[Layout, dict[str, int]]]:
    """For each worker, the layout, and the ranks of the files that it has read."""
    run, packed = layout.run, layout
    if len(read) > 1:
        members = cast(dict[int, Member], PackedMembers(run.members))  # only a worker that is alone changes them
        packed = replace(layout, run=replace(run, members=members, others=[]))
    rank_of = {member.path: rank for rank, member in run.members.items()}
    return [
        (packed if worker else layout, {path: rank_of[path] for path in paths if path in rank_of})
        for worker, paths in enumerate(read)
    ]


def _hand_over(processes: dict[int, Process], layout: Layout, team: Team) -> dict[int, Process]:
    """Gives each process to the worker that owns its rank. Returns this one's, in their order."""
    owner_of = np.repeat(layout.owners, [len(ranks) for ranks in layout.groups])
    parcels: list[dict[int, Process]] = [{} for _ in range(team.size)]
    for rank, process in processes.items():
        parcels[owner_of[rank]][rank] = process
    own = {rank: process for parcel in team.exchange(parcels) for rank, process in parcel.items()}
    return {rank: own[rank] for rank in sorted(own)}


def _sites(processes: dict[int, Process], team: Team) -> dict[Frame, Location]:
    own: dict[Frame, Location] = {}
    for process in processes.values():
        own |= process.sites
    return {frame: location for share in team.share(own) for frame, location in share.items()}


def _members(processes: dict[int, Process], team: Team) -> dict[int, Ints]:
    own = [
        (c.key, c.size, c.place, r) for r, process in processes.items() for c in process.comms.values() if c.place >= 0
    ]
    rows = np.concatenate(team.share(np.array(own, np.int64).reshape(-1, 4)))
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    members: dict[int, Ints] = {}
    for stated in np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1) if len(rows) else ():
        (key, size), (places, ranks) = stated[0, :2].tolist(), stated[:, 2:].T
        members[key] = np.full(min(max(size, 0), MAX_RANKS), -1, np.int32)
        members[key][places[places < size]] = ranks[places < size]
    return members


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
