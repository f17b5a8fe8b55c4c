"""The main job on programs that spin on the clock, whose true speed is known."""

from pathlib import Path

import numpy as np
import pytest

import gvarp

SPIN = Path(__file__).with_name("spin.c")


def traced_heat(mpi, jsirun, trace, *arguments):
    began_s, late = map(float, mpi.run(2, jsirun, "-o", trace, "--", mpi.compile(SPIN), *arguments).stdout.split())
    if late > 0.15:
        pytest.skip(f"the machine is so busy that {late:.0%} of the program's steps ended late by its own clock")
    result = gvarp.open_trace(trace).analyze()
    times_s = result.summary["start_unix_s"] - began_s + 0.1 * (np.arange(result.heat["calc"].shape[1]) + 0.5)
    return result.heat["calc"], times_s


@pytest.mark.alone
def test_one_rank_at_half_speed_for_a_while(mpi, jsirun, tmp_path):
    heat, times_s = traced_heat(mpi, jsirun, tmp_path, 3, 1, 1, 2)
    inside, outside = abs(times_s - 1.5) < 0.4, abs(times_s - 1.5) > 0.6
    assert np.median(heat[1, inside]) == pytest.approx(0.5, abs=0.05)
    assert np.nanmedian(heat[1, outside]) > 0.92
    assert np.median(heat[0, inside]) > 0.92


@pytest.mark.alone
def test_all_ranks_slow_for_the_first_three_quarters(mpi, jsirun, tmp_path):
    heat, times_s = traced_heat(mpi, jsirun, tmp_path, 4, -1, 0, 3)
    assert np.nanmedian(heat[:, times_s < 2.9], axis=1) == pytest.approx(0.5, abs=0.05)
    assert np.nanmedian(heat[:, times_s > 3.1], axis=1).min() > 0.92
