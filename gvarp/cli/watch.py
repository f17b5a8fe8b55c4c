"""Follow a job through its trace directory, and tell of slowdowns and hangs as they happen. Ends when the job does."""

import argparse
import gc
import os
import signal
import sys
import time
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from itertools import chain
from pathlib import Path

from ..errors import UsageError
from .main import EXIT_SIGNAL_BASE

WATCHER_NAME = "gvarp-watch"
_LOWEST_PRIORITY = 39  # from any niceness to 19
_POLL_S = 0.5
_LINGER_S = 2.5  # a script that ends the watcher right after its job was killed still gets `ended`
_REFRESH_S = 2.0  # of the terminal and the metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--input", type=Path, required=True, metavar="TRACE", help="the trace directory; it need not exist yet")
    add("--run", metavar="ID", help="which run to follow or wait for (default: the newest)")
    add(
        "--hang-after",
        type=float,
        metavar="S",
        help="how long a job must stand still before `hang`, unless a deadlock is proven (default: 300)",
    )
    add("--json", action="store_true", help="print each event as a line of JSON")
    add("--prometheus", type=Path, metavar="FILE", help="keep this file for node_exporter's textfile collector")
    add("--on-alert", metavar="COMMAND", help="run this shell command for each event, with its JSON on standard input")


def run(args: argparse.Namespace) -> int:
    with suppress(OSError):  # by this name the analysis knows that this is no process to stop
        Path("/proc/self/comm").write_text(WATCHER_NAME)
    if args.hang_after is not None and not args.hang_after > 0:
        raise UsageError("--hang-after takes a number of seconds above 0, such as 600.")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the job's cores
    from ..watch.look import HANG_AFTER_S  # after parsing, so that --help is quick
    from ..watch.outputs import Outputs
    from ..watch.watcher import Watcher

    # At the lowest priority, loading a library takes minutes beside ranks that spin on every core.
    import_module("networkx")
    gc.freeze()  # or each full collection would walk the libraries' objects, which takes as long as a look
    os.nice(_LOWEST_PRIORITY)
    last_s: list[float] = []  # until when to go on after SIGTERM
    with ExitStack() as cleanup:
        before = signal.signal(signal.SIGTERM, lambda *_: last_s.append(time.monotonic() + _LINGER_S))
        cleanup.callback(signal.signal, signal.SIGTERM, before)
        outputs = cleanup.enter_context(Outputs(args.input, args.json, args.prometheus, args.on_alert, sys.stdout))
        watcher = cleanup.enter_context(
            closing(Watcher(args.input, args.run, outputs.on_terminal, hang_after_s=args.hang_after or HANG_AFTER_S))
        )
        shown_s = 0.0
        while True:
            last = bool(last_s) and (time.monotonic() >= last_s[0] or not watcher.standing.run)
            for event in chain(watcher.step(), watcher.leave() if last_s else ()):
                outputs.tell(event)
                shown_s = 0.0
            if time.monotonic() - shown_s >= _REFRESH_S:
                outputs.show(watcher.standing, watcher.open_findings)
                shown_s = time.monotonic()
            if watcher.standing.over or last:
                return 0 if watcher.standing.over else EXIT_SIGNAL_BASE + signal.SIGTERM
            outputs.poll()
            time.sleep(0 if watcher.busy else _POLL_S)
