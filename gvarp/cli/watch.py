"""Follow a job through its trace directory, and tell of slowdowns and hangs as they happen. Ends when the job does."""

import argparse
import os
import signal
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from .main import EXIT_SIGNAL_BASE

_POLL_S = 0.3
_LINGER_S = 2.5  # a script that ends the watcher right after its job was killed still gets `ended`
_REFRESH_S = 2.0  # of the terminal and the metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--input", type=Path, required=True, metavar="TRACE", help="the trace directory; it need not exist yet")
    add("--run", metavar="ID", help="which run to follow or wait for (default: the newest)")
    add("--json", action="store_true", help="print each event as a line of JSON")
    add("--prometheus", type=Path, metavar="FILE", help="keep this file for node_exporter's textfile collector")
    add("--on-alert", metavar="COMMAND", help="run this shell command for each event, with its JSON on standard input")


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the job's cores
    from ..watch.outputs import Outputs  # after parsing, so that --help is quick
    from ..watch.watcher import Watcher

    last_s: list[float] = []  # until when to go on after SIGTERM
    with ExitStack() as cleanup:
        before = signal.signal(signal.SIGTERM, lambda *_: last_s.append(time.monotonic() + _LINGER_S))
        cleanup.callback(signal.signal, signal.SIGTERM, before)
        outputs = cleanup.enter_context(Outputs(args.input, args.json, args.prometheus, args.on_alert, sys.stdout))
        watcher = cleanup.enter_context(closing(Watcher(args.input, args.run, outputs.on_terminal)))
        shown_s = 0.0
        while True:
            last = bool(last_s) and (time.monotonic() >= last_s[0] or not watcher.standing.run)
            for event in watcher.step():
                outputs.tell(event)
                shown_s = 0.0
            if time.monotonic() - shown_s >= _REFRESH_S:
                outputs.show(watcher.standing, watcher.open_findings)
                shown_s = time.monotonic()
            if watcher.standing.over or last:
                return 0 if watcher.standing.over else EXIT_SIGNAL_BASE + signal.SIGTERM
            outputs.poll()
            time.sleep(0 if watcher.busy else _POLL_S)
