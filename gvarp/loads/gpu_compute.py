"""Keeps a GPU's cores busy and leaves its memory and its link alone."""

from collections.abc import Callable
from ctypes import c_uint

from gvarp.loads import Setting
from gvarp.loads.gpu import open_gpu

BLOCKS, THREADS = 4096, 256  # more threads than a GPU runs at once
ITERATIONS = 50_000  # some milliseconds on a data-centre GPU
KERNELS_PER_STEP = 8  # queued together, so that the GPU seldom waits for this process to wake


def prepare(setting: Setting) -> Callable[[], object]:
    gpu = open_gpu(setting.device)
    kernel, stream, unused = gpu.spin_kernel(), gpu.stream(), gpu.allocate(4)

    def step() -> None:
        for _ in range(KERNELS_PER_STEP):
            gpu.launch(kernel, BLOCKS, THREADS, stream, unused, c_uint(ITERATIONS))
        gpu.synchronize()

    # A first launch loads the kernel, which should neither delay the load nor disturb the GPU ahead of it.
    gpu.launch(kernel, 1, 1, stream, unused, c_uint(1))
    gpu.synchronize()
    return step
