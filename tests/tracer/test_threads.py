"""Every thread has a sequence of its own."""

import pytest

import gvarp
from tests.support import run
from tests.tracer.recorded import only_process, region_tables


@pytest.mark.parametrize(("waves", "threads", "steps"), [(1, 4, 20_000), (1, 40, 100), (30, 4, 3)])
def test_each_thread_keeps_its_calls_and_regions(jsirun, program, tmp_path, waves, threads, steps):
    assert not run(jsirun, "-o", tmp_path, "--backtrace", program("workers"), waves, threads, steps).stderr
    process = only_process(tmp_path)
    assert process.status.state == "ended"
    names = []
    for _, calls in region_tables(process)["calls"].groupby("thread"):
        names.append(calls["detail"].iloc[0])
        assert list(calls["region"]) == [names[-1], *["step", names[-1]] * steps]
        assert (calls["enter_ns"].to_numpy()[1:] >= calls["exit_ns"].to_numpy()[:-1]).all()
    assert sorted(names) == sorted(f"worker {number}" for number in range(waves * threads))
    segments = gvarp.open_trace(tmp_path).segments().query("category == 'calc'")
    assert list(segments.groupby("thread").size()) == [2 * steps] * (waves * threads)
