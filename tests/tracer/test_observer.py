"""What the writer thread measures: threads, intruders, quotas, stops and memory.

Other work on the machine can only add intruders and take time away, so the tests ask for what must be there.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from tests.support import need

CORES = sorted(os.sched_getaffinity(0))
FIRST, LAST = CORES[0], CORES[-1]
SPIN = "while :; do :; done"


def need_waits():
    schedstat = Path("/proc/self/schedstat")
    need(schedstat.exists() and schedstat.read_text().split()[2] != "0", "the kernel does not tell run-queue waits")


@pytest.fixture
def job(jsirun, program, tmp_path):
    """Runs observed.c on the first core for as long as the block lasts. Afterwards `tables` holds its trace's."""

    @contextlib.contextmanager
    def running(*args, run_id="job"):
        command = ["taskset", "-c", FIRST, jsirun, "-o", tmp_path, "--run-id", run_id, program("observed"), *args]
        with subprocess.Popen(map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rank:
            assert rank.stdout.readline() == b"ready\n"
            yield rank
        assert rank.returncode == 0
        (path,) = tmp_path.glob(f"*.{rank.pid}.*.gvt")
        rank.process = read_process(path)
        rank.tables = tables(rank.process)

    return running


@pytest.fixture
def intruder(tmp_path):
    """Runs a script on one core, in a shell that is called `hog`."""
    shell = shutil.copy("/bin/sh", tmp_path / "hog")

    @contextlib.contextmanager
    def running(core, script):
        command = ["taskset", "-c", str(core), shell, "-c", script, "secret-argument"]
        with subprocess.Popen(command, cwd=tmp_path, preexec_fn=os.setpgrp) as process:
            try:
                yield process
            finally:
                os.killpg(process.pid, signal.SIGKILL)

    return running


def test_threads_that_share_a_core_are_no_intruders(job):
    need_waits()
    with job("worker", FIRST) as rank:
        time.sleep(0.6)
    assert rank.process.properties.evidence == ["reference", "threads", "intruders", "files"]
    rows = rank.tables["thread_samples"].query("tid > 0")
    by_name = rows.groupby("text")[["cpu_ns", "queue_ns", "span_ns"]].sum()
    assert by_name.index.drop("idle", errors="ignore").tolist() == ["observed", "worker"]
    assert (rows["text"] == "idle").sum() <= 1  # as it started
    assert dict(zip(rows["text"], rows["thread"], strict=True)).items() >= {("observed", 0), ("worker", -1)}
    assert (rows["allowed"] == 1).all() and (rows["cpu"] == FIRST).all()
    busy = by_name.loc[["observed", "worker"]]
    assert (busy["queue_ns"] > 0.35 * busy["span_ns"].min()).all()  # the main thread also runs alone
    assert (busy["cpu_ns"] + busy["queue_ns"]).div(busy["span_ns"]).between(0.6, 1.2).all()
    assert rank.pid not in rank.tables["intruders"]["pid"].tolist()


def test_a_second_threads_samples_hold_its_waits_for_a_core_without_a_descriptor(job):
    need_waits()
    with job("caller") as rank:
        time.sleep(1.2)
    own, seen = (rank.tables[name].query("thread == 1")["queue_ns"] for name in ("samples", "thread_samples"))
    assert own.clip(0).sum() == pytest.approx(seen.sum(), rel=0.25, abs=100e6) != 0


def test_an_intruder_on_a_workers_core_is_named_without_its_arguments(job, intruder):
    need_waits()
    with job("worker", LAST) as rank, intruder(LAST, SPIN) as hog:
        time.sleep(0.8)
    rows = rank.tables["intruders"].query(f"pid == {hog.pid} and name == 'hog'")
    assert set(zip(rows["cpu"], rows["own"], strict=True)) == {(LAST, False)}
    # The scheduler gives two busy threads equal shares of a core.
    worker = rank.tables["thread_samples"].query("text == 'worker'")
    assert 0.4 < rows["cpu_ns"].sum() / worker["cpu_ns"].sum() < 2
    assert b"secret-argument" not in rank.process.path.read_bytes()


@pytest.mark.alone
def test_processes_that_live_for_milliseconds_are_named(job, intruder):
    need_waits()
    brief = "i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done"
    with job() as rank, intruder(FIRST, f"while :; do ./hog -c '{brief}'; done"):
        time.sleep(1)
    named_ns = rank.tables["intruders"].query("name == 'hog' and not own")["cpu_ns"].sum()
    assert named_ns > 0.4 * rank.tables["thread_samples"]["cpu_ns"].sum()


def test_only_a_rank_of_the_same_run_is_the_jobs_own(job):
    need_waits()
    with job(run_id="another") as stranger, job() as peer, job() as rank:
        time.sleep(0.6)
    rows = rank.tables["intruders"]
    assert set(zip(rows["pid"], rows["own"], strict=True)) >= {(peer.pid, True), (stranger.pid, False)}
    assert not rows.query(f"pid == {stranger.pid}")["own"].any()


def test_without_scheduler_statistics_waits_and_intruders_are_unknown(job, program, monkeypatch):
    shim = program("no_schedstat", "-fPIC", "-shared")
    program("observed")
    monkeypatch.setenv("LD_PRELOAD", str(shim))
    with job("worker", FIRST) as rank:
        time.sleep(0.3)
    assert rank.process.properties.evidence == ["reference", "threads", "files"]
    rows = rank.tables["thread_samples"]
    assert {"observed", "worker"} <= set(rows.query("cpu_ns > 0")["text"])
    assert set(rows["queue_ns"]) == set(rank.tables["samples"]["queue_ns"]) == {-1}
    assert rank.tables["intruders"].empty


def test_a_stop_is_measured_and_nothing_else_is_one(job):
    with job() as rank:
        time.sleep(0.3)
        began_ns = time.monotonic_ns()
        rank.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        rank.send_signal(signal.SIGCONT)
        ended_ns = time.monotonic_ns()
        time.sleep(0.2)
    rows = rank.tables["process_samples"].query("stopped_ns > 0")
    assert rows["stopped_ns"].sum() == pytest.approx(ended_ns - began_ns, rel=0.3)
    assert ((rows["time_ns"] > began_ns) & (rows["time_ns"] - rows["span_ns"] < ended_ns + 10**8)).all()


@pytest.mark.alone
def test_memory_and_the_cores_speed_are_known_without_calls(job):
    with job("grow") as rank:
        time.sleep(0.5)
    rows = rank.tables["process_samples"]
    assert rows["resident_bytes"].max() - rows["resident_bytes"].iloc[0] == pytest.approx(64 << 20, rel=0.1)
    own_ps = rank.tables["samples"]["reference_ps"].median()
    assert 0.3 < rows.query("reference_ps > 0")["reference_ps"].median() / own_ps < 3
    assert rank.tables["samples"].query("memory_ps > 0")["memory_ps"].median() > 20_000  # no cache is that slow


@pytest.fixture
def limited():
    """A cgroup below ours whose parent has a quota of a tenth of a core."""
    memberships = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    version_1 = next((key for key in memberships if "cpu" in key.split(",")), "")
    ours = Path("/sys/fs/cgroup", version_1, memberships.get(version_1, "").lstrip("/"))
    parent = ours / f"gvarp-test-{os.getpid()}"
    with contextlib.ExitStack() as made:
        try:
            for group in (parent, parent / "inner"):
                group.mkdir()
                made.callback(group.rmdir)
            (parent / ("cpu.cfs_quota_us" if version_1 else "cpu.max")).write_text("10000")
        except OSError as error:
            pytest.skip(f"cannot make a cgroup with a quota: {error}")
        yield parent / "inner"


def test_an_ancestors_quota_is_measured_from_when_it_applies(limited, job):
    with job() as rank:
        time.sleep(0.3)
        moved_ns = time.monotonic_ns()
        (limited / "cgroup.procs").write_text(str(rank.pid))
        time.sleep(1)
    rows = rank.tables["process_samples"]
    before, after = rows.query(f"time_ns < {moved_ns}"), rows.query("quota_millicores == 100 and throttled_ns >= 0")
    assert len(before) and (before["quota_millicores"] != 100).all()
    assert after["span_ns"].sum() > 5 * 10**8
    counts = dict(line.split() for line in (limited.parent / "cpu.stat").read_text().splitlines())
    counted_ns = int(counts.get("throttled_time", 0)) + 1000 * int(counts.get("throttled_usec", 0))
    assert 0.5 < after["throttled_ns"].sum() / counted_ns <= 1.05
    assert not rows["stopped_ns"].any()


def test_a_quota_that_stops_two_cores_counts_its_time_once(limited, job):
    need(FIRST != LAST, "needs two cores")
    with job("worker", LAST) as rank:
        (limited / "cgroup.procs").write_text(str(rank.pid))
        time.sleep(1)
    rows = rank.tables["process_samples"].query("quota_millicores == 100 and throttled_ns >= 0")
    # The kernel counts about 1.9 s here.
    assert 0.3 < rows["throttled_ns"].sum() / rows["span_ns"].sum() <= 1
