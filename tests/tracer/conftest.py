import functools
import os
from collections.abc import Callable
from pathlib import Path

import pytest

from gvarp.trace.files import read_process
from tests.support import run
from tests.tracer.recorded import PROGRAMS


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in list(os.environ):
        if name.startswith(("JSI_", "SLURM_", "FLUX_", "PALS_")) or name in ("RANK", "WORLD_SIZE"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def program(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """Builds programs/NAME.c, unoptimized so that every call in the source is one on the stack."""

    @functools.cache
    def build(name: str, *flags: str) -> Path:
        built = tmp_path_factory.mktemp(name) / name
        run(
            "cc",
            "-g",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-fPIE",
            "-pie",
            "-pthread",
            *flags,
            PROGRAMS / f"{name}.c",
            "-o",
            built,
        )
        return built

    return build


@pytest.fixture(scope="session")
def scenarios(tmp_path_factory):
    program = tmp_path_factory.mktemp("scenarios") / "scenarios"
    run("cc", "-O0", "-g", "-pthread", Path(__file__).with_name("scenarios.c"), "-o", program, "-ldl")
    return program


@pytest.fixture
def traced(jsirun, tmp_path):
    """Runs `jsirun ARGS`, which must leave exactly one trace. Returns the command's result and that trace."""

    def trace(*args, **options):
        result = run(jsirun, "-o", "trace", *args, cwd=tmp_path, **options)
        (path,) = (tmp_path / "trace").glob("*.gvt")
        return result, read_process(path)

    return trace
