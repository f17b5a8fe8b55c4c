"""No descriptor of the tracer is ever in the program's way."""

import pytest

from gvarp.trace.dump import tables
from tests.support import need, run
from tests.tracer.recorded import check, only_process

UNDISTURBED = "0 failed, 0 more open, limit 256, 1 pipe closed\n"


@pytest.mark.parametrize("refused", [0, 1], ids=["close_range", "unshare"])
def test_low_numbers_stay_the_programs_while_threads_come_and_go(jsirun, build, tmp_path, refused):
    counting = ["--events", "perf::PAGE-FAULTS"]
    counting *= bool(check(jsirun, *counting)["counters"])
    done = run(jsirun, "-o", tmp_path, "--backtrace", *counting, build("descriptors"), refused)
    need(not refused or "seccomp" not in done.stderr, "this container refuses unshare")
    assert (done.stdout, done.stderr) == (UNDISTURBED, "")
    recorded = tables(only_process(tmp_path))
    assert recorded["calls"]["thread"].nunique() == 101
    assert not counting or len(recorded["counters"]) > 300


def test_a_tracer_without_a_table_of_its_own_says_so(jsirun, build, tmp_path):
    done = run(jsirun, "-o", tmp_path, build("descriptors"), 2)
    assert done.stderr.count("must share the program's file descriptors") == 1
    assert tables(only_process(tmp_path))["calls"]["thread"].nunique() == 101
