"""Children that do the work are traced, or the analysis says what is missing."""

import sys

import pytest

import gvarp
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.runs import choose_run, find_runs, list_files, read_members
from tests.safety.jobs import PROGRAMS
from tests.support import run

OVER_LOOPBACK = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}  # jobs share no memory
POOL = """
import multiprocessing, gvarp
def work(_):
    for _ in range(50):
        with gvarp.region("item"): pass
with gvarp.region("setup"): pass
with multiprocessing.get_context("fork").Pool(2) as pool: pool.map(work, range(4))
"""


def processes(trace):
    return sorted(map(read_process, trace.glob("*.gvt")), key=lambda process: process.properties.start_ns)


def chosen(trace, wanted=None):
    return choose_run(find_runs(read_members(list_files(trace))[0]), wanted)


def test_each_forked_child_has_its_own_calls_only_while_another_thread_records(jsirun, build, tmp_path):
    assert run(jsirun, "-o", tmp_path, build("habits"), "forks").stderr == ""
    parent, *children = processes(tmp_path)
    assert [list(tables(child)["calls"]["work"][1::2]) for child in children] == [[1, 2, 3, 4, 5, 6, 7]] * 10
    assert {(child.status.state, child.properties.ancestors[0]) for child in children} == {
        ("ended", parent.properties.pid)
    }
    assert not any(process.damage or process.warnings for process in (parent, *children))
    job, (note,) = chosen(tmp_path)
    assert "10 traced processes, such as forked or spawned children, with 140 calls" in note
    assert (job.size, chosen(tmp_path, f"{job.id}+children")[0].size) == (1, 10)


def test_a_daemon_is_analysed_and_its_parent_is_named(jsirun, build, tmp_path):
    run(jsirun, "-o", tmp_path, build("habits"), "daemon", 80)
    assert [(process.extent.rows, process.status.state) for process in processes(tmp_path)] == [
        (100, "ended"),
        (160, "ended"),
    ]
    job, (note,) = chosen(tmp_path)
    assert job.members[0].rows == 160 and "Its own 100 calls are left out" in note


def test_a_dismissed_worker_has_finished_and_dies_as_it_would(jsirun, build, tmp_path):
    assert run(jsirun, "-o", tmp_path, build("habits"), "worker").stdout == "default y, signal 15\n"
    worker = processes(tmp_path)[1]
    assert (worker.extent.rows, worker.status.state) == (1000, "ended")


def test_a_forked_pool_is_a_finished_job(jsirun, tmp_path):
    run(jsirun, "-o", tmp_path, sys.executable, "-c", POOL)
    job, _ = chosen(tmp_path)
    assert sum(worker.rows for worker in job.members.values()) == 400
    assert gvarp.open_trace(tmp_path).analyze().summary["ending"] is None


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)  # Debian's MPICH cannot spawn
@pytest.mark.parametrize("traced", [False, True])
def test_spawned_processes_never_replace_the_job(mpi, jsirun, tmp_path, traced):
    program, launch = mpi.compile(PROGRAMS / "spawning.c"), [jsirun, "-o", tmp_path]
    mpi.run(1, *launch, program, *launch * traced, program, env=OVER_LOOPBACK)
    summary = gvarp.open_trace(tmp_path).analyze().summary
    assert summary["calls"]["MPI_Barrier"]["count"] == 20
    assert any("MPI_Comm_spawn" in warning for warning in summary["warnings"])
    assert any("+children analyses them" in warning for warning in summary["warnings"]) == traced
