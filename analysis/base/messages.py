"""Packs what workers send each other. Large arrays travel beside the pickle, which saves four copies of each."""

import os
import pickle
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

_APART_BYTES = 32 << 10  # a smaller array is not worth a message of its own

Label = tuple[bytes, list[int]]  # a pickle, and the sizes of the arrays that follow it


class Packed(NamedTuple):
    pickled: bytes
    arrays: list[memoryview]

    @classmethod
    def room_for(cls, label: Label) -> "Packed":
        return cls(label[0], [np.empty(size, np.uint8).data for size in label[1]])

    @property
    def label(self) -> Label:
        return self.pickled, [array.nbytes for array in self.arrays]

    def unpack(self) -> Any:
        return pickle.loads(self.pickled, buffers=self.arrays)


def pack_each(messages: Sequence[Any]) -> list[Packed]:
    """What goes to several workers is packed once."""
    distinct = {id(message): message for message in messages}
    packed = {key: _pack(message) for key, message in distinct.items()}
    return [packed[id(message)] for message in messages]


def _pack(message: Any) -> Packed:
    arrays: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        array = buffer.raw()
        if array.nbytes >= _APART_BYTES:
            arrays.append(array)
        return array.nbytes < _APART_BYTES

    return Packed(pickle.dumps(message, 5, buffer_callback=stays_inside), arrays)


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
