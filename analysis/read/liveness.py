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
    if process.status.state in ("ended", "dumped") or process.has_died or process.replaced:
        return Life.GONE
    with suppress(OSError):
        if end_offset(process.path) > process.file_bytes:
            return Life.RUNNING
    if is_local(process):
        return Life.RUNNING if exists_here(process) else Life.GONE
    age_ns = time.time_ns() - process.end_ns - process.properties.unix_offset_ns
    return Life.RUNNING if abs(age_ns) < _FRESH_NS else Life.UNKNOWN if abs(age_ns) < SILENT_NS else Life.GONE


def is_local(process: Process) -> bool:
    """Whether its process id means the same here. A container may have ids of its own, and yet its host's name."""
    properties = process.properties
    if not _boot_id() or not properties.clock.startswith(_boot_id()):
        return False
    if properties.pid_namespace:
        return properties.pid_namespace == _pid_namespace()
    return properties.host == socket.gethostname()  # traces of formats 1 and 2 tell no more


def exists_here(process: Process) -> bool:
    try:
        fields = Path(f"/proc/{process.properties.pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return _is_hidden(process.properties.pid)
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


@cache
def _pid_namespace() -> int:
    """0 where /proc shows the processes of another one."""
    with suppress(OSError):
        if os.readlink("/proc/self") == str(os.getpid()):
            return os.stat("/proc/self/ns/pid").st_ino
    return 0


def _is_hidden(pid: int) -> bool:
    """Many sites mount /proc so that it hides the processes of other users."""
    try:
        os.getpriority(os.PRIO_PROCESS, pid)
    except (OSError, OverflowError):
        return False
    return pid > 0
