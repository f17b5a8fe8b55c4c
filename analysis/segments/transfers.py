"""Joins each request to its completion, and gives each message and collective a key that its peers derive too."""

import copy

import numpy as np

from ...native import call, ffi, lib
from ...trace.columns import Columns, Ints
from ...trace.definitions import MAX_TIME_NS
from ...trace.format import Role
from ..base.keyed import Keyed
from ..base.tables import Array, combine, length, lookup, take
from ..read.blocks import Block

# Programs that never complete their requests must not make the analysis grow with the run.
_MAX_OPEN_REQUESTS = 1 << 18
UNMATCHED = 0
UNCOUNTED: int = lib.GV_UNCOUNTED


def channel_of(transfers: Columns) -> Ints:
    """The key of each one's channel, which for the two ends of a message differs in bit 0."""
    return transfers["key"] - 4 * transfers["ordinal"]


def end_of(channels: Ints, ranks: Array) -> Ints:
    return channels + ranks.astype(np.int64) * lib.GV_END_STEP


class Linker:
    """Takes the blocks of one group in time order, and carries open requests and message counts between them.

    A transfer has: rank, role (send, receive, collective or other), comm, comm_shape, peer, tag, bytes, id, node and
    post_ns of the call that began it, `call` (the block's row of the call that ended it), `completed` (whether that
    call waited for it), `key` and `ordinal` (its place among those of its channel).
    """

    def __init__(self, ranks: int, counts: Keyed | None = None, recounted_ns: int = MAX_TIME_NS) -> None:
        """In the middle of a run, `counts` were found from the transfers up to `recounted_ns`."""
        self._ranks, self._recounted_ns = ranks, recounted_ns
        self.open: Columns = {}
        self.orphans = np.empty(0, np.int64)  # the last block's calls that completed a request whose post is unknown
        self._counts = counts or Keyed(1)  # of the transfers at each end of each channel

    def copy(self) -> "Linker":
        """One that goes on from here, and leaves this one as it is."""
        other = copy.copy(self)
        other._counts = self._counts.copy()
        return other

    def open_requests(self) -> Columns:
        """With `later`: how many transfers of its channel were posted after each."""
        if not length(self.open):
            return {}
        counts = np.append(self._counts.values, 0)[
            lookup(self._counts.keys, end_of(channel_of(self.open), self.open["rank"]))
        ]
        return self.open | {"later": counts - 1 - self.open["ordinal"]}

    def link(self, block: Block) -> Columns:
        """The transfers that end in this block. They take the place of its `begun`."""
        operations, carried = block.operations, length(self.open)
        spare = length(block.room) - length(block.begun)
        begun = take(block.room, slice(spare - carried, None)) if carried <= spare else _joined(self.open, block.begun)
        for name, column in self.open.items():
            begun[name][:carried] = column
        self.orphans = self.orphans[:0]
        if len(ends := np.flatnonzero(operations["role"] <= Role.CANCELLED.value)):
            self.orphans = orphans = operations["call"][_end_elsewhere(begun, block, ends)]
            # Such a request was open all through the recount, which so could not see that its channel is one behind.
            for row in orphans[block.calls["exit_ns"][orphans] > self._recounted_ns]:
                block.trusted_until_ns.setdefault(int(block.calls["rank"][row]), int(block.calls["exit_ns"][row]))
        if (operations["role"] >= Role.LOST.value).any():
            self._count_lost(begun, block)
        self._give_keys(begun, block)

        rows = np.flatnonzero(begun["call"] < 0)
        self.open = take(begun, rows[-_MAX_OPEN_REQUESTS:])
        dropped = ffi.from_buffer("int64_t *", rows), len(rows)
        for column in begun.values() if len(rows) else ():
            lib.gv_drop_rows(ffi.from_buffer(column), column.itemsize, len(column), *dropped)
        return take(begun, slice(length(begun) - len(rows)))

    def _count_lost(self, begun: Columns, block: Block) -> None:
        """Numbers the transfers up to each row of lost calls, and then passes over the numbers of theirs."""
        calls, operations = block.calls, block.operations
        lost = operations["call"][operations["role"] == Role.LOST.value]
        begun["completed"] &= ~np.isin(begun["call"], lost)  # nobody knows which of those calls waited for them
        for row in lost[np.argsort(calls["enter_ns"][lost], kind="stable")].tolist():
            rank = int(calls["rank"][row])
            earlier = (begun["rank"] == rank) & (begun["post_ns"] <= calls["enter_ns"][row])
            self._give_keys(begun, block, np.flatnonzero(earlier))
            skipped = take(operations, (operations["call"] == row) & (operations["role"] >= Role.SKIPPED_SEND.value))
            self._counts.fill(lib.gv_skip_keys, skipped, rank, self._ranks)

    def _give_keys(self, begun: Columns, block: Block, rows: Ints | None = None) -> None:
        """To these rows, or to all."""
        if block.is_threaded:
            rows = np.arange(length(begun)) if rows is None else rows
            rows = rows[np.argsort(begun["post_ns"][rows], kind="stable")]
        for rank in block.trusted_until_ns.keys() & block.ranks:
            rows = np.arange(length(begun)) if rows is None else rows
            rows = rows[(begun["rank"][rows] != rank) | (begun["post_ns"][rows] < block.trusted_until_ns[rank])]
        self._counts.fill(lib.gv_give_keys, begun, rows, length(begun) if rows is None else len(rows), self._ranks)


def _joined(first: Columns, second: Columns) -> Columns:
    """Always a copy."""
    return {name: np.concatenate([column, second[name]]) for name, column in first.items()}


def _end_elsewhere(begun: Columns, block: Block, ends: Ints) -> Ints:
    """Ends the requests that another thread posted, or an earlier chunk. Returns the ends whose posts are unknown."""
    operations, rows = block.operations, np.flatnonzero(begun["call"] < 0)
    wanted = combine(operations["request"][ends], block.calls["rank"][operations["call"][ends]])
    found = lookup(combine(begun["id"][rows], begun["rank"][rows]), wanted)
    posts = rows[found[found >= 0]]
    call(lib.gv_end_transfers, begun, operations, posts, ends[found >= 0], len(posts))
    ends = ends[found < 0]
    return ends[operations["role"][ends] == Role.COMPLETE.value]
