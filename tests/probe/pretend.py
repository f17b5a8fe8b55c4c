"""`pretend.py HOSTS FAULT ARGS`: `gvarp probe ARGS` on ranks that take their host's name from a list.

Ranks on the host `bad` have the FAULT in their own work: slow, hang, oom, or none.
"""

import socket
import sys
import time

from gvarp.cli.main import main
from gvarp.probe import local
from gvarp.probe.joining import place_in_job

hosts, fault, *arguments = sys.argv[1:]
host = hosts.split(",")[place_in_job()[0]]
socket.gethostname = lambda: host
mix = local._mix


def faulty_mix(device):
    if fault == "oom":
        raise MemoryError("Unable to allocate 1 TiB")
    work = mix(device)
    return work._replace(step=lambda: (work.step(), time.sleep(600 if fault == "hang" else 0.1)))


if host == "bad" and fault != "none":
    local._mix = faulty_mix
sys.exit(main(["probe", *arguments]))
