"""Tests that claim both MPI families rely on the fixture really giving each."""

import sys

VENDOR = {"openmpi": "Open MPI", "mpich": "MPICH"}


def test_mpi4py_loads_the_chosen_family_on_two_ranks(mpi):
    code = (
        "from mpi4py import MPI; n = MPI.COMM_WORLD.allreduce(1)\n"
        "if MPI.COMM_WORLD.rank == 0: print(n, MPI.Get_library_version())"
    )
    assert mpi.run(2, sys.executable, "-c", code).stdout.startswith(f"2 {VENDOR[mpi.name]}")
