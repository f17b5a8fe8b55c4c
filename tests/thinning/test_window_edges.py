from types import SimpleNamespace

import numpy as np
import pytest

from gvarp.analysis.read.window_edges import in_whole_windows


@pytest.mark.parametrize("first_correlation", [1, 2**31 + 1])
def test_only_the_window_that_lacks_kernels_is_left_out(first_correlation):
    """Two windows of 20 launches each; the second has every other kernel. Long jobs pass 2**31 CUDA calls."""
    number = np.arange(40)
    post_ns, correlation = 400_000_000 + number // 20 * 500_000_000 + number * 1000, first_correlation + number
    zeros, kept = np.zeros(40, int), (number < 20) | (number % 2 == 0)
    begun = {"rank": zeros, "node": zeros, "tag": correlation % 2**31, "post_ns": post_ns}
    device = {"rank": zeros, "start_ns": post_ns + 10, "launch_enter_ns": zeros + 10, "correlation": correlation}
    nodes = SimpleNamespace(all=[SimpleNamespace(name="cuLaunchKernel")])
    whole = in_whole_windows({name: column[kept] for name, column in device.items()}, begun, nodes)
    assert whole.tolist() == [True] * 20 + [False] * 10
