"""A program does the same traced as untraced."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from gvarp.trace.format import Role
from tests.mpi.traces import PROGRAMS, assert_ranks_agree, read_ranks, trace
from tests.support import need, run


def test_invalid_calls_return_the_same_errors_and_errno(any_mpi, jsirun, tmp_path):
    program = any_mpi.compile(PROGRAMS / "errors.c")
    [rank], output = trace(any_mpi, jsirun, tmp_path, 1, program)
    assert output == any_mpi.run(1, program).stdout
    assert rank.transcript()[1:6] == ["MPI_Send:"] * 4 + ["MPI_Isend:"]
    assert (rank.operations["role"] == Role.COMPLETE).sum() == 1


def test_a_linked_program_finds_only_the_calls_that_its_mpi_has(any_mpi, jsirun, tmp_path):
    program = any_mpi.compile(PROGRAMS / "probing.c", "-Wl,-z,now")
    _, output = trace(any_mpi, jsirun, tmp_path, 1, program)
    assert "MPI_Barrier 1 1" in output
    assert output == any_mpi.run(1, program).stdout


def test_mpi4py_finds_only_the_calls_that_its_mpi_has(mpi, jsirun, tmp_path):
    [rank], output = trace(mpi, jsirun, tmp_path, 1, sys.executable, PROGRAMS / "probing.py")
    assert output == mpi.run(1, sys.executable, PROGRAMS / "probing.py").stdout
    assert rank.totals()["MPI_Bcast"] == (1, 1) and not rank.process.warnings


def test_another_preloaded_tool_still_gets_its_calls(mpi, jsirun, tmp_path):
    tool = mpi.compile(PROGRAMS / "other_tool.c", "-shared", "-fPIC")
    launch = ["env", f"LD_PRELOAD={tool}", jsirun, "-o", tmp_path, "--", mpi.compile(PROGRAMS / "ring.cpp")]
    sanitizer = {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}  # in case jsirun is such a build
    assert mpi.run(2, *launch, env=sanitizer).stdout.count("the other tool saw 5") == 2
    assert [rank.totals()["MPI_Allreduce"] for rank in read_ranks(tmp_path)] == [(5, 120)] * 2


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_a_serial_stand_in_for_mpi_gets_its_calls(jsirun, tmp_path, scope):
    library = tmp_path / "serial.so"
    source = "int MPI_Barrier(int comm) { return comm + 1; } int solve(void) { return MPI_Barrier(41); }"
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, input=source)
    script = f"import ctypes; print(ctypes.CDLL({str(library)!r}, ctypes.{scope}).solve())"
    assert run(jsirun, "-o", tmp_path / "trace", "--", sys.executable, "-c", script).stdout == "42\n"


def test_an_abort_keeps_its_code_and_the_calls_before_it(mpi, jsirun, tmp_path):
    script = "from mpi4py import MPI; MPI.COMM_WORLD.Barrier(); MPI.COMM_WORLD.Abort(7)"
    assert mpi.run(1, jsirun, "-o", tmp_path, "--", sys.executable, "-c", script, check=False).returncode == 7
    [rank] = read_ranks(tmp_path)
    assert rank.totals()["MPI_Barrier"] == (1, 0)
    assert [rank.process.nodes[call.node].name for call in rank.process.status.pending] == ["MPI_Abort"]


# Not xdllt, which on this grid fails at random even untraced.
@pytest.mark.parametrize("test", ["xdlu", "xdqr"])
def test_scalapack_passes(mpi, jsirun, tmp_path, test):
    found = sorted(Path("/usr/lib").glob(f"*/scalapack/{mpi.name}-tests/{test}"))
    need(found, "ScaLAPACK's tests are not installed (Debian: scalapack-mpi-test)")
    name = f"{test[2:].upper()}.dat"
    lines = (found[0].parent / name).read_text().splitlines()
    # One grid of 1 x 2, since MPICH crawls with more ranks than cores.
    for pattern, value in [("number of process grids", 1), ("values of P", 1), ("values of Q", 2)]:
        lines = [str(value) if pattern in line else line for line in lines]
    (tmp_path / name).write_text("\n".join(lines) + "\n")
    ranks, output = trace(mpi, jsirun, tmp_path, 2, found[0], env={"OPENBLAS_NUM_THREADS": 1})
    assert re.search(r"\b[1-9]\d* tests completed and passed", output)
    assert re.search(r"\b0 tests completed and failed", output)
    assert_ranks_agree(ranks)


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_hpcc_passes(mpi, jsirun, tmp_path):
    need(shutil.which("hpcc"), "HPCC is not installed (Debian: hpcc)")
    (tmp_path / "hpccinf.txt").write_text(HPCC_INPUT)
    ranks, _ = trace(mpi, jsirun, tmp_path, 2, "hpcc", env={"OPENBLAS_NUM_THREADS": 1})
    report = (tmp_path / "hpccoutf.txt").read_text()
    assert "Success=1" in report and "FAILED" not in report
    assert_ranks_agree(ranks)


# One value a line: a problem of order 200 in blocks of 40 on a 1 x 2 grid, then one choice of each of HPL's variants.
HPCC_VALUES = "- - HPL.out 8 1 200 1 40 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0"
HPCC_INPUT = HPCC_VALUES.replace(" ", "\n") + "\n"
