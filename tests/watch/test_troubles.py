"""The watcher when the job fails and restarts, when the trace stops, and when it has a fault of its own."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from gvarp.simulate import Scenario, Slowdown, recorder, simulate
from gvarp.trace.definitions import Failure, PythonFrame
from gvarp.trace.files import Pending
from gvarp.trace.format import Kind
from gvarp.watch import alarms, follower, pacing, restarts
from gvarp.watch import watcher as watching
from gvarp.watch.lines import in_words
from gvarp.watch.metrics import MetricsFile
from gvarp.watch.watcher import Watcher
from tests.safety.jobs import running
from tests.support import GVARP, environment, gvarp_cli
from tests.watch.test_following import Pair, S, steps


def names(events):
    return [event.name for event in events]


def started(folder, **identity):
    job, watcher = Pair(folder, time.time() - 3, **identity), Watcher(folder)
    job.work(3)
    assert steps(watcher) == []
    return job, watcher


def crash(job):
    """Rank 1 raises, and the launcher ends rank 0."""
    raised = (PythonFrame("<module>", "/job/train.py", 68),)
    job.writers[1].fail(Failure("exception", job.now_ns + 10, name="ValueError", python_stack=raised))
    job.writers[1].fail(Failure("exit", job.now_ns + 20, 1))
    job.writers[1].close("ended", time_ns=job.now_ns + 30)
    job.writers[0].fail(Failure("signal", job.now_ns + S // 10, 15))
    job.writers[0].close("running", time_ns=job.now_ns + S // 10)


def test_it_follows_torchrun_into_the_next_attempt(tmp_path):
    job, watcher = started(tmp_path, elastic_job="e", max_restarts=1)
    crash(job)
    (failed,) = steps(watcher)
    assert in_words(failed).startswith("Rank 1 on far failed first, with ValueError at train.py:68.")
    assert steps(watcher) == [] and not watcher.standing.over
    again = Pair(tmp_path, time.time() + 2, run="again", elastic_job="e", max_restarts=1, restarts=1)
    again.work(2)
    (restarted,) = steps(watcher) + steps(watcher)
    assert (restarted.name, restarted.details) == ("restarted", {"run": "again", "attempt": 2})
    crash(again)
    failed, ended = steps(watcher)
    assert (failed.name, ended.name, ended.details["restarts"]) == ("failed", "ended", 1)


def test_a_killed_rank_on_another_host_is_known_once_the_job_has_restarted(tmp_path):
    job, watcher = started(tmp_path, elastic_job="e", max_restarts=1)
    job.writers[0].fail(Failure("signal", job.now_ns + S // 2, 15))
    job.writers[0].close("running", time_ns=job.now_ns + S // 2)
    Pair(tmp_path, time.time() + 1, run="again", elastic_job="e", max_restarts=1, restarts=1).work(1)
    failed, restarted = steps(watcher)
    assert (failed.details["first_failure"]["rank"], restarted.name) == (1, "restarted")


def test_it_waits_for_a_requeued_job_as_long_as_slurm_has_it(tmp_path, monkeypatch):
    squeue = tmp_path / "bin" / "squeue"
    squeue.parent.mkdir()
    squeue.write_text("#!/bin/sh\necho PENDING\n")
    squeue.chmod(0o755)
    monkeypatch.setenv("PATH", str(squeue.parent))
    monkeypatch.setattr(restarts, "_ASK_EVERY_S", 0)
    job, watcher = started(tmp_path, batch_job="77")
    crash(job)
    assert names(steps(watcher) + steps(watcher)) == ["failed"]
    squeue.write_text("#!/bin/sh\necho CANCELLED\n")
    assert names(steps(watcher)) == ["ended"]


def test_a_failure_is_told_while_the_other_ranks_still_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(alarms, "SETTLING_S", 0)
    job, watcher = started(tmp_path)
    job.writers[1].fail(Failure("signal", job.now_ns + 10, 11))
    job.stand(1)
    (failed,) = steps(watcher)
    assert failed.details["first_failure"]["how"] == "SIGSEGV" and not watcher.standing.over


@pytest.mark.parametrize(("helper", "expected"), [(False, "hang"), (True, "stalled")])
def test_a_deadlock_is_a_hang_at_once_unless_another_thread_could_send(tmp_path, helper, expected):
    job, watcher = started(tmp_path)
    for rank, writer in enumerate(job.writers):
        if helper:
            writer.write_calls({"enter_ns": [5], "exit_ns": [6], "node": writer.node(Kind.COMM, "MPI_Send")}, thread=1)
        receive = Pending(0, writer.node(Kind.COMM, "MPI_Recv"), job.now_ns + 1, 1, 1 - rank)
        writer.write_status(pending=[receive], time_ns=job.now_ns + 7 * S)
    assert names(steps(Watcher(tmp_path))) == [expected]


def test_it_is_blind_once_recording_has_stopped(tmp_path):
    job, watcher = started(tmp_path)
    job.writers[1].close("capped", why="size")
    (blind,) = steps(watcher) + steps(watcher)
    assert blind.name == "blind" and "rank 1, at jsirun's --max-size" in blind.details["reason"]
    MetricsFile(tmp_path / "job.prom", print).write(watcher.standing, [])
    metrics = (tmp_path / "job.prom").read_text()
    assert 'gvarp_watch_blind{run="pair"} 1.0' in metrics and "step_duration" not in metrics


def test_it_is_blind_when_it_loses_ground_but_not_while_it_catches_up(monkeypatch):
    def blind_at(lags_s):
        lag, found = pacing.Lag(), []
        for minute, lag_s in enumerate(lags_s):
            monkeypatch.setattr(pacing.time, "monotonic", lambda minute=minute: 60.0 * minute)
            found += [minute] * bool(lag.blindness(lag_s))
        return found

    assert blind_at([5000, 3000, 1000, 0, 4]) == [] and blind_at([0, 30, 70, 110, 0]) == [2, 3]


def test_files_that_cannot_be_read_make_it_blind_until_a_job_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "FIRST_RETRY_S", 0)
    (tmp_path / "junk.gvt").write_text("no trace at all")
    os.utime(tmp_path / "junk.gvt", (0, 0))
    watcher = Watcher(tmp_path)
    assert names(steps(watcher) + steps(watcher)) == ["blind"]
    Pair(tmp_path).work(2)
    assert steps(watcher) == [] and watcher.standing.run == "pair" and not watcher.standing.blind


@pytest.mark.parametrize(("broken", "sees"), [("glance", ["stalled"]), ("Overview", [])])
def test_an_error_of_its_own_does_not_end_it(tmp_path, monkeypatch, broken, sees):
    monkeypatch.setattr(watching, "FIRST_RETRY_S", 0)
    monkeypatch.setattr(follower, broken, lambda *_, **__: 1 / 0)
    job, watcher = Pair(tmp_path), Watcher(tmp_path, grace_s=0)
    job.work(5)
    (blind,) = steps(watcher)
    assert "ZeroDivisionError" in blind.details["reason"]
    job.stand(8)
    assert names(steps(watcher)) == sees and not watcher.standing.over
    monkeypatch.undo()
    job.work(20)
    for writer in job.writers:
        writer.close()
    assert names(steps(watcher))[-1] == "ended" and not watcher.standing.blind


def test_it_takes_the_lowest_priority_and_its_own_name(tmp_path):
    command = [*GVARP, "watch", "-i", tmp_path / "trace", "--prometheus", tmp_path / "job.prom"]
    with running(command, stdout=subprocess.DEVNULL, env=environment()) as watcher:
        while os.getpriority(os.PRIO_PROCESS, watcher.pid) != 19 or not (tmp_path / "job.prom").exists():
            assert watcher.poll() is None
            time.sleep(0.05)
        assert Path(f"/proc/{watcher.pid}/comm").read_text() == "gvarp-watch\n"


@pytest.mark.parametrize(("name", "expected"), [("gvarp-watch", []), ("backup", ["slowdown", "recovered"])])
def test_its_own_start_is_no_alarm_and_no_process_to_stop(tmp_path, monkeypatch, name, expected):
    monkeypatch.setattr(recorder, "INTRUDER", name)
    slowdown = Slowdown("cpu_contention", [1], 4, 6)
    simulate(tmp_path, Scenario(ranks=2, pattern="collective", steps=600, step_s=0.02, slowdowns=[slowdown]))
    *told, ended = steps(Watcher(tmp_path, grace_s=0))
    (finding,) = ended.details["findings"]
    assert names(told) == expected and finding["advice"].startswith("Stop") == bool(expected)


def test_hang_after_must_be_a_time(tmp_path):
    done = gvarp_cli("watch", "-i", tmp_path, "--hang-after", "nan", check=False)
    assert done.returncode == 2 and "--hang-after takes" in done.stderr
