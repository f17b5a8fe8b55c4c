"""Hands events to the user's command, which can neither hold the watch up nor end it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from .look import Event

TIMEOUT_S = 60.0
LAST_WAIT_S = 10.0  # when the watch ends
# Commands run one after another, so that events arrive in order. A slow one holds the next back only this long.
_TURN_S = 2.0
_MOST_RUNNING, _MOST_WAITING = 16, 256


class AlertCommand:
    def __init__(self, command: str, warn: Callable[[str], None]) -> None:
        self._command, self._warn = command, warn
        self._waiting: deque[Event] = deque()
        self._running: list[tuple[subprocess.Popen[bytes], Event, float]] = []

    def send(self, event: Event) -> None:
        if len(self._waiting) == _MOST_WAITING:
            self._warn(f"--on-alert is too slow, and misses a `{self._waiting.popleft().name}` event.")
        self._waiting.append(event)
        self.poll()

    def poll(self, timeout_s: float = TIMEOUT_S) -> None:
        """Collects the commands that have ended, stops those that are overdue, and starts the next."""
        now_s = time.monotonic()
        for run in self._running[:]:
            process, event, started_s = run
            if process.poll() is None and now_s - started_s < timeout_s:
                continue
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                self._warn(f"--on-alert was stopped after {now_s - started_s:.0f} s on a `{event.name}` event.")
            elif process.returncode:
                self._warn(f"--on-alert failed with exit code {process.returncode} on a `{event.name}` event.")
            self._running.remove(run)
        free = all(now_s - started_s >= _TURN_S for *_, started_s in self._running)
        if self._waiting and free and len(self._running) < _MOST_RUNNING:
            self._start(self._waiting.popleft())

    def close(self, wait_s: float = LAST_WAIT_S) -> None:
        deadline_s = time.monotonic() + wait_s
        try:
            while (self._waiting or self._running) and time.monotonic() < deadline_s:
                self.poll()
                time.sleep(0.01)
        finally:
            if self._waiting:
                self._warn(f"--on-alert is too slow, and misses the last {len(self._waiting)} events.")
                self._waiting.clear()
            self.poll(timeout_s=0)

    def _start(self, event: Event) -> None:
        try:
            # A pipe would fill up if the command does not read. Its output must not mix with --json's.
            with tempfile.TemporaryFile() as line:
                line.write(f"{event.as_line()}\n".encode())
                line.seek(0)
                process = subprocess.Popen(
                    self._command, shell=True, stdin=line, stdout=sys.__stderr__, start_new_session=True
                )
        except OSError as error:
            self._warn(f"--on-alert cannot be started: {error.strerror}.")
        else:
            self._running.append((process, event, time.monotonic()))
