"""Hosts of a job without collectives are aligned by its messages."""

import numpy as np
import pytest

import gvarp
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team, run_forked
from gvarp.analysis.read import job
from gvarp.analysis.segments.sweep import Sweep
from gvarp.simulate import patterns
from gvarp.trace.format import Role
from tests.analysis.helpers import write_rank

MS = 1_000_000


@pytest.fixture
def without_collectives(monkeypatch):
    """The simulator's rounds end in a collective, but one of this name is not used to align anything."""
    call = patterns._collective_call
    monkeypatch.setattr(patterns, "_collective_call", lambda name, *rest: call("MPI_Scan", *rest))
    monkeypatch.setattr(job, "BLOCK_ROWS", 2000)


@pytest.mark.parametrize("pattern", ["halo", "pipeline"])
@pytest.mark.parametrize("skew_s", [0.04, 3])
def test_skewed_and_drifting_clocks_are_aligned(simulated, without_collectives, pattern, skew_s):
    scenario = dict(ranks=8, ranks_per_host=2, pattern=pattern, steps=600, imbalance=0.3, message_bytes=4096)
    true, skewed = (
        gvarp.open_trace(simulated(**scenario, **clocks)[0])
        for clocks in ({}, {"clock_skew_s": skew_s, "clock_drift_ppm": 100})
    )
    ends_ns = [trace.segments().query("name == 'MPI_Scan'")["end_ns"].to_numpy() for trace in (true, skewed)]
    assert np.abs(ends_ns[0] - ends_ns[1]).max() < 50_000
    assert not [warning for warning in skewed.analyze().summary["warnings"] if "clock" in warning]


def test_the_workers_do_not_change_the_alignment(simulated, without_collectives):
    directory, _ = simulated(ranks=8, ranks_per_host=2, steps=600, clock_skew_s=0.04, clock_drift_ppm=100)

    def corrections(team):
        sweep = Sweep(job.open_job(directory, None, team), team, Scratch())
        for _ in sweep.tiles():
            pass
        return sweep.corrections.values_ns

    alone = corrections(Team())
    assert np.abs(alone).max() > MS
    assert np.array_equal(alone, run_forked(3, corrections))


def waits_ns(directory, ahead_ns, answered):
    """Rank 0 works for 5 ms before each message, and rank 1 waits for it. Its answer has long come when it is read."""
    sender, receiver = [], []
    for step in range(100):
        at_ns = 100 * MS + step * 5 * MS
        sender.append(("MPI_Send", at_ns, at_ns + 1000, [{"role": Role.SEND, "peer": 1}]))
        receiver.append(("MPI_Recv", at_ns - 4 * MS, at_ns + 3000, [{"role": Role.RECEIVE, "peer": 0}]))
        if answered:
            receiver.append(("MPI_Send", at_ns + 4000, at_ns + 5000, [{"role": Role.SEND, "peer": 0}]))
            sender.append(("MPI_Recv", at_ns + 4 * MS, at_ns + 4 * MS + 1000, [{"role": Role.RECEIVE, "peer": 1}]))
    write_rank(directory, 0, sender, host="a", clock="a", unix_offset_ns=10**18)
    write_rank(directory, 1, receiver, host="b", clock="b", unix_offset_ns=10**18 + ahead_ns)
    return (
        gvarp.open_trace(directory)
        .segments(ranks=[1])
        .query("name == 'MPI_Recv' and category == 'comm'")["wait_ns"]
        .to_numpy()
    )


@pytest.mark.parametrize("answered", [True, False])
@pytest.mark.parametrize("ahead_ns", [-30 * MS, 30 * MS])
def test_a_message_that_lay_unread_does_not_pull_the_clock(tmp_path, ahead_ns, answered):
    assert np.abs(waits_ns(tmp_path, ahead_ns, answered) - 4 * MS).max() < 20_000
