"""The whole run's times, block by block, and the scratch file that turns them from time order into rank order."""

import math
import os
from collections.abc import Iterator, Sequence

import numpy as np

from .disturbance import Disturbance
from .scenario import Floats
from .timing import Rounds
from .workload import Work, Workload

INIT_ENTER_NS = 1e6
INIT_EXIT_NS = 20e6
_BLOCK_TIMES = 1 << 22  # 32 MB
_PIECE_TIMES = 1 << 19
_LONGEST_ROUND_STEPS = 1000  # even a badly slowed round takes less time than this many undisturbed steps


class Timeline:
    """Every round ends with an Allreduce, so all that the next inherits is when its last rank arrived. While no
    disturbance changes, rounds are therefore simulated side by side from one start, and then laid end to end."""

    def __init__(self, workload: Workload, disturbances: Sequence[Disturbance]) -> None:
        self._workload, self._disturbances = workload, disturbances
        self._rounds = Rounds(workload, disturbances)
        self._now = np.full(workload.scenario.ranks, INIT_EXIT_NS)
        self._last_arrival_ns = INIT_EXIT_NS
        self._round_ns = math.inf
        self.lost_ns = np.zeros(len(disturbances))

    @property
    def end_ns(self) -> float:
        """When the last rank left the latest round."""
        return float(self._now.max())

    def blocks(self) -> Iterator[Floats]:
        """Times by round, column and rank."""
        workload = self._workload
        size = max(1, _BLOCK_TIMES // (workload.columns * workload.scenario.ranks))
        for first in range(0, workload.rounds, size):
            rounds = np.arange(first, min(first + size, workload.rounds))
            work, noise = workload.work(rounds, slice(None)), workload.noise(first, len(rounds))
            times = np.empty(noise.shape)
            done = 0
            while done < len(rounds):
                done += self._advance(Work(*(part[done:] for part in work)), noise[done:], times[done:])
            yield times

    def _advance(self, work: Work, noise: np.ndarray, times: Floats) -> int:
        """Fills in at least one round, and says how many."""
        begin_ns, allreduce = self._last_arrival_ns, 2 * len(self._workload.round.calls) - 2
        for disturbance in self._disturbances:
            disturbance.cover(begin_ns + _LONGEST_ROUND_STEPS * self._workload.scenario.step_s * 1e9)
        horizon_ns = min((d.steady_until_ns(begin_ns) for d in self._disturbances), default=math.inf)
        fitting = math.inf if horizon_ns == math.inf else (horizon_ns - begin_ns) / self._round_ns
        count = int(min(len(times), fitting + 1))
        now = self._now[None]
        if count > 1:
            now = np.concatenate((now, self._rounds.after_allreduce(begin_ns, noise[: count - 1])))
        times = times[:count]
        self._rounds.run(now, Work(*(part[:count] for part in work)), noise[:count], times)
        lengths_ns = times[:, allreduce].max(axis=1) - begin_ns
        if count > 1:
            times[1:] += np.cumsum(lengths_ns[:-1])[:, None, None]
            count = max(1, int(times[:, allreduce + 1].max(axis=1).searchsorted(horizon_ns)))
        self.lost_ns += self._rounds.lost_ns[:, :count].sum(axis=1)
        self._round_ns = float(lengths_ns[:count].mean())
        self._last_arrival_ns = float(times[count - 1, allreduce].max())
        self._now = times[count - 1, allreduce + 1].copy()
        return count


class Scratch:
    """Blocks in a file, each stored rank by rank. It takes 16 bytes a call, which memory might not hold."""

    def __init__(self, descriptor: int, columns: int) -> None:
        self._descriptor, self._columns = descriptor, columns
        self._blocks: list[tuple[int, int]] = []  # offset, and bytes per rank

    @property
    def size_bytes(self) -> int:
        return os.fstat(self._descriptor).st_size

    def append(self, times: Floats) -> None:
        by_rank = np.ascontiguousarray(times.reshape(-1, times.shape[2]).T)
        with open(self._descriptor, "ab", closefd=False) as file:
            self._blocks.append((file.tell(), by_rank[0].nbytes))
            file.write(by_rank.data)

    def pieces(self, rank: int) -> Iterator[Floats]:
        """One rank's times in order, by round and column."""
        round_bytes = 8 * self._columns
        limit = _PIECE_TIMES // self._columns * round_bytes
        piece = bytearray()
        for offset, size in self._blocks:
            piece += os.pread(self._descriptor, size, offset + rank * size)
            while len(piece) >= limit:
                yield np.frombuffer(piece[:limit]).reshape(-1, self._columns)
                del piece[:limit]
        if piece:
            yield np.frombuffer(piece).reshape(-1, self._columns)
