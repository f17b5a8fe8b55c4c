from pathlib import Path
from typing import NamedTuple

from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from tests.support import run

STANDINS = Path(__file__).with_name("standins")


def amd_flags(vendor: Path) -> list[str]:
    warnings = ["-Wall", "-Werror", "-Wno-unused-result"]
    return ["-std=c++17", *warnings, "-D__HIP_PLATFORM_AMD__", "-isystem", str(vendor / "amd" / "include")]


def traced(jsirun: Path, folder: Path, *words: object, **how):
    """Returns the command's result, the process, its calls and its device rows in time order."""
    done = run(jsirun, "--accl", "-o", folder, *words, **how)
    process = max(map(read_process, folder.glob("*.gvt")), key=lambda found: len(found.chunks))
    found = tables(process)
    device = found["device"].sort_values("start_ns", ignore_index=True)
    device["launch"] = [process.nodes[node].name if node else "" for node in device["launch_node"]]
    return done, process, found["calls"], device


class Rocm(NamedTuple):
    """A stand-in ROCm installation, with standins/program.cpp built on it."""

    root: Path

    @property
    def program(self) -> Path:
        return self.root / "program"

    @property
    def env(self) -> dict[str, object]:
        """For Python, which finds the libraries by name."""
        return {"LD_LIBRARY_PATH": self.root / "lib"}
