from pathlib import Path
from typing import NamedTuple

STANDINS = Path(__file__).with_name("standins")


def amd_flags(vendor: Path) -> list[str]:
    warnings = ["-Wall", "-Werror", "-Wno-unused-result"]
    return ["-std=c++17", *warnings, "-D__HIP_PLATFORM_AMD__", "-isystem", str(vendor / "amd" / "include")]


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
