"""When each transfer's peers arrived. Workers trade these compact records, and nothing else of their events."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...native import call, fields_of, lib, new_structs, new_table
from ...trace.columns import Columns, Ints
from ..base.scratch import Scratch, Stored
from ..base.tables import Array, hash_slots, length
from ..base.team import Team
from ..read.blocks import Block
from ..read.clocks import Corrections
from ..read.job import Job

_ROUND_ROWS = 1 << 20  # what a worker sends at once
# Records that wait for a later tile. Older ones are dropped, and their ranks are taken to have arrived long ago.
_KEPT_MESSAGES, _KEPT_COLLECTIVES = 1 << 14, 1 << 16
_TIME_SLICE_NS = 500_000  # shorter preemptions may lie anywhere between two samples
_LONG_AGO = np.iinfo(np.int64).min // 2
_NOT_YET = np.iinfo(np.int64).max // 2


class Arrivals:
    """In each tile: `post` every block, then `deliver`, then `find` each block's peers, then `finish_tile`."""

    def __init__(self, job: Job, scratch: Scratch) -> None:
        self._job, self._scratch = job, scratch
        self._messages: dict[int, list[Stored]] = defaultdict(list)  # by the group of the rank that they are for
        self._within: list[Array] = []
        self._entries: list[Stored] = []
        self._early_entries: list[Stored] = []  # of collectives that their rank finishes in a later tile
        self._kept: dict[int, Array] = {}  # by group, the messages that no transfer has ended yet
        self._incomplete = new_structs("entry", 0)  # the collectives that only some members have finished

    def post(self, block: Block, transfers: Columns, early: bool = False, but_for: int = -1) -> None:
        """`early` transfers end in a later tile, and are posted again then. The group `but_for` gets no records."""
        if not length(transfers):
            return
        records, ends, entries = self._records(block, transfers, but_for, only=False)
        counts = np.diff(ends, prepend=0)
        for target in np.flatnonzero(counts).tolist():
            own = records[ends[target] - counts[target] : ends[target]]
            # A small part must not keep the whole array alive.
            self._messages[target].append(self._scratch.put(own if 2 * len(own) > len(records) else own.copy()))
        if len(entries):
            if np.ptp(self._job.clock_of[block.ranks.start : block.ranks.stop]) == 0:
                entries = _merged([entries])  # times on one clock can be compared before they are corrected
            (self._early_entries if early else self._entries).append(self._scratch.put(entries))

    def post_within(self, group: int, block: Block, transfers: Columns) -> None:
        """The records that `post` has left out for this group. Its `find` must come next."""
        if length(transfers):
            self._within.append(self._records(block, transfers, group, only=True)[0])

    def _records(self, block: Block, transfers: Columns, group: int, only: bool) -> tuple[Array, Ints, Array]:
        """The messages' records in the order of their groups, where each group's end, and the collectives' entries."""
        group_of, groups = self._job.group_of, len(self._job.groups)
        counts, wanted = np.zeros(groups + 1, np.int64), (np.arange(groups + 1) == group) == only
        call(lib.gv_count_records, transfers, group_of, groups, counts)
        counts *= wanted
        ends = np.cumsum(counts[:-1])
        records, entries = new_structs("record", ends[-1]), new_structs("entry", counts[-1])
        starts = np.where(wanted[:-1], ends - counts[:-1], -1)
        if counts.any():
            by_call = block.calls["enter_ns"], _resumed_ns(block)
            call(lib.gv_make_records, transfers, *by_call, group_of, starts, records, None if only else entries)
        return records, ends, entries

    def deliver(self, team: Team, corrections: Corrections, more_will_come: bool) -> None:
        """`more_will_come` says that members whose entry into a collective is missing will enter it later."""
        self._corrections, owners = corrections, self._job.owners
        entries: object = self._own_entries(self._entries), self._own_entries(self._early_entries)
        away = [group for group in self._messages if owners[group] != team.index]
        outgoing = [(group, stored) for group in away for stored in self._messages.pop(group)][::-1]
        more = True
        while more:
            batches: list[list[tuple[int, Array]]] = [[] for _ in range(team.size)]
            rows = 0
            while outgoing and rows < _ROUND_ROWS:
                target, stored = outgoing.pop()
                batches[owners[target]].append((target, records := self._scratch.pop(stored)))
                rows += len(records)
            received = team.exchange([(batch, bool(outgoing), entries) for batch in batches])
            for target, records in (pair for batch, _, _ in received for pair in batch):
                self._messages[target].append(self._scratch.put(records))
            if entries:
                finished, early = zip(*(entries for _, _, entries in received), strict=True)
                self._settle(finished, early, more_will_come)
            more, entries = any(more for _, more, _ in received), None

    def _own_entries(self, stored: list[Stored]) -> Array:
        parts = []
        while stored:
            parts.append(entries := self._scratch.pop(stored.pop()))
            if self._corrections.needed:
                fields = fields_of("entry", entries)
                shift_ns = self._corrections.at(fields["rank"], fields["post_ns"])
                fields["post_ns"] += shift_ns
                fields["able_ns"] += shift_ns
            parts[-1] = _merged([entries])
        return parts[0] if len(parts) == 1 else _merged(parts)

    def _settle(self, finished: Sequence[Array], early: Sequence[Array], more_will_come: bool) -> None:
        entries = _merged([self._incomplete, *finished])
        self._incomplete = _newest(entries[self._lacks_members(entries)], "entry", _KEPT_COLLECTIVES)
        entries = _merged([entries, *early]) if any(map(len, early)) else entries
        self._collectives, known = new_structs("record", len(entries)), fields_of("entry", entries)
        records = fields_of("record", self._collectives)
        records["key"], records["post_ns"], records["rank"] = known["key"], known["post_ns"], known["rank"]
        records["progress_ns"] = known["able_ns"] - known["post_ns"]
        if more_will_come:
            lacking = np.flatnonzero(self._lacks_members(entries))
            records["post_ns"][lacking], records["progress_ns"][lacking], records["rank"][lacking] = _NOT_YET, 0, -1
        self._collective_slots = _indexed(self._collectives)

    def _lacks_members(self, entries: Array) -> np.ndarray:
        fields = fields_of("entry", entries)
        return fields["count"] < np.minimum(fields["members"], self._job.size)

    def _messages_for(self, group: int) -> Array:
        """The oldest first."""
        kept = self._kept.pop(group, new_structs("record", 0))
        records = np.concatenate([kept, *map(self._scratch.pop, self._messages.pop(group, [])), *self._within])
        self._within = []
        if self._corrections.needed:
            call(lib.gv_correct_records, self._corrections.native, records[len(kept) :], len(records) - len(kept))
        return records

    def find(self, group: int, transfers: Columns) -> Columns:
        """Per transfer, `post_ns`, `progress_ns` and `rank` of its peer.

        For a collective, they are when its last member entered, when the last had a core to go on, and which that was.
        """
        records, peers = self._messages_for(group), new_table("peers", length(transfers))
        taken = np.zeros(len(records), bool)
        collectives = self._collectives, self._collective_slots
        call(lib.gv_find_peers, peers, transfers, records, _indexed(records), taken, *collectives)
        self._kept[group] = _newest(records[np.flatnonzero(~taken)], "record", _KEPT_MESSAGES)
        return peers

    def finish_tile(self) -> None:
        """Keeps the messages for the groups that had no transfer in this tile."""
        for group in list(self._messages):
            self._kept[group] = _newest(self._messages_for(group), "record", _KEPT_MESSAGES)


def _merged(parts: Sequence[Array]) -> Array:
    """One entry for each collective."""
    entries = parts[0] if len(parts) == 1 else np.concatenate([new_structs("entry", 0), *parts])
    merged = new_structs("entry", len(entries))
    return merged[: call(lib.gv_merge_entries, entries, len(entries), hash_slots(len(entries)), merged)].copy()


def _indexed(records: Array) -> Columns:
    slots = hash_slots(len(records))
    call(lib.gv_index_records, records, len(records), slots)
    return slots


def _newest(structs: Array, struct: str, most: int) -> Array:
    if len(structs) <= most:
        return structs
    fields = fields_of(struct, structs)
    # Half, so that this is seldom needed. The keys break ties alike however the records were divided among workers.
    return structs[np.lexsort((fields["key"], fields["post_ns"]))[-most // 2 :]]


def _resumed_ns(block: Block) -> Ints | None:
    """Per call, the earliest that its thread can last have got its core back. Until then it held up its peers."""
    calls, preempted_ns = block.calls, block.off_cpu["preempted_ns"]
    slices = np.flatnonzero(preempted_ns > _TIME_SLICE_NS)
    if not len(slices):
        return None
    resumed_ns, rows = np.full(length(calls), _LONG_AGO), block.samples["call"][slices]
    inside_ns = preempted_ns[slices] * block.samples["at_return"][slices]
    resumed_ns[rows] = np.minimum(calls["enter_ns"][rows] + inside_ns, calls["exit_ns"][rows])
    call(lib.gv_carry_resumed, calls, resumed_ns)
    return resumed_ns
