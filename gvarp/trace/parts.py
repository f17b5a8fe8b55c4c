"""Encodes a long table as consecutive short ones, for the chunks of one write."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .columns import Columns, encode_table, layout
from .format import COLUMN_HEADER, COLUMNS, TABLE_HEADER, Table

_TABLE, _COLUMN = layout(TABLE_HEADER), layout(COLUMN_HEADER)


def encode_parts(table: Table, columns: Columns, edges: Sequence[int]) -> list[bytes]:
    """A table for the rows between each two edges, which rise from 0 to the number of rows.

    Choosing a column's encoding costs as much as encoding a thousand rows, so it is done once and the result is cut up.
    """
    if edges[-1] == 0:
        return [b""] * (len(edges) - 1)
    whole = encode_table(table, columns)
    if len(edges) == 2:
        return [whole]
    _, count, rows = _TABLE.unpack_from(whole)
    spans, starts = list(pairwise(edges)), np.array(edges)
    parts = [[_TABLE.pack(table, count, stop - first)] for first, stop in spans]
    at = _TABLE.size
    for name in COLUMNS[table][:count]:
        base, exceptions, width, delta = _COLUMN.unpack_from(whole, at)
        packed_at = at + _COLUMN.size
        at = packed_at + rows * width
        cuts, indices, replacements = [0] * len(edges), b"", b""
        if exceptions or delta:
            where = np.frombuffer(whole, "<u4", exceptions, at).astype(np.int64)
            values = np.frombuffer(whole, "<i8", exceptions, at + 4 * exceptions)
            at += 12 * exceptions
            if delta:  # each part's running sum starts anew, from its first value; `unique` keeps the earlier of two
                restarts = starts[starts < rows]
                where, kept = np.unique(np.concatenate((restarts, where)), return_index=True)
                values = np.concatenate((columns[name][restarts], values))[kept]
            found = where.searchsorted(starts)
            cuts, replacements = found.tolist(), values.astype("<i8").tobytes()
            indices = (where - starts[:-1].repeat(found[1:] - found[:-1])).astype("<u4").tobytes()
        for part, (first, stop), (low, high) in zip(parts, spans, pairwise(cuts), strict=True):
            part += (
                _COLUMN.pack(base, high - low, width, delta),
                whole[packed_at + first * width : packed_at + stop * width],
            )
            if high > low:
                part += indices[4 * low : 4 * high], replacements[8 * low : 8 * high]
    return [b"".join(part) if stop > first else b"" for part, (first, stop) in zip(parts, spans, strict=True)]
