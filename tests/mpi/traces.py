"""Runs a program traced, and checks what holds for every MPI trace."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gvarp.trace.dump import tables
from gvarp.trace.files import Process, read_process
from gvarp.trace.format import Role

PROGRAMS = Path(__file__).parent / "programs"
POSTS = {
    Role.POST_SEND: Role.SEND,
    Role.POST_RECEIVE: Role.RECEIVE,
    Role.POST_COLLECTIVE: Role.COLLECTIVE,
    Role.POST_OTHER: Role.OTHER,
}
ENDS = (Role.COMPLETE, Role.FREED, Role.CANCELLED)


@dataclass
class Rank:
    process: Process
    calls: pd.DataFrame
    operations: pd.DataFrame

    def __post_init__(self) -> None:
        self.rows = list(self.operations.itertuples())
        self._by_number = {(row.thread, row.number): row for row in self.rows}

    def posted(self, end):
        """The operation that `end` ends."""
        return self._by_number[end.thread + end.request_thread, end.number - end.request_back]

    def transcript(self) -> list[str]:
        """A line per call but failed polls, in the words of programs/expect.h."""
        said, skipped = defaultdict(list), set()
        for row in self.rows:
            if row.role == Role.POLLS:
                skipped.add(row.call)
            else:
                said[row.call].append(self._describe(row))
        names = self.calls["name"].items()
        return [f"{name}: {', '.join(said[i])}".strip() for i, name in names if i not in skipped]

    def _describe(self, row) -> str:
        role = Role(row.role).name.lower()
        if row.role in ENDS:
            posted = self.posted(row)
            if posted.role not in (Role.POST_SEND, Role.POST_RECEIVE):
                return f"{role} {posted.name} {posted.bytes}"
            outcome = f" {row.peer} {row.tag} {row.bytes}" if row.role == Role.COMPLETE else ""
            return f"{role} #{posted.tag}{outcome}"
        has_tag = POSTS.get(row.role, row.role) in (Role.SEND, Role.RECEIVE)
        return f"{role} {row.peer} {row.tag} {row.bytes}" if has_tag else f"{role} {row.peer} {row.bytes}"

    def totals(self) -> dict[str, tuple[int, int]]:
        """For each function, its calls and the bytes of the operations that it began."""
        begun = self.operations[self.operations["role"] <= Role.POST_OTHER].groupby("name")["bytes"].sum()
        return {name: (count, int(begun.get(name, 0))) for name, count in Counter(self.calls["name"]).items()}


def read_ranks(directory: Path) -> list[Rank]:
    processes = sorted((read_process(path) for path in directory.glob("*.gvt")), key=lambda process: process.rank)
    return [Rank(p, t["calls"], t["operations"]) for p in processes for t in [tables(p)]]


def trace(mpi, jsirun: Path, folder: Path, ranks: int, *argv: object, **options) -> tuple[list[Rank], str]:
    """The ranks' traces and the program's output."""
    output = mpi.run(ranks, jsirun, "-o", folder / "trace", "--", *argv, cwd=folder, **options).stdout
    traced = read_ranks(folder / "trace")
    assert [rank.process.rank for rank in traced] == list(range(ranks))
    return traced, output


def assert_ranks_agree(ranks: list[Rank]) -> None:
    """Every request ends once, every send has its receive, and members see the same communicators and collectives."""
    sent, received = Counter(), Counter()
    members, holders, collectives = {}, defaultdict(list), defaultdict(lambda: defaultdict(list))
    for me, rank in enumerate(ranks):
        assert not rank.process.warnings
        for comm in rank.process.comms.values():
            assert members.setdefault(comm.key, comm.ranks()) == comm.ranks()
            holders[comm.key].append(me)
        endings = [(rank.posted(row).Index, row) for row in rank.rows if row.role in ENDS]
        assert sorted(index for index, _ in endings) == [row.Index for row in rank.rows if row.role in POSTS]
        ends = dict(endings)
        for row in rank.rows:
            role, end = POSTS.get(row.role, row.role), ends.get(row.Index, row)
            if role == Role.COLLECTIVE:
                collectives[rank.process.comms[row.comm].key][me].append(row.name)
            elif role == Role.SEND and end.role != Role.CANCELLED and row.peer >= 0:
                sent[rank.process.comms[row.comm].key, me, row.peer, row.tag, row.bytes] += 1
            elif role == Role.RECEIVE and end.role != Role.CANCELLED and end.peer >= 0:
                received[rank.process.comms[row.comm].key, end.peer, me, end.tag, end.bytes] += 1
    assert sent == received
    assert {key: sorted(listed) for key, listed in members.items()} == holders
    for key, by_rank in collectives.items():
        assert all(by_rank[member] == by_rank[members[key][0]] for member in members[key])
