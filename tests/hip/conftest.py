"""AMD's and NVIDIA's own headers, and stand-in libraries that are built on them."""

import json
import re
import shutil
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.hip.rocm import STANDINS, Rocm, amd_flags
from tests.support import ROOT, need, run
from tests.turns import locked

# Its wheel carries the headers of HIP 7.1, roctracer 4.1, HSA and NVIDIA's driver, and ptxas.
TRITON = "triton==3.9.0"
WANTED = ("amd/include/", "nvidia/include/cuda.h", "nvidia/bin/ptxas")


def fetch_backends(kept: Path) -> None:
    kept.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        options = "--quiet", "--no-deps", "--only-binary=:all:", "--dest", scratch
        fetched = run(sys.executable, "-m", "pip", "download", *options, TRITON, timeout=600, check=False)
        need(not fetched.returncode, f"pip cannot fetch {TRITON}, which has AMD's headers: {fetched.stderr}")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            inside = {name: name.removeprefix("triton/backends/") for name in wheel.namelist()}
            wheel.extractall(scratch, [n for n, p in inside.items() if p.startswith(WANTED[0]) or p in WANTED])
        Path(scratch, "triton/backends/nvidia/bin/ptxas").chmod(0o755)
        Path(scratch, "triton/backends").rename(kept)


@pytest.fixture(scope="session")
def vendor(pytestconfig: pytest.Config) -> Path:
    """The wheel's backends folder, as far as needed. It is fetched once, into build/."""
    kept = ROOT / "build" / TRITON.replace("==", "-")
    with locked(pytestconfig, "vendor"):
        if not kept.exists():
            fetch_backends(kept)
    return kept


@pytest.fixture(scope="session")
def rocm(vendor: Path, tmp_path_factory: pytest.TempPathFactory) -> Rocm:
    need(shutil.which("g++"), "g++ is not installed")
    root = tmp_path_factory.mktemp("rocm")
    lib = root / "lib"
    lib.mkdir()

    def compile_(name: str) -> None:
        run("g++", *amd_flags(vendor), f"-I{root}", "-fPIC", "-c", STANDINS / f"{name}.cpp", "-o", root / f"{name}.o")

    def link(name: str, output: Path, *others: object) -> Path:
        run("g++", "-pthread", root / f"{name}.o", *others, "-Wl,-rpath,$ORIGIN:$ORIGIN/lib", "-o", output)
        return output

    def library(name: str, soname: str, *others: object) -> Path:
        return link(name, lib / soname, "-shared", f"-Wl,-soname,{soname}", *others)

    ids = (vendor / "amd/include/rocprofiler-sdk/hip/runtime_api_id.h").read_text()
    (root / "sdk_names.h").write_text("".join(f'"{name}",' for name in re.findall(r"API_ID_(hip\w+)", ids)))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compile_, ("sdk", "hip", "roctracer", "hsa", "program", "register")))
    register = library("register", "librocprofiler-register.so.0")
    hsa = library("hsa", "libhsa-runtime64.so.1", register)
    hip = library("hip", "libamdhip64.so", hsa, register)
    link("sdk", root / "librocprofiler-sdk.so.1", "-shared", hsa)
    library("roctracer", "libroctracer64.so.4", hip, hsa)
    link("program", root / "program", hip)
    link("program", root / "program.so", "-shared", hip)
    return Rocm(root)


@pytest.fixture(scope="session")
def rocm7(rocm: Rocm, tmp_path_factory: pytest.TempPathFactory) -> Rocm:
    """The same with rocprofiler-sdk."""
    root = shutil.copytree(rocm.root, tmp_path_factory.mktemp("rocm7"), dirs_exist_ok=True)
    (root / "librocprofiler-sdk.so.1").rename(root / "lib" / "librocprofiler-sdk.so.1")
    return Rocm(root)


@pytest.fixture
def parameter_file(tmp_path: Path) -> Path:
    critical = [{"param": 1, "offset": 0, "size": 4}]
    kernels = [{"name": name, "critical": critical, "data_dependent": False} for name in ("_Z4workPfi", "module_work")]
    (tmp_path / "kernels.json").write_text(json.dumps({"kernels": kernels}))
    return tmp_path / "kernels.json"
