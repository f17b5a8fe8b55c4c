"""Reads one stack as a person would: in which function is the time, and is the thread merely waiting for others?"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .origins import Origin, is_openmp
from .places import Place
from .runtime import cause_of, tunes_by_compiling

Stack = tuple[Place, ...]  # outermost first

_MPI_CALL = re.compile(r"(?:P?MPI_|p?mpi_|ompi_(?=\w+_f$)|wrap_)([A-Za-z][a-z_]*?)(?:_f08|_f|_c)?_*")
_GPU_WAIT = re.compile(r"(cuda|cu|hip)(Stream|Event|Device|Ctx)Synchronize")
_IDLE_TEAM = Place("[idle OpenMP threads]", "", 0, Origin.SYSTEM)
_LOADER_LOOP = "_worker_loop"
_IDLE_MODULES = re.compile(r"/(multiprocessing/\w+|selectors|queue|threading)\.py$")
# A line that encloses this much of a thread's time is the entry to a framework, and names nothing.
_ENTRY_SHARE = 0.8


class Reading(NamedTuple):
    shown: Stack  # without the insides of MPI
    lead: Place  # the function that the time goes to
    depth: int  # how much of `shown` ends with it
    cause: str  # the outermost one in the table of runtime frames, or ""
    waits: bool  # in MPI or for the GPU
    in_runtime: bool  # in MPI, a GPU's runtime or the tracer


def find_entries(stacks: Iterable[tuple[Stack, float]]) -> set[Place]:
    """The user's lines that hand the run over to a framework, such as `trainer.fit(...)`.

    The framework calls the user's code back from there, or the line holds nearly all the time of the given stacks.
    """
    entries, times_ns, total_ns = set[Place](), Counter[Place](), 0
    for stack, time_ns in stacks:
        total_ns += int(time_ns) if stack and stack[0].is_python else 0
        own, in_framework = None, False
        for place in stack:
            if place.is_python and place.origin == Origin.OWN:
                entries |= {own} if own and in_framework else set()
                own, in_framework = place, False
            in_framework |= place.origin == Origin.FRAMEWORK
        if own and in_framework:
            times_ns[own] += int(time_ns)
    return entries | {place for place, time_ns in times_ns.items() if time_ns > _ENTRY_SHARE * total_ns}


def read(stack: Stack, entries: set[Place]) -> Reading:
    first_mpi = next((at for at, place in enumerate(stack) if _is_mpi(place)), None)
    if first_mpi is not None:
        while first_mpi and stack[first_mpi - 1].origin == Origin.TRACER:
            first_mpi -= 1
        shown = (*stack[:first_mpi], Place(_mpi_call(stack[first_mpi:]), "", 0, Origin.MPI))
        return Reading(shown, shown[-1], len(shown), "", waits=True, in_runtime=True)
    if all(place.origin == Origin.SYSTEM for place in stack) and any(is_openmp(place.module) for place in stack):
        return Reading((*stack, _IDLE_TEAM), _IDLE_TEAM, len(stack) + 1, "", waits=False, in_runtime=False)
    first_of_cause, cause = next(((at, c) for at, c in enumerate(map(cause_of, stack)) if c), (len(stack), ""))
    if cause == "compilation" and any(map(tunes_by_compiling, stack[:first_of_cause])):
        cause = "autotuning"
    waits = not cause and any(_GPU_WAIT.match(place.function) for place in stack if not place.is_python)
    in_runtime = any(place.origin in (Origin.GPU, Origin.TRACER) for place in stack)
    depth = _lead(stack[: first_of_cause + 1], entries) + 1
    return Reading(stack, stack[depth - 1], depth, cause, waits, in_runtime)


def _is_mpi(place: Place) -> bool:
    return place.origin == Origin.MPI or (not place.is_python and place.function.startswith(("MPI_", "PMPI_")))


def _mpi_call(inside: Stack) -> str:
    found = next(filter(None, (_MPI_CALL.fullmatch(place.function) for place in inside)), None)
    return f"MPI_{found[1].capitalize()}" if found else "MPI"


def _innermost(stack: Stack, places: Sequence[int], *origins: Origin) -> int | None:
    """Of these frames. A comprehension is part of the function around it."""
    fitting = [at for at in places if stack[at].origin in origins]
    named = [at for at in fitting if not stack[at].function.endswith(("<genexpr>", "comp>"))]
    return max(named or fitting, default=None)


def _lead(stack: Stack, entries: set[Place]) -> int:
    python = [at for at, place in enumerate(stack) if place.is_python]
    native = range(len(python), len(stack))
    own_native = _innermost(stack, native, Origin.OWN)
    # Below Python, native code with lines is probably the user's extension. Without them, it is an installed library.
    if own_native is not None and (not python or stack[own_native].line):
        return own_native
    # Code without a file is the user's under `python -c`, and else was generated, as for a dataclass.
    own = _innermost(
        stack, [at for at in python if stack[at].file != "<string>" or stack[0].file == "<string>"], Origin.OWN
    )
    if own is not None and stack[own] not in entries:
        return own
    choices = (
        _innermost(stack, python[own or 0 :], Origin.FRAMEWORK),
        own,
        python[-1] if python else None,
        _innermost(stack, native, Origin.EXTENSION),
        _innermost(stack, native, Origin.GPU),
    )
    return next((at for at in choices if at is not None), len(stack) - 1)


def is_idle_worker(stack: Stack) -> bool:
    """Whether a loader's worker waits to be asked for a batch. A forked one's stack begins with its parent's frames."""
    python = [place for place in stack if place.is_python]
    begins = [at for at, place in enumerate(python) if place.function in (_LOADER_LOOP, "_bootstrap")]
    return all(_IDLE_MODULES.search(place.file) for place in python[begins[-1] + 1 if begins else 0 :])


def is_loading(reading: Reading) -> bool:
    """Whether its function was called by a loader, as happens on the main thread where that has no workers."""
    return any("/torch/utils/data/" in place.file for place in reading.shown[: reading.depth - 1])


def is_shutdown(stack: Stack) -> bool:
    """Whether Python is freeing its objects, after the script has ended."""
    return any(place.function == "Py_FinalizeEx" for place in stack)


def of_worker(stack: Stack) -> Stack:
    """Without the frames that a forked worker has inherited."""
    begins = [
        at for at, place in enumerate(stack) if place.function == "_bootstrap" and "/multiprocessing/" in place.file
    ]
    return stack[begins[-1] :] if begins else stack
