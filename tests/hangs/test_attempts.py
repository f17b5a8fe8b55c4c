"""The attempts of one job are analysed together: what each restart cost, and the goodput."""

import json
import signal
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import gvarp
from gvarp.analysis.attempts.whole_job import analyze_job
from gvarp.analysis.base.options import Options
from gvarp.analysis.base.team import run_forked
from gvarp.cli.main import run_command
from gvarp.trace.definitions import Failure, Properties, PythonFrame
from gvarp.trace.format import Activity, Kind, Role
from gvarp.trace.writer import TraceWriter
from tests.support import ROOT, need, run

S, MS, EPOCH_S = 10**9, 10**6, 1_700_000_000
START_NS, STEP_NS, SAVE_NS = 2 * S, 100 * MS, 30 * MS
RAISED = Failure("exception", 0, name="ValueError", python_stack=(PythonFrame("<module>", "/job/train.py", 68),))


def attempt(folder, number, at_s, steps, fails=False, saves=(), reads=None, first_step=None, **identity):
    """Two ranks start up for 2 s, and make steps of 0.1 s. Rank 0 writes `saves`, by the step that ends with it."""
    identity = identity or {"elastic_job": "e", "max_restarts": 3, "restarts": number}
    identity = {"host": "node7", "clock": "c", "run": f"try{number}", "command": ["train"]} | identity
    exit_ns = START_NS + STEP_NS * np.arange(1, steps + 1)
    end_ns = START_NS + STEP_NS * steps
    for rank in range(2):
        own = {"pid": 10 * number + rank + 1, "rank": rank, "size": 2, "rank_source": "mpi"}
        writer = TraceWriter(folder, Properties(unix_offset_ns=(EPOCH_S + at_s) * S, **own, **identity))
        writer.write_calls({"enter_ns": [S], "exit_ns": [START_NS], "node": writer.node(Kind.SETUP, "MPI_Init")})
        calls = {"enter_ns": exit_ns - 9000, "exit_ns": exit_ns, "node": writer.node(Kind.COMM, "MPI_Barrier")}
        world, status = writer.comm("world", 2, [(0, 2, 1)]), {}
        if steps:
            writer.write_calls(calls, {"call": np.arange(steps), "role": Role.COLLECTIVE, "comm": world, "peer": -1})
        files = [(Activity.FILE_WRITE, exit_ns[step - 1] - SAVE_NS - MS, name) for step, name in dict(saves).items()]
        for kind, start_ns, name in [*[(Activity.FILE_READ, S // 2, reads)] * bool(reads), *files] * (rank == 0):
            row = {"start_ns": [start_ns], "duration_ns": SAVE_NS, "kind": kind, "bytes": 1 << 20}
            writer.write_evidence(activities=row | {"label": writer.label(name)})
        if first_step is not None and rank == 0:
            readings = int(exit_ns[4]) + MS, first_step + 5, int(exit_ns[-6]) + MS, first_step + steps - 5
            status["step_numbers"] = [["step", *readings]]
        if fails:
            ended = Failure("signal", 0, signal.SIGTERM.value)
            writer.fail((RAISED if rank else ended)._replace(time_ns=end_ns + (MS if rank else S // 2)))
        writer.close("running" if fails else "ended", time_ns=end_ns + fails * S // 2, **status)


def summary_of(folder):
    return gvarp.open_trace(folder).analyze().summary


def restarts(summary):
    return [finding for finding in summary["findings"] if finding["cause"] == "restart"]


def restart_from_a_checkpoint(folder):
    """The first attempt ends at 10.5 s, 30 steps after its checkpoint, and the second is ready at 15 s."""
    attempt(folder, 0, 0, 80, fails=True, saves={25: "/run/ckpt-25.pt", 50: "/run/ckpt-50.pt"})
    attempt(folder, 1, 13, 50, reads="/run/ckpt-50.pt")


def test_a_restart_costs_the_steps_since_the_checkpoint_the_pause_and_the_start_up(tmp_path):
    restart_from_a_checkpoint(tmp_path)
    summary = summary_of(tmp_path)
    assert summary["verdict"] == (
        "Rank 1 on node7 failed first, with ValueError at train.py:68. The restart cost 8.00 s of 20.0 s."
    )
    (restart,) = restarts(summary)
    assert restart["parts_s"] == pytest.approx({"steps_again": 3, "ending": 0.5, "no_job": 2.5, "start_up": 2})
    assert [(each["steps"], each["steps_again"]) for each in summary["attempts"]] == [(80, 30), (50, 0)]
    assert summary["job_time_s"] == pytest.approx(
        {"steps": 9.94, "steps_again": 3, "checkpoints": 0.06, "start_up": 4, "no_job": 2.5, "other": 0.5}, abs=1e-3
    )
    assert summary["goodput"] == 0.497 and summary["notes"][0].startswith("The goodput was 50%. The rest: steps done")
    assert run_forked(2, lambda team: analyze_job(tmp_path, Options(), team)).summary == summary


def test_a_restart_fails_the_check_and_run_picks_one_attempt(tmp_path):
    restart_from_a_checkpoint(tmp_path)
    arguments = ["-i", str(tmp_path), "-o", str(tmp_path / "out"), "-f", "--no-heatmap", "--fail-on-variance"]
    for options, code, attempts in (([], 3, 2), (["--run", "try0"], 3, 1), (["--run", "try1"], 0, 1)):
        assert run_command("analyze", [*arguments, "--workers", "1", *options], "variance_analysis") == code
        assert len(json.loads((tmp_path / "out/summary.json").read_text())["attempts"]) == attempts


@pytest.mark.parametrize(
    ("first", "second", "again"),
    [
        ({"first_step": 1000}, {"first_step": 1060}, 20),
        ({"first_step": 0}, {"first_step": 0}, 80),
        ({"saves": {25: "ckpt-25.pt", 50: "ckpt-50.pt"}}, {"reads": "ckpt-25.pt"}, 55),
        ({"saves": {30: "state.bin.tmp", 60: "state.bin.tmp"}}, {"reads": "state.bin"}, 20),
        ({"reads": "ckpt-9.pt"}, {"reads": "ckpt-9.pt"}, 80),
        ({"saves": dict.fromkeys(range(1, 80), "energy.log")}, {"reads": "energy.log"}, None),
        ({"saves": {50: "ckpt.pt"}, "first_step": 0}, {"first_step": 0}, None),
    ],
)
def test_the_steps_done_again(tmp_path, first, second, again):
    attempt(tmp_path, 0, 0, 80, fails=True, **first)
    attempt(tmp_path, 1, 13, 50, **second)
    summary = summary_of(tmp_path)
    assert summary["attempts"][0]["steps_again"] == again
    assert restarts(summary)[0]["job_lost_s"] == pytest.approx(5 + (again or 0) / 10)
    said = "cost at least 5.00 s of 20.0 s. The trace does not show how many steps were done again."
    assert (said in summary["verdict"]) == ("at most" in summary["notes"][0]) == (again is None)


def test_an_attempt_that_fails_as_it_starts_is_part_of_the_cost(tmp_path):
    attempt(tmp_path, 0, 0, 80, fails=True, first_step=0)
    attempt(tmp_path, 1, 13, 0, fails=True)
    attempt(tmp_path, 2, 18, 50, first_step=50)
    summary = summary_of(tmp_path)
    assert summary["verdict"].startswith("2 restarts cost 13.0 s of 25.0 s.") and summary["goodput"] == 0.4


def test_a_job_whose_last_attempt_fails_too_has_failed(tmp_path):
    attempt(tmp_path, 0, 0, 80, fails=True, first_step=0)
    attempt(tmp_path, 1, 13, 30, fails=True, first_step=50)
    summary = summary_of(tmp_path)
    assert summary["status"] == "failed" and "The restart cost 8.00 s" in summary["verdict"]


@pytest.mark.parametrize(
    ("second", "attempts"),
    [
        ({"batch_job": "7", "requeues": 1, "host": "node9", "clock": "d"}, 2),
        ({"batch_job": "7"}, 1),
        ({"batch_job": "8", "requeues": 1}, 1),
        ({"batch_job": "7", "requeues": 1, "command": ["plot"]}, 1),
    ],
)
def test_only_a_requeue_of_the_same_program_is_the_same_job(tmp_path, second, attempts):
    attempt(tmp_path, 0, 0, 80, fails=True, batch_job="7")
    attempt(tmp_path, 1, 600, 50, **second)
    assert len(summary_of(tmp_path)["attempts"]) == attempts


def test_a_real_job_that_torchrun_restarts(jsirun):
    """The benchmark holds the rank, its line and the restart's cost against the job's own log."""
    need(find_spec("torch"), "PyTorch is not installed")
    benchmark = ROOT / "scripts/benchmarks/failures.py"
    done = run(sys.executable, benchmark, "--cases", "raises", "--runs", 1, "--jsirun", jsirun, timeout=280)
    assert "| raises | 1 of 1 |" in done.stdout
