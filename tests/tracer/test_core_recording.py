import signal
import sys

import pytest

from gvarp.regions import region
from gvarp.trace.dump import tables
from tests.support import need, run


@pytest.mark.parametrize("scenario", ["return", "_exit", "exec", "pthread_exit"])
def test_every_ending_leaves_one_whole_trace(traced, scenarios, scenario):
    _, process = traced("sh", "-c", '"$0" "$1" && true', scenarios, scenario, timeout=30)
    assert (process.status.state, process.warnings) == ("ended", [])
    assert list(tables(process)["calls"].work) == [0, 7] * 5


def test_a_killed_process_keeps_its_calls(traced, scenarios):
    result, process = traced(scenarios, "kill", check=False)
    assert (result.returncode, process.status.state) == (-signal.SIGKILL, "running")
    assert len(tables(process)["calls"]) == 10


def test_a_tight_loop_is_complete_and_small(traced, scenarios):
    _, process = traced(scenarios, "loop")
    assert len(tables(process)["calls"]) == 100_010
    assert process.path.stat().st_size < 12 * 100_010


def test_more_short_threads_than_buffers(traced, scenarios):
    _, process = traced(scenarios, "threads")
    assert process.warnings == []
    assert list(tables(process)["calls"].groupby("thread").size()) == [10] * 1501


def test_times_are_on_the_monotonic_clock(traced, scenarios):
    result, process = traced(scenarios, "clock")
    before_ns, after_ns = map(int, result.stdout.split())
    assert tables(process)["calls"].enter_ns.tail(2).between(before_ns - 1000, after_ns + 1000).all()


@pytest.mark.parametrize(("flag", "nodes", "depth"), [("--no-backtrace", 2, 1), ("--backtrace", 4, 2)])
def test_backtrace_tells_callers_apart(traced, scenarios, flag, nodes, depth):
    _, process = traced(flag, scenarios, "callers", env={"JSI_BACKTRACE_MAX_DEPTH": 2})
    assert [[frame.path for frame in node.stack] for node in process.nodes.values()] == [
        [str(scenarios)] * depth
    ] * nodes


def test_samples_tell_sleep_from_contention(traced, scenarios):
    found = tables(traced(scenarios, "samples")[1])
    samples = found["samples"].query("boundary % 2 == 0").set_index("call")
    need((samples.queue_ns >= 0).all(), "this kernel keeps no scheduler statistics")
    asleep, contended = samples.loc[11], samples.loc[13]
    assert asleep.sleeps >= 1 and asleep.span_ns - asleep.cpu_ns - asleep.queue_ns > 80e6
    assert contended.cpu_ns > 90e6 and contended.queue_ns > 30e6


def test_counters_count_their_own_gap(traced, jsirun, scenarios):
    need("PAGE-FAULTS" in run(jsirun, "--check", "--events", "perf::PAGE-FAULTS").stdout, "perf events are not allowed")
    result, process = traced("--events", "nonsense, perf::page-faults,", scenarios, "faults")
    assert process.properties.counters == ["perf::PAGE-FAULTS"]
    assert result.stderr.count("cannot count nonsense") == 1
    assert 300 <= tables(process)["counters"].set_index("call").value0[11] < 330


def test_a_warning_is_printed_once_per_run(jsirun, scenarios, tmp_path):
    runs = [run(jsirun, "--run-id", name, "--events", "nonsense", scenarios, cwd=tmp_path) for name in "aab"]
    assert [result.stderr.count("warning") for result in runs] == [1, 0, 1]


def test_reused_descriptors_stay_the_programs(traced, scenarios, tmp_path):
    _, process = traced(scenarios, "descriptors")
    assert len(tables(process)["calls"]) == 20
    assert (tmp_path / "own").read_bytes() == b""


def test_the_cap_stops_only_the_recording(traced, scenarios):
    result, process = traced("--max-size", "64K", scenarios, "loop")
    assert process.status.state == "capped" and "--max-size" in result.stderr
    assert 60_000 < process.path.stat().st_size <= 65_536


def test_a_file_size_limit_does_not_kill(traced, scenarios):
    result, process = traced("sh", "-c", 'ulimit -f 200; exec "$0" loop', scenarios)
    assert result.stderr.count("File too large") == 1
    assert 0 < len(tables(process)["calls"]) < 100_010


PYTHON_REGIONS = """
from gvarp.regions import region
inner = region('in"ner\\N{SNOWMAN}')(lambda: None)
for _ in range(100):
    with region("outer", work=3):
        inner()
"""


def test_python_regions_nest_and_keep_their_nodes(traced):
    _, process = traced("--backtrace", sys.executable, "-c", PYTHON_REGIONS)
    inner = 'in"ner\N{SNOWMAN}'
    found = [(node.detail, node.region) for node in process.nodes.values() if node.python_stack]
    assert found == [("outer", "outer"), (inner, inner), (inner, "outer"), ("outer", "")]
    assert list(tables(process)["calls"].work) == [0, 3, 3, 3] * 100


def test_untraced_regions_check_their_arguments():
    assert region("step")(lambda x: x + 1)(1) == 2
    with pytest.raises(TypeError, match="needs a name"):
        region(print)
    with pytest.raises(ValueError, match="work"):
        region("step", work=-1)
