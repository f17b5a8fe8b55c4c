"""The loops over every event that NumPy would need many passes for. routines.h declares them.

They allocate nothing and keep nothing. Only the decoder and its checks see a trace's own numbers as indices.
"""

import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cffi import FFI
from numpy.typing import NDArray

from ..errors import GvarpError
from .compiler import BUILT, SOURCES, build, library_name

_DTYPES = {
    "_Bool": "?",
    "int8_t": "i1",
    "int32_t": "i4",
    "uint32_t": "u4",
    "int64_t": "i8",
    "float": "f4",
    "double": "f8",
}


def _library() -> Path:
    """An installation has it. A checkout builds it on first use, in the user's cache if it is read-only."""
    name = library_name()
    places = (BUILT, Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gvarp"))
    for place in places:
        if os.path.isfile(place / name):
            return place / name
    place = places[0] if os.access(BUILT if BUILT.exists() else SOURCES, os.W_OK) else places[1]
    try:
        build(place)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else "the compiler failed"
        raise GvarpError(
            f"gvarp's C routines could not be built in {place} ({reason}). "
            "Install a C compiler, or name one in CC, or install gvarp with pip."
        ) from error
    return place / name


ffi: Any = FFI()
ffi.cdef((SOURCES / "routines.h").read_text().replace("#pragma once", ""))
lib: Any = ffi.dlopen(str(_library()))


@cache
def _columns(struct: Any) -> dict[str, Any]:
    return {name: field.type for name, field in struct.fields if name != "rows"}


@cache
def _dtype(pointer: Any) -> np.dtype[Any]:
    if pointer.item.kind == "struct":  # NumPy copies plain bytes much faster than fields
        return np.dtype(f"V{ffi.sizeof(pointer.item)}")
    return np.dtype(_DTYPES[pointer.item.cname])


def new_structs(struct: str, rows: int) -> NDArray[Any]:
    """An unset array of structs. `fields_of` looks into it."""
    return np.empty(rows, _dtype(ffi.typeof(f"struct {struct} *")))


@cache
def _fields(struct: str) -> np.dtype[Any]:
    members = [(name, field.type) for name, field in ffi.typeof(f"struct {struct} *").item.fields]
    return np.dtype(
        [(n, _DTYPES[t.item.cname], t.length) if t.kind == "array" else (n, _DTYPES[t.cname]) for n, t in members]
    )


def fields_of(struct: str, structs: NDArray[Any]) -> NDArray[Any]:
    """A view of the structs' bytes, with named fields."""
    return structs.reshape(-1).view(_fields(struct))


@cache
def _layout(struct: Any) -> list[tuple[str, Any, np.dtype[Any]]]:
    return [(name, pointer, _dtype(pointer)) for name, pointer in _columns(struct).items()]


def new_table(struct: str, rows: int) -> dict[str, NDArray[Any]]:
    """Unset columns of the types that routines.h gives the table."""
    return {name: np.empty(rows, dtype) for name, _, dtype in _layout(ffi.typeof(f"struct {struct} *").item)}


class Arguments:
    """Turns arrays and tables into what C takes, and keeps them alive.

    An array of another type is copied, so one that C writes to must come from `new_table` or have the declared type.
    """

    def __init__(self) -> None:
        self._alive: list[Any] = []

    def convert(self, value: Any, ctype: Any) -> Any:
        if type(value) is np.ndarray:
            self._alive.append(ffi.from_buffer(ctype, np.ascontiguousarray(value, _dtype(ctype))))
        elif type(value) is dict:
            self._alive.append(self._table(value, ctype))
        else:
            return ffi.NULL if value is None else value
        return self._alive[-1]

    def _table(self, table: dict[str, Any], ctype: Any) -> Any:
        """A column that is None becomes NULL."""
        fields, lengths = {}, set()
        for name, pointer, dtype in _layout(ctype.item):
            if (column := table[name]) is not None:
                fields[name] = ffi.from_buffer(pointer, np.ascontiguousarray(column, dtype))
                lengths.add(len(column))
        (fields["rows"],) = lengths
        self._alive.append(fields)
        return ffi.new(ctype, fields)

    def struct(self, struct: str, fields: dict[str, Any]) -> Any:
        """For a struct that is no table."""
        types = _columns(ffi.typeof(f"struct {struct} *").item)
        return ffi.new(f"struct {struct} *", {name: self.convert(value, types[name]) for name, value in fields.items()})

    def table(self, struct: str, table: dict[str, Any]) -> Any:
        return self.convert(table, ffi.typeof(f"struct {struct} *"))


def call(routine: Any, *values: Any) -> Any:
    arguments = Arguments()
    return routine(*(arguments.convert(*pair) for pair in zip(values, ffi.typeof(routine).args, strict=True)))
