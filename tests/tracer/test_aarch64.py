"""The tracer's core on 64-bit Arm, built with a cross compiler and run under qemu."""

import shutil
import signal
from pathlib import Path

import pytest

from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from tests.support import ROOT, need, run

CC = "aarch64-linux-gnu-gcc"
QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need(shutil.which(CC) and shutil.which(QEMU[0]), "needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    folder = tmp_path_factory.mktemp("aarch64")
    run("make", "-j2", "-C", ROOT / "tracer", f"BUILD={folder}", f"CC={CC}", "CFLAGS=-Og", "WERROR=1", timeout=600)
    for source in Path(__file__).with_name("scenarios.c"), ROOT / "tests/safety/programs/probing.c":
        run(CC, "-g", "-fPIC", "-pthread", source, "-o", folder / source.stem, "-ldl")
    return folder


@pytest.fixture
def on_arm(built, tmp_path):
    """jsirun becomes a second qemu, whose own loader passes over the Arm library."""

    def trace(program, *arguments, options=(), **more):
        done = run(*QEMU, built / "bin/jsirun", "-o", tmp_path, *options, *QEMU, built / program, *arguments, **more)
        (path,) = tmp_path.glob("*.gvt")
        return done, read_process(path)

    return trace


def test_the_clock_is_the_generic_timer_and_agrees_with_the_monotonic_one(built, on_arm):
    assert "clock: cntvct" in run(*QEMU, built / "bin/jsirun", "--check").stdout
    done, process = on_arm("scenarios", "clock")
    before_ns, after_ns = map(int, done.stdout.split())
    assert tables(process)["calls"].enter_ns.tail(2).between(before_ns - 50_000, after_ns + 50_000).all()


@pytest.mark.parametrize(("scenario", "calls"), [("return", 10), ("_exit", 10), ("loop", 100_010)])
def test_every_call_is_recorded_and_named(on_arm, scenario, calls):
    _, process = on_arm("scenarios", scenario)
    assert (process.status.state, process.damage, len(tables(process)["calls"])) == ("ended", [], calls)
    assert {node.stack[0] for node in process.nodes.values()} == process.sites.keys()


def test_a_killed_process_keeps_its_calls(on_arm):
    done, process = on_arm("scenarios", "kill", check=False)
    assert (done.returncode, process.status.state, process.extent.rows) == (-signal.SIGKILL, "running", 10)


def test_backtrace_tells_callers_apart(on_arm):
    _, process = on_arm("scenarios", "callers", options=["--backtrace"], env={"JSI_BACKTRACE_MAX_DEPTH": 2})
    assert [len(node.stack) for node in process.nodes.values()] == [2] * 4


def test_a_probe_finds_no_wrapper(built, on_arm):
    assert on_arm("probing", options=["--accl"])[0].stdout == run(*QEMU, built / "probing").stdout
