"""Finds an installed MPI, and compiles and launches with it. Tests get one from the `mpi` fixture."""

import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import environment, need, run

FAMILIES = ("openmpi", "mpich")
COMPILERS = {".c": "mpicc", ".cc": "mpicxx", ".cpp": "mpicxx", ".f": "mpifort", ".f90": "mpifort"}

# As root, on more ranks than cores, and over shared memory and loopback only.
SETTINGS = {
    "openmpi": {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_osc": "^ucx",
        "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "PRTE_MCA_oob_tcp_if_include": "lo",
    },
    "mpich": {"HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo", "UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"},
}


# Open MPI 5's launcher refuses loopback wherever there is another interface, so it gets a network of its own.
OWN_NETWORK = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@dataclass
class Mpi:
    name: str  # "openmpi" or "mpich"
    launcher: Path
    scratch: Path
    _built: dict[tuple[object, ...], Path] = field(default_factory=dict)

    def tool(self, name: str) -> Path:
        """This MPI's `mpicc`, `mpifort` and so on."""
        return self.launcher.with_name(self.launcher.name.replace("mpiexec", name))

    @property
    def env(self) -> dict[str, str]:
        """A whole environment in which this MPI runs, and in which mpi4py loads it."""
        return environment({**SETTINGS[self.name], "MPI4PY_MPIABI": self.name, **self._library_path})

    @functools.cached_property
    def _library_path(self) -> dict[str, str]:
        # Debian renames MPICH's library, and mpi4py's wheel asks for it by the upstream name.
        renamed = sorted(Path("/usr/lib").glob("*/libmpich.so.12"))
        if self.launcher.suffix != ".mpich" or not renamed:
            return {}
        (self.scratch / "libmpi.so.12").symlink_to(renamed[0])
        return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(self.scratch), os.getenv("LD_LIBRARY_PATH")]))}

    def compile(self, source: Path, *flags: object) -> Path:
        """Build a C, C++ or Fortran file with -O2 -g, once per session, and return the program."""
        source = Path(source).resolve()
        key = (source, source.read_bytes(), *flags)
        if key not in self._built:
            compiler = self.tool(COMPILERS[source.suffix.lower()])
            works = compiler.exists() and run(compiler, "--version", check=False).returncode == 0
            need(works, f"{compiler.name} is missing or has no compiler behind it (Debian: gcc, g++, gfortran)")
            folder = self.scratch / str(len(self._built))
            folder.mkdir(exist_ok=True)
            run(compiler, "-O2", "-g", source, "-o", folder / source.stem, *flags, cwd=folder)
            self._built[key] = folder / source.stem
        return self._built[key]

    @functools.cached_property
    def _isolation(self) -> tuple[str, ...]:
        if self.name != "openmpi" or not self.launcher.resolve().with_name("prterun").exists():
            return ()
        allowed = shutil.which("unshare") and run(*OWN_NETWORK, "true", check=False).returncode == 0
        need(allowed, "Open MPI 5 stays on loopback only in a network namespace (Debian: util-linux, iproute2)")
        return OWN_NETWORK

    def command(self, ranks: int, *argv: object) -> list[str]:
        return [str(word) for word in (*self._isolation, self.launcher, "-n", ranks, *argv)]

    def run(self, ranks: int, *argv: object, env: dict | None = None, **options) -> subprocess.CompletedProcess[str]:
        """Launch on `ranks` ranks, with the options of `support.run`; `env` changes `self.env`."""
        return run(*self.command(ranks, *argv), env={**self.env, **(env or {})}, **options)


def find_mpi(family: str, scratch: Path) -> Mpi | None:
    """Debian's build of `family`, else the `mpiexec` in the venv or on PATH if it is of that family."""
    if debian := shutil.which(f"mpiexec.{family}"):
        return Mpi(family, Path(debian), scratch)
    for plain in (shutil.which("mpiexec", path=Path(sys.executable).parent), shutil.which("mpiexec")):
        if plain and family == ("mpich" if _is_hydra(plain) else "openmpi"):
            return Mpi(family, Path(plain), scratch)
    return None


def _is_hydra(launcher: str) -> bool:
    version = run(launcher, "--version", check=False).stdout
    return "HYDRA" in version or "Intel" in version
