"""The ledger: sums per rank and slot of time, from which every second of a run is accounted for.

Slots are the detector's own grid, so nothing that it finds depends on the heatmap's resolution.
book_calls.py and book_machine.py name the terms, and fill them from a block.
"""

import mmap
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...native import Arguments, call, ffi, lib
from ...trace.columns import Columns, Ints
from ..base.bins import Axis
from ..base.tables import Array, Grid, Tally, concat, length, take, where
from ..base.team import Team

LONG_NS = 300_000_000  # a gap or call of three timed samples, which tell where in it the time was lost


@dataclass
class Accounts:
    """The whole job's ledger, on worker 0."""

    slots: Axis
    ranks: int
    grids: dict[str, Grid] = field(default_factory=dict)  # float32 sums, and int64 where the largest value is kept
    tables: dict[str, Columns] = field(default_factory=dict)
    facts: dict[tuple, object] = field(default_factory=dict)

    def __getitem__(self, term: str) -> Grid:
        """A term that nothing was booked to is zero."""
        return self.grids.get(term, np.broadcast_to(np.float32(0), (self.ranks, self.slots.bins)))

    def __contains__(self, term: str) -> bool:
        return term in self.grids


class Ledger:
    """One worker's ranks. Everything is an integer, so neither the workers nor the blocks can change a sum."""

    def __init__(self, slots: Axis, ranks: range) -> None:
        self.slots, self.ranks = slots, ranks
        self.sums: dict[str, Ints] = {}
        self.largest: dict[str, Ints] = {}
        self.tallies: dict[str, Tally] = {}  # what is too sparse for a grid; a key named `slot` is a slot
        self.facts: dict[tuple, object] = {}  # what the ids in the tallies stand for
        self.read_until_ns = np.full(len(ranks), np.iinfo(np.int64).max)  # the main thread's last return so far
        self._structs: dict[str, Any] = {}
        self._arguments = Arguments()

    def book(self, term: str, ranks: Array, start_ns: Ints, end_ns: Ints, amounts: Array | None = None) -> None:
        """Spreads each amount evenly over its interval. By default, it is the interval's length."""
        self._enter(
            lib.gv_book, self.sums, term, ranks, start_ns, end_ns, end_ns - start_ns if amounts is None else amounts
        )

    def keep_largest(self, term: str, ranks: Array, time_ns: Ints, values: Array) -> None:
        self._enter(lib.gv_book_largest, self.largest, term, ranks, time_ns, time_ns, values)

    def book_readings(self, probe: str, ranks: Array, start_ns: Ints, end_ns: Ints, time_ps: Ints) -> None:
        """A reading stands for the time just before it. Logarithms keep one interrupted loop from moving the mean."""
        if np.count_nonzero(time_ps):
            grids = self.grid(probe), self.grid(f"{probe}_weight")
            rows = {"rank": ranks, "start_ns": start_ns, "end_ns": end_ns, "amount": time_ps}
            call(lib.gv_book_readings, *grids, self.slots.native, rows, self.ranks.start, LONG_NS)

    def _enter(self, routine: object, grids: dict[str, Ints], term: str, *columns: Array) -> None:
        if not np.count_nonzero(columns[-1]):
            return
        rows = dict(zip(("rank", "start_ns", "end_ns", "amount"), columns, strict=True))
        call(routine, self._grid(grids, term), self.slots.native, rows, self.ranks.start)

    def grid(self, term: str) -> Ints:
        """For a C routine that adds to it."""
        return self._grid(self.sums, term)

    def _grid(self, grids: dict[str, Ints], term: str) -> Ints:
        if term not in grids:
            # Fresh pages take no memory until something is booked to them.
            cells = len(self.ranks) * self.slots.bins
            pages = mmap.mmap(-1, 8 * cells + 8, mmap.MAP_PRIVATE)
            grids[term] = np.frombuffer(pages, np.int64, cells).reshape(len(self.ranks), self.slots.bins)
        return grids[term]

    def opened(self, struct: str, largest: Container[str] = ()) -> tuple[Any, Any, int]:
        """The first arguments of a C routine that books the terms of this struct. Some keep their `largest`."""
        if struct not in self._structs:
            terms = [term for term, _ in ffi.typeof(f"struct {struct} *").item.fields]
            grids = {term: self._grid(self.largest if term in largest else self.sums, term) for term in terms}
            self._structs[struct] = self._arguments.struct(struct, grids)
        return self._structs[struct], self.slots.native, self.ranks.start

    def tally(self, name: str, keys: Columns, totals: Columns, time_ns: Ints | None = None) -> None:
        if not length(keys):
            return
        if time_ns is not None:
            slot = (time_ns - self.slots.start_ns) // self.slots.width_ns
            inside = (slot >= 0) & (slot < self.slots.bins)
            keys, totals = where(keys | {"slot": slot}, inside), where(totals, inside)
        table = {name: column.astype(np.int64) for name, column in (keys | totals).items()}
        self.tallies.setdefault(name, Tally([*keys], [*totals])).add(table)

    def widen(self, width_ns: int) -> None:
        """Merges the slots in pairs until they are this wide. Their number stays, so they reach further."""
        while self.slots.width_ns < width_ns:
            for grids, merge in ((self.sums, np.add), (self.largest, np.maximum)):
                for grid in filter(np.any, grids.values()):
                    merged = merge.reduceat(grid, np.arange(0, self.slots.bins, 2), axis=1)
                    grid[:, : merged.shape[1]], grid[:, merged.shape[1] :] = merged, 0
            for name, tally in self.tallies.items():
                if "slot" in tally.keys:
                    self.tallies[name], table = Tally(tally.keys, tally.totals), tally.table()
                    self.tallies[name].add(table | {"slot": table["slot"] // 2})
            start_ns = self.slots.start_ns
            self.slots = Axis(start_ns, start_ns + 2 * self.slots.duration_ns, 2 * self.slots.width_ns)

    def collect(self, team: Team, ranks: int, end_ns: int, keep: bool = False) -> Accounts:
        """Whole on worker 0, and empty on the others. Without `keep`, this ledger gives up its grids."""
        accounts = Accounts(Axis(self.slots.start_ns, end_ns, self.slots.width_ns), ranks)
        slots, summed = accounts.slots.bins, set(self.sums)
        booked = {term: grid for term, grid in (self.sums | self.largest).items() if grid.any()}
        if not keep:
            self.sums, self.largest, self._structs, self._arguments = {}, {}, {}, Arguments()
        for term in sorted({term for terms in team.share([*booked]) for term in terms}):
            dtype = np.float32 if term in summed else np.int64
            own = booked.pop(term)[:, :slots].astype(dtype) if term in booked else None
            for rows, grid in team.collect((self.ranks, own)):
                if grid is not None:
                    if term not in accounts:
                        accounts.grids[term] = np.zeros((ranks, slots), grid.dtype)
                    accounts.grids[term][rows.start : rows.stop] = grid
        shares: Sequence = team.collect(({name: tally.table() for name, tally in self.tallies.items()}, self.facts))
        for name in {name for tables, _ in shares for name in tables}:
            table = concat([tables[name] for tables, _ in shares if name in tables])
            accounts.tables[name] = take(table, table["slot"] < slots) if "slot" in table else table
        accounts.facts = {key: fact for _, facts in shares for key, fact in facts.items()}
        return accounts
