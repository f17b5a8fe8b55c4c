import sys

import numpy as np
import pytest

from gvarp.analysis.base.team import run_forked
from tests.support import ROOT

SIZES = (0, 10, 4095, 4096, 300_000)  # of 8 bytes each: on both sides of the size at which arrays travel apart


def parcel(sender, receiver):
    values = np.random.default_rng([sender, receiver]).integers(1 << 60, size=max(SIZES))
    return [values[:size] for size in SIZES] + [values[::2], values.reshape(-1, 100).T]


def trade(team):
    received = team.exchange([parcel(team.index, receiver) for receiver in range(team.size)])
    for sender, arrays in enumerate(received):
        for array, sent in zip(arrays, parcel(sender, team.index), strict=True):
            np.testing.assert_array_equal(array, sent, strict=True)
            assert array.flags.writeable
    return team.collect(len(received))


@pytest.mark.parametrize("workers", [1, 3])
def test_arrays_of_any_size_and_layout_reach_each_forked_worker(workers):
    assert run_forked(workers, trade) == [workers] * workers


def test_arrays_of_any_size_and_layout_reach_each_rank(mpi):
    program = f"import {__name__} as t, gvarp.analysis.base.workers as w; w.run_with_workers(None, t.report, 1)"
    assert mpi.run(3, sys.executable, "-c", program, cwd=ROOT).stdout == "[3, 3, 3]\n"


def report(team):
    if counts := trade(team):
        print(counts)
