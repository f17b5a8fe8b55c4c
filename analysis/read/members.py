"""What a run's files say of themselves, in the form in which the other workers get it from worker 0."""

import pickle
import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from ...trace.runs import Member

_PAGE = 256


class PackedMembers(Mapping[int, Member]):
    """By rank. As objects, those of a wide job would take hundreds of MB in every worker, which seldom reads any."""

    def __init__(self, members: Mapping[int, Member]) -> None:
        ranks = sorted(members)
        self._ranks = np.array(ranks)
        pages = ([members[rank] for rank in ranks[first : first + _PAGE]] for first in range(0, len(ranks), _PAGE))
        self._pages = [zlib.compress(pickle.dumps(page), 1) for page in pages]
        self._open: dict[int, list[Member]] = {}  # the page that was last read

    def __len__(self) -> int:
        return len(self._ranks)

    def __iter__(self) -> Iterator[int]:
        return map(int, self._ranks)

    def __getitem__(self, rank: int) -> Member:
        place = int(self._ranks.searchsorted(rank))
        if place == len(self) or self._ranks[place] != rank:
            raise KeyError(rank)
        page, row = divmod(place, _PAGE)
        if page not in self._open:
            self._open = {page: pickle.loads(zlib.decompress(self._pages[page]))}
        return self._open[page][row]
