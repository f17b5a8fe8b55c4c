"""Checks of the MPI that jobs would be started with, and of the one that a parallel analysis would load."""

import re
import sys

from gvarp.doctor.machine import Machine, Result, State, ask

# Without MPI_Init, which outside a job can hang, or abort on a login node.
LIBRARY_VERSION = """
import mpi4py
mpi4py.rc.initialize = False
try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise SystemExit(str(error).splitlines()[0])
print(MPI.Get_library_version())
"""


def launcher(machine: Machine) -> Result:
    if not machine.mpi_launcher:
        remedy = "For MPI programs, load your site's MPI module, or `pip install mpich`."
        return Result(State.LIMITED, "no mpiexec, mpirun or srun on PATH", remedy)
    output, error = machine.mpi_version
    if error:
        remedy = "Load your site's MPI module again, or reinstall that MPI."
        return Result(State.LIMITED, f"{machine.mpi_launcher} does not run: {error}", remedy)
    version = re.search(r"\d+(\.\d+)+", output)
    name = ", ".join(filter(None, [_family(output), version and f"version {version[0]}"]))
    return Result(State.OK, f"{machine.mpi_launcher} ({name})" if name else machine.mpi_launcher)


def mpi4py(machine: Machine) -> Result:
    output, error = ask(sys.executable, "-c", LIBRARY_VERSION)
    if error:
        remedy = (
            "The analysis runs, but on one process only. To run it under mpirun, `pip install mpi4py` and put your "
            "MPI's libraries on LD_LIBRARY_PATH."
        )
        return Result(State.LIMITED, error, remedy)
    library = " ".join(re.split(r"[,\n\0]", output.strip())[0].split())
    loaded, launched = _family(output), _family(machine.mpi_version.output)
    if loaded and launched and loaded != launched:
        remedy = "Before you run the analysis under mpirun, set MPI4PY_LIBMPI to the path of that launcher's libmpi.so."
        return Result(State.LIMITED, f"loads {library}, but the launcher is of the {launched}", remedy)
    return Result(State.OK, f"loads {library}")


def _family(version_text: str) -> str:
    if re.search(r"Open ?MPI|OpenRTE", version_text):
        return "Open MPI family"
    return "MPICH family" if re.search(r"HYDRA|MPICH|MVAPICH|Intel\(R\) MPI", version_text) else ""
