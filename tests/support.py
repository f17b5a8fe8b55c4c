"""What tests of every area share: skipping with a reason, and running commands."""

import contextlib
import lzma
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
GVARP = [sys.executable, "-m", "gvarp"]


def need(condition: object, reason: str) -> None:
    """Skip unless `condition` holds. CI installs everything and sets GVARP_REQUIRE_ALL=1, so there it fails."""
    if condition:
        return
    if os.environ.get("GVARP_REQUIRE_ALL") == "1":
        pytest.fail(f"{reason} (GVARP_REQUIRE_ALL=1)", pytrace=False)
    pytest.skip(reason)


def environment(changes: Mapping[str, object] | None = None) -> dict[str, str]:
    """Our environment, with this checkout's gvarp importable and `changes` applied; None removes a variable."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    merged = {**os.environ, "PYTHONPATH": path, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(
    *argv: object,
    env: Mapping[str, object] | None = None,
    cwd: Path | None = None,
    input: str | None = None,
    timeout: float = 120,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Run a command in `environment(env)` and capture its text. A timeout fails the test, as does, with `check`, an
    exit code other than 0."""
    words = [str(word) for word in argv]
    with subprocess.Popen(
        words,
        env=environment(env),
        cwd=cwd,
        stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            out, err = process.communicate(input, timeout)
        except subprocess.TimeoutExpired as late:
            _stop(process)
            said = b"".join(filter(None, [late.stdout, late.stderr])).decode(errors="replace")
            pytest.fail(f"{shlex.join(words)} took over {timeout} s\n{said}", pytrace=False)
        except BaseException:
            _stop(process)
            raise
    if check and process.returncode:
        pytest.fail(f"{shlex.join(words)} exited with {process.returncode}\n{out}{err}")
    return subprocess.CompletedProcess(words, process.returncode, out, err)


def gvarp_cli(*args: object, **options) -> subprocess.CompletedProcess[str]:
    """Run `gvarp ARGS`, with the options of `run`; pass check=False where it should fail."""
    return run(*GVARP, *args, **options)


def _stop(process: subprocess.Popen) -> None:
    # SIGTERM first: launchers put their ranks in other process groups, and end them only if given the chance.
    for signum in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signum)
            process.wait(3)


def unpacked(stored: Path, trace: Path) -> Path:
    """A stored trace, whose files are compressed."""
    for packed in stored.glob("*.xz"):
        (trace / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return trace
