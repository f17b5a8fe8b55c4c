"""A process that fails says how, and yet ends exactly as it would have untraced."""

import sys

import pytest

import gvarp
from gvarp.trace.files import read_process
from tests.safety.jobs import PROGRAMS
from tests.support import run

FAULT = next(n for n, text in enumerate((PROGRAMS / "falling.c").read_text().splitlines(), 1) if "// the fault" in text)
IN_STORE = f" in store (falling.c:{FAULT})"


def without_core(*command):
    return ("sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *command)


def first_failure(trace):
    return (gvarp.open_trace(trace).analyze().summary["ending"] or {}).get("first_failure")


@pytest.mark.parametrize(
    ("how", "told"),
    [
        ("plain", f"SIGSEGV{IN_STORE}"),
        ("again", f"SIGSEGV{IN_STORE}"),
        ("threads", f"SIGSEGV{IN_STORE}"),
        ("leave", f"exit status 11{IN_STORE}"),
        ("jump", "SIGSEGV"),
        ("abort", "SIGABRT in main (falling.c:"),
        ("exit", "exit status 5 in main (falling.c:"),
        ("suspend", "SIGTERM"),
        ("survive", None),
    ],
)
def test_a_failure_is_recorded_and_stays_as_it_was(jsirun, build, tmp_path, how, told):
    alone = run(*without_core(build("falling"), how), check=False)
    traced = run(*without_core(jsirun, "-o", tmp_path, build("falling"), how), check=False)
    assert (traced.returncode, traced.stdout) == (alone.returncode, alone.stdout)
    failure = first_failure(tmp_path)
    assert failure["how"].startswith(told) if told else failure is None


RAISES = """
import sys, time, gvarp
sys.excepthook = lambda *_: print("the program's hook")
def train(secret_steps):
    for step in range(500, 10**6):
        with gvarp.region("step"):
            time.sleep(0.005)
        for i in range(step % 3):
            pass
        if step > 600 and time.monotonic() > began + 1:
            raise KeyError("patient 4711")
began = time.monotonic()
train(123456)
"""


def test_an_exception_is_recorded_without_its_message(jsirun, tmp_path):
    (tmp_path / "train.py").write_text(RAISES)
    launcher = {"TORCHELASTIC_RUN_ID": "job", "RANK": 0, "WORLD_SIZE": 1}
    done = run(jsirun, "-o", tmp_path / "trace", sys.executable, tmp_path / "train.py", env=launcher, check=False)
    assert (done.returncode, done.stdout) == (1, "the program's hook\n")
    assert first_failure(tmp_path / "trace")["how"] == "KeyError at train.py:11"
    (path,) = (tmp_path / "trace").glob("*.gvt")
    assert b"patient" not in path.read_bytes() and b"secret_steps" not in path.read_bytes()
    (readings,) = (readings for readings in read_process(path).status.step_numbers if readings.name == "step")
    assert 500 <= readings.first < readings.last


HANDLES = """
import sys, time, gvarp
for step in range(30):
    with gvarp.region("step"):
        time.sleep(0.005)
try:
    try:
        raise KeyError("patient 4711")
    except KeyError:
        sys.exit(int(sys.argv[1]))
except SystemExit as leaving:
    if sys.argv[2] == "again":
        sys.exit(leaving.code)
sys.exit(5)
"""


@pytest.mark.parametrize(
    ("status", "then", "told"), [(1, "again", "KeyError at train.py:8"), (0, "again", None), (1, "on", "exit status 5")]
)
def test_an_exception_that_is_turned_into_an_exit_status_is_the_failure(jsirun, tmp_path, status, then, told):
    (tmp_path / "train.py").write_text(HANDLES)
    done = run(jsirun, "-o", tmp_path / "trace", sys.executable, tmp_path / "train.py", status, then, check=False)
    assert done.returncode == (status if then == "again" else 5)
    assert (first_failure(tmp_path / "trace") or {}).get("how") == told


@pytest.mark.parametrize(
    ("how", "told"),
    [
        ("segv", "SIGSEGV in fail ("),
        ("abort", "MPI_Abort with code 7 in fail ("),
        ("peer", "a fatal error in MPI_Send at fail ("),
    ],
)
def test_the_rank_that_takes_an_mpi_job_down_is_named(mpi, jsirun, tmp_path, how, told):
    program = mpi.compile(PROGRAMS / "falling_rank.c")
    done = run(*without_core(*mpi.command(2, jsirun, "-o", tmp_path / "trace", program, how)), env=mpi.env, check=False)
    failure = first_failure(tmp_path / "trace")
    assert done.returncode and failure["rank"] == 1 and failure["how"].startswith(told)


def test_different_sizes_are_named_when_mpi_aborts_for_them(mpi, jsirun, tmp_path):
    command = mpi.command(2, jsirun, "-o", tmp_path / "trace", mpi.compile(PROGRAMS / "falling_rank.c"), "sizes")
    assert run(*command, env=mpi.env, check=False, timeout=40).returncode
    sentence = first_failure(tmp_path / "trace")["sentence"]
    assert "different sizes: rank 0 with 64 bytes in MPI_Allreduce" in sentence and "rank 1 with 512 bytes" in sentence
