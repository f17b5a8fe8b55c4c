"""Builds the analysis's C routines. It imports nothing of gvarp, so that setup.py and make can run it.

python gvarp/native/compiler.py [DIRECTORY [COMPILER OPTION...]]
"""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
BUILT = SOURCES / "built"
FORMAT_HEADER = SOURCES.parent / "trace" / "format.h"

# Sums of a damaged trace's numbers may wrap, as NumPy's do. Fused multiplications would round by the machine.
_OPTIONS = ["-std=gnu11", "-O3", "-fwrapv", "-ffp-contract=off", "-Wall", "-Wextra", "-shared", "-fPIC"]


def library_name() -> str:
    """It changes with the sources, so a checkout never loads a stale build."""
    digest = hashlib.sha256(repr(_OPTIONS).encode())
    for path in (*sorted(SOURCES.glob("*.[ch]")), FORMAT_HEADER):
        digest.update(path.read_bytes())
    return f"routines-{platform.machine()}-{digest.hexdigest()[:16]}.so"


def build(directory: Path, options: Sequence[str] = ()) -> None:
    """The library appears whole or not at all, as the ranks of a job may all build it at once."""
    directory.mkdir(parents=True, exist_ok=True)
    compiler, name = shlex.split(os.environ.get("CC") or "cc"), library_name()
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        made = Path(scratch, name)
        sources = sorted(SOURCES.glob("*.c"))
        subprocess.run(
            [*compiler, *_OPTIONS, *options, "-I", FORMAT_HEADER.parent, "-o", made, *sources, "-lm"], check=True
        )
        made.replace(directory / name)


if __name__ == "__main__":
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else BUILT, sys.argv[2:])
