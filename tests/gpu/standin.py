"""Builds the stand-in driver and its scenarios on the headers in NVIDIA's wheels."""

import re
from importlib import metadata
from pathlib import Path

from tests.support import need, run

PROGRAMS = Path(__file__).with_name("programs")
WHEELS = {
    12: {"nvidia-cuda-cupti-cu12": "cupti.h", "nvidia-cuda-runtime-cu12": "cuda.h"},
    13: {"nvidia-cuda-cupti": "cupti.h", "nvidia-cuda-runtime": "cuda.h"},
}
SHARED_WHEELS = {"nvidia-nvml-dev": "nvml.h", "nvidia-cuda-crt": "crt"}
# What hands work to the GPU or waits for it, going by the name.
DEVICE_CALL = re.compile(r"cu(Launch(?!HostFunc)|GraphLaunch|Memcpy|Memset|(Ctx|Stream|Event)(Synchronize|Query)(_|$))")


def include_directory(wheel: str, header: str) -> Path:
    installed = next(iter(metadata.distributions(name=wheel)), None)
    need(installed, f"{wheel} is not installed")
    found = next(file for file in installed.files if f"include/{header}" in str(file))
    return Path(str(found.locate()).split("/include/")[0]) / "include"


class StandIn:
    def __init__(self, major: int, folder: Path, *defines: str) -> None:
        self.folder = folder
        self.includes = [include_directory(*wheel) for wheel in (WHEELS[major] | SHARED_WHEELS).items()]
        self.flags = ["-Wall", "-Werror", "-Wno-unused", "-pthread", f"-I{folder}", *defines]
        self.flags += [f"-isystem{directory}" for directory in self.includes]
        ids = re.findall(r"CUPTI_DRIVER_TRACE_CBID_(cu\w+)", (self.includes[0] / "cupti_driver_cbid.h").read_text())
        (folder / "callback_names.h").write_text("".join(f'[CUPTI_DRIVER_TRACE_CBID_{n}] = "{n}",\n' for n in ids))
        self.calls = self._write_calls([name for name in ids if DEVICE_CALL.match(name)])
        run("cc", *self.flags, "-shared", "-fPIC", PROGRAMS / "standin.c", "-o", folder / "libcuda.so.1", "-ldl")
        for alias in (f"libcupti.so.{major}", "libnvidia-ml.so.1"):
            (folder / alias).symlink_to("libcuda.so.1")
        self.program = self.build("cc", "scenarios")

    def build(self, compiler: object, name: str, *flags: str) -> Path:
        source, program = PROGRAMS / "cuda_scenarios.c", self.folder / name
        run(compiler, *self.flags, *flags, source, "-o", program, f"-L{self.folder}", "-l:libcuda.so.1")
        return program

    def _write_calls(self, names: list[str]) -> list[tuple[str, int]]:
        """Writes a call of each function, and returns the name and the bytes that the trace should have for it."""
        meta = (self.includes[0] / "generated_cuda_meta.h").read_text()
        structs = {name: body for body, name in re.findall(r"typedef struct \w+ \{(.*?)\} (\w+)_params;", meta, re.S)}
        sized = {
            "size_t ByteCount": ".ByteCount = 24",
            "size_t size": ".size = 24",
            "CUDA_MEMCPY2D *": ".pCopy = &plane",
            "CUDA_MEMCPY3D *": ".pCopy = &box",
            "CUDA_MEMCPY3D_PEER *": ".pCopy = &peer_box",
            "size_t *sizes": ".sizes = sizes, .count = 2",
        }
        lines, expected, on_stream = [], [], []
        for name in names:
            body = structs.get(name)
            if body is None or re.search(r"unsigned int ByteCount|CUDA_MEMCPY\dD_v1", body):
                continue  # gone since CUDA 3.2, or never public
            size = next((fields for member, fields in sized.items() if member in body), None)
            plain = f'standin_call(CUPTI_DRIVER_TRACE_CBID_{name}, zeros, "kernel");\n'
            lines.append(f"CALL({name}, NULL, {size});\n" if size else plain)
            if "CUstream hStream" in body and not re.search("Batch|Attributes|Synchronize|Query", name):
                launch = f'ran(CALL({name}, "WAITED", .hStream = ONE), "WAITED");'
                on_stream.append(f"CALL(cuLaunchHostFunc, NULL, .hStream = ONE), {launch}\n")
            expected.append((name.split("_")[0], 24 if size else 0))
        (self.folder / "every_call.h").write_text("".join(lines))
        (self.folder / "every_stream.h").write_text("".join(on_stream))
        return expected
