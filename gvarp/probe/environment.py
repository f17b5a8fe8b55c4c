"""What a rank runs on, and what is odd about that across the ranks."""

import contextlib
import os
import platform
import re
import socket
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from ..version import VERSION
from .words import ranks_text

# By name, never by prefix: launchers and sites put keys and tokens under the same prefixes.
_VARIABLES = """
    NCCL_ALGO NCCL_PROTO NCCL_NET NCCL_NET_PLUGIN NCCL_NET_GDR_LEVEL NCCL_P2P_DISABLE NCCL_P2P_LEVEL NCCL_SHM_DISABLE
    NCCL_IB_DISABLE NCCL_IB_HCA NCCL_SOCKET_IFNAME NCCL_CROSS_NIC NCCL_BUFFSIZE NCCL_MIN_NCHANNELS NCCL_MAX_NCHANNELS
    NCCL_NVLS_ENABLE GLOO_SOCKET_IFNAME FI_PROVIDER FI_MR_CACHE_MONITOR FI_CXI_RX_MATCH_MODE UCX_TLS UCX_NET_DEVICES
    OMPI_MCA_pml OMPI_MCA_btl OMPI_MCA_mtl OMPI_MCA_coll OMPI_MCA_mpi_yield_when_idle MPICH_GPU_SUPPORT_ENABLED
    MPICH_OFI_NIC_POLICY I_MPI_FABRICS CUDA_LAUNCH_BLOCKING NVIDIA_TF32_OVERRIDE HSA_ENABLE_SDMA HSA_XNACK
    PYTORCH_CUDA_ALLOC_CONF OPENBLAS_CORETYPE LD_PRELOAD LOADEDMODULES
"""
_IMAGE_VARIABLES = ("GVARP_CONTAINER_IMAGE", "APPTAINER_CONTAINER", "SINGULARITY_CONTAINER", "SHIFTER_IMAGEREQUEST")
_PER_RANK = {"NCCL_IB_HCA", "UCX_NET_DEVICES"}  # binding scripts set these for each rank


def identity() -> dict[str, Any]:
    return {"host": socket.gethostname(), "cores": sorted(os.sched_getaffinity(0))}


def environment() -> dict[str, str]:
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    facts = {
        "gvarp": VERSION,
        "container": _container(),
        "os": _find("/etc/os-release", r'^PRETTY_NAME="?([^"\n]+)'),
        "kernel": platform.release(),
        "libc": " ".join(platform.libc_ver()).strip(),
        "cpu": _find("/proc/cpuinfo", r"^model name\s*: (.+)") or platform.machine(),
        "cpu_governor": _find("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", r"(\w+)"),
        "huge_pages": _find("/sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)\]"),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "blas": ", ".join(sorted({f"{pool['internal_api']} {pool['version']}" for pool in blas})),
    }
    facts |= {name: os.environ.get(name, "") for name in _VARIABLES.split()}
    return {name: re.sub(r"(?<=://)[^/\s]*@", "", value) for name, value in facts.items() if value}


def _find(path: str, pattern: str) -> str:
    with contextlib.suppress(OSError):
        if match := re.search(pattern, Path(path).read_text(errors="replace"), re.MULTILINE):
            return match[1]
    return ""


def _container() -> str:
    named = [*map(os.environ.get, _IMAGE_VARIABLES), _find("/run/.containerenv", r'^image="(.+)"')]
    return next(filter(None, named), "unnamed Docker image" if os.path.exists("/.dockerenv") else "")


def merge(environments: Sequence[dict[str, str]]) -> dict[str, dict[str, list[int]]]:
    """For each name and value, the ranks that have it."""
    merged: dict[str, dict[str, list[int]]] = {name: {} for facts in environments for name in facts}
    for rank, facts in enumerate(environments):
        for name, values in merged.items():
            values.setdefault(facts.get(name, "none"), []).append(rank)
    return merged


def oddities(ranks: Sequence[dict[str, Any]], merged: dict[str, dict[str, list[int]]]) -> list[str]:
    warnings = [
        f"{name} differs: " + "; ".join(f"{value} on {ranks_text(owners)}" for value, owners in [*values.items()][:4])
        for name, values in merged.items()
        if len(values) > 1 and name not in _PER_RANK
    ]
    on_cores, on_gpu = defaultdict(list), defaultdict(list)
    for rank, facts in enumerate(ranks):
        on_cores[facts["host"], tuple(facts["cores"])].append(rank)
        on_gpu[facts["host"], facts.get("gpu_id", rank)].append(rank)
    if crowded := [rank for (_, cores), owners in on_cores.items() if len(owners) > len(cores) for rank in owners]:
        warnings.append(f"{ranks_text(crowded)} have less than a core each; start fewer ranks, or bind them apart")
    if sharing := [rank for owners in on_gpu.values() if len(owners) > 1 for rank in owners]:
        warnings.append(f"{ranks_text(sharing)} share GPUs; start one rank for each GPU")
    return warnings
