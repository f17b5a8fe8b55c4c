"""Writes the profiles of one job as a native trace."""

import heapq
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..trace.definitions import Device, Properties, stable_hash
from ..trace.format import MAX_RANKS, PEER_NONE, Kind, Role
from .flatten import flatten, transfer_of
from .matching import Series, common
from .nccl import COLLECTIVES, Transfer, unpack
from .output import FLUSH_ROWS, Operation, Output, member_runs
from .profile import Profile, Span

# A transfer's id is its row in `device`, or minus its row in `calls`.
_TRANSFERS = f"""
    SELECT d.start_ns, d.start_ns + d.duration_ns, d.rowid, d.transfer, l.transfer, d.name
    FROM device d LEFT JOIN launches l USING (correlation) WHERE d.kind = {Kind.COMM_KERNEL:d}
    UNION ALL SELECT enter_ns, exit_ns, -rowid, transfer, NULL, 0 FROM calls WHERE transfer IS NOT NULL ORDER BY 1, 3
"""
_CALLS = (
    "SELECT enter_ns, -rowid, exit_ns, thread, node, correlation, bytes, transfer FROM calls ORDER BY enter_ns, rowid"
)
_DEVICE = """
    SELECT d.start_ns, d.rowid, d.duration_ns, d.kind, d.name, d.device, d.stream, d.correlation, l.node, l.enter_ns,
           l.exit_ns, d.bytes, d.transfer, l.transfer, d.grid0, d.grid1, d.grid2, d.block0, d.block1, d.block2
    FROM device d LEFT JOIN launches l USING (correlation) ORDER BY d.start_ns, d.rowid
"""
_MAX_LAUNCH_NS = 1 << 54

Channel = tuple[str, int, int]  # a communicator's key; for messages, the sender and the receiver


def convert(profiles: Sequence[Profile], directory: Path, run: str) -> None:
    ranks = [_Rank(profile, directory, run) for profile in profiles]
    channels: dict[Channel, list[_Rank]] = defaultdict(list)
    for rank in ranks:
        for channel in rank.channels:
            channels[channel].append(rank)
    for channel, members in channels.items():
        tables = [np.frombuffer(rank.channels[channel], np.int64).reshape(-1, 4).T for rank in members]
        for rank, table, places in zip(members, tables, common([Series(*t[:3]) for t in tables]), strict=True):
            rank.matched.append(table[3][places])
    for rank in ranks:
        rank.write()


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


class _Rank:
    def __init__(self, profile: Profile, directory: Path, run: str) -> None:
        self._profile, self._names = profile, list(profile.names)
        properties = Properties(
            host=profile.host or "unknown",
            pid=profile.pid,
            command=profile.command,
            start_ns=profile.first_ns + profile.unix_offset_ns,
            clock=profile.host or f"rank {profile.rank}",
            run=run,
            rank=profile.rank,
            size=profile.size,
            rank_source="import",
        )
        # The offset is added to every time: profiles of one host may count from different bases.
        self._offset_ns = profile.unix_offset_ns
        self._output = Output(directory, properties, profile.interpreted)
        self.channels: dict[Channel, array[int]] = defaultdict(lambda: array("q"))
        self.matched = [np.empty(0, np.int64)]
        self._comm, self._device = cache(self._define_comm), cache(self._define_device)
        self._lacks: set[str] = set()
        with profile.opened() as db:
            flatten(profile, self._output)
            for start_ns, end_ns, row, own, around, name in db.execute(_TRANSFERS):
                transfer = transfer_of(own, around, self._names[name])
                if channel := _channel(transfer, profile.rank):
                    # Only these have the same size on all members, and only collectives are numbered alike.
                    size = transfer.bytes if transfer.operation in ("AllReduce", "Broadcast") else 0
                    signature = _signature(transfer.operation, size) ^ transfer.sequence if channel[1] < 0 else 0
                    self.channels[channel].extend(
                        (start_ns + self._offset_ns, end_ns + self._offset_ns, signature, row)
                    )
        self._output.writer.suspend()  # there may be more ranks than file descriptors

    def write(self) -> None:
        profile, output = self._profile, self._output
        self._matched = set(np.concatenate(self.matched).tolist())
        output.writer.resume()
        with profile.opened() as db:
            rows: Iterator[Any] = heapq.merge(db.execute(_CALLS), db.execute(_DEVICE), key=lambda row: row[0])
            for row in rows:
                (self._add_call if row[1] < 0 else self._add_device)(*row)
                if output.rows >= FLUSH_ROWS:
                    output.flush()
        for text in profile.warnings + self._gaps():
            output.writer.warn(text)
        output.close()
        profile.discard()
        self._matched = set()

    def _add_call(
        self, enter_ns: int, row: int, exit_ns: int, thread: int, node: int, launch: int, size: int, text: str | None
    ) -> None:
        operations = [Operation(Role.OTHER, tag=launch, bytes=size)] if launch else []
        if text:
            role, comm, peer = self._route(transfer := unpack(text), row)
            operations = [Operation(role or Role.OTHER, comm, peer, bytes=transfer.bytes)]
        self._output.call(thread, enter_ns + self._offset_ns, exit_ns + self._offset_ns, node, operations)

    def _add_device(self, start_ns: int, row: int, duration_ns: int, kind: int, name: int, *rest: Any) -> None:
        device, stream, correlation, launch_node, enter_ns, exit_ns, size, own, around, *shape = rest
        text, detail, route = self._names[name], "", (0, 0, 0)
        if kind == Kind.COMM_KERNEL:
            transfer = transfer_of(own, around, text)
            size, route = transfer.bytes, self._route(transfer, row)
            text, detail = (f"nccl{transfer.operation}", text) if transfer.operation else (text, "")
        elif kind == Kind.KERNEL and not shape[0]:
            self._lacks.add("grid")
        elif kind == Kind.COPY and not size:
            self._lacks.add("copy size")
        # In a thinned profile, a GPU that is busy with missing kernels would seem to delay the others.
        if launch_node and not self._profile.thinned and abs(start_ns - enter_ns) < _MAX_LAUNCH_NS:
            launch = launch_node, start_ns - enter_ns, start_ns - exit_ns
        else:
            launch = 0, 0, 0
            self._lacks.add("launch")
        node = self._output.node(Kind(kind), text, detail)
        place = self._device(device), stream, correlation
        self._output.device(
            (start_ns + self._offset_ns, duration_ns, node, *place, *launch, size, *shape, 0, *route, 0)
        )

    def _route(self, transfer: Transfer, row: int) -> tuple[int, int, int]:
        """Role, communicator and peer."""
        if not transfer.bytes and transfer.operation != "Barrier":
            self._lacks.add("bytes")
        if row not in self._matched:
            self._lacks.add("partner" if _channel(transfer, self._profile.rank) else "operation")
            return 0, 0, PEER_NONE
        if not transfer.group:
            self._lacks.add("communicator")
        role = {"Send": Role.SEND, "Recv": Role.RECEIVE}.get(transfer.operation, Role.COLLECTIVE)
        comm = self._comm(_comm_key(transfer), transfer.group, transfer.members, transfer.size)
        return role, comm, PEER_NONE if role == Role.COLLECTIVE else transfer.peer

    def _define_comm(self, key: str, group: str, printed: str, size: int) -> int:
        listed = [] if "..." in printed else [int(rank) for rank in re.findall(r"\d{1,7}", printed)]
        members = (listed or self._profile.groups.get(group, []))[:MAX_RANKS]
        return self._output.writer.comm(key, size or len(members) or self._profile.size, member_runs(members))

    def _define_device(self, number: int) -> int:
        devices = self._profile.devices
        known = devices.get(number, Device("", "", ""))
        # PyTorch knows a GPU only by its number within the process, which says nothing of who else uses it.
        return self._output.writer.device(
            known if known.pci else known._replace(name=f"{known.name} #{number}".strip())
        )

    def _gaps(self) -> list[str]:
        """The same words on every rank, so that the analysis says each once."""
        profile, lacks = self._profile, set(self._lacks)
        if profile.thinned:
            lacks = lacks - {"launch"} | {"thinned"}
        if not profile.counts[Span.CALL] and "launch" in lacks:
            lacks ^= {"launch", "host"}
        if not any(isinstance(kind, Kind) for kind in profile.counts):
            lacks.add("device")
        if profile.malformed:
            lacks.add("times")
        return [text for what, text in _GAPS.items() if what in lacks]


_GAPS = {
    "host": "the profile has no host calls or launch times, so a slow host and delays before kernels do not show. "
    "Record with ProfilerActivity.CPU, or with rocprofv3's --hip-runtime-trace.",
    "thinned": "most events have been removed from the profile, so delays before GPU operations cannot be told, and "
    "host segments hold work that is not known.",
    "device": "the profile has no GPU work, so only the host is analysed.",
    "launch": "the profile lacks the launches of some GPU operations, so delays before those do not show.",
    "grid": "the profile lacks the grids of some kernels, so those are told apart by name alone.",
    "copy size": "the profile lacks the sizes of some copies, so those are told apart by direction alone.",
    "bytes": "the profile lacks the sizes of some communication. PyTorch records them with record_shapes=True.",
    "communicator": "the profile names no communicator for some collectives, so those are matched across all ranks by "
    "operation, order and time.",
    "operation": "the profile does not say with whom some communication was, so it is not scored.",
    "partner": "some communication is missing from the other ranks' profiles, so it is not scored.",
    "times": "some events of the profile are incomplete or have impossible times, and are left out.",
}
