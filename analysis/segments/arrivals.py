"""When each transfer's peers arrived. Workers trade these compact records, and nothing else of their events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...native import call, lib, new_table
from ...trace.columns import Columns, Ints
from ...trace.format import Role
from ..base.scratch import Scratch, Ticket
from ..base.tables import changes, concat, group, hash_slots, length, order_by, take
from ..base.team import Team
from ..read.blocks import Block
from ..read.clocks import Corrections
from ..read.job import Job
from .host import off_cpu
from .transfers import UNMATCHED

_ROUND_ROWS = 1 << 20  # what a worker sends at once
_PARCEL_ROWS = 1 << 14  # so that a block reads few records beyond its own time
_WINDOW_BITS = 16  # collectives are settled in windows of this many per communicator
_TIME_SLICE_NS = 500_000  # shorter preemptions may lie anywhere between two samples
_LONG_AGO = np.iinfo(np.int64).min // 2


class _Parcel(NamedTuple):
    ticket: Ticket
    rows: int
    first_ns: int
    last_ns: int
    senders: slice


class Arrivals:
    """`post` every block, then `deliver`, then `find`."""

    def __init__(self, job: Job, scratch: Scratch) -> None:
        self._job, self._scratch = job, scratch
        self._messages: dict[int, list[_Parcel]] = defaultdict(list)  # by the group of the rank they are for
        self._entries: dict[int, list[Ticket]] = defaultdict(list)  # into collectives, by window
        self._last_entries: list[_Parcel] = []

    def post(self, block: Block, transfers: Columns) -> None:
        keyed, is_collective = transfers["key"] != UNMATCHED, transfers["role"] == Role.COLLECTIVE.value
        resumed_ns = _resumed_ns(block)
        rows = np.flatnonzero(keyed & ~is_collective)
        for target, own in _split(rows, self._job.group_of.take(transfers["peer"].take(rows))):
            records = new_table("records", len(own))
            call(lib.gv_make_records, records, transfers, own, block.calls["enter_ns"], resumed_ns)
            self._messages[target] += self._wrap(records)
        rows = np.flatnonzero(keyed & is_collective)
        for window, own in _split(rows, transfers["ordinal"][rows] >> _WINDOW_BITS):
            entries = take(transfers, own, ("key", "post_ns", "rank"))
            resumed_after_ns = resumed_ns[transfers["call"][own]] - entries["post_ns"]
            entries["progress_ns"] = np.maximum(resumed_after_ns, 0).astype(np.float32)
            self._entries[window].append(self._scratch.put(entries))

    def _wrap(self, records: Columns) -> Iterator[_Parcel]:
        for first in range(0, length(records), _PARCEL_ROWS):
            part = take(records, slice(first, first + _PARCEL_ROWS))
            times_ns, ranks = part["post_ns"], part["rank"]
            last_ns = int(times_ns.max()) + int(part["progress_ns"].max())
            senders = slice(int(ranks.min()), int(ranks.max()) + 1)
            yield _Parcel(self._scratch.put(part), len(ranks), int(times_ns.min()), last_ns, senders)

    def deliver(self, team: Team, corrections: Corrections) -> None:
        self._corrections = corrections
        away = [group for group in self._messages if self._job.owners[group] != team.index]
        outgoing = [(group, parcel) for group in away for parcel in self._messages.pop(group)][::-1]
        while any(team.share(bool(outgoing))):
            sacks: list[list[tuple[int, _Parcel, Columns]]] = [[] for _ in range(team.size)]
            rows = 0
            while outgoing and rows < _ROUND_ROWS:
                target, parcel = outgoing.pop()
                sacks[self._job.owners[target]].append(
                    (target, parcel._replace(ticket={}), self._scratch.pop(parcel.ticket))
                )
                rows += parcel.rows
            for sack in team.exchange(sacks):
                for target, parcel, records in sack:
                    self._messages[target].append(parcel._replace(ticket=self._scratch.put(records)))
        for window in sorted({window for windows in team.share(list(self._entries)) for window in windows}):
            own = [_latest(self._aligned(self._scratch.pop(ticket))) for ticket in self._entries.pop(window, [])]
            latest = _latest(concat(team.share(_latest(concat(own)))))
            self._last_entries += self._wrap(latest | {"progress_ns": latest["progress_ns"].astype(np.float32)})
        self._spans_ns = {group: _spans_ns(parcels, corrections) for group, parcels in self._messages.items()}
        self._entry_spans_ns = _spans_ns(self._last_entries)

    def _aligned(self, records: Columns) -> Columns:
        if not self._corrections.needed:
            return records
        return records | {"post_ns": records["post_ns"] + self._corrections.at(records["rank"], records["post_ns"])}

    def find(self, group: int, transfers: Columns, first_ns: int, last_ns: int) -> Columns:
        """Per transfer, `post_ns`, `progress_ns` and `rank` of its peer.

        For a collective, they are when its last member entered, when the last had a core to go on, and which that was.
        Peers that arrived outside the given span may be reported as having arrived long ago.
        """
        count = length(transfers)
        found = {"post_ns": np.full(count, _LONG_AGO), "progress_ns": np.full(count, _LONG_AGO)}
        found["rank"] = np.full(count, -1, np.int32)

        def near(parcels: list[_Parcel], spans_ns: Ints) -> list[Columns]:
            rows = np.flatnonzero((spans_ns[:, 0] <= last_ns) & (spans_ns[:, 1] >= first_ns))
            return [self._scratch.get(parcels[row].ticket) for row in rows]

        messages = near(self._messages[group], self._spans_ns[group]) if group in self._messages else []
        messages, entries = [*map(self._aligned, messages)], near(self._last_entries, self._entry_spans_ns)
        if records := concat(messages + entries):
            call(lib.gv_find_peers, found, transfers, records, hash_slots(length(records)), first_ns, last_ns)
        return found


def _spans_ns(parcels: list[_Parcel], corrections: Corrections | None = None) -> Ints:
    """Each parcel's first and last time, widened by what its senders' clocks may need."""
    spans_ns = np.array([(parcel.first_ns, parcel.last_ns) for parcel in parcels], np.int64).reshape(-1, 2)
    if corrections and corrections.needed:
        spans_ns += [(corrections.least_ns[p.senders].min(), corrections.most_ns[p.senders].max()) for p in parcels]
    return spans_ns


def _resumed_ns(block: Block) -> Ints:
    """Per call, the earliest that its thread can last have got its core back. Until then it held up its peers."""
    calls, preempted_ns = block.calls, off_cpu(block.samples)["preempted_ns"]
    slices = np.flatnonzero(preempted_ns > _TIME_SLICE_NS)
    resumed_ns = np.full(length(calls), _LONG_AGO)
    if not len(slices):
        return resumed_ns
    call = block.samples["call"][slices]
    inside_ns = preempted_ns[slices] * block.samples["at_return"][slices]
    resumed_ns[call] = np.minimum(calls["enter_ns"][call] + inside_ns, calls["exit_ns"][call])
    known = (resumed_ns > _LONG_AGO) | changes(calls["rank"], calls["thread"])
    return resumed_ns[np.maximum.accumulate(np.arange(len(known)) * known)]


def _split(rows: Ints, labels: Ints) -> list[tuple[int, Ints]]:
    if not len(rows):
        return []
    lowest = int(labels.min())
    if lowest == labels.max():
        return [(lowest, rows)]
    counts = np.bincount(labels - lowest)
    rows, ends = rows[order_by(labels - lowest, counts)], np.cumsum(counts)
    return [(lowest + int(i), rows[ends[i] - counts[i] : ends[i]]) for i in np.flatnonzero(counts)]


def _latest(entries: Columns) -> Columns:
    """Each collective's last entry, how much later its last member had a core, and which; on a tie, the highest."""
    if not length(entries):
        return entries
    codes, keys = group(entries["key"])
    able_ns = entries["post_ns"] + entries["progress_ns"].astype(np.int64)
    (post_ns, last_ns), rank = np.full((2, len(keys)), _LONG_AGO), np.zeros(len(keys), np.int32)
    np.maximum.at(post_ns, codes, entries["post_ns"])
    np.maximum.at(last_ns, codes, able_ns)
    is_last = np.flatnonzero(able_ns == last_ns[codes])
    np.maximum.at(rank, codes[is_last], entries["rank"][is_last].astype(np.int32))
    return {"key": keys, "post_ns": post_ns, "rank": rank, "progress_ns": last_ns - post_ns}
