"""Reads the tables of device and evidence chunks, of all ranks of a block at once."""

import numpy as np

from ...native import ffi, lib
from ...trace.chunks import BEGIN_NS, END_NS, ROWS
from ...trace.columns import Columns, Damaged, Ints
from ...trace.events import DEVICE_TABLES, Bounds, check_tables
from ...trace.format import COLUMNS, Table
from ..base.tables import take
from .feed import CUT_NS, DONE_NS, RANK
from .payloads import Batch
from .sources import Sources

_WIDTHS = np.bincount(list(COLUMNS), [len(names) for names in COLUMNS.values()], lib.GV_TABLES).astype(np.int64)


def _edges(table: Columns) -> tuple[Ints, Ints]:
    if "start_ns" in table:
        return table["start_ns"], table["start_ns"] + table["duration_ns"]
    return table["time_ns"] - table["span_ns"] if "span_ns" in table else table["time_ns"], table["time_ns"]


def _decode(batch: Batch, kinds: tuple[Table, ...]) -> dict[Table, Columns]:
    """Each table gains `piece`."""
    rows = batch.rows.sum(axis=0)
    words = rows * _WIDTHS
    firsts, values = np.cumsum(words) - words, np.empty(words.sum(), np.int64)
    arrays = (ffi.from_buffer("int64_t *", array) for array in (firsts, rows, values))
    lib.gv_read_tables(batch.native, *arrays)
    tables = {}
    for table in kinds:
        columns = values[firsts[table] :][: words[table]].reshape(len(COLUMNS[table]), rows[table])
        tables[table] = dict(zip(COLUMNS[table], columns, strict=True))
        tables[table]["piece"] = np.repeat(np.arange(len(batch.rows)), batch.rows[:, table])
    return tables


def _check(tables: dict[Table, Columns], pieces: Ints, rows: Ints, sources: Sources) -> None:
    """The format's checks, with bounds that suit all of the pieces, and then with each piece's own."""
    counted = rows[:, Table.DEVICE] if Table.DEVICE in tables else rows[:, list(tables)].sum(axis=1)
    if (counted != pieces[:, ROWS]).any():
        raise Damaged("a chunk's tables contradict each other")
    most_ids = {name: most[pieces[:, RANK] - sources.first_rank] for name, most in sources.most_ids.items()}
    widest = (int(most_ids[name].max()) for name in ("node", "comm", "task", "label"))
    bounds = Bounds(int(pieces[:, BEGIN_NS].min()), int(pieces[:, END_NS].max()), *widest)
    check_tables({kind: take(table, slice(None), COLUMNS[kind]) for kind, table in tables.items()}, bounds)
    for table in tables.values():
        piece, (start_ns, end_ns) = table["piece"], _edges(table)
        if len(piece) and ((start_ns < pieces[piece, BEGIN_NS]) | (end_ns > pieces[piece, END_NS])).any():
            raise Damaged("a chunk has an impossible time")
        for name in most_ids.keys() & table.keys() if len(piece) else ():
            if (table[name] > most_ids[name][piece]).any():
                raise Damaged(f"a chunk has an impossible `{name}`")


def _damage(tables: dict[Table, Columns], batch: Batch, sources: Sources, first: int, end: int) -> dict[int, str]:
    """Of these pieces, by row. They are checked together, and only halved where that fails."""
    parts = {}
    for kind, table in tables.items():
        parts[kind] = take(table, slice(*table["piece"].searchsorted([first, end])))
        parts[kind]["piece"] = parts[kind]["piece"] - first
    try:
        _check(parts, batch.pieces[first:end], batch.rows[first:end], sources)
    except Damaged as error:
        if end - first == 1:
            return {first: str(error)}
        middle = (first + end) // 2
        return _damage(tables, batch, sources, first, middle) | _damage(tables, batch, sources, middle, end)
    return {}


def read_side_tables(
    batch: Batch, kinds: tuple[Table, ...], sources: Sources, unix_offset_ns: Ints, ahead_ns: int
) -> tuple[dict[Table, Columns], Columns, dict[int, str]]:
    """The rows that end in the tile, with `rank`, the job's numbers and Unix times; the device operations that are
    under way at its end; and the pieces' damage, by row."""
    tables, pieces = _decode(batch, kinds), batch.pieces
    damage = _damage(tables, batch, sources, 0, len(pieces)) | batch.damage()
    sound = np.ones(len(pieces), bool)
    sound[list(damage)] = False
    result, ahead = {}, {}
    for kind, table in tables.items():
        piece, (start_ns, end_ns) = table.pop("piece"), _edges(table)
        table["rank"], cut_ns = pieces[piece, RANK].astype(np.int32), pieces[piece, CUT_NS]
        own = sound[piece] & (end_ns > pieces[piece, DONE_NS]) & (end_ns <= cut_ns)
        result[kind] = _for_the_job(table if own.all() else take(table, own), sources, unix_offset_ns)
        if kind == DEVICE_TABLES[0] and not own.all():
            under_way = sound[piece] & (end_ns > cut_ns) & (start_ns <= cut_ns + ahead_ns)
            ahead = _for_the_job(take(table, under_way), sources, unix_offset_ns)
    return result, ahead, damage


def _for_the_job(table: Columns, sources: Sources, unix_offset_ns: Ints) -> Columns:
    own, time = table["rank"] - sources.first_rank, "start_ns" if "start_ns" in table else "time_ns"
    table[time] = table[time] + unix_offset_ns[table["rank"]]
    for name in table.keys() & {"node", "launch_node", "previous", "source"}:
        table[name] = sources.node[sources.first_node[own] + table[name]]
    if "comm" in table:
        comm = sources.first_comm[own] + table["comm"]
        table["comm"], table["comm_shape"] = sources.comm[comm], sources.comm_shape[comm]
    return table
