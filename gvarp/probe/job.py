"""The ranks of a probe, which fail together."""

import socket
from collections.abc import Callable
from typing import TypeVar

from ..errors import GvarpError
from .backends import Group
from .watchdog import Watchdog, first_line
from .words import ranks_text

T = TypeVar("T")


class Job:
    def __init__(self, world: Group, watchdog: Watchdog) -> None:
        self.world, self.watchdog = world, watchdog

    def each(self, doing: str, work: Callable[[], T], allow_s: float = 0) -> T:
        """Every rank does its own work, and all leave together. If any fails, all raise a GvarpError."""
        self.watchdog.step(doing, alone=True, allow_s=allow_s)
        problem = None
        try:
            result = work()
        except Exception as error:
            problem = (socket.gethostname(), first_line(error))
        self.watchdog.step(doing, allow_s=allow_s)
        if self.world.maximum([problem is not None])[0]:
            problems = {rank: found for rank, found in enumerate(self.world.share(problem)) if found}
            (rank, (host, cause)), *others = problems.items()
            also = f" (also {ranks_text(dict(others))})" if others and not self.world.rank else ""
            raise GvarpError(f"{doing} failed on rank {rank} on {host}{also}: {cause}")
        return result

    def first(self, work: Callable[[], T]) -> T:
        """Rank 0 does the work, and all get its result or its error."""
        outcome: T | Exception | None = None
        if self.world.rank == 0:
            try:
                outcome = work()
            except (GvarpError, OSError) as error:
                outcome = error if isinstance(error, GvarpError) else GvarpError(str(error))
        shared = self.world.share(outcome)[0]
        if isinstance(shared, Exception):
            raise shared
        result: T = shared
        return result
