"""The job that a launcher started this process in."""

import contextlib
import ctypes.util
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

# Size and rank, as each launcher tells them to the processes that it starts.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_MPICH_NAME = "libmpi.so.12"
_LINK_FOLDER = "GVARP_MPICH_LINK_FOLDER"


def launched_as() -> tuple[int, int]:
    """This process's rank and the number of ranks."""
    for size, rank in _LAUNCHERS:
        if os.environ.get(size, "").isdigit() and os.environ.get(rank, "").isdigit():
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def mpi_world(may_restart: bool) -> Any:
    """MPI_COMM_WORLD, or None if mpi4py cannot load an MPI. A command that has done nothing yet may be restarted."""
    world = _load_mpi()
    if folder := os.environ.pop(_LINK_FOLDER, None):
        with contextlib.suppress(OSError):
            Path(folder, _MPICH_NAME).unlink()
            os.rmdir(folder)
    elif world is None and may_restart:
        _restart_with_renamed_mpich()
    return world


def _load_mpi() -> Any:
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


def _restart_with_renamed_mpich() -> None:
    """Debian renames MPICH's library. mpi4py's wheel asks for the usual name, on a path that is fixed at start."""
    renamed = sorted(Path("/usr/lib").glob("*/libmpich.so.12"))
    if renamed and os.environ.get("MPI4PY_LIBMPI") == renamed[0].name:
        folder = tempfile.mkdtemp(prefix="gvarp-")
        Path(folder, _MPICH_NAME).symlink_to(renamed[0])
        path = os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), folder]))
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "LD_LIBRARY_PATH": path, _LINK_FOLDER: folder})
