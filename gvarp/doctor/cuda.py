"""Checks of CUDA tracing. They say nothing on a machine without NVIDIA's driver."""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

from gvarp.doctor.machine import Machine, Result, State, ask
from gvarp.errors import GvarpError

OLDEST_CUDA, NEWEST_CUDA = 12, 13
KERNEL_COUNT = 3
SELF_TRACE = f"""
from ctypes import c_uint
from gvarp.loads.gpu import open_gpu
gpu = open_gpu(0)
kernel, stream, unused = gpu.spin_kernel(), gpu.stream(), gpu.allocate(4)
for _ in range({KERNEL_COUNT}):
    gpu.launch(kernel, 1, 1, stream, unused, c_uint(1))
gpu.synchronize()
"""


def cupti(machine: Machine) -> Result | None:
    if "cupti" not in machine.facts:
        return None
    version = machine.facts["cuda"]
    major = min(int(version.split(".")[0]), NEWEST_CUDA)
    if major < OLDEST_CUDA:
        return Result(
            State.LIMITED, f"the driver is of CUDA {version}", f"--accl needs one of CUDA {OLDEST_CUDA} or newer."
        )
    if machine.facts["cupti"] != "none":
        return Result(State.OK, f"{machine.facts['cupti']}, with a driver of CUDA {version}")
    wheel = "nvidia-cuda-cupti-cu12" if major == OLDEST_CUDA else f"'nvidia-cuda-cupti=={major}.*'"
    remedy = f"--accl needs it. Load your CUDA toolkit's module, set CUDA_HOME, or `pip install {wheel}`."
    return Result(State.LIMITED, f"not found for a driver of CUDA {version}", remedy)


def nvml(machine: Machine) -> Result | None:
    if "cupti" not in machine.facts:
        return None
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        remedy = "It comes with the driver; a container needs the driver's `utility` capability."
        return Result(State.LIMITED, "not found, so no clocks, no throttling and no idle GPUs are recorded", remedy)
    return Result(State.OK, "loaded")


def self_trace(machine: Machine) -> Result | None:
    if not machine.jsirun or machine.facts.get("cupti", "none") == "none":
        return None
    from gvarp.trace.dump import tables  # late, so that the other checks print before pandas has loaded
    from gvarp.trace.files import read_process

    env = {name: value for name, value in os.environ.items() if not name.startswith("JSI_")}
    with tempfile.TemporaryDirectory(prefix="gvarp-doctor-") as folder:
        error = ask(machine.jsirun, "--accl", "-o", folder, "--", sys.executable, "-c", SELF_TRACE, env=env).error
        if error:
            cause = error.removeprefix("gvarp.errors.GvarpError: ")
            return Result(State.LIMITED, "no kernel could be launched", f"{cause[0].upper()}{cause[1:]}.")
        try:
            processes = [read_process(path) for path in Path(folder).glob("*.gvt")]
            found = sum(len(tables(process)["device"]) for process in processes)
        except GvarpError as unreadable:
            return Result(State.FAILED, str(unreadable))
    if found != KERNEL_COUNT:
        remedy = "Run a program under `jsirun --accl`, whose warning gives the cause."
        return Result(State.LIMITED, f"read back {found} of {KERNEL_COUNT} kernels", remedy)
    names = sorted({device.name for process in processes for device in process.devices.values()})
    return Result(State.OK, f"traced {KERNEL_COUNT} kernels on {', '.join(names)} and read them back")
