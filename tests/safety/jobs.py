"""Jobs that run on while a test looks at them, and the traces of jobs too large to run."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support import gvarp_cli

PROGRAMS = Path(__file__).with_name("programs")


@contextlib.contextmanager
def running(argv: list[object], **options) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([str(word) for word in argv], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            # SIGTERM first, so that a launcher ends its ranks.
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, number)
                    process.wait(5)


def wait_until(condition: Callable[[], object], timeout_s: float = 60, every_s: float = 0.05):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s in vain"
        time.sleep(every_s)
    return value


def analyse(trace: Path, result: Path, *options: object) -> tuple[dict, subprocess.CompletedProcess[str]]:
    done = gvarp_cli("analyze", "-i", trace, "-o", result, "-f", *options)
    return json.loads((result / "summary.json").read_text()), done
