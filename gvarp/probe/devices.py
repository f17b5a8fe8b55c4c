"""Where a rank computes: NumPy on the CPU, or PyTorch on a GPU. Their arrays share slicing and arithmetic."""

import contextlib
import importlib.util
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GvarpError
from .plan import PRECISIONS

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD, and either under WSL


class Cpu:
    kind = "cpu"
    # The matrices' order for each precision: a few ms a product.
    gemm_orders = {"float64": 512, "float32": 512}
    memory_bytes = 64 << 20  # a buffer; two exceed a core's share of any cache
    library: Any = np

    def empty(self, *shape: int) -> Any:
        return np.empty(shape, np.float32)

    def random(self, order: int, precision: str, seed: int) -> Any:
        return np.random.default_rng(seed).standard_normal((order, order)).astype(precision)

    def upload(self, values: np.ndarray) -> Any:
        return values

    def download(self, values: Any) -> np.ndarray:
        return np.asarray(values, np.float64)

    def wait(self) -> None:
        """Until all work is done."""

    def identity(self) -> dict[str, str]:
        return {}

    def environment(self) -> dict[str, str]:
        return {}


class Gpu(Cpu):
    kind = "gpu"
    gemm_orders = {precision: 4096 if precision in ("float64", "float32") else 8192 for precision in PRECISIONS}
    memory_bytes = 512 << 20

    def __init__(self, local_rank: int) -> None:
        import torch

        self.library = torch
        self.place = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(self.place)
        torch.set_num_threads(1)
        if not torch.cuda.is_bf16_supported():
            self.gemm_orders = {name: order for name, order in self.gemm_orders.items() if name != "bfloat16"}

    def empty(self, *shape: int) -> Any:
        return self.library.empty(shape, dtype=self.library.float32, device=self.place)

    def random(self, order: int, precision: str, seed: int) -> Any:
        """Also chooses whether products of float32 may use TF32."""
        torch = self.library
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        dtype = getattr(torch, "float32" if precision == "tf32" else precision)
        generator = torch.Generator(self.place).manual_seed(seed)
        return torch.randn(order, order, dtype=dtype, device=self.place, generator=generator)

    def upload(self, values: np.ndarray) -> Any:
        return self.library.from_numpy(values).to(self.place)

    def download(self, values: Any) -> np.ndarray:
        return np.asarray(values.double().cpu())

    def wait(self) -> None:
        self.library.cuda.synchronize(self.place)

    def identity(self) -> dict[str, str]:
        properties = self.library.cuda.get_device_properties(self.place)
        return {"gpu": properties.name, "gpu_id": str(getattr(properties, "uuid", self.place.index))}

    def environment(self) -> dict[str, str]:
        torch = self.library
        properties = torch.cuda.get_device_properties(self.place)
        return {
            "gpu": properties.name,
            "gpu_memory": f"{properties.total_memory / 2**30:.0f} GiB",
            "gpu_driver": _driver_version(),
            "gpu_runtime": f"HIP {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}",
            "torch": str(torch.__version__),
        }


def _driver_version() -> str:
    for path in ("/proc/driver/nvidia/version", "/sys/module/amdgpu/version"):
        with contextlib.suppress(OSError):
            if found := re.search(r"\d+(\.\d+)+", Path(path).read_text()):
                return found[0]
    # A container may hide those, but NVIDIA's library has the version in its name.
    found = re.search(r"libcuda\.so\.(\d+(\.\d+)+)", Path("/proc/self/maps").read_text(errors="replace"))
    return found[1] if found else "unknown"


def open_device(choice: str, local_rank: int, warnings: list[str]) -> Cpu:
    if choice == "cpu" or (choice == "auto" and not any(map(os.path.exists, _DRIVER_FILES))):
        return Cpu()  # without importing PyTorch, which takes seconds
    if importlib.util.find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            return Gpu(local_rank)
        problem = f"PyTorch {torch.__version__} sees no GPU; check its build and the job's allocation"
    else:
        problem = "the GPU probes need PyTorch; `pip install 'gvarp[torch]'`"
    if choice == "gpu":
        raise GvarpError(problem)
    warnings.append(f"probing the CPU, since {problem}")
    return Cpu()
