"""The job that a launcher started this process in."""

import contextlib
import ctypes.util
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

# Rank and size, as each launcher tells them to the processes that it starts. Launchers nest: the innermost comes first,
# as in the tracer's launchers.c. PMIx and PALS tell no size.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", ""),
    ("PALS_RANKID", ""),
)
_MPICH_NAME = "libmpi.so.12"
_LINK_FOLDER = "GVARP_MPICH_LINK_FOLDER"


def launched_as() -> tuple[int, int]:
    """This process's rank and the number of ranks."""
    for rank_name, size_name in _LAUNCHERS:
        rank, size = _number(rank_name), _number(size_name)
        if rank < 0 or (size_name and rank >= size):
            continue
        # Clusters set RANK for whole containers, in which several commands may run.
        if rank_name == "RANK" and "TORCHELASTIC_RUN_ID" not in os.environ:
            continue
        if rank_name in ("SLURM_PROCID", "PMIX_RANK") and _in_slurm_shell():
            continue
        return rank, size if size_name else _size_from_mpi(rank)
    return 0, 1


def _number(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else -1


def _in_slurm_shell() -> bool:
    """The shell of `srun --pty` is task 0 of a step. Steps that it starts get its variables, but not its terminal."""
    if "SLURM_PTY_PORT" not in os.environ or _number("SLURM_PROCID") > 0 or _number("SLURM_TASK_PID") == os.getpid():
        return False
    return Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[4] != b"0"


def _size_from_mpi(rank: int) -> int:
    """Without MPI, only this much is known; the callers then find that they cannot join the job."""
    world = mpi_world(may_restart=False)
    return rank + 1 if world is None or world.rank != rank else int(world.size)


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
