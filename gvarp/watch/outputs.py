"""Everything that events and the job's standing go to."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from ..report.terminal import printable
from .alert_command import AlertCommand
from .lines import log_line
from .look import Event, Json, Standing


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr, flush=True)


class Outputs(ExitStack):
    def __init__(self, trace: Path, as_json: bool, metrics: Path | None, command: str | None, stream: TextIO) -> None:
        super().__init__()
        self._as_json, self._stream = as_json, stream
        self._metrics = self._view = self._command = None
        if metrics:
            from .metrics import MetricsFile

            self._metrics = MetricsFile(metrics, warn)
        if stream.isatty() and not as_json:
            from rich.console import Console

            from .view import View

            if (console := Console(file=stream)).is_interactive:
                self._view = self.enter_context(View(console, str(trace)))
        if command:
            self._command = AlertCommand(command, warn)
            self.callback(self._command.close)

    @property
    def on_terminal(self) -> bool:
        return self._view is not None

    def tell(self, event: Event) -> None:
        if self._command:
            self._command.send(event)
        if self._metrics:
            self._metrics.count(event)
        if self._view:
            self._view.tell(event)
        else:
            print(event.as_line() if self._as_json else log_line(event), file=self._stream, flush=True)

    def show(self, standing: Standing, open_findings: Sequence[Json]) -> None:
        if self._metrics:
            self._metrics.write(standing, open_findings)
        if self._view:
            self._view.show(standing, open_findings)

    def poll(self) -> None:
        if self._command:
            self._command.poll()
