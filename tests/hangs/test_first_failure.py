"""Who failed first, mismatched collectives and a deadlock's advice, on written traces."""

import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gvarp
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team, run_forked
from gvarp.analysis.hangs.overview import Overview
from gvarp.analysis.read.job import open_job
from gvarp.analysis.read.names import Names
from gvarp.analysis.segments.sweep import Sweep
from gvarp.cli.main import run_command
from gvarp.trace.definitions import Device, Failure, Properties, PythonFrame
from gvarp.trace.files import Pending, Unfinished
from gvarp.trace.format import Kind, Role
from gvarp.trace.writer import TraceWriter
from tests.support import unpacked

S, MS, GIB = 10**9, 10**6, 1 << 30
STEP_NS, STEPS = 100 * MS, 40
STOP_NS = STEPS * STEP_NS
LAUNCHER, EPOCH_S = 99_999, 1_700_000_000
LINE = (PythonFrame("<module>", "/job/train.py", 68),)


class Rank:
    """Makes an all-reduce in each step. Its methods take the time since the last of those, and end its trace."""

    def __init__(self, folder, rank, size, per_host=2, error_ns=0, steps=STEPS, call="MPI_Allreduce", **identity):
        host, offset_ns = f"node{rank // per_host}", EPOCH_S * S + error_ns
        identity |= {"host": host, "clock": host, "unix_offset_ns": offset_ns, "ancestors": [LAUNCHER]}
        self.writer = TraceWriter(
            folder, Properties(pid=rank, run="r", rank=rank, size=size, rank_source="mpi", **identity)
        )
        self.world, self.node = self.writer.comm("world", size, [(0, size, 1)]), self.writer.node(Kind.COMM, call)
        exit_ns = STEP_NS * np.arange(1, steps + 1)
        self.writer.write_calls(
            {"enter_ns": exit_ns - 9000, "exit_ns": exit_ns, "node": self.node},
            {"call": np.arange(steps), "role": Role.COLLECTIVE, "comm": self.world, "peer": -1, "bytes": 8},
        )
        self.pending, self.status = [], {}

    def calls(self, call, role, size, peer=-1, kind=Kind.COMM):
        times = {"enter_ns": STOP_NS + 1, "exit_ns": STOP_NS + 2, "node": self.writer.node(kind, call)}
        self.writer.write_calls(times, {"call": [0], "role": role, "comm": self.world, "peer": peer, "bytes": size})
        return self

    def enters(self, call="MPI_Allreduce", peer=-1, items=1, item_bytes=8, comm=None):
        comm = self.writer.comm(*comm) if comm else self.world
        self.pending = [Pending(0, self.writer.node(Kind.COMM, call), STOP_NS + 10, comm, peer, (), items, item_bytes)]
        return self

    def has_memory(self, first_bytes, last_bytes, limit_bytes):
        rows = {"time_ns": STEP_NS * np.arange(1, STEPS + 1), "span_ns": STEP_NS}
        self.writer.write_evidence(
            process_samples=rows | {"resident_bytes": np.linspace(first_bytes, last_bytes, STEPS)}
        )
        self.status["memory_limit_bytes"] = limit_bytes
        return self

    def stops(self, after_ns, state="running", **status):
        self.writer.close(state, self.pending, STOP_NS + after_ns, **self.status | status)

    def fails(self, after_ns, kind, code=0, **keys):
        self.writer.fail(Failure(kind, STOP_NS + after_ns, code, **keys))
        if kind == "exception":
            self.writer.fail(Failure("exit", STOP_NS + after_ns + 1, 1))
        self.stops(after_ns + 2, "ended" if kind in ("exception", "exit") else "running")

    def is_ended(self, after_ns, sender=LAUNCHER):
        self.fails(
            after_ns, "signal", signal.SIGTERM.value, sender=sender, name="mpirun" if sender == LAUNCHER else "sh"
        )


def ending_of(folder, team=None):
    job = open_job(Path(folder), None, team or Team())
    overview = Overview(Sweep(job, team or Team(), Scratch()))
    for tile in overview.sweep.tiles():
        overview.add(tile)
    ending = overview.ending()
    return ending and ending.as_json(Names(job.nodes), overview.sweep.start_ns)


def blamed(folder):
    failure = ending_of(folder)["first_failure"]
    return failure and (failure["kind"], failure["ranks"])


FIRST = {
    "signal": lambda rank: rank.fails(MS, "signal", signal.SIGSEGV.value),
    "exception": lambda rank: rank.fails(300 * MS, "exception", name="ValueError", python_stack=LINE),
    "abort": lambda rank: rank.fails(MS, "abort", 7),
    "exit": lambda rank: rank.fails(MS, "exit", 3),
    "gpu": lambda rank: rank.fails(MS, "gpu", 700),
    "gpu_memory": lambda rank: rank.fails(MS, "exception", name="OutOfMemoryError", python_stack=LINE),
    "killed": lambda rank: rank.stops(0),
}
TAKEN_DOWN = {
    "by the launcher": lambda rank, after_ns: rank.enters().is_ended(300 * MS + after_ns),
    # A `finally` may close the first rank's sockets before its exception is recorded.
    "by an error in a call": lambda rank, after_ns: rank.enters().fails(after_ns, "exception", name="RuntimeError"),
    "by a watchdog": lambda rank, after_ns: rank.enters().fails(after_ns, "signal", signal.SIGABRT.value),
}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(list(FIRST)), st.integers(0, 4), st.data())
def test_the_first_is_told_from_those_that_it_took_down(kind, first, data):
    with tempfile.TemporaryDirectory() as folder:
        errors_ns = data.draw(st.lists(st.integers(-2 * S, 2 * S), min_size=3, max_size=3))
        for number in range(5):
            rank = Rank(folder, number, 5, error_ns=errors_ns[number // 2])
            if number == first:
                FIRST[kind](rank)
            else:
                TAKEN_DOWN[data.draw(st.sampled_from(list(TAKEN_DOWN)))](rank, data.draw(st.integers(MS, 600 * MS)))
        ending = ending_of(folder)
    assert (ending["first_failure"]["kind"], ending["first_failure"]["rank"], ending["hung"]) == (kind, first, False)
    assert ending["headline"].startswith(f"Rank {first} on node{first // 2} failed first, with ")


def test_among_1024_ranks_with_different_clocks_that_all_crash_the_first_is_named(tmp_path):
    chance = np.random.default_rng(5)
    errors_ns, delays_ns = chance.integers(-2 * S, 2 * S, 128).tolist(), chance.integers(3 * MS, S, 1024).tolist()
    for number in range(1024):
        rank = Rank(tmp_path, number, 1024, per_host=8, error_ns=errors_ns[number // 8])
        rank.fails(MS if number == 717 else delays_ns[number], "signal", signal.SIGSEGV.value)
    ending = ending_of(tmp_path)
    assert (
        ending["headline"] == "Rank 717 on node89 failed first, with SIGSEGV. All other ranks failed in the same way."
    )
    assert run_forked(3, lambda team: ending_of(tmp_path, team)) == ending


def test_among_1024_ranks_that_a_failure_takes_down_its_rank_is_named_and_fails_the_check(tmp_path, capsys):
    chance, ways = np.random.default_rng(6), list(TAKEN_DOWN.values())
    errors_ns, delays_ns = chance.integers(-2 * S, 2 * S, 128).tolist(), chance.integers(MS, S // 2, 1024).tolist()
    for number in range(1024):
        rank = Rank(tmp_path, number, 1024, per_host=8, error_ns=errors_ns[number // 8])
        FIRST["exception"](rank) if number == 333 else ways[number % 3](rank, delays_ns[number])
    arguments = ["-i", str(tmp_path), "-o", str(tmp_path / "out"), "--no-heatmap", "--workers", "1"]
    assert run_command("analyze", [*arguments, "--fail-on-variance"], "variance_analysis") == 3
    assert "Rank 333 on node41 failed first, with ValueError at train.py:68." in capsys.readouterr().out


def test_the_time_in_a_hang_is_waiting_for_its_culprit(tmp_path):
    Rank(tmp_path, 0, 2).enters().stops(20 * S)
    Rank(tmp_path, 1, 2).stops(20 * S)
    result = gvarp.open_trace(tmp_path).analyze()
    assert result.budget["wait_s"] == pytest.approx([20, 0], abs=0.01)
    assert result.summary["terms_s"]["waiting"] == pytest.approx(10, abs=0.01)
    assert result.summary["waited_for"][0] == {"rank": 1, "waiting_s": pytest.approx(20, abs=0.01)}


def test_the_time_of_polling_in_vain_is_waiting_too(tmp_path):
    rank = Rank(tmp_path, 0, 2).calls("MPI_Irecv", Role.POST_RECEIVE, 8, 1)
    exit_ns = STOP_NS + STEP_NS * np.arange(1, 201)
    rank.writer.write_calls(
        {"enter_ns": exit_ns - MS, "exit_ns": exit_ns, "node": rank.writer.node(Kind.POLL, "MPI_Test")}
    )
    rank.stops(20 * S)
    Rank(tmp_path, 1, 2).stops(20 * S)
    assert gvarp.open_trace(tmp_path).analyze().budget["wait_s"] == pytest.approx([20, 0], abs=0.1)


def test_ranks_that_the_launcher_killed_at_once_are_not_blamed(tmp_path):
    Rank(tmp_path, 0, 2, steps=STEPS - 8).stops(-8 * STEP_NS)
    FIRST["signal"](Rank(tmp_path, 1, 2))
    assert blamed(tmp_path) == ("signal", [1])


@pytest.mark.parametrize(("code", "expected"), [(15, ("abort", [0])), (1, ("killed", [1]))])
def test_a_fatal_error_of_mpi_goes_before_a_silent_rank_unless_that_may_have_caused_it(tmp_path, code, expected):
    Rank(tmp_path, 0, 2).enters().fails(MS, "exit", code)
    Rank(tmp_path, 1, 2, steps=STEPS - 8).stops(-8 * STEP_NS)
    assert blamed(tmp_path) == expected


def test_where_all_were_killed_together_none_is_named(tmp_path):
    for number in range(3):
        Rank(tmp_path, number, 3, steps=STEPS - 4 * number).stops(-4 * number * STEP_NS)
    assert blamed(tmp_path) is None


def test_a_host_that_went_silent_is_named_although_the_job_then_hung(tmp_path):
    for number in range(6):
        rank = Rank(tmp_path, number, 6)
        rank.stops(0) if number in (2, 3) else rank.enters().is_ended(600 * S)
    ending = ending_of(tmp_path)
    assert ending["hung"] and ending["headline"].startswith(
        "Host node1 went silent first, with ranks 2-3. Then the job"
    )


@pytest.mark.parametrize(("deadline_s", "kind"), [(0, "terminated"), (EPOCH_S + 2, "time_limit")])
def test_a_job_that_was_ended_from_outside_blames_no_rank(tmp_path, deadline_s, kind):
    Rank(tmp_path, 0, 2, deadline_unix_s=deadline_s).is_ended(MS)
    Rank(tmp_path, 1, 2, deadline_unix_s=deadline_s).fails(S, "exit", 1)  # its handler saves a checkpoint first
    assert blamed(tmp_path) == (kind, [])


def test_a_signal_to_one_rank_is_that_ranks_failure(tmp_path):
    Rank(tmp_path, 0, 2).enters().is_ended(S)
    Rank(tmp_path, 1, 2).is_ended(MS, sender=7)
    assert ending_of(tmp_path)["headline"] == "Rank 1 on node0 failed first, with SIGTERM from sh."


def test_a_timeout_is_blamed_on_the_rank_that_the_job_hung_for(tmp_path):
    Rank(tmp_path, 0, 2).enters().fails(20 * S, "exception", name="RuntimeError")
    Rank(tmp_path, 1, 2).is_ended(21 * S)
    assert blamed(tmp_path) == ("hang", [1])


def test_an_exception_that_a_program_survived_is_no_failure(tmp_path):
    rank = Rank(tmp_path, 0, 1)
    rank.writer.fail(Failure("exception", STOP_NS, name="AssertionError"))
    rank.stops(1, "ended")
    assert ending_of(tmp_path) is None


@pytest.mark.parametrize("witness", [True, False])
def test_the_out_of_memory_killer_is_told_with_the_growth(tmp_path, witness):
    other = Rank(tmp_path, 0, 2).has_memory(GIB, GIB, 8 * GIB)
    if witness:
        other.status["oom_kill_ns"] = STOP_NS + S // 2
    other.enters().is_ended(S) if witness else other.stops(0)
    Rank(tmp_path, 1, 2).has_memory(GIB, 6 * GIB, 8 * GIB).stops(0)
    assert ending_of(tmp_path)["headline"] == (
        f"Rank 1 on node0 {'' if witness else 'probably '}failed first, with a kill by the out-of-memory killer. "
        "Its memory grew from 1 GiB to 6 GiB in its last 3.90 s, under a limit of 8 GiB."
    )


def test_a_gpus_error_names_the_gpu_and_the_line_where_it_showed(tmp_path):
    Rank(tmp_path, 0, 2).enters().is_ended(S)
    rank = Rank(tmp_path, 1, 2)
    gpus = [rank.writer.device(Device(f"GPU-{number}", "", "H100")) for number in range(2)]
    kernel = rank.writer.node(Kind.KERNEL, "add")
    rank.writer.write_device({"start_ns": [STEP_NS], "duration_ns": 10, "node": kernel, "device": gpus[1]})
    rank.writer.fail(Failure("gpu", STOP_NS + 5, 214))
    FIRST["exception"](rank)
    failure = ending_of(tmp_path)["first_failure"]
    assert failure["how"] == "an uncorrectable memory error on its GPU, noticed at train.py:68"
    assert (failure["gpu"], failure["hardware"]) == ("GPU-1", True)


def sides(ending):
    mismatch = ending["mismatch"]
    return mismatch["different"], [
        (side["ranks"], side["call"], side["bytes"], side["root"]) for side in mismatch["sides"]
    ]


def test_different_sizes_are_found_when_the_library_aborts_and_one_side_has_gone_on(tmp_path):
    Rank(tmp_path, 0, 3).enters().fails(MS, "exit", 15)
    Rank(tmp_path, 1, 3).calls("MPI_Allreduce", Role.COLLECTIVE, 512).enters().is_ended(S)
    Rank(tmp_path, 2, 3).enters().is_ended(S)
    ending = ending_of(tmp_path)
    assert sides(ending) == ("sizes", [([1], "MPI_Allreduce", 512, None), ([0, 2], "MPI_Allreduce", 8, None)])
    assert ending["headline"].startswith(
        "The ranks entered collective number 40 of all ranks with different sizes: rank 1 with 512 bytes in"
    )
    assert (ending["first_failure"]["kind"], ending["first_failure"]["rank"]) == ("mismatch", 1)


@pytest.mark.parametrize(
    ("calls", "different"),
    [
        ([("MPI_Bcast", 0, 4, 8), ("MPI_Bcast", 1, 4, 8)], "roots"),
        ([("MPI_Bcast", 0, 4, 8), ("MPI_Reduce", 0, 4, 8)], "operations"),
        ([("MPI_Allreduce", -1, 4, 0), ("MPI_Allreduce", -1, 5, 0)], "sizes"),
        ([("MPI_Allreduce", -1, 4, 8), ("MPI_Allreduce", -1, 8, 4)], None),
        ([("MPI_Allgatherv", -1, 4, 8), ("MPI_Allgatherv", -1, 5, 8)], None),
    ],
)
def test_what_differs_in_a_collective_that_hangs(tmp_path, calls, different):
    for number, call in enumerate(calls):
        Rank(tmp_path, number, 2).enters(*call).stops(20 * S)
    ending = ending_of(tmp_path)
    assert ending["hung"] and ending["deadlock"] == bool(different)
    assert (ending["mismatch"] and ending["mismatch"]["different"]) == different
    assert (f"with different {different}" in ending["headline"]) == bool(different)


def test_different_sizes_in_gloo(tmp_path):
    for number, size in enumerate((4, 16384)):
        rank = Rank(tmp_path, number, 2, call="gloo::allreduce").calls("gloo::allreduce", Role.POST_COLLECTIVE, size)
        rank.enters("gloo::wait").fails(MS, "signal", signal.SIGABRT.value)
    assert sides(ending_of(tmp_path))[1] == [([0], "gloo::allreduce", 4, None), ([1], "gloo::allreduce", 16384, None)]


def test_different_sizes_in_nccl(tmp_path):
    for number, size in enumerate((1024, 1024, 4096)):
        rank = Rank(tmp_path, number, 3)
        comm, node = (
            rank.writer.comm("nccl", 3, place=number, name="dp"),
            rank.writer.node(Kind.LAUNCH, "ncclAllReduce"),
        )
        operation = Unfinished(node, comm, 7, Role.COLLECTIVE, -1, STOP_NS + 5, size)._asdict()
        rank.stops(20 * S, unfinished=[operation], issued=[(comm, 8)])
    ending = ending_of(tmp_path)
    assert (ending["deadlock"], ending["culprits"], ending["mismatch"]["group"]) == (True, [2], "dp")
    assert "number 7 of group dp with different sizes: rank 2 with 4,096 bytes in ncclAllReduce;" in ending["headline"]


def test_the_hang_behind_a_timeout_of_nccl_is_seen_although_its_abort_released_the_rank(tmp_path):
    rank = Rank(tmp_path, 0, 2)
    writer, comm = rank.writer, rank.writer.comm("nccl", 2, place=0)
    operation = Unfinished(writer.node(Kind.LAUNCH, "ncclAllReduce"), comm, 7, Role.COLLECTIVE, -1, STOP_NS + 5)
    writer.write_status(time_ns=STOP_NS + 19 * S, unfinished=[operation._asdict()], issued=[(comm, 8)])
    for thread, (kind, call) in enumerate([(Kind.WAIT, "cuStreamSynchronize"), (Kind.SETUP, "ncclCommAbort")]):
        times = {"enter_ns": [STOP_NS + 10 + 19 * S * thread], "exit_ns": [STOP_NS + 20 * S]}
        writer.write_calls(times | {"node": writer.node(kind, call)}, thread=thread)
    rank.status["issued"] = [(comm, 8)]
    rank.fails(20 * S + MS, "signal", signal.SIGABRT.value)
    late = Rank(tmp_path, 1, 2)
    late.status["issued"] = [(late.writer.comm("nccl", 2, place=1), 7)]
    late.is_ended(21 * S)
    result = gvarp.open_trace(tmp_path).analyze()
    assert result.summary["verdict"].startswith("The job hangs: rank 1 never entered the ncclAllReduce")
    assert "Rank 0 then gave up, with an error or a timeout of NCCL." in result.summary["verdict"]
    assert result.summary["attempts"][0]["first_failure"]["rank"] == 1
    assert result.budget["wait_s"] == pytest.approx([20, 0], abs=0.1)


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("gpu_access", "gpu", "Rank 0 on vm failed first, with an illegal memory access on its GPU"),
        ("gpu_order", "mismatch", "different sizes: rank 0 with 16,384 bytes in ncclAllReduce at <module>"),
    ],
)
def test_failures_of_two_nccl_ranks_that_were_recorded_on_an_h200(tmp_path, case, kind, words):
    """Of scripts/benchmarks/failing_training.py."""
    failure = ending_of(unpacked(Path(__file__).with_name("h200") / case, tmp_path))["first_failure"]
    assert failure["kind"] == kind and words in failure["sentence"]


def test_sends_that_relied_on_buffering(tmp_path):
    for number in range(2):
        rank = Rank(tmp_path, number, 2).calls("MPI_Send", Role.SEND, 64, 1 - number)
        rank.enters("MPI_Send", 1 - number, 1 << 20, 1).stops(20 * S)
    assert ending_of(tmp_path)["advice"].startswith(
        "Both ranks send first, and none receives. That worked while MPI buffered the messages, of up to 64 bytes, "
        "until they grew to 1 MiB. Use MPI_Sendrecv"
    )


@pytest.mark.parametrize(
    ("calls", "advice"),
    [
        ([("MPI_Recv", 1), ("MPI_Recv", 0)], "Both ranks receive first"),
        ([("MPI_Recv", 1), ("MPI_Barrier",)], "Some of these ranks wait in a collective"),
        ([("MPI_Barrier",), ("MPI_Barrier", -1, 0, 0, ("other", 2, [(0, 2, 1)]))], "collectives of different groups"),
        ([("MPI_Allreduce",), ("MPI_Finalize",)], "left their loop before the others"),
    ],
)
def test_a_deadlocks_advice_fits_its_shape(tmp_path, calls, advice):
    for number, call in enumerate(calls):
        Rank(tmp_path, number, 2).enters(*call).stops(20 * S)
    assert advice in ending_of(tmp_path)["advice"]
