"""--pmu, with software events and with no counter at all."""

import numpy as np
import pytest

import gvarp
from tests.support import need, run
from tests.tracer.recorded import check, only_process, region_tables

FAULTS = "perf::PAGE-FAULTS"


@pytest.fixture
def software_events(jsirun):
    need(check(jsirun, "--events", FAULTS)["counters"], "this kernel or container allows no perf events")


def test_no_counter_gives_one_warning_for_the_job(mpi, jsirun, program, tmp_path):
    # Where the machine counts instructions, an unknown name takes the same path.
    options = ["--events", "NO_SUCH_EVENT"] if check(jsirun)["counters"] else ["--pmu"]
    done = mpi.run(3, jsirun, "-o", tmp_path, *options, program("callers"))
    (line,) = [line for line in done.stderr.splitlines() if "jsirun" in line]
    assert "cannot count" in line
    summary = gvarp.open_trace(tmp_path).analyze().summary
    assert (summary["ranks"], summary["workload_metrics"]) == (3, [])
    assert any("call sites alone" in warning for warning in summary["warnings"])


def test_the_counters_that_work_are_kept(jsirun, program, tmp_path, software_events):
    events = "no_such_event, perf::task-clock,perf::Page-Faults,perf::minor-faults,perf::cpu-clock,"
    done = run(jsirun, "-o", tmp_path, "--events", events, program("waiting"))
    assert done.stderr.count("cannot count no_such_event on this machine") == 1
    process = only_process(tmp_path)
    assert process.properties.counters == ["perf::TASK-CLOCK", FAULTS, "perf::MINOR-FAULTS", "perf::CPU-CLOCK"]
    counters = region_tables(process)["counters"].set_index("call")
    for clock in ("value0", "value3"):  # a virtual machine's stolen time counts too, so there is no upper bound
        assert counters[clock][1] < 0.05e9 < 0.18e9 < counters[clock][3]


@pytest.mark.alone
def test_more_work_is_not_variance_and_slower_work_is(jsirun, program, tmp_path, software_events):
    began_s = float(run(jsirun, "-o", tmp_path, "--events", FAULTS, program("faults")).stdout)
    recorded = region_tables(only_process(tmp_path))
    steps = recorded["counters"].join(recorded["calls"]["name"], on="call").query("name == 'region_end'")
    assert set(steps["value0"].value_counts().index[:2]) == {20, 40}

    def phases(**options):
        result = gvarp.open_trace(tmp_path).analyze(resolution_ms=10, **options)
        heat = result.heat["calc"][0]
        times_s = result.summary["start_unix_s"] - began_s + 0.01 * np.arange(len(heat))
        # A busy machine only ever lowers a bin.
        return [np.nanquantile(heat[abs(times_s - middle_s) < 0.4], 0.9) for middle_s in (0.5, 1.5, 2.5)]

    assert phases(reference_metric=FAULTS) == pytest.approx([1, 1, 0.5], abs=0.1)
    assert phases() == pytest.approx([1, 0.5, 0.5], abs=0.1)
