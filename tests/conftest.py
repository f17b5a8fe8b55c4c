import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.mpi_family import FAMILIES, Mpi, find_mpi
from tests.support import ROOT, need, run
from tests.turns import locked, turn_of

# The same examples on every run, and no verdict that depends on the machine's speed.
settings.register_profile(
    "gvarp",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("gvarp")


@pytest.hookimpl(wrapper=True, tryfirst=True)  # first, so that the wait is no part of a test's time limit
def pytest_runtest_protocol(item: pytest.Item):
    with turn_of(item):
        return (yield)


@pytest.fixture(scope="session")
def jsirun(pytestconfig: pytest.Config) -> Path:
    """The launcher, freshly built. GVARP_BUILD_DIR names a finished build to use instead, such as a sanitizer's."""
    if build := os.environ.get("GVARP_BUILD_DIR"):
        return Path(build).resolve() / "bin" / "jsirun"
    with locked(pytestconfig, "build"):
        run("make", "-j2", "-C", ROOT / "tracer", timeout=300)
    return ROOT / "tracer" / "build" / "bin" / "jsirun"


@pytest.fixture(scope="session", params=FAMILIES)
def mpi(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Mpi:
    """Each MPI family in turn. For one only: `@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)`."""
    found = find_mpi(request.param, tmp_path_factory.mktemp(request.param))
    need(found, f"{request.param} is not installed (Debian: openmpi-bin libopenmpi-dev, mpich libmpich-dev)")
    return found
