import os
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
CC = ["cc", "-g", "-Wall", "-Wextra", "-Werror", "-fPIC"]


@pytest.fixture(autouse=True)
def alone_on_loopback(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in list(os.environ):
        if name.startswith(("JSI_", "SLURM_", "TORCHELASTIC_", "NVTX_")) or name in ("RANK", "WORLD_SIZE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
