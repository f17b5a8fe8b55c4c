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


def pack_each(parcels: Sequence[Any]) -> list[Packed]:
    """What goes to several workers is packed once."""
    distinct = {id(parcel): parcel for parcel in parcels}
    packed = {key: _pack(parcel) for key, parcel in distinct.items()}
    return [packed[id(parcel)] for parcel in parcels]


def _pack(parcel: Any) -> Packed:
    arrays: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        array = buffer.raw()
        if array.nbytes >= _APART_BYTES:
            arrays.append(array)
        return array.nbytes < _APART_BYTES

    return Packed(pickle.dumps(parcel, 5, buffer_callback=stays_inside), arrays)


def send(pipe: Connection, parcels: list[Packed]) -> None:
    pipe.send([parcel.label for parcel in parcels])
    for parcel in parcels:
        for rest in parcel.arrays:
            while rest:
                rest = rest[os.write(pipe.fileno(), rest) :]


def receive(pipe: Connection) -> list[Packed]:
    parcels = [Packed.room_for(label) for label in pipe.recv()]
    for parcel in parcels:
        for rest in parcel.arrays:
            while rest:
                if not (count := os.readv(pipe.fileno(), [rest])):
                    raise EOFError
                rest = rest[count:]
    return parcels
