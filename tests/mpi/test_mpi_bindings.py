"""Each call counts once, with its bytes, from every language."""

import sys

import pytest

from tests.mpi.traces import PROGRAMS, assert_ranks_agree, trace

RING = {
    "MPI_Init": (1, 0),
    "MPI_Irecv": (5, 800),
    "MPI_Isend": (5, 400),
    "MPI_Waitall": (5, 0),
    "MPI_Allreduce": (5, 120),
    "MPI_Allgather": (5, 80),
    "MPI_Finalize": (1, 0),
}


def command(mpi, binding: str) -> list[object]:
    if binding == "mpi4py":
        return [sys.executable, PROGRAMS / "ring.py"]
    if binding == "c++":
        return [mpi.compile(PROGRAMS / "ring.cpp")]
    return [mpi.compile(PROGRAMS / "ring.F90", f"-D{binding}", "-fallow-argument-mismatch")]


@pytest.mark.parametrize("binding", ["c++", "MPIF_H", "USE_MPI", "USE_MPI_F08", "mpi4py"])
def test_exact_calls_and_bytes(mpi, jsirun, tmp_path, binding):
    ranks, _ = trace(mpi, jsirun, tmp_path, 2, *command(mpi, binding))
    assert [rank.totals() for rank in ranks] == [RING, RING]
    assert_ranks_agree(ranks)
