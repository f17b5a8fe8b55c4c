import os
from pathlib import Path

import pytest

from gvarp.trace.files import Process, read_process

PROGRAMS = Path(__file__).with_name("programs")
CC = ["cc", "-g", "-Wall", "-Wextra", "-Werror", "-fPIC"]


@pytest.fixture(autouse=True)
def alone_on_loopback(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in list(os.environ):
        if name.startswith(("JSI_", "SLURM_", "TORCHELASTIC_", "NVTX_")) or name in ("RANK", "WORLD_SIZE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def line_of(program: Path, comment: str) -> int:
    """The number of the one line that ends in this comment."""
    (number,) = (n for n, text in enumerate(program.read_text().splitlines(), 1) if text.endswith(f"  # {comment}"))
    return number


def only_process(trace: Path) -> Process:
    (path,) = trace.glob("*.gvt")
    return read_process(path)
