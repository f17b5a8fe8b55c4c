from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.safety.kills import MAX_LACK_S, kill_at_random


@pytest.mark.alone
def test_a_kill_at_a_random_moment_costs_only_the_end(jsirun, build, tmp_path):
    """scripts/checks/kills.py does this a hundred times."""
    ticking = build("ticking")
    with ThreadPoolExecutor(4) as pool:
        lacks_s = list(pool.map(lambda seed: kill_at_random(jsirun, ticking, tmp_path / str(seed), seed), range(8)))
    assert max(lacks_s) <= MAX_LACK_S
