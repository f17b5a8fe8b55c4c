"""The small HIP program of the doctor's self-check. With `listen`, it prints what roctracer told it, as JSON."""

import json
import sys
import time
from collections.abc import Callable
from ctypes import c_uint

from gvarp.errors import GvarpError
from gvarp.loads.gpu import Hip
from gvarp.rocm import load_rocm_library

KERNELS, BLOCKS, THREADS, COPY_BYTES = 3, 5, 64, 1 << 20
NO_GPU = "HIP finds no GPU"


def prepare() -> Callable[[], None]:
    if not (library := load_rocm_library("amdhip64")):
        raise GvarpError(f"{NO_GPU}: libamdhip64.so was not found; load ROCm's module, or set ROCM_PATH")
    gpu = Hip(library)
    try:
        gpu.start()
        gpu.select(0)
    except GvarpError as error:
        raise GvarpError(f"{NO_GPU}: {error}; see what rocminfo says") from None
    kernel, stream = gpu.spin_kernel(), gpu.stream()
    device, host = gpu.allocate(COPY_BYTES), gpu.allocate_pinned(COPY_BYTES)

    def work() -> None:
        gpu.to_device(device, host, COPY_BYTES, stream)
        for _ in range(KERNELS):
            gpu.launch(kernel, BLOCKS, THREADS, stream, device, c_uint(1000))
        gpu.synchronize()

    return work


def listen(work: Callable[[], None]) -> None:
    from gvarp.rocm.roctracer import Activity, Call, Roctracer

    roctracer = Roctracer()
    calls: list[Call] = []
    activities: list[Activity] = []
    with roctracer.pool(activities.append), roctracer.callbacks(calls.append):
        start_ns = time.monotonic_ns()
        work()
        end_ns = time.monotonic_ns()
    launches = {call.correlation: call for call in calls}
    launched = [(activity, launches.get(activity.correlation, Call("", 0))) for activity in activities]
    heard = {
        "source": f"roctracer {roctracer.version}",
        "kernels": [[done.kernel or call.kernel, call.grid, call.block] for done, call in launched if call.grid],
        "copies": [done.bytes or call.bytes for done, call in launched if done.kind == "copy"],
        "clock_error_ns": max([0] + [max(start_ns - done.start_ns, done.end_ns - end_ns) for done in activities]),
    }
    print(json.dumps(heard))


if __name__ == "__main__":
    try:
        listen(prepare()) if sys.argv[1:] == ["listen"] else prepare()()
    except GvarpError as problem:
        sys.exit(str(problem))
