"""Marks stretches of a Python program's work in its trace. Traced programs import this, so it stays light."""

from __future__ import annotations

import contextlib
import functools
import os

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ParamSpec, TypeVar

    Arguments = ParamSpec("Arguments")
    Result = TypeVar("Result")

_MAX_WORK = 2**63 - 1


def _find_tracer() -> Any:
    """The library that jsirun preloaded into this process, or None."""
    if os.environ.keys().isdisjoint(("GVARP_TRACING", "GVARP_SITE_TRACE")):
        return None
    try:
        import cffi
    except ImportError as error:  # a program must not fail only when traced
        with contextlib.suppress(OSError):
            os.write(2, f"jsirun: warning: regions are not recorded: {error}. Run `pip install cffi`.\n".encode())
        return None

    ffi = cffi.FFI()
    ffi.cdef("void gvarp_region_begin(const char *name, int64_t work); void gvarp_region_end(void);")
    process = ffi.dlopen(None)
    return process if hasattr(process, "gvarp_region_begin") else None


_tracer = _find_tracer()


class region:
    """Names a stretch of this thread's work, as a context manager or a decorator.

    `work` states how much it does, as a whole number in any unit: equal work should take equal time.
    Without jsirun, nothing happens.
    """

    __slots__ = ("_name", "_work")

    def __init__(self, name: str, work: int | None = None) -> None:
        # Checked with or without the tracer, so that a program never fails only when traced.
        if not isinstance(name, str):
            raise TypeError(f'a region needs a name, as in region("step"), not {type(name).__name__}')
        self._name = name.replace("\0", "?")  # C would end the name there
        self._work = 0 if work is None else int(work)
        if not 0 <= self._work <= _MAX_WORK:
            raise ValueError(f"a region's work must lie between 0 and 2**63 - 1, not {work}")

    def __enter__(self) -> None:
        if _tracer is not None:
            _tracer.gvarp_region_begin(self._name.encode(errors="replace"), self._work)

    def __exit__(self, *exception: object) -> None:
        if _tracer is not None:
            _tracer.gvarp_region_end()

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def in_region(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            with self:
                return function(*args, **kwargs)

        return in_region
