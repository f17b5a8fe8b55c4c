from pathlib import Path

import pytest

from gvarp.trace.files import read_process
from tests.support import run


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
