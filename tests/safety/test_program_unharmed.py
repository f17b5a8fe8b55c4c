"""Whatever happens to the trace, the program finishes as it would untraced, and the user is told once."""

import signal
import sys

import pytest

import gvarp
from gvarp.trace.format import Role
from tests.mpi.traces import read_ranks, trace
from tests.safety.jobs import PROGRAMS, analyse
from tests.support import gvarp_cli, need, run

OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")


@pytest.fixture
def steps(mpi):
    return mpi.compile(PROGRAMS / "steps.c")


def assert_finished_with_one_warning(done, cause):
    assert done.stdout == "done\n" * 2
    (warning,) = [line for line in done.stderr.splitlines() if "jsirun" in line]
    assert cause in warning and "unrecorded" in warning


def run_on_tmpfs(mpi, folder, options, *argv):
    """Runs two ranks where `folder`/disk is a file system of its own, and copies what it then holds to `kept`."""
    (folder / "disk").mkdir()
    mount = f"mount -t tmpfs -o {options} none disk"
    need(not run(*OWN_MOUNTS, "sh", "-c", mount, cwd=folder, check=False).returncode, "cannot mount in a namespace")
    script = f'{mount} && "$@" && cp -r disk kept'
    return run(*OWN_MOUNTS, "sh", "-c", script, "sh", *mpi.command(2, *argv), cwd=folder, env=mpi.env)


def test_the_program_can_still_save_its_result(mpi, jsirun, steps, tmp_path):
    script = '"$0" calls 1000000 && head -c 1400K /dev/zero >disk/result'
    done = run_on_tmpfs(mpi, tmp_path, "size=2m", jsirun, "-o", "disk", "sh", "-c", script, steps)
    assert_finished_with_one_warning(done, "to leave the program room")
    assert 300 << 10 < sum(path.stat().st_size for path in (tmp_path / "kept").glob("*.gvt")) < 600 << 10
    summary = gvarp.open_trace(tmp_path / "kept").analyze().summary
    assert 0 < summary["calls"]["MPI_Send"]["count"] < 2_000_000 and summary["ending"] is None
    assert any(warning.startswith("ranks 0-1: recording stopped to leave room") for warning in summary["warnings"])


def test_a_disk_that_the_program_fills(mpi, jsirun, steps, tmp_path):
    fill = "cat /dev/zero >disk/result 2>/dev/null; true"
    done = run_on_tmpfs(mpi, tmp_path, "size=256k", jsirun, "-o", "disk", steps, "shell", fill)
    assert done.stdout == "done\n" * 2
    assert not any(rank.process.damage for rank in read_ranks(tmp_path / "kept"))


def test_a_read_only_disk(mpi, jsirun, steps, tmp_path):
    done = run_on_tmpfs(mpi, tmp_path, "ro", jsirun, "-o", "disk/trace", steps, "calls", 10)
    assert_finished_with_one_warning(done, "Read-only")


def test_a_quota_that_the_kernel_tells_counts_as_free_space(jsirun, program, bad_machine, tmp_path):
    command = [
        jsirun,
        "-o",
        tmp_path,
        "sh",
        "-c",
        'LD_PRELOAD=$LD_PRELOAD:$0 FAULT="told quota" exec "$@"',
        bad_machine,
    ]
    assert "to leave the program room" in run(*command, program("workers"), 1, 1, 1_000_000).stderr
    assert 400 << 10 < sum(path.stat().st_size for path in tmp_path.glob("*.gvt")) <= 500 << 10


def test_a_quota(mpi, jsirun, steps, bad_machine, tmp_path):
    command = [jsirun, "-o", tmp_path, "sh", "-c", 'LD_PRELOAD=$LD_PRELOAD:$0 FAULT=quota exec "$@"', bad_machine]
    assert_finished_with_one_warning(mpi.run(2, *command, steps, "calls", 10), "quota exceeded")


def test_a_directory_that_vanishes(mpi, jsirun, steps, tmp_path):
    done = mpi.run(2, jsirun, "-o", "trace", steps, "shell", "rm -r trace", cwd=tmp_path)
    assert_finished_with_one_warning(done, "No such file")
    assert not list(tmp_path.iterdir())


def test_the_size_cap_is_reported_and_is_no_hang(mpi, jsirun, steps, tmp_path):
    done = mpi.run(2, jsirun, "-o", tmp_path, "--max-size", "64K", steps, "calls", 100_000)
    assert_finished_with_one_warning(done, "--max-size")
    summary = gvarp.open_trace(tmp_path).analyze().summary
    assert any(warning.startswith("ranks 0-1: recording stopped at the size cap") for warning in summary["warnings"])
    assert summary["ending"] is None


def test_a_call_with_more_requests_than_fit(mpi, jsirun, steps, tmp_path):
    [rank], output = trace(mpi, jsirun, tmp_path, 1, steps, "requests", 66_000)
    assert output == "done\n"
    (warning,) = rank.process.warnings
    assert "more requests than fit" in warning
    roles = rank.operations["role"].value_counts()
    assert 60_000 < roles[Role.COMPLETE] <= roles[Role.POST_RECEIVE] <= 65_536
    assert list(rank.calls["name"].tail(2)) == ["MPI_Barrier", "MPI_Finalize"]
    assert warning in gvarp.open_trace(tmp_path / "trace").analyze().summary["warnings"][0]


@pytest.mark.parametrize("way", ["exception", "longjmp"])
def test_recording_goes_on_after_an_error_handler_leaves_a_call(mpi, jsirun, tmp_path, way):
    [rank], output = trace(mpi, jsirun, tmp_path, 1, mpi.compile(PROGRAMS / "escapes.cpp"), way)
    assert output == "done\n"
    failed, barrier = "MPI_Send:", "MPI_Barrier: collective -1 0"
    assert rank.transcript()[1:-1] == [failed, "MPI_Send: send -1 0 0", failed, barrier, failed, barrier]
    assert ["exception or longjmp" in warning for warning in rank.process.warnings] == [True]
    assert not rank.process.status.pending


def test_a_wrapper_script_fork_and_system_leave_one_trace_a_rank(mpi, jsirun, steps, tmp_path):
    ranks, output = trace(mpi, jsirun, tmp_path, 2, "sh", "-c", 'date >/dev/null; "$0" fork; true', steps)
    assert output == "done\n" * 2
    assert [rank.totals()["MPI_Barrier"] for rank in ranks] == [(2, 0)] * 2


@pytest.mark.parametrize("ending", [["_exit"], ["signal", int(signal.SIGKILL)]], ids=["_exit", "SIGKILL"])
def test_a_sudden_end_keeps_the_calls_and_the_exit_status(mpi, jsirun, steps, tmp_path, ending):
    done = mpi.run(1, jsirun, "-o", tmp_path, steps, *ending, check=False)
    assert done.returncode == mpi.run(1, steps, *ending, check=False).returncode
    assert [rank.totals()["MPI_Send"] for rank in read_ranks(tmp_path)] == [(10, 0)]


def test_the_rank_that_aborted_is_named(mpi, jsirun, tmp_path):
    script = "from mpi4py import MPI; w = MPI.COMM_WORLD; w.Barrier(); w.Abort(3) if w.rank else w.Barrier()"
    mpi.run(2, jsirun, "-o", tmp_path, sys.executable, "-c", script, check=False)
    places = gvarp.open_trace(tmp_path).analyze().summary["ending"]["places"]
    assert [place["ranks"] for place in places if place["call"] == "MPI_Abort"] == [[1]]


def assert_told_once_that_nothing_was_intercepted(folder):
    failed = gvarp_cli("analyze", "-i", "trace", cwd=folder, check=False)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert failed.stderr.lower().count("nothing was intercepted") == 1
    assert "statically" in failed.stderr and "by handle" in failed.stderr


def test_mpi_opened_by_handle(mpi, jsirun, steps, tmp_path):
    libraries = [line.split()[2] for line in run("ldd", steps).stdout.splitlines() if "libmpi" in line]
    opening = f"import ctypes; m = ctypes.CDLL({libraries[0]!r}, ctypes.RTLD_GLOBAL)"
    script = f"{opening}; print(m.MPI_Init(None, None), m.MPI_Finalize())"
    assert mpi.run(1, jsirun, "-o", "trace", sys.executable, "-c", script, cwd=tmp_path).stdout == "0 0\n"
    assert_told_once_that_nothing_was_intercepted(tmp_path)


def test_a_static_program(jsirun, build, tmp_path):
    run(jsirun, "-o", "trace", build("flood", "-static"), 1, 1, cwd=tmp_path)
    assert_told_once_that_nothing_was_intercepted(tmp_path)


def test_a_launch_that_records_nothing_does_not_hide_the_run_before(mpi, jsirun, steps, tmp_path):
    run(jsirun, "-o", "trace", *mpi.command(2, jsirun, "-o", "trace", steps, "calls", 5), cwd=tmp_path, env=mpi.env)
    assert gvarp.open_trace(tmp_path / "trace").analyze().summary["warnings"] == []
    mpi.run(2, jsirun, "-o", "trace", "true", cwd=tmp_path)
    summary, _ = analyse(tmp_path / "trace", tmp_path / "out", "--no-heatmap")
    assert summary["calls"]["MPI_Send"]["count"] == 30
    (warning,) = summary["warnings"]
    assert "recorded nothing: true has made no call" in warning


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_hydra_jobs_on_several_hosts_have_a_run_id(mpi, jsirun, tmp_path):
    ids = []
    for name in "ab":
        mpi.run(
            2, "-hosts", "127.0.0.1,127.0.0.2", jsirun, "-o", tmp_path / name, "sh", "-c", "[ $MPI_LOCALNRANKS = 1 ]"
        )
        (run_id,) = {rank.process.properties.run for rank in read_ranks(tmp_path / name)}
        ids.append(run_id)
    assert ids[0] != ids[1] and all(run_id.startswith("hydra-") for run_id in ids)
