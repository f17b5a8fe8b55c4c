"""Where the ranks of an unfinished job are: on real jobs while they run, and on written ones at scale."""

import numpy as np
import pytest

import gvarp
from gvarp.trace.definitions import Properties
from gvarp.trace.files import Pending, read_process
from gvarp.trace.format import Kind, Role
from gvarp.trace.writer import TraceWriter
from tests.safety.jobs import PROGRAMS, analyse, running, wait_until

S = 10**9
STEPS, STEP_NS = 50, S // 10
WORKED_NS = STEPS * STEP_NS


def ending_now(trace):
    try:
        return gvarp.open_trace(trace).analyze().summary["ending"]
    except gvarp.GvarpError as error:  # so early that there is nothing to analyse
        assert any(words in str(error) for words in ("not exist", "no .gvt", "No file", "no call yet", "Nothing was"))
        return None


def places(ending):
    return {rank: (place["state"], place["call"]) for place in ending["places"] for rank in place["ranks"]}


@pytest.mark.parametrize(
    ("how", "collective", "expected"),
    [
        ("receive", "MPI_Allreduce", [("in_call", "MPI_Allreduce"), ("in_call", "MPI_Recv")]),
        ("poll", "MPI_Iallreduce", [("polling", "MPI_Test"), ("computing", "MPI_Allreduce")]),
        ("init", "MPI_Init", [("in_call", "MPI_Init"), ("no_call", None)]),
    ],
)
def test_a_running_job_that_hangs(mpi, jsirun, tmp_path, how, collective, expected):
    trace = tmp_path / "trace"
    with running(mpi.command(2, jsirun, "-o", trace, mpi.compile(PROGRAMS / "hang.c"), how), env=mpi.env):
        wait_until(lambda: (ending_now(trace) or {}).get("hung"), every_s=0.5)
    summary, done = analyse(trace, tmp_path / "out", "--no-heatmap")
    assert places(summary["ending"]) == dict(enumerate(expected))
    (stuck,) = summary["ending"]["collectives"]
    assert (stuck["never_entered"], stuck["unknown"], stuck["waiting"][0]["ranks"]) == ([1], [], [0])
    assert f"never entered the {collective} at main (hang.c:" in done.stderr
    assert summary["verdict"].startswith("The job hangs") and "healthy" not in summary["verdict"]
    assert not any("damaged" in warning for warning in summary["warnings"])


def write(folder, rank, size, pending=None, *, steps=STEPS, alive_ns=WORKED_NS + 30 * S, state="running", **more):
    """A rank that made an MPI_Allreduce each step and then, if given, entered `pending`."""
    identity = {"host": f"node{rank // 64}", "pid": rank, "clock": "c", "run": "r", "rank_source": "mpi"}
    writer = TraceWriter(folder, Properties(rank=rank, size=size, **identity), chunk_rows=more.get("chunk_rows", 99))
    world, node = writer.comm("world", size, [(0, size, 1)]), writer.node(Kind.COMM, "MPI_Allreduce")
    exit_ns = STEP_NS * np.arange(1, steps + 1)
    operations = {"call": np.arange(steps), "role": Role.COLLECTIVE, "comm": world, "peer": -1}
    writer.write_calls({"enter_ns": exit_ns - 1000, "exit_ns": exit_ns, "node": node}, operations)
    comm = writer.comm(*more["comm"]) if "comm" in more else world
    calls = [Pending(0, writer.node(Kind.COMM, pending), steps * STEP_NS + 1, comm, -1)] if pending else []
    writer.close(state, calls, alive_ns)
    return writer.path


def summary_of(folder):
    return gvarp.open_trace(folder).analyze().summary


def test_a_large_job_is_told_in_a_few_lines(tmp_path):
    for rank in range(1024):
        write(tmp_path, rank, 1024, None if rank in (700, 701) else "MPI_Barrier", steps=3, alive_ns=30 * S)
    assert summary_of(tmp_path)["warnings"][1:] == [
        "The job hangs: it made no progress from 0.2 s until the trace ends, 29.7 s later.",
        "ranks 700-701 (on node10) never entered the MPI_Barrier in which ranks 0-699, 702-1023 are stuck.",
        "ranks 700-701: last seen outside any traced call, after MPI_Allreduce, for 29.7 s.",
        "ranks 0-699, 702-1023 (1,022 in all): last seen in MPI_Barrier for 29.7 s.",
    ]


def test_a_rank_that_has_left_the_collective_is_not_blamed_and_one_that_exited_is(tmp_path):
    write(tmp_path, 0, 3, "MPI_Allreduce")
    write(tmp_path, 1, 3, steps=STEPS + 1)
    write(tmp_path, 2, 3, state="ended", alive_ns=WORKED_NS)
    ending = summary_of(tmp_path)["ending"]
    assert [stuck["never_entered"] for stuck in ending["collectives"]] == [[2]]
    assert places(ending)[2] == ("ended", "MPI_Allreduce")


def test_a_rank_whose_trace_cannot_tell_is_not_blamed(tmp_path):
    write(tmp_path, 0, 5, "MPI_Allreduce")
    write(tmp_path, 1, 5, state="capped", steps=10, alive_ns=S)
    write(tmp_path, 2, 5, steps=10, alive_ns=S)  # its disk filled up
    path = write(tmp_path, 3, 5, steps=STEPS + 1, chunk_rows=10)
    data = bytearray(path.read_bytes())
    data[read_process(path).chunks[2].offset] ^= 1
    path.write_bytes(data)
    (stuck,) = summary_of(tmp_path)["ending"]["collectives"]
    assert (stuck["never_entered"], stuck["unknown"]) == ([], [1, 2, 3, 4])


def test_different_collectives_at_the_same_point_are_named(tmp_path):
    for rank, call in enumerate(["MPI_Bcast", "MPI_Bcast", "MPI_Finalize"]):
        write(tmp_path, rank, 3, call)
    said = " ".join(summary_of(tmp_path)["warnings"])
    assert "different collectives: MPI_Bcast on ranks 0-1; MPI_Finalize on rank 2." in said


def test_the_rank_at_the_end_of_a_chain_comes_first(tmp_path):
    for rank in (0, 1):
        write(tmp_path, rank, 4, "MPI_Barrier")
    write(tmp_path, 2, 4, "MPI_Alltoall", comm=("pair", 2, [(2, 2, 1)]))
    write(tmp_path, 3, 4)
    summary = summary_of(tmp_path)
    assert [stuck["never_entered"] for stuck in summary["ending"]["collectives"]] == [[3], [2, 3]]
    assert "rank 3 never entered the MPI_Alltoall" in summary["verdict"] and summary["ending"]["culprits"] == [3]


def test_a_job_killed_at_work_does_not_hang_and_nobody_is_blamed(tmp_path):
    write(tmp_path, 0, 2, "MPI_Allreduce", alive_ns=WORKED_NS + 2)
    write(tmp_path, 1, 2, steps=STEPS - 8, alive_ns=WORKED_NS - 7 * STEP_NS)
    summary = summary_of(tmp_path)
    assert (summary["ending"]["hung"], summary["ending"]["collectives"]) == (False, [])
    assert summary["verdict"].startswith("The trace ends before the job did") and "healthy" not in summary["verdict"]


@pytest.mark.parametrize(("hang_s", "shown_s"), [(30, 30), (10**6, 60)])
def test_the_time_axis_shows_the_hang_without_drowning_in_it(tmp_path, hang_s, shown_s):
    for rank in range(2):
        write(tmp_path, rank, 2, "MPI_Recv", alive_ns=WORKED_NS + hang_s * S)
    result = gvarp.open_trace(tmp_path).analyze()
    assert result.summary["duration_s"] == pytest.approx(4.9 + shown_s, abs=0.01)
    assert result.summary["ending"]["last_seen_s"] == pytest.approx(4.9 + hang_s, abs=0.01)
    assert ("heatmaps stop at 64.9 s" in result.summary["verdict"]) == (hang_s > shown_s)
    assert np.isnan(result.heat["calc"][:, 50:]).all() and (result.heat["calc"][:, :48] > 0.99).all()


def test_a_growing_file_is_read_as_far_as_it_went_when_it_was_opened(tmp_path):
    path = write(tmp_path, 0, 1, chunk_rows=10)
    whole = path.read_bytes()
    path.write_bytes(whole[: read_process(path).chunks[3].offset + 5])
    summary = summary_of(tmp_path)
    assert summary["calls"]["MPI_Allreduce"]["count"] == 30
    assert not any("damaged" in warning for warning in summary["warnings"])
    early = read_process(path)
    path.write_bytes(whole)
    again = read_process(path, early.file_bytes)
    assert (again.chunks, again.status, again.damage) == (early.chunks, early.status, early.damage)
