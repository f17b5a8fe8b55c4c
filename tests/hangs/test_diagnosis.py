"""Deadlocks, culprits, and the pauses that are no hang, on written traces."""

import os
import socket
import time
from pathlib import Path

import numpy as np
import pytest

import gvarp
from gvarp.cli.main import run_command
from gvarp.trace.definitions import Properties, PythonFrame
from gvarp.trace.files import Pending, Unfinished
from gvarp.trace.format import Activity, Kind, Role
from gvarp.trace.writer import TraceWriter

S = 10**9
STEP_NS = S // 100
LOADING = (
    PythonFrame("wait", "/usr/lib/python3.11/threading.py", 320),
    PythonFrame("_get_data", "/venv/lib/python3.11/site-packages/torch/dataloader.py", 9),
    PythonFrame("load_batch", "/home/me/train.py", 22),
)


class Rank:
    """Makes an MPI_Allreduce in each step, and then stands still for `still_s`. A living one is this very process."""

    def __init__(self, folder, rank, size, *, steps=50, still_s=20, living=False, call="MPI_Allreduce"):
        self.stop_ns = steps * STEP_NS
        self.end_ns = self.stop_ns + still_s * S
        identity = Properties(host="n1", pid=rank, clock="c", run="r", rank=rank, size=size, rank_source="mpi")
        identity.evidence, identity.start_ns = ["threads", "files"], rank
        if living:
            identity.host, identity.pid, identity.unix_offset_ns = socket.gethostname(), os.getpid(), time.time_ns()
            identity.clock = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self.writer = TraceWriter(folder, identity)
        self.world = self.writer.comm("world", size, [(0, size, 1)])
        exit_ns = STEP_NS * np.arange(1, steps + 1)
        self.writer.write_calls(
            {"enter_ns": exit_ns - 1000, "exit_ns": exit_ns, "node": self.writer.node(Kind.COMM, call)},
            {"call": np.arange(steps), "role": Role.COLLECTIVE, "comm": self.world, "peer": -1},
        )

    def waits(self, call, peer=-1, comm=None, kind=Kind.COMM, **keys):
        comm = self.writer.comm(*comm) if comm else self.world
        pending = Pending(0, self.writer.node(kind, call), self.stop_ns + 10, comm, peer)
        self.writer.close("running", [pending], self.end_ns, **keys)

    def posts(self, call, role, peer=-1):
        times = {"enter_ns": self.stop_ns + 1, "exit_ns": self.stop_ns + 2, "node": self.writer.node(Kind.COMM, call)}
        self.writer.write_calls(times, {"call": [0], "role": role, "comm": self.world, "peer": peer})
        return self

    def is_away(self, cpu_share=0.0, written=0, **keys):
        ends_ns = np.arange(self.stop_ns + S, self.end_ns + 1, S)
        samples = {"time_ns": ends_ns, "span_ns": S, "thread": 0, "cpu_ns": int(cpu_share * S)}
        writes = {"start_ns": ends_ns - S, "duration_ns": 1000, "kind": Activity.FILE_WRITE, "bytes": written}
        self.writer.write_evidence(thread_samples=samples, activities=writes if written else None)
        self.writer.close("running", [], self.end_ns, **keys)


def summary_of(folder):
    return gvarp.open_trace(folder).analyze().summary


def test_two_collectives_that_wait_for_each_other_are_a_deadlock(tmp_path):
    Rank(tmp_path, 0, 2, living=True, still_s=3).waits("MPI_File_close", comm=("file", 2, [(0, 2, 1)]), kind=Kind.IO)
    Rank(tmp_path, 1, 2, living=True, still_s=3).waits("MPI_Bcast")
    summary = summary_of(tmp_path)
    ending = summary["ending"]
    assert (ending["hung"], ending["deadlock"], ending["culprits"]) == (True, True, [0, 1])
    assert "deadlock: rank 0 waits in MPI_File_close, while rank 1 waits in MPI_Bcast." in summary["verdict"]
    assert ending["running"] and "killed" not in str(summary)


def test_a_rank_whose_status_is_a_second_older_is_not_blamed_for_a_deadlock(tmp_path):
    Rank(tmp_path, 0, 2, still_s=3).waits("MPI_Recv", 1)
    Rank(tmp_path, 1, 2, still_s=2).waits("MPI_Barrier")
    assert summary_of(tmp_path)["ending"]["culprits"] == []


def test_in_a_deadlock_the_rank_that_went_astray_is_the_culprit(tmp_path):
    for rank in range(6):
        Rank(tmp_path, rank, 6).waits(*(("MPI_Recv", 0) if rank == 4 else ("MPI_Barrier",)))
    ending = summary_of(tmp_path)["ending"]
    assert (ending["deadlock"], ending["culprits"], ending["places"][0]["ranks"]) == (True, [4], [4])


@pytest.mark.parametrize(("second", "deadlock"), [("MPI_Send", True), ("MPI_Recv", False)])
def test_a_send_and_its_receive_are_no_deadlock(tmp_path, second, deadlock):
    Rank(tmp_path, 0, 2).waits("MPI_Send", 1)
    Rank(tmp_path, 1, 2).waits(second, 0)
    ending = summary_of(tmp_path)["ending"]
    assert (ending["hung"], ending["deadlock"], ending["culprits"]) == (True, deadlock, [0, 1] if deadlock else [])


def test_a_circle_that_a_sleeping_rank_could_break_is_no_deadlock(tmp_path):
    Rank(tmp_path, 0, 3).waits("MPI_Recv", -2)
    Rank(tmp_path, 1, 3).waits("MPI_Recv", 0)
    Rank(tmp_path, 2, 3).is_away()
    ending = summary_of(tmp_path)["ending"]
    assert (ending["deadlock"], ending["culprits"]) == (False, [2])


def test_a_gloo_hang_names_the_collective_and_the_python_line(tmp_path, capsys):
    Rank(tmp_path, 0, 2, call="gloo::allreduce").posts("gloo::allreduce", Role.POST_COLLECTIVE).waits("gloo::wait")
    Rank(tmp_path, 1, 2, call="gloo::allreduce").is_away(python_stack=LOADING)
    ending = summary_of(tmp_path)["ending"]
    assert ending["headline"].startswith(
        "The job hangs: rank 1 never entered the gloo::allreduce, in which rank 0 waits. "
        "Rank 1 is asleep in load_batch (train.py:22)."
    )
    assert ending["places"][0]["stack"] == [
        "wait (threading.py:320)",
        "_get_data (dataloader.py:9)",
        "load_batch (train.py:22)",
    ]
    arguments = ["-i", str(tmp_path), "-o", str(tmp_path / "out"), "--no-heatmap", "--workers", "1"]
    assert run_command("analyze", [*arguments, "--fail-on-variance"], "variance_analysis") == 3


def test_an_nccl_hang_is_found_behind_the_host_wait(tmp_path):
    for number in range(4):
        rank = Rank(tmp_path, number, 4)
        if number == 0:
            rank.waits("MPI_Barrier")
            continue
        comm, node = rank.writer.comm("nccl", 3, place=3 - number), rank.writer.node(Kind.LAUNCH, "ncclAllReduce")
        # The record of number 6, which has finished, has not reached the tracer.
        rows = [Unfinished(node, comm, n, Role.COLLECTIVE, -1, rank.stop_ns + n)._asdict() for n in (6, 7, 8)]
        if number == 2:
            rank.is_away(issued=[(comm, 7)])
        else:
            rank.waits("cudaStreamSynchronize", kind=Kind.WAIT, unfinished=rows, issued=[(comm, 9)])
    ending = summary_of(tmp_path)["ending"]
    first = ending["collectives"][0]
    assert (ending["culprits"], first["never_entered"], first["ranks"], first["number"]) == ([2], [2], [1, 2, 3], 7)
    assert first["waiting"] == [{"ranks": [1, 3], "call": "ncclAllReduce", "site": None}]


def test_a_rank_that_fell_silent_inside_the_collective_is_the_culprit(tmp_path):
    for rank in range(3):
        Rank(tmp_path, rank, 3, still_s=0 if rank == 1 else 20, living=True).waits("MPI_Allreduce")
    ending = summary_of(tmp_path)["ending"]
    assert (ending["hung"], ending["culprits"]) == (True, [1]) and "Rank 1 fell silent" in ending["headline"]


@pytest.mark.parametrize(
    ("job", "away", "activity", "hung"),
    [
        ({"still_s": 7}, {}, "asleep", True),
        ({"still_s": 7}, {"cpu_share": 0.02, "written": 80}, "asleep", True),
        ({"still_s": 20}, {"cpu_share": 1}, "computing", False),
        ({"still_s": 100}, {"cpu_share": 1}, "computing", True),
        ({"still_s": 300}, {"written": 1 << 20}, "in_files", False),
        ({"still_s": 300}, {"in_file": True}, "in_files", False),
        ({"still_s": 300, "steps": 2}, {"cpu_share": 1}, "computing", False),
        ({"still_s": 60, "steps": 2}, {}, "asleep", False),
    ],
)
def test_a_checkpoint_or_a_long_first_phase_is_no_hang(tmp_path, job, away, activity, hung):
    Rank(tmp_path, 0, 2, living=True, **job).is_away(**away)
    Rank(tmp_path, 1, 2, living=True, **job).waits("MPI_Barrier")
    ending = summary_of(tmp_path)["ending"]
    assert (ending["hung"], ending["culprits"]) == (hung, [0] if hung else [])
    assert ending["places"][0]["activity"] == activity
    assert ending["headline"].startswith("The job hangs" if hung else "The job is still running")


def test_a_file_that_lags_is_no_hang(tmp_path):
    Rank(tmp_path, 0, 2, living=True, steps=10, still_s=0).is_away()
    Rank(tmp_path, 1, 2, living=True, steps=1000).waits("MPI_Barrier")
    assert not summary_of(tmp_path)["ending"]["hung"]
