"""The frames that show a runtime at work of its own: compiling, tuning or allocating."""

import os
import re
from functools import lru_cache

from .origins import Origin
from .places import Place

# A Python frame is matched as "FILE:FUNCTION", and a native one as "LIBRARY:FUNCTION".
_PYTHON = {
    "compilation": (
        r"/torch/_dynamo/convert_frame\.py:",
        r"/torch/_inductor/compile_fx\.py:_?(compile_fx|bw_compiler|fw_compiler|codegen_and_compile)",
        r"/torch/_inductor/(async_compile|codecache)\.py:",
        r"/triton/(compiler/compiler\.py:compile|runtime/build\.py:)",
        r"/jax/_src/(compiler\.py:|interpreters/mlir\.py:lower_jaxpr_to_module|interpreters/pxla\.py:(lower_|compile))",
        r"/jax/_src/interpreters/partial_eval\.py:trace_to_jaxpr",
        r"/(numba/core|numba/cuda|cupy/cuda)/compiler\.py:",
    ),
    "autotuning": (
        r"/triton/runtime/autotuner\.py:(_bench|benchmark)",
        r"/torch/_inductor/runtime/triton_heuristics\.py:(autotune_to_one_config|benchmark_all_configs|_?coordinate_)",
    ),
    "gpu_allocator": (r"/torch/(cuda|accelerator)/memory\.py:empty_cache",),
}
_NATIVE = {
    "compilation": (
        r"^lib(nvrtc|nvJitLink|nvidia-ptxjitcompiler|nvidia-nvvm|nvidia-gpucomp|hiprtc|amd_comgr)",
        r":(cu|hip)(Module|Library)Load",
        r":xla::\S*(::Compile(AndLoad)?|Compiler::Run\w+|::BuildExecutables?)$",
        r":(llvm::legacy::PassManagerImpl::run|torch::jit::runOptimization|at::cuda::jit::jit_pwise_function)$",
    ),
    "autotuning": (
        r":(cudnnFind|cudnnBackendFinalize|miopenFind|cublasLtMatmulAlgoGetHeuristic$|at::cuda::tunable::\S*FindFastest)",
        r":at::native::(get_plans_from_find|generate_and_filter_plans|get_configs_from_heuristics|try_configs)",
        r":cudnn_frontend::(time_sorted_plan|EngineConfigGenerator::|ExecutionPlanBuilder_v8::build)",
        r":xla::\S*Autotun",
    ),
    "gpu_allocator": (
        r":(cuda|hip)(Malloc|Free|Host(Alloc|Malloc|Free|Register|Unregister))",
        r":cuMem(Alloc|Free|HostAlloc|HostRegister|Create|Release|Map|Unmap|SetAccess)",
        r":c10::\S*CachingAllocator::\S*(emptyCache|release_\w*blocks?|alloc_block)$",
    ),
    "allocator": (
        r"^lib(c|stdc\+\+|c\+\+|[jt][ec]malloc\w*)[-.][^:]*:_*(libc_|int_|GI_+)?"
        r"((c|m|re|aligned_)alloc|c?free|(posix_)?memalign|mmap(64)?|munmap|mremap|s?brk|operator (new|delete))\b",
    ),
}


def _compiled(table: dict[str, tuple[str, ...]]) -> list[tuple[str, re.Pattern[str]]]:
    return [(cause, re.compile("|".join(patterns))) for cause, patterns in table.items()]


_PYTHON_PATTERNS, _NATIVE_PATTERNS = _compiled(_PYTHON), _compiled(_NATIVE)


@lru_cache(maxsize=1 << 14)
def cause_of(place: Place) -> str:
    """Empty for ordinary code. Importing a compiler is not compiling."""
    if place.is_python and (place.origin == Origin.OWN or place.function == "<module>"):
        return ""
    text = f"{place.file if place.is_python else os.path.basename(place.module)}:{place.function}"
    patterns = _PYTHON_PATTERNS if place.is_python else _NATIVE_PATTERNS
    return next((cause for cause, pattern in patterns if pattern.search(text)), "")


def tunes_by_compiling(place: Place) -> bool:
    """Such a library compiles only the candidates that it is about to try for a new shape."""
    return os.path.basename(place.module).startswith(("libcudnn", "libMIOpen"))


def cause_of_call(name: str) -> str:
    """Of a traced call, such as cuMemAlloc."""
    return cause_of(Place(name, "", 0, Origin.GPU))
