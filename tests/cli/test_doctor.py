import os
import re

import pytest

from gvarp.doctor import Machine, State, mpi, tracer
from gvarp.doctor.machine import Answer
from tests.support import gvarp_cli


def doctor(folder, *args):
    done = gvarp_cli("doctor", *args, env={"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}, check=False)
    assert not done.stderr
    return done.returncode, {name: state for state, name in re.findall(r"^(\w+) +(.+?) +", done.stdout, re.MULTILINE)}


def fake_jsirun(folder, script):
    (folder / "jsirun").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "jsirun").chmod(0o755)
    return folder


def test_a_real_trace_is_read_back(jsirun):
    code, states = doctor(jsirun.parent, "--events", "NO_SUCH_COUNTER")
    assert (code, states["library"], states["self-trace"], states["counters"]) == (0, "ok", "ok", "limited")


def test_a_launcher_that_traces_nothing_fails(tmp_path):
    code, states = doctor(fake_jsirun(tmp_path, "echo 'library: libgvarp.so'"))
    assert (code, states["self-trace"]) == (1, "FAILED")


def test_a_launcher_without_its_library_fails(tmp_path):
    code, states = doctor(fake_jsirun(tmp_path, "echo 'no library' >&2; exit 1"))
    assert (code, states["library"]) == (1, "FAILED")


@pytest.mark.parametrize(
    ("opened", "state", "detail"),
    [
        ("PAPI_TOT_INS,PAPI_L1_DCA", State.OK, "PAPI_TOT_INS, PAPI_L1_DCA, read without a system call (rdpmc)"),
        ("PAPI_TOT_INS", State.LIMITED, "cannot open PAPI_L1_DCA; can open PAPI_TOT_INS"),
        ("none", State.LIMITED, "cannot open papi_tot_ins, PAPI_L1_DCA"),
    ],
)
def test_counters_are_those_that_opened(opened, state, detail):
    machine = Machine("papi_tot_ins, PAPI_L1_DCA,")
    machine.facts = {"counters": opened, "rdpmc": "yes"}
    result = tracer.counters(machine)
    assert (result.state, result.detail, bool(result.remedy)) == (state, detail, state != State.OK)


def test_mpi4py_on_another_mpi_than_the_launchers_is_pointed_out(monkeypatch):
    machine = Machine()
    machine.mpi_version = Answer("HYDRA build details:\n    Version: 4.0.2\n", "")
    monkeypatch.setattr(mpi, "ask", lambda *argv: Answer("Open MPI v4.1.4, package: Debian OpenMPI\n", ""))
    assert mpi.mpi4py(machine)[:2] == (State.LIMITED, "loads Open MPI v4.1.4, but the launcher is of the MPICH family")
