"""Which chunks of a group of ranks come next in time. It holds only those of the near future."""

import numpy as np

from ...native import ffi
from ...trace.chunks import BEGIN_NS, END_NS, KIND, NO_CHUNKS, OFFSET, ROWS, Chunk
from ...trace.columns import Ints
from ...trace.definitions import MAX_TIME_NS
from ...trace.descriptors import Descriptors
from ...trace.files import Process
from ...trace.format import ChunkKind
from .job import Job

# A piece is a chunk with these further columns, as in routines.h. Its times are on its process's clock.
RANK, DONE_NS, CUT_NS, AT, CHECKED = range(len(Chunk._fields), len(Chunk._fields) + 5)
_NO_PIECES = np.empty((0, ffi.sizeof("struct piece") // 8), np.int64)


def pieces_of(chunks: Ints, ranks: Ints | int) -> Ints:
    """Each with all of its rows."""
    pieces = np.zeros((len(chunks), _NO_PIECES.shape[1]), np.int64)
    pieces[:, :RANK], pieces[:, RANK] = chunks, ranks
    pieces[:, DONE_NS], pieces[:, CUT_NS] = -MAX_TIME_NS, MAX_TIME_NS
    return pieces


class _Cursor:
    """How much of one file's index has been loaded."""

    def __init__(self, process: Process, from_ns: int, descriptors: Descriptors) -> None:
        self._process, self._from_ns, self._descriptors = process, from_ns, descriptors
        self._page = self._row = 0
        self.look_again()

    def look_again(self) -> None:
        """Threads and devices write in turn, so a later page may begin earlier."""
        index = self._process.index
        self._soonest_ns = [-MAX_TIME_NS]  # of all that remains from each page on, the last page first
        if self._page < index.pages - 1:
            last_ns = index.page(self._process.path, index.pages - 1)[:, BEGIN_NS].min(initial=MAX_TIME_NS)
            self._soonest_ns = np.minimum.accumulate([last_ns, *index.begins_ns[self._page :][::-1]]).tolist()

    @property
    def next_ns(self) -> int:
        return self._soonest_ns[-1] if self._soonest_ns else MAX_TIME_NS

    def load(self, until_ns: int) -> Ints:
        index, pages = self._process.index, []
        while self._soonest_ns and self._soonest_ns[-1] <= until_ns:
            self._soonest_ns.pop()
            is_last = self._page == index.pages - 1
            if is_last or index.ends_ns[self._page] > self._from_ns:
                pages.append(index.page(self._process.path, self._page, self._descriptors)[self._row :])
            self._page, self._row = (self._page, self._row + len(pages[-1])) if is_last else (self._page + 1, 0)
        return pages[0] if len(pages) == 1 else np.concatenate([NO_CHUNKS, *pages])


class Feed:
    """`offset_ns` roughly turns each rank's times into the job's, and `from_ns` is where each begins, on its clock."""

    def __init__(self, job: Job, ranks: range, offset_ns: Ints, from_ns: Ints) -> None:
        self._ranks, self._offset_ns, self._from_ns = slice(ranks.start, ranks.stop), offset_ns, from_ns
        self._cursors = {
            r: _Cursor(job.processes[r], int(from_ns[r]), job.descriptors) for r in ranks if r in job.processes
        }
        self._waiting, self._begins_ns = _NO_PIECES, np.empty(0, np.int64)  # in the order of these times
        self._begun = _NO_PIECES
        self._next_ns = -MAX_TIME_NS  # of what has not been loaded

    def look_again(self) -> None:
        for cursor in self._cursors.values():
            cursor.look_again()
        self._next_ns = -MAX_TIME_NS

    def _load(self, until_ns: int) -> None:
        if until_ns < self._next_ns:
            return
        offsets_ns = dict(zip(self._cursors, self._offset_ns[list(self._cursors)].tolist(), strict=True))
        loaded = [cursor.load(until_ns - offsets_ns[rank]) for rank, cursor in self._cursors.items()]
        self._next_ns = min((c.next_ns + offsets_ns[rank] for rank, c in self._cursors.items()), default=MAX_TIME_NS)
        if not any(map(len, loaded)):
            return
        pieces = pieces_of(np.concatenate(loaded), np.repeat(list(self._cursors), list(map(len, loaded))))
        pieces[:, DONE_NS] = self._from_ns[pieces[:, RANK]]
        pieces = np.concatenate([self._waiting, pieces[pieces[:, END_NS] > pieces[:, DONE_NS]]])
        begins_ns = pieces[:, BEGIN_NS] + self._offset_ns[pieces[:, RANK]]
        order = np.argsort(begins_ns, kind="stable")
        self._waiting, self._begins_ns = pieces[order], begins_ns[order]

    def count(self, times_ns: Ints) -> Ints:
        """The rows, and the chunks with calls or device operations, that would begin by each of these rising times."""
        self._load(int(times_ns[-1]))
        ends = self._begins_ns.searchsorted(times_ns, "right")
        waiting = self._waiting[: ends[-1]]
        rows = np.append(0, waiting[:, ROWS] * (waiting[:, KIND] != ChunkKind.EVIDENCE.value))
        return np.array([np.cumsum(rows)[ends], np.cumsum(rows > 0)[ends]])

    def take(self, cut_ns: Ints, ahead_ns: int) -> Ints:
        """The unfinished pieces that may begin by `ahead_ns` after each rank's cut, by rank and in the file's order."""
        until_ns = int((cut_ns[self._ranks] + self._offset_ns[self._ranks]).max()) + ahead_ns
        self._load(until_ns)
        if count := int(self._begins_ns.searchsorted(until_ns, "right")):
            begun = np.concatenate([self._begun, self._waiting[:count]])
            self._begun = begun[np.lexsort((begun[:, OFFSET], begun[:, RANK]))]
            self._waiting, self._begins_ns = self._waiting[count:], self._begins_ns[count:]
        self._begun[:, CUT_NS] = np.maximum(cut_ns[self._begun[:, RANK]], self._begun[:, DONE_NS])
        return self._begun

    def finish_tile(self) -> None:
        self._begun = self._begun[self._begun[:, END_NS] > self._begun[:, CUT_NS]]
        self._begun[:, DONE_NS] = self._begun[:, CUT_NS]
