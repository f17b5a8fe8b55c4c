"""What each collective sends, what must arrive, and how its bandwidth is counted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..errors import GvarpError
from .devices import Cpu

ELEMENT_BYTES = 4
_PERIOD = 251  # a prime, so that data shifted by a power of two does not look right
_EXACT = 1 << 24  # float32 adds whole numbers up to here exactly, in any order


class Collective(NamedTuple):
    splits: bool  # a sender has a block of its own for each member
    takes: str  # a receiver gets the senders' "sum", a block from "each", or the "root"'s
    to_root: bool  # only the root receives
    bus_factor: Callable[[int], float]  # bus over algorithm bandwidth for n members, as in nccl-tests


def _others_share(members: int) -> float:
    return (members - 1) / members


KINDS = {
    "allreduce": Collective(False, "sum", False, lambda members: 2 * _others_share(members)),
    "allgather": Collective(False, "each", False, _others_share),
    "reduce_scatter": Collective(True, "sum", False, _others_share),
    "alltoall": Collective(True, "each", False, _others_share),
    "alltoall_list": Collective(True, "each", False, _others_share),
    "broadcast": Collective(False, "root", False, lambda members: 1),
    "reduce": Collective(False, "sum", True, lambda members: 1),
    "gather": Collective(False, "each", True, _others_share),
    "scatter": Collective(True, "root", False, _others_share),
    "barrier": Collective(False, "sum", False, lambda members: 0),
}


def _blocks(task: str, members: int) -> int:
    return members if KINDS[task].splits or KINDS[task].takes == "each" else 1


def true_bytes(task: str, size: int, members: int) -> int:
    """A size is that of the whole array, as in nccl-tests, rounded down to whole elements for each member."""
    unit = ELEMENT_BYTES * _blocks(task, members)
    return 0 if task == "barrier" else max(size // unit, 1) * unit


def bandwidths_gb_s(task: str, size: int, members: int, latency_us: float) -> tuple[float, float]:
    """Algorithm and bus bandwidth."""
    algorithm = size / latency_us / 1e3
    return algorithm, algorithm * KINDS[task].bus_factor(members)


class Buffers:
    """One member's arrays, each of blocks by elements. An element depends on its sender, receiver, place and round."""

    def __init__(self, task: str, size: int, member: int, members: int, memory: Cpu, salt: int) -> None:
        kind, everyone = KINDS[task], np.arange(members)
        self._memory, self._salt, self._modulus = memory, salt, min(_PERIOD, _EXACT // members)
        self._length = true_bytes(task, size, members) // ELEMENT_BYTES // _blocks(task, members)
        self._receives = not kind.to_root or member == 0
        self.send = self._tiled(self._pattern(member, everyone if kind.splits else 0))
        arriving = self._pattern(0 if kind.takes == "root" else everyone, member if kind.splits else 0)
        self._expected = self._tiled(arriving.sum(axis=0, keepdims=True) if kind.takes == "sum" else arriving)
        self.receive = memory.empty(*self._expected.shape)

    def _pattern(self, sender: Any, receiver: Any) -> np.ndarray:
        first = np.atleast_1d(13 * sender + 29 * receiver + self._salt)
        return (first[:, None] + np.arange(min(self._length, _PERIOD))) % self._modulus

    def _tiled(self, pattern: np.ndarray) -> Any:
        blocks, period = pattern.shape
        array, values = self._memory.empty(blocks, self._length), self._memory.upload(pattern.astype(np.float32))
        if period:
            whole = self._length // period * period
            array[:, :whole].reshape(blocks, -1, period)[:] = values[:, None]
            array[:, whole:] = values[:, : self._length - whole]
        return array

    def clear(self) -> None:
        """So that a call which delivers nothing cannot pass on an earlier one's result."""
        self.receive[:] = float("nan")

    def check(self) -> None:
        wrong = (self.receive != self._expected).reshape(-1)
        if self._receives and wrong.any():
            first = int((wrong * 1).argmax())
            found, expected = (float(array.reshape(-1)[first]) for array in (self.receive, self._expected))
            raise GvarpError(
                f"the result is wrong in {int(wrong.sum()):,} of {len(wrong):,} elements: element {first} is "
                f"{found:g}, not {expected:g}; suspect the communication library, the network or a rank's memory"
            )
