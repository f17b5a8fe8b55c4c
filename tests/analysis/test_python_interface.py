import shutil

import numpy as np
import pytest

import gvarp
from gvarp.analysis.read import job
from gvarp.analysis.segments import sweep
from gvarp.simulate import Slowdown
from tests.analysis.helpers import write_rank


def test_a_trace_keeps_its_run_when_a_newer_one_appears(tmp_path):
    write_rank(tmp_path, 0, [("MPI_Put", 0, 10, [])], size=1, run="first")
    trace = gvarp.open_trace(tmp_path)
    later = write_rank(
        tmp_path / "later", 0, [("MPI_Get", 0, 10, [])], size=1, run="second", pid=7, unix_offset_ns=10**12
    )
    shutil.move(later, tmp_path)
    assert gvarp.open_trace(tmp_path).run == "second"
    summary = trace.analyze().summary
    assert (trace.run, summary["run"], list(summary["calls"])) == ("first", "first", ["MPI_Put"])


def test_only_the_chosen_ranks_are_cut_into_segments(simulated, monkeypatch):
    directory, _ = simulated(ranks=4, steps=40)
    monkeypatch.setattr(job, "_MAX_GROUP_RANKS", 1)
    trace, cut, real = gvarp.open_trace(directory), set(), sweep.cut
    whole = trace.segments()
    monkeypatch.setattr(sweep, "cut", lambda block, job: (cut.update(block.ranks), real(block, job))[1])
    assert trace.segments(ranks=[2]).equals(whole.query("rank == 2").reset_index(drop=True))
    assert cut == {2}


def test_segments_tell_their_core_and_how_long_they_ran_and_waited_for_it(simulated):
    directory, _ = simulated(ranks=2, steps=60, step_s=0.05, slowdowns=[Slowdown("cpu_contention", [1], 1, 3, 0.5)])
    calc = gvarp.open_trace(directory).segments().query("category == 'calc' and end_ns - start_ns > 10_000_000")
    took_ns, since_s = calc["end_ns"] - calc["start_ns"], (calc["start_ns"] - calc["start_ns"].min()) / 1e9
    slowed, calm = (calc["rank"] == 1) & since_s.between(1.1, 2.8), (calc["rank"] == 0) & (since_s > 0.2)
    assert (calc["core"].dropna() == calc["rank"][calc["core"].notna()]).all()
    for rows, column, share in (
        (slowed, "cpu_ns", 0.5),
        (slowed, "queue_ns", 0.5),
        (calm, "cpu_ns", 1),
        (calm, "queue_ns", 0),
    ):
        assert calc[column][rows].sum() / took_ns[rows].sum() == pytest.approx(share, abs=0.03)


def test_what_no_sample_tells_is_missing_and_not_zero(tmp_path):
    write_rank(tmp_path, 0, [("MPI_Put", 0, 10, []), ("MPI_Put", 20, 30, [])], size=1)
    assert np.all(gvarp.open_trace(tmp_path).segments()[["core", "cpu_ns", "queue_ns"]].isna())
