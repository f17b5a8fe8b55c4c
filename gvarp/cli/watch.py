"""Follow a job through its trace directory, and tell of slowdowns and hangs as they happen. Ends when the job does."""

import argparse
import os
import signal
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

_POLL_S = 0.3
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

    stopped: list[int] = []
    with ExitStack() as cleanup:
        before = signal.signal(signal.SIGTERM, lambda number, _: stopped.append(number))
        cleanup.callback(signal.signal, signal.SIGTERM, before)
        outputs = cleanup.enter_context(Outputs(args.input, args.json, args.prometheus, args.on_alert, sys.stdout))
        watcher = cleanup.enter_context(closing(Watcher(args.input, args.run, outputs.on_terminal)))
        shown_s = 0.0
        while True:
            last = bool(stopped)  # a script that ends the watcher right after its job still gets `ended`
            for event in watcher.step():
                outputs.tell(event)
                shown_s = 0.0
            if time.monotonic() - shown_s >= _REFRESH_S:
                outputs.show(watcher.standing, watcher.open_findings)
                shown_s = time.monotonic()
            if watcher.standing.over or last:
                return 0 if watcher.standing.over else 128 + stopped[0]
            outputs.poll()
            time.sleep(0 if watcher.busy else _POLL_S)
