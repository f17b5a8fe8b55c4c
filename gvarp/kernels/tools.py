"""The user's compilers and LLVM tools, which turn source and bitcode into text that the front ends read."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gvarp.errors import GvarpError

from .program import UnreadableError

MESSAGE_LINES = 20  # of a compiler's output, in an error
_TOOLKITS = {"CUDA_HOME": "/usr/local/cuda", "CUDA_PATH": "/usr/local/cuda", "ROCM_PATH": "/opt/rocm"}


class Compiler(NamedTuple):
    command: Sequence[str] = ()  # chosen by the file if empty
    flags: Sequence[str] = ()


def _search_path() -> str:
    roots = [os.environ.get(variable) or default for variable, default in _TOOLKITS.items()]
    return os.pathsep.join([*os.get_exec_path(), *(f"{root}/{sub}" for root in roots for sub in ("bin", "llvm/bin"))])


def compile_source(path: Path, is_hip: bool, compiler: Compiler) -> bytes:
    """The source's device code, as PTX or LLVM IR."""
    names = compiler.command[:1] or (["hipcc", "amdclang++"] if is_hip else ["nvcc", "clang++"])
    program = next(filter(None, (shutil.which(name, path=_search_path()) for name in names)), None)
    if not program:
        raise GvarpError(f"{path}: found no {' or '.join(names)} to compile it with; name the compiler with --compiler")
    command = [program, *compiler.command[1:]]
    if "NVIDIA" in _run([*command, "--version"]).stdout.decode(errors="replace"):
        command += ["-x", "cu", "-ptx"]
    else:
        command += ["-x", "hip" if is_hip else "cuda", "--cuda-device-only", "-S", "-emit-llvm"]
    with tempfile.TemporaryDirectory(prefix="gvarp-") as directory:
        output = Path(directory, "device")
        # The file's name as the user's build has it: kernels in an unnamed namespace are named after it.
        done = _run(
            [*command, *compiler.flags, os.path.join(".", path) if str(path)[0] in "-@" else path, "-o", output]
        )
        if done.returncode or not output.is_file():
            said = "\n".join(done.stderr.decode(errors="replace").splitlines()[:MESSAGE_LINES])
            raise GvarpError(
                f"{path}: {Path(program).name} could not compile it. Give the flags of your build, for one GPU "
                f'architecture, as in --flags="-Iinclude -DN=4".\n{said}'
            )
        return output.read_bytes()


def disassemble(bitcode: bytes) -> bytes:
    """Bitcode as text. A disassembler reads only its own and older versions, so each one found is tried."""
    found = {}
    for directory in _search_path().split(os.pathsep):
        for tool in Path(directory).glob("llvm-dis*") if os.access(directory, os.R_OK) else ():
            if (name := re.fullmatch(r"llvm-dis(?:-(\d+))?", tool.name)) and os.access(tool, os.X_OK):
                found[tool] = int(name[1] or 1000)
    said = "found no llvm-dis"
    for tool in sorted(found, key=found.__getitem__, reverse=True):
        done = _run([tool, "-o", "-"], bitcode)
        if not done.returncode:
            return done.stdout
        said = f"{tool.name} could not read it ({done.stderr.decode(errors='replace').strip()[:200]})"
    raise UnreadableError(
        f"it holds LLVM bitcode, and {said}; put the llvm-dis of the compiler that wrote it on PATH, "
        "or give IR as text (-S -emit-llvm)"
    )


def _run(command: Sequence[str | Path], given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, input=given, capture_output=True, check=False)
