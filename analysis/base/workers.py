"""Chooses the workers: the ranks of the MPI job that started the analysis, else as many processes as pay off."""

import gc
import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ...launch import launched_as, mpi_world
from ...trace.runs import list_files
from .memory import keep_freed_memory
from .team import MpiTeam, Team, run_forked

T = TypeVar("T")

_BYTES_PER_WORKER = 4 << 20  # about a tenth of a second's work
_MAX_FORKED = 16  # beyond this, worker 0 passes on more than it computes
_OBJECTS_PER_COLLECTION = 100_000  # imports and the index of chunks make many objects, and none is garbage


def run_with_workers(trace: Path, steps: Callable[[Team], T], workers: int | None) -> T | None:
    keep_freed_memory()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # so that the trace's files can stay open
    rank, size = launched_as()
    if size > 1:
        world = mpi_world(may_restart=True)
        if world is not None and world.size == size:
            return MpiTeam(world).run(steps)
        if rank:
            return None
        print("mpi4py cannot join this launcher's job, so rank 0 analyses alone. See `gvarp doctor`.", file=sys.stderr)
    if workers is None:
        files = list_files(trace)
        sample = files[:: max(1, len(files) // 64)]
        worth = sum(_size(path) for path in sample) * len(files) // len(sample) // _BYTES_PER_WORKER
        workers = max(1, min(len(os.sched_getaffinity(0)), len(files), worth, _MAX_FORKED))
    return run_forked(workers, steps)


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:  # a starting job replaces its files; the reader reports any other cause
        return 0
