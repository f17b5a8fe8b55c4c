import contextlib
import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

from gvarp.cli.inject import core_list
from gvarp.loads import LOADS
from tests.support import GVARP, environment, gvarp_cli

CORES = sorted(os.sched_getaffinity(0))[:2]


def status(pid):
    """State, parent and user-mode clock ticks; None once the process has ended."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] == "Z" else (fields[0], int(fields[1]), int(fields[11]))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def injecting(*args):
    command = [*GVARP, "inject", *args, "--duration", "90", "--cores", ",".join(map(str, CORES))]
    # A shell makes what it starts in the background ignore Ctrl-C, and so would the tests' children.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True, preexec_fn=heeding) as process:

        def workers():
            pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
            return [pid for pid in pids if (found := status(pid)) and found[1] == process.pid]

        try:
            until(lambda: sorted(sorted(os.sched_getaffinity(pid)) for pid in workers()) == [[c] for c in CORES])
            yield process, workers()
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("load", "signum"), [("cpu", signal.SIGKILL), ("cpu", signal.SIGINT), ("memory", signal.SIGTERM)]
)
def test_each_core_gets_a_busy_worker_that_ends_with_the_command(load, signum):
    with injecting(load) as (process, workers):
        until(lambda: all(status(pid)[2] >= 10 for pid in workers))
        process.send_signal(signum)
        until(lambda: not any(map(status, workers)))
        assert "Traceback" not in process.stderr.read()


def test_workers_sleep_until_their_time_and_end_with_the_command_even_then():
    with injecting("cpu", "--after", "600") as (process, workers):
        time.sleep(0.3)
        assert all(status(pid)[2] < 10 for pid in workers)
        process.kill()
        until(lambda: not any(map(status, workers)))


def test_it_ends_by_itself_and_not_early():
    start = time.monotonic()
    gvarp_cli("inject", "cpu", "--after", 0.5, "--duration", 0.5)
    assert time.monotonic() - start >= 1


def test_core_lists():
    assert core_list("4-6, 1,5,") == [1, 4, 5, 6]


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (["disk"], 2, next(iter(LOADS))),
        (["cpu", "--cores", "3-1"], 2, "such as 1,4-7"),
        (["cpu", "--cores", "0-999999999"], 2, "such as 1,4-7"),
        (["cpu", "--duration", "nan"], 2, "a number above 0"),
        (["cpu", "--after", "5s"], 2, "without a unit"),
        (["cpu", "--cores", "8191"], 1, "core 8191 does not exist"),
    ],
)
def test_mistakes_get_their_cause(args, code, cause):
    done = gvarp_cli("inject", *args, check=False)
    assert done.returncode == code and cause in done.stderr
