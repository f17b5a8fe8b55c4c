"""The tracer's own declarations of AMD's interfaces, read with cffi."""

import ctypes
import re
from importlib import resources
from typing import Any

import cffi

from gvarp.errors import GvarpError


def _text(name: str) -> str:
    return resources.files("gvarp.rocm").joinpath(name).read_text().replace("#pragma once", "")


ffi: Any = cffi.FFI()
ffi.cdef(_text("amd.h"))

AMD: dict[str, int] = {name.removeprefix("GV_"): n for name, n in ffi.typeof("enum gv_amd_constant").relements.items()}
# The traced calls, each with the shape of its arguments.
SHAPES: dict[str, str] = dict(re.findall(r"^CALL\((\w+), \w+, (\w+)\)", _text("calls.h"), re.MULTILINE))


def bind(library: ctypes.CDLL, name: str) -> Any:
    """The library's function, with the type that amd.h gives it."""
    if not hasattr(library, name):
        raise GvarpError(f"{library._name} has no {name}; use ROCm 6 or 7")
    return ffi.cast(f"gv_{name} *", ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
