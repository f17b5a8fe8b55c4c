"""usage: sabotaged.py WHEN WORKER FAULT ARGS... Runs variance_analysis, in which that worker fails then."""

import errno
import os
import signal
import sys
import threading
import time
from pathlib import Path

import networkx

from gvarp.analysis import pipeline
from gvarp.cli.main import run_command
from gvarp.errors import GvarpError

when, worker, fault, *arguments = sys.argv[1:]
ERRORS = {"error": GvarpError("the planted error"), "bug": KeyError(1), "full": OSError(errno.ENOSPC, "No space left")}


def fail():
    if fault in ERRORS:
        raise ERRORS[fault]
    os.kill(os.getpid(), signal.Signals[fault])
    time.sleep(0.05)


def after(function):
    return lambda *args, **options: (function(*args, **options), fail())[0]


def sweep(job, team, *rest, real=pipeline.Sweep):
    print(f"pid={os.getpid()}", flush=True)
    team.share(None)
    if team.index == int(worker):
        fail()
    return real(job, team, *rest)


signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
if when == "analysing":
    pipeline.Sweep = sweep
elif when == "writing":
    networkx.write_graphml = after(networkx.write_graphml)
else:
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()  # it takes signals that the main one blocks
    Path.replace = after(Path.replace)
sys.exit(run_command("analyze", arguments, "variance_analysis"))
