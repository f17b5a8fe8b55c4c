"""Whether the process that writes a trace file is still there."""

import os
import socket
import time
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path

from ...trace.files import Process
from ...trace.rotation import end_offset

# A living process writes a status every second.
_FRESH_NS = 5 * 10**9
# A shared file system may hold writes back for half a minute, cache a file's size for one, and stall for several.
SILENT_NS = 300 * 10**9
# A start time from /proc and one from the trace agree within this, unless the wall clock was set meanwhile.
_START_ERROR_NS = 2 * 10**9


class Life(Enum):
    RUNNING = "running"
    UNKNOWN = "unknown"  # it is on another host, and its file has stood still for a while
    GONE = "gone"


def life_of(process: Process) -> Life:
    if process.status.state in ("ended", "dumped"):
        return Life.GONE
    with suppress(OSError):
        if end_offset(process.path) > process.file_bytes:
            return Life.RUNNING
    if is_local(process):
        return Life.RUNNING if exists_here(process) else Life.GONE
    age_ns = time.time_ns() - process.end_ns - process.properties.unix_offset_ns
    return Life.RUNNING if abs(age_ns) < _FRESH_NS else Life.UNKNOWN if abs(age_ns) < SILENT_NS else Life.GONE


def is_local(process: Process) -> bool:
    """Containers share their host's boot, but one with process ids of its own has a host name of its own too."""
    properties = process.properties
    return bool(_boot_id()) and properties.clock.startswith(_boot_id()) and properties.host == socket.gethostname()


def exists_here(process: Process) -> bool:
    try:
        fields = Path(f"/proc/{process.properties.pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    if len(fields) < 20 or (fields[0] == b"Z" and fields[17] == b"1"):  # a zombie, with no thread left
        return False
    since_boot_ns = int(fields[19]) * 10**9 // os.sysconf("SC_CLK_TCK")
    started_ns = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) + since_boot_ns
    # One that started later has only inherited the id.
    return started_ns <= process.properties.start_ns + process.properties.unix_offset_ns + _START_ERROR_NS


@cache
def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""
