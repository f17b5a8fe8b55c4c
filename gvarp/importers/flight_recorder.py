"""Turns a job's Flight Recorder dumps into a trace that holds, for each rank, what it had issued and not finished."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import GvarpError
from ..trace.definitions import Properties
from ..trace.files import Unfinished
from ..trace.format import MAX_RANKS, PEER_NONE, Kind, Role
from .flight_dump import BadDump, Dump, Record, read_dump
from .output import Output, member_runs

_MESSAGE = re.compile(r"(.*(?:send|recv)) [0-9]+(->|<-)([0-9]{1,9})")
_WORLD = "default_pg"


class _Rank(NamedTuple):
    """What is kept of a dump."""

    path: Path
    dump: Dump  # without its records
    last: Record | None
    unfinished: list[Record]
    last_collectives: dict[str, Record]  # by group
    issued: dict[str, int]  # by group, where records tell
    with_messages: set[str]


def import_flight_recorder(paths: Sequence[Path], directory: Path, run: str, notes: list[str]) -> None:
    ranks, size = _read(paths, notes)
    latest = [rank.last.created_ns for rank in ranks.values() if rank.last]
    if not latest:
        raise GvarpError(
            f"{paths[0]} and the other dumps hold no operation. Set TORCH_FR_BUFFER_SIZE (before PyTorch 2.8, "
            "TORCH_NCCL_TRACE_BUFFER_SIZE) to 2000 or so, and run the job again."
        )
    members = _members(ranks, size)
    with_messages = {group for rank in ranks.values() for group in rank.with_messages}
    issued = {number: _issued(rank, members, with_messages) for number, rank in ranks.items()}
    fewest = {
        group: min((issued[n][group] for n in listed if group in issued.get(n, ())), default=0)
        for group, listed in members.items()
    }
    titles = {group: title for rank in ranks.values() for group, title in rank.dump.titles.items()}
    for number, rank in ranks.items():
        # Gloo retires a collective that timed out like one that succeeded. One that a member never issued did not.
        failed = [
            record
            for group, record in rank.last_collectives.items()
            if not record.completed and record.collectives > fewest[group] and record not in rank.unfinished
        ]
        unfinished = sorted(failed + rank.unfinished, key=lambda record: record.created_ns)
        start_ns = min((record.created_ns for record in (*unfinished, rank.last) if record), default=min(latest))
        identity = Properties(pid=number, start_ns=start_ns, clock=run, run=run, rank=number, size=size)
        identity.rank_source = "import"
        own = {group: listed for group, listed in members.items() if number in listed or group in rank.issued}
        _write(Output(directory, identity), rank.last, unfinished, issued[number], own, titles, max(latest))


def _read(paths: Sequence[Path], notes: list[str]) -> tuple[dict[int, _Rank], int]:
    ranks: dict[int, _Rank] = {}
    problems, size = [], 0
    for path in paths:
        number = _rank_of(path)
        size = max(size, number + 1)
        try:
            rank = _summarize(path, read_dump(path))
        except BadDump as error:
            problems.append(str(error))
            continue
        if (other := ranks.setdefault(number, rank)) is not rank:
            raise GvarpError(f"{other.path} and {path} are both of rank {number}. Give one dump per rank, of one job.")
        size = max(size, rank.dump.largest_rank + 1)
    if not ranks:
        raise GvarpError(f"{problems[0]}. Copy the dumps again, as PyTorch wrote them.")
    notes += [f"{problem}; it is left out." for problem in problems]
    return ranks, size


def _rank_of(path: Path) -> int:
    """A dump does not say whose it is. PyTorch ends its name with the rank."""
    found = (
        re.findall(r"rank[-_ ]?([0-9]+)", path.name, re.I)
        or re.findall(r"[0-9]+", re.sub(r" \([0-9]+\)", "", path.name))
        or re.findall(r"rank[-_ ]?([0-9]+)", path.parent.name, re.I)
    )
    if not found or int(found[-1]) >= MAX_RANKS:
        raise GvarpError(f"The name of {path} does not tell its rank. End it with the rank, as in nccl_trace_rank_3.")
    return int(found[-1])


def _summarize(path: Path, dump: Dump) -> _Rank:
    records, dump.records = dump.records, []
    open_records: dict[str, list[Record]] = defaultdict(list)
    batches: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        own, batch = open_records[record.group], batches[record.group]
        finished = record.completed or (record.retired and record.name.startswith("gloo:"))
        if record.name.endswith(":coalesced") and batch:
            # The messages of a batch have no state of their own, and they all run at once.
            del own[-len(batch) :]
            own += [] if finished else [part._replace(created_ns=batch[0].created_ns) for part in batch]
            batch.clear()
        elif finished:
            batch.clear()
        else:
            own.append(record)
            batch[:] = [*batch, record] if record.is_message else []
    idle = {group for group, counters in dump.counters.items() if counters.issued == counters.completed}
    unfinished = [record for group, own in open_records.items() if group not in idle for record in own]
    return _Rank(
        path,
        dump,
        records[-1] if records else None,
        unfinished,
        {record.group: record for record in records if not record.is_message and not _is_batch(record)},
        {record.group: record.collectives for record in records},
        {record.group for record in records if record.is_message},
    )


def _is_batch(record: Record) -> bool:
    return record.name.endswith(":coalesced")


def _members(ranks: dict[int, _Rank], size: int) -> dict[str, list[int]]:
    """Of each group that has records, in the group's order. Where no dump lists them, they are those that used it."""
    listed = {group: members for rank in ranks.values() for group, members in rank.dump.members.items() if members}
    users: dict[str, list[int]] = defaultdict(list)
    for number, rank in sorted(ranks.items()):
        for group in rank.issued:
            users[group].append(number)
            if rank.dump.titles[group] == _WORLD and group not in listed:
                listed[group] = list(range(size))
    return {group: listed.get(group, numbers) for group, numbers in users.items()}


def _issued(rank: _Rank, members: dict[str, list[int]], with_messages: set[str]) -> dict[str, int]:
    """How many collectives a rank issued in each group. Groups for which its dump cannot tell are left out."""
    counted = {group: max(c.issued, 0) for group, c in rank.dump.counters.items() if group not in with_messages}
    return (dict.fromkeys(members, 0) if rank.dump.whole else counted) | rank.issued


def _write(
    output: Output,
    last: Record | None,
    unfinished: list[Record],
    issued: dict[str, int],
    members: dict[str, list[int]],
    titles: dict[str, str],
    end_ns: int,
) -> None:
    writer, comms = output.writer, {}
    for group, listed in members.items():
        title = group if titles[group] in ("", "undefined") else titles[group]
        comms[group] = writer.comm(group, len(listed), member_runs(listed), name=title)

    def node(record: Record) -> int:
        message = _MESSAGE.fullmatch(record.name)
        return writer.node(Kind.LAUNCH, message[1] if message else record.name, python_stack=record.stack)

    rows = []
    for record in unfinished:
        sequence, role, peer = record.collectives - 1, Role.COLLECTIVE, PEER_NONE
        if message := _MESSAGE.fullmatch(record.name):
            place, listed = int(message[3]), members[record.group]
            sequence, role = -1, Role.SEND if message[2] == "->" else Role.RECEIVE
            peer = listed[place] if place < len(listed) else PEER_NONE
        elif record.is_message:
            sequence, role = -1, Role.OTHER
        rows.append(Unfinished(node(record), comms[record.group], sequence, role, peer, record.created_ns)._asdict())
    if last:
        output.call(0, last.created_ns, last.created_ns, node(last))
        output.flush()
    counts = [(comm, issued[group]) for group, comm in comms.items() if group in issued]
    writer.close("dumped", time_ns=end_ns, unfinished=rows, issued=counts)
