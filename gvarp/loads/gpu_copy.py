"""Keeps a GPU's link busy in both directions, and leaves its cores alone."""

from collections.abc import Callable

from gvarp.loads import Setting
from gvarp.loads.gpu import open_gpu

COPY_BYTES = 64 << 20  # a millisecond or more on PCIe
COPIES_PER_STEP = 8  # each way, queued together, so that the link seldom waits for this process to wake


def prepare(setting: Setting) -> Callable[[], object]:
    gpu = open_gpu(setting.device)
    upload = gpu.allocate(COPY_BYTES), gpu.allocate_pinned(COPY_BYTES), COPY_BYTES, gpu.stream()
    download = gpu.allocate_pinned(COPY_BYTES), gpu.allocate(COPY_BYTES), COPY_BYTES, gpu.stream()

    def step() -> None:
        for _ in range(COPIES_PER_STEP):
            gpu.to_device(*upload)
            gpu.to_host(*download)
        gpu.synchronize()

    return step
