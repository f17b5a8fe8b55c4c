import sys
import time

import numpy as np
import pytest

from gvarp.analysis.base import messages
from gvarp.analysis.base.team import run_forked
from gvarp.analysis.read.job import open_job
from gvarp.analysis.read.members import PackedMembers
from gvarp.trace import runs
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
@pytest.mark.parametrize("board_bytes", [messages._BOARD_BYTES, 1_300_000])  # the latter has room for only some
def test_arrays_of_any_size_and_layout_reach_each_forked_worker(workers, board_bytes, monkeypatch):
    monkeypatch.setattr(messages, "_BOARD_BYTES", board_bytes)
    assert run_forked(workers, trade) == [workers] * workers


def test_a_quick_worker_overwrites_nothing_that_a_slow_one_still_reads(monkeypatch):
    unpack = messages.Packed.unpack

    def count(team):
        if team.index == 1:
            monkeypatch.setattr(messages.Packed, "unpack", lambda *given: time.sleep(0.01) or unpack(*given))
        seen = [[int(array.max()) for array in team.share(np.full(10_000, turn))] for turn in range(6)]
        return team.collect(seen)

    assert run_forked(3, count) == [[[turn] * 3 for turn in range(6)]] * 3


def test_arrays_of_any_size_and_layout_reach_each_rank(mpi):
    program = f"import {__name__} as t, gvarp.analysis.base.workers as w; w.run_with_workers(None, t.report, 1)"
    assert mpi.run(3, sys.executable, "-c", program, cwd=ROOT).stdout == "[3, 3, 3]\n"


def report(team):
    if counts := trade(team):
        print(counts)


def test_only_worker_0_holds_every_rank_and_each_file_is_read_once(simulated, monkeypatch):
    """The hosts' names sort the other way round than their ranks, so every process changes hands."""
    directory, _ = simulated(ranks=300, steps=4, ranks_per_host=100, hosts=("c", "b", "a"))
    read, real = [], runs.read_process
    monkeypatch.setattr(runs, "read_process", lambda path: read.append(path) or real(path))

    def opened(team):
        job = open_job(directory, None, team)
        hosts = {rank: member.properties.host for rank, member in job.run.members.items()}
        own = [process.rank for process in job.processes.values()]
        return team.share((read, own, type(job.run.members), hosts, 300 in job.run.members))

    paths, own, kinds, hosts, has_300 = zip(*run_forked(3, opened), strict=True)
    assert sorted(sum(paths, [])) == sorted(map(str, directory.iterdir())) and sum(own, []) == list(range(300))
    assert kinds == (dict, PackedMembers, PackedMembers) and not any(has_300)
    assert hosts[0] == hosts[1] == hosts[2] == {rank: "cba"[rank // 100] for rank in range(300)}
