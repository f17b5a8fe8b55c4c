"""What the ranks of an unfinished job did last: their last collectives, the sizes that they sent, and their GPUs."""

import numpy as np

from ...trace.columns import Columns
from ...trace.format import Role
from ..base.tables import changes, concat, length, take
from ..segments.sweep import Tile
from ..segments.transfers import UNMATCHED

# Ranks may get far beyond a collective that went wrong before it shows. This many are kept of each, and of all.
_FEWEST_KEPT, _MOST_KEPT, _KEPT_IN_ALL = 16, 2048, 1 << 16
COLLECTIVE_COLUMNS = ("rank", "comm", "ordinal", "node", "bytes", "peer")


def matched_collectives(transfers: Columns) -> Columns:
    rows = (transfers["role"] == Role.COLLECTIVE.value) & (transfers["key"] != UNMATCHED)
    return {name: column.astype(np.int64) for name, column in take(transfers, rows, COLLECTIVE_COLUMNS).items()}


class Recent:
    """Of this worker's ranks."""

    def __init__(self, ranks: int) -> None:
        self._kept = min(max(_KEPT_IN_ALL // ranks, _FEWEST_KEPT), _MOST_KEPT)
        self._collectives: dict[int, Columns] = {}  # by group
        self.largest_sent: dict[int, int] = {}  # by node, of the messages that were delivered
        self.gpus: dict[int, int] = {}  # by rank, a device's id in its file

    @property
    def collectives(self) -> list[Columns]:
        return [*self._collectives.values()]

    def add(self, tile: Tile) -> None:
        for part in tile.with_window():
            self._add_sizes(part.transfers, part.block.device)
        if length(tile.transfers):
            self._add_collectives(tile.group, matched_collectives(tile.transfers))
        if tile.window and length(begun := tile.window.block.begun):
            # A thinned trace numbers its transfers itself, from 1.
            numbered = {"key": begun["ordinal"] > 0, "ordinal": begun["ordinal"] - 1}
            self._add_collectives(tile.group, matched_collectives(begun | numbered))

    def _add_sizes(self, transfers: Columns, device: Columns) -> None:
        lasts = np.flatnonzero(np.roll(changes(device["rank"]), -1))
        self.gpus.update(zip(device["rank"][lasts].tolist(), device["device"][lasts].tolist(), strict=True))
        if not length(transfers):
            return
        sent = transfers["role"] == Role.SEND.value
        largest = np.full(int(transfers["node"].max()) + 1, -1, np.int64)
        np.maximum.at(largest, transfers["node"][sent], transfers["bytes"][sent])
        for node in np.flatnonzero(largest >= 0).tolist():
            self.largest_sent[node] = max(self.largest_sent.get(node, 0), int(largest[node]))

    def _add_collectives(self, group: int, new: Columns) -> None:
        table = concat([self._collectives[group], new]) if group in self._collectives else new
        order = np.argsort(table["rank"], kind="stable")
        ranks = table["rank"][order]
        later = ranks.searchsorted(ranks, "right") - np.arange(len(ranks))
        self._collectives[group] = take(table, order[later <= self._kept])
