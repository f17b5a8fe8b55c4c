"""The job that a launcher started this process in."""

import ctypes.util
import os
import sys
from pathlib import Path
from typing import Any

# Size and rank, as each launcher tells them to the processes that it starts.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


def launched_as() -> tuple[int, int]:
    """This process's rank and the number of ranks."""
    for size, rank in _LAUNCHERS:
        if os.environ.get(size, "").isdigit() and os.environ.get(rank, "").isdigit():
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def mpi_world() -> Any:
    """MPI_COMM_WORLD, or None if mpi4py cannot load an MPI."""
    # With two MPIs installed, mpi4py takes the system's default, which may not be the launcher's.
    if "PMI_SIZE" in os.environ and not any(Path(sys.prefix, "lib").glob("libmpi.so*")):
        library = ctypes.util.find_library("mpich")
        if library and not any(name.startswith(("I_MPI_", "MPI4PY_")) for name in os.environ):
            os.environ["MPI4PY_LIBMPI"] = library
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    return MPI.COMM_WORLD
