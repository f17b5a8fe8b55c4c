"""The workloads that each rank runs by itself."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import GvarpError
from .devices import Cpu
from .plan import LOCAL_TASKS, Plan
from .words import size_text

# A product's largest error, over its elements' typical size, in any precision. bfloat16 keeps 8 bits.
_GEMM_TOLERANCE = {"float64": 1e-9, "float32": 1e-3, "tf32": 0.02, "float16": 0.02, "bfloat16": 0.1}
_CHECKED_ROWS = 16
_MIX_ORDER = 64
_COPY_BYTES = 64 << 20
_BATCHES = 4  # in a sample: few enough that waiting for the GPU after each costs nothing


class Work(NamedTuple):
    step: Callable[[], object]
    is_right: Callable[[], bool]


@dataclass
class Workload:
    task: str
    variant: str
    unit: str
    amount: float  # of one step; over seconds it gives the unit
    prepare: Callable[[], Work]


def local_workloads(plan: Plan, device: Cpu, warnings: list[str]) -> list[Workload]:
    tasks, workloads = plan.tasks or LOCAL_TASKS, []
    for precision in (plan.precisions or device.gemm_orders) if "gemm" in tasks else ():
        if order := device.gemm_orders.get(precision):
            prepare = partial(_gemm, device, order, precision)
            workloads.append(Workload("gemm", f"{precision} n={order}", "TFLOP/s", 2 * order**3 / 1e12, prepare))
        else:
            warnings.append(f"gemm in {precision} is left out: this {device.kind.upper()} probe has no such precision")
    if "kernel_mix" in tasks:
        workloads.append(Workload("kernel_mix", f"n={_MIX_ORDER}", "kernels/ms", 8 / 1e3, partial(_mix, device)))
    if "memory" in tasks:
        size = device.memory_bytes
        workloads.append(Workload("memory", size_text(size), "GB/s", 2 * size / 1e9, partial(_memory, device)))
    if "copies" in tasks and device.kind == "gpu":
        for direction in ("to_device", "to_host"):
            prepare = partial(_copy, device, direction)
            workloads.append(
                Workload("copies", f"{direction} {size_text(_COPY_BYTES)}", "GB/s", _COPY_BYTES / 1e9, prepare)
            )
    elif "copies" in plan.tasks and not set(LOCAL_TASKS) <= set(plan.tasks):
        warnings.append("copies are left out: they need a GPU")
    return workloads


def measure_rate(work: Work, device: Cpu, seconds: float) -> float:
    """Steps a second over about that time, so that all ranks are busy together, however fast each is."""
    steps, batch, began_s = 0, 1, time.perf_counter()
    while True:
        for _ in range(batch):
            work.step()
        device.wait()
        steps, elapsed_s = steps + batch, time.perf_counter() - began_s
        if elapsed_s >= seconds:
            return steps / elapsed_s
        batch = int(min(seconds / _BATCHES, seconds - elapsed_s) * steps / elapsed_s) + 1


def check(work: Work) -> None:
    if not work.is_right():
        raise GvarpError("the result is wrong; suspect this rank's processor, memory or libraries")


def _gemm(device: Cpu, order: int, precision: str) -> Work:
    left, right = (device.random(order, precision, seed) for seed in (1, 2))
    product = device.library.empty_like(left)
    some = slice(None, None, order // _CHECKED_ROWS)

    def is_right() -> bool:
        error = device.download(product[some, some]) - device.download(left[some]) @ device.download(right[:, some])
        finite = bool(device.library.isfinite(product).all())
        return finite and bool(abs(error).max() < _GEMM_TOLERANCE[precision] * order**0.5)

    return Work(lambda: device.library.matmul(left, right, out=product), is_right)


def _mix(device: Cpu) -> Work:
    """A softmax layer: eight kernels so small that starting them is most of the time."""
    library, weights = device.library, device.random(_MIX_ORDER, "float32", 1)
    ones, result = weights * 0 + 1, device.empty(_MIX_ORDER, _MIX_ORDER)

    def step() -> None:
        scores = library.exp(library.tanh((weights @ weights) * 0.125 + weights))
        library.multiply(scores / scores.sum(1)[:, None], ones, out=result)

    return Work(step, lambda: bool(np.allclose(device.download(result).sum(axis=1), 1, atol=1e-3)))


def _memory(device: Cpu) -> Work:
    """STREAM's scale: one read and one write. A plain copy would time the C library's choice of instructions."""
    source, target = (device.empty(device.memory_bytes // 4) for _ in range(2))
    source[:] = 3
    return Work(lambda: device.library.multiply(source, 2, out=target), lambda: bool((target == 6).all()))


def _copy(device: Cpu, direction: str) -> Work:
    torch = device.library
    on_device = device.empty(_COPY_BYTES // 4)
    on_host = torch.empty(len(on_device), dtype=torch.float32, pin_memory=True)
    source, target = (on_host, on_device) if direction == "to_device" else (on_device, on_host)
    source[:], target[:] = 3, 0
    return Work(lambda: target.copy_(source, non_blocking=True), lambda: bool((target == 3).all()))
