"""Checks of the tracer on the host. They report what `jsirun --check` really opened, not what is installed."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from gvarp.doctor.machine import Machine, Result, State, ask
from gvarp.errors import GvarpError

REINSTALL = "Install gvarp again with pip, on a machine like this one; that needs make and a C compiler."
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
MAX_PARANOID = 2  # above this, a process may not count even its own user-space events

REGION_COUNT = 5
SELF_TRACE = f"""
import gvarp
for _ in range({REGION_COUNT}):
    with gvarp.region("doctor"):
        pass
"""


def launcher(machine: Machine) -> Result:
    if not machine.jsirun:
        return Result(State.FAILED, "jsirun was not found", REINSTALL)
    if not shutil.which("jsirun"):
        remedy = f"Add {Path(machine.jsirun).parent} to PATH, or give the full path in job scripts."
        return Result(State.LIMITED, f"{machine.jsirun} is not on PATH", remedy)
    return Result(State.OK, machine.jsirun)


def library(machine: Machine) -> Result | None:
    if not machine.jsirun:
        return None
    if "library" not in machine.facts:
        return Result(State.FAILED, machine.jsirun_check.error or "jsirun --check names no library", REINSTALL)
    return Result(State.OK, machine.facts["library"])


def clock(machine: Machine) -> Result | None:
    return Result(State.OK, machine.facts["clock"]) if "clock" in machine.facts else None


def call_stacks(machine: Machine) -> Result | None:
    remedy = "Install libgcc_s.so.1 (Debian: libgcc-s1, Red Hat: libgcc)."
    return {
        "libgcc": Result(State.OK, "libgcc"),
        "none": Result(State.LIMITED, "no unwinder, so --backtrace cannot follow call stacks", remedy),
    }.get(machine.facts.get("unwinder", ""))


def sampled_stacks(machine: Machine) -> Result | None:
    detail = "the kernel refuses perf_event_open, so running C, C++ and Fortran code has no hotspots; Python's has"
    return {
        "yes": Result(State.OK, "native and Python"),
        "no": Result(State.LIMITED, detail, _perf_remedy() or "In a container, allow perf_event_open."),
    }.get(machine.facts.get("stacks", ""))


def scheduler(machine: Machine) -> Result | None:
    remedy = "It needs /proc/self/schedstat: a kernel with CONFIG_SCHED_INFO, and a container that shows it."
    return {
        "yes": Result(State.OK, "run time and run-queue wait"),
        "no": Result(State.LIMITED, "no run-queue wait, which tells a preempted rank from one that sleeps", remedy),
    }.get(machine.facts.get("scheduler", ""))


def counters(machine: Machine) -> Result | None:
    if "counters" not in machine.facts:
        return None
    opened = [name for name in _names(machine.facts["counters"]) if name != "none"]
    wanted = _names(machine.events or os.environ.get("JSI_COLLECT_PMU_EVENT") or "PAPI_TOT_INS")
    missing = [name for name in wanted if name.upper() not in map(str.upper, opened)]
    if not missing:
        how = "without a system call (rdpmc)" if machine.facts.get("rdpmc") == "yes" else "by system call"
        return Result(State.OK, f"{', '.join(opened)}, read {how}")
    detail = f"cannot open {', '.join(missing)}" + (f"; can open {', '.join(opened)}" if opened else "")
    effect = "" if opened else " Until then, the analysis tells workloads apart by call site."
    return Result(State.LIMITED, detail, _counter_remedy() + effect)


def papi(machine: Machine) -> Result | None:
    remedy = "The common counters work without it. For the others, install PAPI (Debian: libpapi-dev)."
    return {
        "yes": Result(State.OK, "loaded"),
        "no": Result(State.LIMITED, "not found", remedy),
    }.get(machine.facts.get("papi", ""))


def self_trace(machine: Machine) -> Result | None:
    if not (machine.jsirun and machine.facts):
        return None
    # The user's settings are for their job, and would only blur what this shows.
    env = {name: value for name, value in os.environ.items() if not name.startswith("JSI_")}
    with tempfile.TemporaryDirectory(prefix="gvarp-doctor-") as folder:
        error = ask(machine.jsirun, "-o", folder, "--", sys.executable, "-c", SELF_TRACE, env=env).error
        if error:
            return Result(State.FAILED, f"a traced program failed: {error}", REINSTALL)
        try:
            found = _count_regions(Path(folder))
        except GvarpError as unreadable:
            return Result(State.FAILED, str(unreadable), REINSTALL)
    if found != REGION_COUNT:
        remedy = "See that jsirun and gvarp are of one installation, and that the temporary directory has room."
        return Result(State.FAILED, f"read back {found} of {REGION_COUNT} traced regions", remedy)
    return Result(State.OK, f"traced {REGION_COUNT} regions and read them back")


def _count_regions(folder: Path) -> int:
    # Late, so that the other checks print before pandas has loaded.
    from gvarp.trace.dump import tables
    from gvarp.trace.files import read_process

    calls = (tables(read_process(path))["calls"] for path in folder.rglob("*.gvt"))
    return sum(list(table["name"]).count("region_end") for table in calls)


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _perf_remedy() -> str:
    if not PARANOID.exists():
        return "This kernel or sandbox has no perf events; use a machine that has."
    if os.geteuid() != 0 and int(PARANOID.read_text()) > MAX_PARANOID:
        return f"Ask the administrator for `sysctl kernel.perf_event_paranoid={MAX_PARANOID}`."
    return ""


def _counter_remedy() -> str:
    devices = Path("/sys/bus/event_source/devices")
    has_counters = any(any(devices.glob(name)) for name in ("cpu", "cpu_*", "cpum_cf", "*/cpus"))
    if PARANOID.exists() and devices.exists() and not has_counters:
        return "This machine shows no hardware counters; a virtual machine needs its virtual PMU switched on."
    other = "Check the names (`papi_avail`), ask for fewer at once, and in a container allow perf_event_open."
    return _perf_remedy() or other
