"""The watcher on traces that grow: simulated, written and real."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest

import gvarp
from gvarp.simulate import Scenario, Slowdown, simulate
from gvarp.trace.definitions import Properties
from gvarp.trace.files import Pending, Process, Status, read_process
from gvarp.trace.format import Kind, Role
from gvarp.trace.writer import TraceWriter
from gvarp.watch import follower, pacing
from gvarp.watch.watcher import Watcher
from tests.safety.jobs import PROGRAMS, running
from tests.support import GVARP, environment, gvarp_cli

S = 10**9


@pytest.fixture(autouse=True)
def _no_routine_looks(monkeypatch):
    """They go by the wall clock. What is left are the looks that a change of pace asks for."""
    monkeypatch.setattr(pacing.Allowance, "allows", lambda _, urgent: urgent)


def steps(watcher):
    events = list(watcher.step())
    while watcher.busy:
        events += watcher.step()
    return events


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    slowdown = Slowdown("cpu_contention", [2], 27, 31)
    simulate(folder, Scenario(ranks=4, pattern="collective", steps=1900, step_s=0.02, slowdowns=[slowdown]))
    return folder


def test_a_slowdown_is_told_as_it_happens_and_as_the_analysis_finds_it(simulated, tmp_path, monkeypatch):
    """The watcher starts before the job, one rank's file comes late, and chunks are cut anywhere."""
    monkeypatch.setattr(follower, "WINDOW_NS", 8 * S)
    trace, told = tmp_path / "trace", []
    watcher = Watcher(trace)
    assert steps(watcher) == [] and not watcher.standing.run
    trace.mkdir()
    for share in np.concatenate([[0.0001, 0.05, 0.1, 0.5], np.linspace(0.6, 1, 33)]):
        for number, path in enumerate(sorted(simulated.iterdir())):
            if number or share > 0.05:
                content = path.read_bytes()
                (trace / path.name).write_bytes(content[: round(share * len(content))])
        told += [(event, watcher.standing.now_s) for event in steps(watcher)]
    assert [event.name for event, _ in told] == ["slowdown", "recovered", "ended"]
    (first, first_s), (second, second_s), (last, _) = told
    assert first.details["finding"]["ranks"] == [2] and first_s < 31 and 33 < second_s < 37
    assert [second.details["finding"][key] for key in ("start_s", "end_s")] == pytest.approx([27, 31], abs=0.3)
    (ours,), (theirs,) = last.details["findings"], gvarp.open_trace(trace).analyze().summary["findings"]
    assert (ours["ranks"], ours["cause"]) == (theirs["ranks"], theirs["cause"])
    for key in ("start_s", "end_s", "job_lost_s"):
        assert ours[key] == pytest.approx(theirs[key], rel=0.02)


def test_a_thinned_jobs_change_of_pace_is_felt():
    """Its rows do not follow its calls, and its count of those begins anew."""
    process, pulse, felt = Process(), pacing.Pulse(1), []
    for second in range(1, 21):
        process.extent.rows += 5000 if second <= 5 else 40
        process.properties.thinned_ns = 5 * S * (second > 5)
        calls = process.status.summed_calls + (second > 5) * (5000 if second <= 15 else 2000)
        process.status = Status(time_ns=second * S, summed_calls=calls)
        pulse.feel({0: process})
        felt.append(pulse.slowed)
    assert felt.index(True) == 15


def test_an_earlier_run_gives_way_to_the_job_that_is_starting(simulated, tmp_path):
    trace = shutil.copytree(simulated, tmp_path / "trace")
    watcher = Watcher(trace, grace_s=600)
    assert steps(watcher) == []
    job = Pair(trace, unix_s=1_900_000_000)
    job.work(2)
    assert steps(watcher) + steps(watcher) == [] and watcher.standing.run == "pair"


def test_a_finished_trace_is_told_in_a_line_for_each_event(simulated, tmp_path):
    run = gvarp.open_trace(simulated).run
    done = gvarp_cli("watch", "-i", simulated, "--run", run, "--prometheus", tmp_path / "job.prom")
    assert [line.split()[2] for line in done.stdout.splitlines()] == ["slowdown:", "recovered:", "ended:"]
    assert f'gvarp_slowdowns_total{{run="{run}"}} 1.0' in (tmp_path / "job.prom").read_text()


class Pair:
    """Two ranks on another host, whose files are written a second at a time."""

    def __init__(self, folder, unix_s=None, **identity):
        offset_ns = int((unix_s or time.time()) * S)
        identity = {"host": "far", "clock": "c", "run": "pair", "size": 2, "rank_source": "mpi"} | identity
        self.writers = [
            TraceWriter(
                folder, Properties(rank=rank, pid=offset_ns % 10**9 + rank, unix_offset_ns=offset_ns, **identity)
            )
            for rank in (0, 1)
        ]
        self.now_ns = self.worked_ns = 0

    def work(self, seconds):
        exit_ns = self.now_ns + np.arange(1, 50 * seconds + 1) * S // 50
        self.now_ns = self.worked_ns = int(exit_ns[-1])
        for writer in self.writers:
            calls = {"enter_ns": exit_ns - 1000, "exit_ns": exit_ns, "node": writer.node(Kind.COMM, "MPI_Barrier")}
            world = writer.comm("world", 2, [(0, 2, 1)])
            writer.write_calls(
                calls, {"call": np.arange(len(exit_ns)), "role": Role.COLLECTIVE, "comm": world, "peer": -1}
            )
            writer.write_status()

    def stand(self, seconds):
        self.now_ns += seconds * S
        self.writers[0].write_status(pending=[Pending(0, 1, self.worked_ns + 1, 1, -1)], time_ns=self.now_ns)
        self.writers[1].write_status(time_ns=self.now_ns)


@pytest.mark.parametrize(("hang_after_s", "expected"), [(300, {7: "stalled"}), (9.5, {7: "stalled", 10: "hang"})])
def test_a_standstill_is_a_hang_only_once_it_has_lasted(tmp_path, hang_after_s, expected):
    job, watcher = Pair(tmp_path), Watcher(tmp_path, hang_after_s=hang_after_s)
    job.work(5)
    told = []
    for second in range(1, 12):
        job.stand(1)
        told += [(second, event) for event in steps(watcher)]
    assert [(second, event.name) for second, event in told] == list(expected.items())
    ending = told[0][1].details["ending"]
    assert ending["culprits"] == [1] and ending["headline"].startswith("The job stands still: rank 1 never entered")
    job.work(5)
    assert [event.name for event in steps(watcher)] == ["resumed"]
    for writer in job.writers:
        writer.close()
    assert [event.name for event in steps(watcher)] == ["ended"]


def test_a_watcher_that_fell_behind_sees_no_hang_that_is_over(tmp_path):
    job, watcher = Pair(tmp_path), Watcher(tmp_path)
    job.work(5)
    job.stand(3)
    assert steps(watcher) == steps(watcher) == []  # and the files stand still, as on a slow file system
    job.work(200)
    assert not {"stalled", "hang"} & {event.name for event in steps(watcher)} and not watcher.standing.over


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
@pytest.mark.timeout(120, func_only=True)
def test_a_real_job_that_hangs_and_is_killed(mpi, jsirun, tmp_path):
    trace = tmp_path / "trace"
    command = [*GVARP, "watch", "-i", trace, "--json", "--on-alert", f"cat >> {tmp_path}/alerts"]
    with running(command, stdout=subprocess.PIPE, text=True, env=environment()) as watcher:
        program = mpi.compile(PROGRAMS / "hang.c")
        with running(mpi.command(2, jsirun, "--thin-after", 0, "-o", trace, program, "receive"), env=mpi.env):
            lines = [watcher.stdout.readline()]
            while json.loads(lines[-1])["event"] != "hang":
                lines.append(watcher.stdout.readline())
        lines += watcher.stdout.readlines()
        assert watcher.wait() == 0
    hang, ended = (event for event in map(json.loads, lines) if "finding" not in event)
    assert hang["ending"]["deadlock"] and "MPI_Recv at main (hang.c:" in hang["ending"]["headline"]
    assert all(read_process(path).status.summed_calls for path in trace.iterdir())
    assert ended["event"] == "ended" and (tmp_path / "alerts").read_text() == "".join(lines)
