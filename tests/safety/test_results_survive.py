"""An analysis that fails or is stopped ends everywhere, says why once, and leaves the earlier result whole."""

import contextlib
import shutil
import signal
import sys
from pathlib import Path

import pytest

from gvarp.cli.main import main
from gvarp.simulate import Scenario, simulate
from tests.safety.jobs import PROGRAMS, wait_until
from tests.support import run

SABOTAGED = [sys.executable, PROGRAMS / "sabotaged.py"]


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    simulate(folder / "trace", Scenario(ranks=4, steps=100))
    assert main(["analyze", "-i", str(folder / "trace"), "-o", str(folder / "out"), "--no-heatmap"]) == 0
    return folder


@pytest.fixture
def again(earlier, tmp_path):
    """Arguments that would replace a copy of the earlier result with a different one."""
    shutil.copytree(earlier / "out", tmp_path / "out")
    return ["-i", str(earlier / "trace"), "-o", str(tmp_path / "out"), "-f", "-r", "50", "--no-heatmap"]


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fault", ["SIGTERM", "SIGINT", "full"])
def test_stopped_while_it_writes(earlier, again, tmp_path, fault):
    done = run(*SABOTAGED, "writing", 0, fault, *again, check=False)
    assert done.returncode == {"SIGTERM": -signal.SIGTERM, "SIGINT": 130, "full": 1}[fault]
    assert done.stderr.count("\n") <= 1 and ("Make room" in done.stderr) == (fault == "full")
    assert contents(tmp_path / "out") == contents(earlier / "out")


def test_what_sigkill_leaves_is_removed_by_the_next_analysis(earlier, again, tmp_path):
    run(*SABOTAGED, "writing", 0, "SIGKILL", *again, check=False)
    assert contents(tmp_path / "out").items() > contents(earlier / "out").items()
    assert main(["analyze", *again]) == 0
    assert contents(tmp_path / "out").keys() == contents(earlier / "out").keys()


def test_a_signal_waits_until_all_files_are_in_place(again, tmp_path):
    assert run(*SABOTAGED, "moving", 0, "SIGTERM", *again, check=False).returncode == -signal.SIGTERM
    stopped = contents(tmp_path / "out")
    assert main(["analyze", *again]) == 0
    assert stopped == contents(tmp_path / "out")


@pytest.mark.parametrize("output", [".", "../trace"])
def test_force_into_the_trace_directory_keeps_every_other_file(earlier, tmp_path, monkeypatch, output):
    monkeypatch.chdir(shutil.copytree(earlier / "trace", tmp_path / "trace"))
    for name in ("notes.txt", "calc.csv", "host.csv", "summary.json"):
        Path(name).write_text(f'{{"files": ["notes.txt", "calc.csv"], "mine": "{name}"}}')
    Path("clusters.csv").symlink_to("nowhere")
    before = set(contents(Path()).values())
    for _ in range(2):
        assert main(["analyze", "-i", ".", "-o", output, "-f", "--no-heatmap"]) == 0
    assert before <= set(contents(Path()).values())
    assert {path.name for path in Path().glob("*.kept")} == {
        f"{name}.1.kept" for name in ("host.csv", "summary.json", "clusters.csv")
    }


def assert_all_ended(done):
    def gone(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
        return True

    pids = [word[4:] for word in done.stdout.split() if word.startswith("pid=")]
    assert pids and done.returncode
    wait_until(lambda: all(map(gone, pids)), 20)


@pytest.mark.parametrize(
    ("worker", "fault", "words"), [(2, "error", "the planted error"), (1, "SIGKILL", "was killed"), (0, "SIGTERM", "")]
)
def test_a_forked_worker_fails(earlier, again, tmp_path, worker, fault, words):
    done = run(*SABOTAGED, "analysing", worker, fault, *again, "--workers", 3, "--enable-detail", check=False)
    assert_all_ended(done)
    assert words in done.stderr and done.stderr.count("\n") == bool(words)
    assert contents(tmp_path / "out") == contents(earlier / "out")


@pytest.mark.parametrize(("fault", "words"), [("error", "error: the planted"), ("bug", "KeyError: "), ("SIGKILL", "")])
def test_an_mpi_worker_fails(mpi, earlier, again, tmp_path, fault, words):
    done = mpi.run(2, *SABOTAGED, "analysing", 1, fault, *again, check=False)
    assert_all_ended(done)
    assert words in done.stderr and done.stderr.count("variance_analysis: error") == (fault == "error")
    assert ("Traceback" in done.stderr) == (fault == "bug")
    assert contents(tmp_path / "out") == contents(earlier / "out")
