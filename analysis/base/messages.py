"""Packs what workers send each other. Large arrays travel beside the pickle, which saves four copies of each."""

import mmap
import os
import pickle
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

_APART_BYTES = 32 << 10  # a smaller array is not worth a message of its own
_BOARD_BYTES = 8 << 20  # of one worker in one exchange: a usual tile's records

Posted = list[tuple[int, int, int]]  # of each array on the board: its place among all arrays, its offset and its size
Label = tuple[bytes, list[int], Posted]  # a pickle, the sizes of the arrays that follow it, and the others


class Board:
    """Memory that forked workers share. They all copy to and from it at once, where pipes would have them take turns.

    Each writes to its two parts by turns, since a slower worker may still be reading from the last exchange.
    """

    def __init__(self, workers: int) -> None:
        self.memory = memoryview(mmap.mmap(-1, 2 * workers * _BOARD_BYTES))
        self._exchanges = self._next = self._end = 0

    def begin_exchange(self, worker: int) -> None:
        self._exchanges += 1
        self._next = (2 * worker + self._exchanges % 2) * _BOARD_BYTES
        self._end = self._next + _BOARD_BYTES

    def post(self, array: memoryview) -> int | None:
        """Its offset, or None if there is no room for it."""
        if (offset := self._next) + array.nbytes > self._end:
            return None
        self._next += array.nbytes
        self.memory[offset : self._next] = array
        return offset


class Packed(NamedTuple):
    pickled: bytes
    arrays: list[memoryview]
    posted: Posted

    @classmethod
    def room_for(cls, label: Label) -> "Packed":
        return cls(label[0], [np.empty(size, np.uint8).data for size in label[1]], label[2])

    @property
    def label(self) -> Label:
        return self.pickled, [array.nbytes for array in self.arrays], self.posted

    def unpack(self, board: Board | None) -> Any:
        arrays = self.arrays[:]
        for place, offset, size in self.posted:
            assert board
            arrays.insert(place, np.array(board.memory[offset : offset + size]).data)
        return pickle.loads(self.pickled, buffers=arrays)


def pack_each(messages: Sequence[Any], board: Board | None) -> list[Packed]:
    """What goes to several workers is packed once."""
    distinct = {id(message): message for message in messages}
    packed = {key: _pack(message, board) for key, message in distinct.items()}
    return [packed[id(message)] for message in messages]


def _pack(message: Any, board: Board | None) -> Packed:
    arrays: list[memoryview] = []
    posted: Posted = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        array = buffer.raw()
        if array.nbytes < _APART_BYTES:
            return True
        if board and (offset := board.post(array)) is not None:
            posted.append((len(arrays) + len(posted), offset, array.nbytes))
        else:
            arrays.append(array)
        return False

    return Packed(pickle.dumps(message, 5, buffer_callback=stays_inside), arrays, posted)


def send(pipe: Connection, messages: list[Packed]) -> None:
    """What goes to several workers travels once."""
    distinct = {id(message): message for message in messages}
    pipe.send(({key: message.label for key, message in distinct.items()}, [id(message) for message in messages]))
    for message in distinct.values():
        for rest in message.arrays:
            while rest:
                rest = rest[os.write(pipe.fileno(), rest) :]


def receive(pipe: Connection) -> list[Packed]:
    labels, keys = pipe.recv()
    distinct = {key: Packed.room_for(label) for key, label in labels.items()}
    for message in distinct.values():
        for rest in message.arrays:
            while rest:
                if not (count := os.readv(pipe.fileno(), [rest])):
                    raise EOFError
                rest = rest[count:]
    return [distinct[key] for key in keys]
