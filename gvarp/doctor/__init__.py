"""The checks of `gvarp doctor`. A check is a function of the `Machine`; it gives None where it has nothing to say."""

from collections.abc import Callable

from gvarp.doctor import cuda, hip, mpi, tracer
from gvarp.doctor.machine import Machine, Result, State

__all__ = ["CHECKS", "Machine", "State"]

CHECKS: dict[str, Callable[[Machine], Result | None]] = {
    "launcher": tracer.launcher,
    "library": tracer.library,
    "clock": tracer.clock,
    "call stacks": tracer.call_stacks,
    "sampling": tracer.sampled_stacks,
    "scheduler": tracer.scheduler,
    "counters": tracer.counters,
    "PAPI": tracer.papi,
    "MPI": mpi.launcher,
    "mpi4py": mpi.mpi4py,
    "self-trace": tracer.self_trace,
    "CUPTI": cuda.cupti,
    "NVML": cuda.nvml,
    "CUDA trace": cuda.self_trace,
    "HIP": hip.self_check,
}
