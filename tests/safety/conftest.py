import functools
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.safety.jobs import PROGRAMS
from tests.support import run
from tests.tracer.conftest import no_inherited_settings, program  # noqa: F401


@pytest.fixture(scope="session")
def build(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """Builds programs/NAME.c, which needs no MPI."""

    @functools.cache
    def build(name: str, *flags: str) -> Path:
        built = tmp_path_factory.mktemp(name) / name
        run("cc", "-g", "-Wall", "-Werror", "-fPIC", "-pthread", PROGRAMS / f"{name}.c", "-o", built, *flags)
        return built

    return build


@pytest.fixture(scope="session")
def bad_machine(build) -> Path:
    return build("bad_machine", "-shared", "-ldl")
