"""The workers of one analysis: this process alone, forked copies of it, or the ranks of an MPI job.

Every worker runs the same steps, and they meet only in `exchange`. A worker that fails joins the next
exchange with its error, so that all end with it.
"""

import ctypes
import multiprocessing
import os
import pickle
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ...errors import GvarpError
from ...trace.columns import Columns
from .messages import Board, Packed, pack_each, receive, send
from .tables import Tally

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1  # a forked worker must not compute on once worker 0 has been killed


class _Failure:
    def __init__(self, error: BaseException) -> None:
        try:
            self.error = pickle.loads(pickle.dumps(error))
        except Exception:
            self.error = RuntimeError(f"{type(error).__name__}: {error}")
        self.traceback = "".join(traceback.format_exception(error))


class _Stopped(Exception):
    """Every worker already knows of the error, which is the cause."""


class Team:
    index, size = 0, 1
    _board: Board | None = None

    def _carry(self, packed: list[Packed]) -> list[Packed]:
        return packed

    def _swap(self, messages: list[Any]) -> list[Any]:
        own, messages[self.index] = messages[self.index], None
        received = enumerate(self._carry(pack_each(messages, self._board)))
        return [own if worker == self.index else message.unpack(self._board) for worker, message in received]

    def exchange(self, messages: Sequence[T]) -> list[T]:
        """Gives message i to worker i, and returns what each worker gave this one."""
        received = self._swap(list(messages))
        for message in received:
            if isinstance(message, _Failure):
                if not isinstance(message.error, GvarpError | OSError | MemoryError):  # a bug: show where it is
                    message.error.__cause__ = RuntimeError(f"in a worker:\n{message.traceback}")
                raise _Stopped from message.error
        return received

    def share(self, value: T) -> list[T]:
        return self.exchange([value] * self.size)

    def collect(self, value: T) -> list[T]:
        """Every worker's value on worker 0; nothing on the others."""
        received = self.exchange([[value] if worker == 0 else [] for worker in range(self.size)])
        return [value for message in received for value in message]

    def add_up(self, tally: Tally) -> Columns:
        total = Tally(tally.keys, tally.totals)
        for table in self.share(tally.table()):
            total.add(table)
        return total.table()

    def run(self, steps: Callable[["Team"], T]) -> T:
        try:
            result = steps(self)
            self.share(None)
            return result
        except _Stopped as stop:
            assert stop.__cause__
            raise stop.__cause__ from stop.__cause__.__cause__
        except Exception as error:
            self._swap([_Failure(error)] * self.size)
            raise


class MpiTeam(Team):
    def __init__(self, world: Any) -> None:
        self._world, self.index, self.size = world, world.rank, world.size

    def _carry(self, packed: list[Packed]) -> list[Packed]:
        world = self._world
        received = [Packed.room_for(label) for label in world.alltoall([message.label for message in packed])]
        requests = [world.Irecv(array, worker) for worker, message in enumerate(received) for array in message.arrays]
        requests += [world.Isend(array, worker) for worker, message in enumerate(packed) for array in message.arrays]
        for request in requests:
            request.Wait()
        return received

    def run(self, steps: Callable[[Team], T]) -> T:
        try:
            return super().run(steps)
        except KeyboardInterrupt:  # MPI_Finalize would wait for the others, and they for this one
            self._world.Abort(128 + signal.SIGINT)
            raise


class _ForkedTeam(Team):
    """Worker 0 holds a pipe to each of the others, and passes their messages on unopened."""

    _board: Board

    def __init__(self, index: int, size: int, pipes: list[Connection], board: Board) -> None:
        self.index, self.size, self._pipes, self._board = index, size, pipes, board

    def _carry(self, packed: list[Packed]) -> list[Packed]:
        if self.index:
            send(self._pipes[0], packed)
            return receive(self._pipes[0])
        rows = [packed, *map(receive, self._pipes)]
        for worker, pipe in enumerate(self._pipes, 1):
            send(pipe, [row[worker] for row in rows])
        return [row[0] for row in rows]

    def _swap(self, messages: list[Any]) -> list[Any]:
        self._board.begin_exchange(self.index)
        try:
            return super()._swap(messages)
        except (EOFError, OSError):
            message = "A worker of the analysis was killed, most likely for lack of memory. Try --workers 1."
            return [_Failure(GvarpError(message))]


def run_forked(size: int, steps: Callable[[Team], T]) -> T:
    """Worker 0, which is this process, gives the result."""
    pipes: list[Connection] = []
    children, board = [], Board(size)
    try:
        for index in range(1, size):
            ours, theirs = multiprocessing.Pipe()
            pipes.append(ours)
            children.append(os.fork())
            if not children[-1]:
                try:
                    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
                    for pipe in pipes:
                        pipe.close()
                    _ForkedTeam(index, size, [theirs], board).run(steps)
                finally:
                    os._exit(0)  # worker 0 reports any error
            theirs.close()
        return (_ForkedTeam(0, size, pipes, board) if pipes else Team()).run(steps)
    finally:
        for child in children:
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
