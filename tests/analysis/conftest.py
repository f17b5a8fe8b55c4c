import itertools

import pytest

import gvarp
from gvarp.simulate import Scenario, simulate


@pytest.fixture
def simulated(tmp_path):
    """simulated(**scenario) gives the trace's directory and the truth."""
    numbers = itertools.count()

    def make(**scenario):
        directory = tmp_path / f"trace{next(numbers)}"
        return directory, simulate(directory, Scenario(**scenario))

    return make


@pytest.fixture
def analysed(simulated):
    """analysed(**scenario) gives the result and the truth."""

    def make(options=None, **scenario):
        directory, truth = simulated(**scenario)
        return gvarp.open_trace(directory).analyze(**(options or {})), truth

    return make
