"""jsirun --keep-last keeps the end of a job in bounded space, whenever it is read or killed."""

import contextlib
import shutil
import subprocess

import numpy as np
import pytest

import gvarp
from gvarp.trace.chunks import Dropped
from gvarp.trace.dump import tables
from gvarp.trace.files import read_on, read_process
from tests.safety.jobs import PROGRAMS, running, wait_until
from tests.support import run
from tests.tracer.recorded import only_process

KEPT_BYTES = 256 << 10


def size_of(trace):
    return sum(path.stat().st_size for path in trace.rglob("*") if path.is_file())


def steps_of(process):
    work = tables(process)["calls"]["work"]
    return work[work > 0].to_numpy()


def test_the_end_is_kept_whole_within_the_size(jsirun, build, tmp_path):
    assert run(jsirun, "--keep-last", "256K", "-o", tmp_path, build("habits"), "", 100_000).stderr == ""
    assert KEPT_BYTES * 0.7 < size_of(tmp_path) <= KEPT_BYTES
    process = only_process(tmp_path)
    steps = steps_of(process)
    assert process.cut_start and process.status.state == "ended"
    assert steps[0] > 50 and list(steps) == list(range(steps[0], 100_001))


def test_a_short_run_loses_nothing_and_its_lost_parts_are_named(jsirun, build, tmp_path):
    run(jsirun, "--keep-last=1G", "-o", tmp_path, build("habits"), "")
    process = only_process(tmp_path)
    assert not process.cut_start and len(steps_of(process)) == 100
    shutil.rmtree(f"{process.path}.parts")
    assert ".parts is missing" in read_process(process.path).damage[0]


def test_a_reader_follows_the_job_until_it_is_killed(jsirun, build, tmp_path):
    command = [jsirun, "--keep-last", "1M", "-o", tmp_path, build("ticking"), 5]
    with running(command, stdout=subprocess.PIPE) as job:
        (folder,) = wait_until(lambda: [part.parent for part in tmp_path.glob("*.parts/1")])
        follower = read_process(folder.with_suffix(""))

        def has_dropped_its_start():
            read_on(follower)
            fresh = read_process(follower.path)
            with contextlib.suppress(Dropped):
                assert (np.diff(steps_of(fresh)) == 1).all()
            return fresh.cut_start

        wait_until(has_dropped_its_start)
        job.kill()
        job.wait()
    read_on(follower)
    last = read_process(follower.path)
    assert (np.diff(steps_of(last)) == 1).all() and size_of(tmp_path) <= 1 << 20
    # The last status may lie in a part that is gone, so only the follower knows its time and memory limit.
    assert follower.extent.last_ns == last.extent.last_ns
    unknown = {"time_ns": 0, "memory_limit_bytes": 0}
    assert follower.status._replace(**unknown) == last.status._replace(**unknown)
    assert follower.extent.rows > last.extent.rows and not follower.cut_start


def test_statuses_do_not_push_out_the_last_calls(jsirun, build, tmp_path):
    run(jsirun, "--keep-last", "64K", "-o", tmp_path, build("habits"), "statuses", 0)
    assert size_of(tmp_path) <= 64 << 10
    process = only_process(tmp_path)
    assert steps_of(process)[-1] == 20_000 and process.status.state == "ended"


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_the_rank_that_never_entered_is_named_though_the_start_is_gone(mpi, jsirun, tmp_path):
    command = mpi.command(
        2, jsirun, "--keep-last", "64K", "-o", tmp_path, mpi.compile(PROGRAMS / "steps.c"), "leave", 300
    )

    def ending():
        if len(list(tmp_path.glob("*.parts"))) == 2:
            with contextlib.suppress(gvarp.GvarpError):
                found = gvarp.open_trace(tmp_path).analyze().summary["ending"]
                return found if found and found["hung"] else None

    with running(command, env=mpi.env):
        found = wait_until(ending, every_s=1)
    processes = [read_process(path) for path in tmp_path.glob("*.gvt")]
    assert all(process.cut_start and process.collectives_before(1) > 0 for process in processes)
    assert (found["culprits"], found["collectives"][0]["never_entered"]) == ([1], [1])


@pytest.mark.parametrize("options", [["--keep-last", "1K"], ["--keep-last", "1G", "--max-size", "1G"]])
def test_wrong_usage(jsirun, tmp_path, options):
    done = run(jsirun, *options, "true", cwd=tmp_path, check=False)
    assert done.returncode == 2 and "--keep-last" in done.stderr
