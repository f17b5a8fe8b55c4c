"""A hash table that the C routines fill, and that grows when they find it full."""

from typing import Any

import numpy as np

from ...native import Arguments, call, lib
from ...trace.columns import Ints

_FIRST_ROOM = 64


class Keyed:
    """Each key has a row of `width` integers, which begin as zeros. Rows are in the order in which their keys came."""

    def __init__(self, width: int, keys: Ints | None = None, values: Ints | None = None) -> None:
        self._width = width
        self._make_room(np.empty(0, np.int64) if keys is None else keys, values)

    def _make_room(self, keys: Ints, values: Ints | None) -> None:
        room = max(_FIRST_ROOM, 1 << len(keys).bit_length())
        self._keys, self._values = np.empty(room, np.int64), np.zeros((room, self._width), np.int64)
        self._keys[: len(keys)] = keys
        if values is not None:
            self._values[: len(keys)] = values
        self._arguments = Arguments()
        fields = {
            "count": len(keys),
            "room": room,
            "width": self._width,
            "slots": np.zeros(room * lib.GV_SLOTS_PER_ROW, np.int32),
        }
        self.native = self._arguments.struct("keyed", fields | {"keys": self._keys, "values": self._values})
        lib.gv_index_keys(self.native)

    def __len__(self) -> int:
        return int(self.native.count)

    @property
    def keys(self) -> Ints:
        return self._keys[: len(self)]

    @property
    def values(self) -> Ints:
        return self._values[: len(self)]

    def copy(self) -> "Keyed":
        return Keyed(self._width, self.keys, self.values)

    def fill(self, routine: Any, *arguments: Any) -> None:
        """Calls a routine that takes this table first, and the row to begin at last, until it is done."""
        row = 0
        while (row := call(routine, self.native, *arguments, row)) >= 0:
            self.grow_if_full()

    def grow_if_full(self) -> None:
        if len(self) == self.native.room:
            self._make_room(self.keys, self.values)
