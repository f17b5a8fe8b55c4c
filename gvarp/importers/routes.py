"""With whom each transfer of a profile was: its role, communicator and peer."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from ..trace.columns import Columns, Ints
from ..trace.definitions import stable_hash
from ..trace.format import MAX_RANKS, PEER_NONE, Role
from ..trace.writer import TraceWriter
from .matching import Series, common
from .nccl import COLLECTIVES, Transfer
from .output import member_runs
from .profile import Numbering, Profile
from .rows import map_distinct, select

Channel = tuple[str, int, int]  # a communicator's key; for messages, the sender and the receiver


def _comm_key(transfer: Transfer) -> str:
    """Without a name, all of the job is taken to take part, and only equal operations are sure to keep their order."""
    return f"{transfer.group} {transfer.members}" if transfer.group else f"unnamed {transfer.operation}"


def _channel(transfer: Transfer, rank: int) -> Channel | None:
    if transfer.operation in COLLECTIVES:
        return _comm_key(transfer), -1, -1
    if transfer.group and transfer.peer >= 0 and transfer.operation in ("Send", "Recv"):
        sender, receiver = (rank, transfer.peer) if transfer.operation == "Send" else (transfer.peer, rank)
        return _comm_key(transfer), sender, receiver
    return None


@lru_cache(maxsize=1 << 12)
def _signature(operation: str, size: int) -> int:
    return stable_hash(operation, size)


class Routes:
    """Of one rank. `transfers` has `start_ns`, `end_ns`, `transfer` and an `id` that is unique within the rank."""

    def __init__(self, profile: Profile, writer: TraceWriter, transfers: Columns, lacks: set[str]) -> None:
        self._profile, self._writer, self._lacks = profile, writer, lacks
        self.transfers = [transfer or Transfer() for transfer in profile.transfers]
        self._comm = cache(self._define_comm)
        numbers: Numbering[Channel | None] = Numbering()

        def describe(number: int) -> tuple[int, int]:
            transfer = self.transfers[number]
            # Only these have the same size on all members, and only collectives are numbered alike.
            size = transfer.bytes if transfer.operation in ("AllReduce", "Broadcast") else 0
            signature = _signature(transfer.operation, size) ^ transfer.sequence
            return numbers[_channel(transfer, profile.rank)], signature * (transfer.operation in COLLECTIVES)

        channel, signature = map_distinct(describe, transfers["transfer"]).reshape(-1, 2).T
        rows = transfers | {"signature": signature}
        order = np.lexsort((rows["id"], rows["start_ns"], channel))
        groups = zip(numbers, np.split(order, np.bincount(channel).cumsum()[:-1]), strict=False)
        self.channels = {key: select(rows, own) for key, own in groups if key}
        self.matched = np.empty(0, np.int64)  # the ids that all members recorded

    def of(self, transfers: Ints, ids: Ints) -> Columns:
        routes = map_distinct(self._route, transfers, np.isin(ids, self.matched)).reshape(-1, 4)
        return dict(zip(("role", "comm", "peer", "bytes"), routes.T, strict=True))

    def _route(self, number: int, matched: bool) -> tuple[int, int, int, int]:
        transfer = self.transfers[number]
        if not transfer.bytes and transfer.operation != "Barrier":
            self._lacks.add("bytes")
        if not matched:
            self._lacks.add("partner" if _channel(transfer, self._profile.rank) else "operation")
            return 0, 0, PEER_NONE, transfer.bytes
        if not transfer.group:
            self._lacks.add("communicator")
        role = {"Send": Role.SEND, "Recv": Role.RECEIVE}.get(transfer.operation, Role.COLLECTIVE)
        comm = self._comm(_comm_key(transfer), transfer.group, transfer.members, transfer.size)
        return role, comm, PEER_NONE if role == Role.COLLECTIVE else transfer.peer, transfer.bytes

    def _define_comm(self, key: str, group: str, printed: str, size: int) -> int:
        listed = [] if "..." in printed else [int(rank) for rank in re.findall(r"\d{1,7}", printed)]
        members = (listed or self._profile.groups.get(group, []))[:MAX_RANKS]
        return self._writer.comm(key, size or len(members) or self._profile.size, member_runs(members))


def match(ranks: Sequence[Routes]) -> None:
    members: dict[Channel, list[Routes]] = defaultdict(list)
    for rank in ranks:
        for channel in rank.channels:
            members[channel].append(rank)
    for channel, those in members.items():
        tables = [rank.channels.pop(channel) for rank in those]
        series = [Series(table["start_ns"], table["end_ns"], table["signature"]) for table in tables]
        for rank, table, places in zip(those, tables, common(series), strict=True):
            rank.matched = np.concatenate((rank.matched, table["id"][places]))
