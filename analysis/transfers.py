"""Joins each request to its completion, and gives each message and collective a key that its peers derive too."""

import numpy as np

from ..trace.columns import Columns, Ints
from ..trace.format import TAG_ANY, Role
from .blocks import Block
from .tables import changes, combine, concat, group, length, lookup, order_by, places_within, take

_POSTED = Role.POST_SEND - Role.SEND
# Programs that never complete their requests must not make the analysis grow with the run.
_MAX_OPEN_REQUESTS = 1 << 18
# Tags that count the steps would make a channel of every message. Messages this far apart do not overtake each other.
_TAG_MASK = 0xFFF
UNMATCHED = 0


class Linker:
    """Takes the blocks of one group in time order, and carries open requests and message counts between them.

    A transfer has: rank, role (send, receive, collective or other), comm, comm_shape, peer, bytes, node and post_ns
    of the call that began it, `call` (the block's row of the call that ended it), `completed` (whether that call
    waited for it), `key` and `ordinal` (its place among those of its channel).
    """

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        self.open: Columns = {}
        self._channels: Ints = np.empty(0, np.int64)
        self._counts: Ints = np.empty(0, np.int64)

    def link(self, block: Block) -> Columns:
        """The transfers that end in this block."""
        operations, role = block.operations, block.operations["role"]
        begins = np.flatnonzero(role <= Role.POST_OTHER)
        begun = self._begun(block, begins)
        carried = length(self.open)
        begun = concat([self.open, begun]) if carried else begun

        ends = np.flatnonzero((role >= Role.COMPLETE) & (role <= Role.CANCELLED))
        posts = _find_posts(block, begun, begins, ends, carried)
        ends, posts = ends[posts >= 0], posts[posts >= 0]
        begun["call"][posts] = operations["call"][ends]
        begun["completed"][posts] = role[ends] == Role.COMPLETE
        received = (role[ends] == Role.COMPLETE) & (begun["role"][posts] == Role.RECEIVE)
        for name in ("peer", "tag", "bytes"):
            begun[name][posts[received]] = operations[name][ends[received]]
        cancelled = posts[role[ends] == Role.CANCELLED]
        begun["role"][cancelled], begun["bytes"][cancelled] = Role.OTHER, 0

        self._give_keys(begun, block)
        is_open = begun["call"] < 0
        self.open = take(begun, np.flatnonzero(is_open)[-_MAX_OPEN_REQUESTS:])
        return take(begun, ~is_open) if length(self.open) else begun

    def _begun(self, block: Block, rows: Ints) -> Columns:
        begun = take(block.operations, rows, ("call", "role", "comm", "comm_shape", "peer", "tag", "bytes", "id"))
        call, posted = begun["call"], begun["role"] >= Role.POST_SEND
        return begun | {
            "rank": block.calls["rank"][call],
            "node": block.calls["node"][call],
            "post_ns": block.calls["enter_ns"][call],
            "role": begun["role"] - posted * np.int8(_POSTED),
            "call": np.where(posted, -1, call),
            "completed": ~posted,
            "key": np.full(len(rows), UNMATCHED),
            "ordinal": np.zeros(len(rows), np.int64),
        }

    def _give_keys(self, begun: Columns, block: Block) -> None:
        """MPI keeps the order within a channel, so the n-th send meets the n-th receive."""
        role, peer = begun["role"], begun["peer"]
        is_message = (role <= Role.RECEIVE) & (peer >= 0) & (peer < self._ranks) & (begun["tag"] != TAG_ANY)
        ready = (is_message | (role == Role.COLLECTIVE)) & (begun["key"] == UNMATCHED)
        for rank in block.trusted_until_ns.keys() & block.ranks:
            ready &= (begun["rank"] != rank) | (begun["post_ns"] < block.trusted_until_ns[rank])
        rows = np.flatnonzero(ready)
        if np.count_nonzero(changes(block.calls["thread"])) > 1:
            rows = rows[np.argsort(begun["post_ns"][rows], kind="stable")]
        role, peer, rank_of, comm = role[rows], peer[rows], begun["rank"][rows], begun["comm"][rows]
        is_message = is_message[rows]
        source = np.where(role == Role.SEND, rank_of, peer)
        route = ((source << 21) + (rank_of + peer - source) + 1 << 12) + (begun["tag"][rows] & _TAG_MASK)
        channel = combine(comm, route * is_message)
        codes, channels = group(channel + (rank_of * 4 + role))

        counts = np.bincount(codes, minlength=len(channels))
        known = lookup(self._channels, channels)
        before = np.append(self._counts, 0)[known]
        ordinal = np.empty(len(rows), np.int64)
        ordinal[order_by(codes, len(channels))] = places_within(counts) + np.repeat(before, counts)
        self._counts[known[known >= 0]] += counts[known >= 0]
        self._channels = np.append(self._channels, channels[known < 0])
        self._counts = np.append(self._counts, counts[known < 0])
        # The two ends of a message differ in bit 0; bit 1 keeps a key from being UNMATCHED.
        begun["key"][rows] = (channel + combine(0, 0, ordinal)) << 2 | 2 | (role == Role.RECEIVE)
        begun["ordinal"][rows] = ordinal


def _find_posts(block: Block, begun: Columns, begins: Ints, ends: Ints, carried: int) -> Ints:
    """For each end of a request, the row of `begun` that posted it, or -1."""
    operations = block.operations
    if not len(ends) or not length(begun):
        return np.full(len(ends), -1)
    wanted, rank = operations["request"][ends], block.calls["rank"][operations["call"][ends]]
    row_in_begun = np.zeros(length(operations), np.int64)
    row_in_begun[begins] = np.arange(carried, carried + len(begins))
    # Nearly always the same thread posted it in this block, so many operations earlier.
    posts = row_in_begun.take(ends - (operations["id"][ends] - wanted), mode="clip")
    missed = np.flatnonzero((begun["id"][posts] != wanted) | (begun["rank"][posts] != rank))
    if len(missed):
        unclaimed = begun["call"] < 0
        unclaimed[np.delete(posts, missed)] = False
        rows = np.flatnonzero(unclaimed)
        found = lookup(combine(begun["id"][rows], begun["rank"][rows]), combine(wanted[missed], rank[missed]))
        posts[missed] = np.append(rows, -1)[found]
    return posts
