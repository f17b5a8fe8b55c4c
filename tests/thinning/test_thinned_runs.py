"""Real MPI runs whose traces are thinned: counts stay exact, windows match the right transfers, and hangs are found."""

import re
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gvarp
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.read.job import open_job
from gvarp.analysis.segments.sweep import Sweep
from gvarp.errors import GvarpError
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import ChunkKind, Role, Total
from tests.mpi_family import find_mpi
from tests.safety.jobs import running, wait_until
from tests.support import gvarp_cli, need, run

SOURCE, STEPS = Path(__file__).with_name("programs") / "exchange.c", 2500


@pytest.fixture(scope="module")
def openmpi(tmp_path_factory):
    found = find_mpi("openmpi", tmp_path_factory.mktemp("mpi"))
    need(found, "Open MPI is not installed")
    return found


@pytest.fixture(scope="module")
def record(openmpi, jsirun, tmp_path_factory):
    def traced(*options_by_rank, steps=STEPS):
        trace, program = tmp_path_factory.mktemp("trace"), openmpi.compile(SOURCE)
        first, second = ([jsirun, "-o", trace, *options, program, steps] for options in options_by_rank)
        return trace, sum(map(int, openmpi.run(1, *first, ":", "-n", 1, *second).stdout.split()))

    return traced


@pytest.fixture(scope="module")
def thinned(record):
    """Rank 0 is thinned from its start, and rank 1 in its middle."""
    trace, tests = record(["--thin-after", "0"], ["--thin-after", "64K"])
    return trace, tests, gvarp.open_trace(trace).analyze()


def processes(trace):
    return sorted((read_process(path) for path in trace.glob("*.gvt")), key=lambda process: process.rank)


def test_counts_and_bytes_are_exact(thinned):
    _, tests, result = thinned
    sizes, helpers = np.arange(STEPS) % 251, np.arange(50, STEPS, 100)
    size, helped = int(sizes.sum()), int(((helpers + 1) % 251).sum())
    expected = {
        "MPI_Allreduce": (STEPS, size + STEPS),
        "MPI_Barrier": (2 * len(helpers), 0),
        "MPI_Irecv": (2 * STEPS + len(helpers) + 1, 2 * size + 4),
        "MPI_Isend": (2 * STEPS, 2 * size),
        "MPI_Sendrecv": (STEPS + len(helpers), 2 * size + 2 * helped),
        "MPI_Waitall": (STEPS, 0),
        "MPI_Wait": (len(helpers) + 1, 0),
    }
    calls = result.summary["calls"]
    assert {name: (calls[name]["count"] / 2, calls[name]["bytes"] / 2) for name in expected} == expected
    assert calls["MPI_Test"]["count"] == tests
    assert not result.summary["warnings"]


def test_slices_and_passes_account_for_all_time(thinned):
    for process in processes(thinned[0]):
        found = tables(process)
        slices, passes = (found[name].query("thread == 0") for name in ("slices", "passes"))
        assert (slices["time_ns"] - slices["span_ns"])[1:].tolist() == slices["time_ns"][:-1].tolist()
        assert passes["gap_ns"].sum() + passes["duration_ns"].sum() == slices["span_ns"].sum()
        assert passes["duration_ns"].sum() == slices[["comm_ns", "setup_ns"]].to_numpy().sum()
        assert passes["beat"].any()
        assert all(chunk.end_ns <= process.properties.thinned_ns for chunk in process.newest_chunks(ChunkKind.HOST))


def test_windows_match_the_transfers_that_belong_together(thinned):
    job, parts = open_job(thinned[0], None, Team()), []
    with closing(Scratch()) as scratch:
        for tile in Sweep(job, Team(), scratch).tiles():
            parts += [pd.DataFrame(tile.window.transfers)] if tile.window else []
    transfers = pd.concat(parts).query("key != 0")
    sends, receives = (transfers[transfers["role"] == role] for role in (Role.SEND, Role.RECEIVE))
    messages = sends.assign(key=sends["key"] ^ 1).merge(receives, on="key")
    collectives = transfers[transfers["role"] == Role.COLLECTIVE].groupby("key")["bytes"].agg(["size", "nunique"])
    assert min((messages["tag_x"] == 1).sum(), (messages["tag_x"] == 2).sum(), (messages["tag_x"] > 100).sum()) > 100
    assert (messages["bytes_x"] == messages["bytes_y"]).all()
    assert (collectives["size"] == 2).sum() > 100 and (collectives["nunique"] == 1).all()


def test_results_segments_and_export_say_where_single_events_are(thinned, tmp_path):
    trace, _, result = thinned
    said, segments = result.summary["thinned"], gvarp.open_trace(trace).segments()
    assert said["from_s"] == 0 and said["ranks"] == 2 and said["windows"] == len(said["windows_s"]) > 0
    assert any("thinned from 0.0 s" in note for note in result.summary["notes"])
    assert segments.groupby("rank")["in_window"].all().tolist() == [True, False]
    end_s = segments["end_ns"][segments["in_window"]].to_numpy() / 1e9 - result.summary["start_unix_s"]
    assert np.any([(end_s > start - 1e-4) & (end_s < end + 1e-4) for start, end in said["windows_s"]], axis=0).all()
    assert np.isfinite(result.heat["calc"]).mean() > 0.7 and np.isfinite(result.heat["comm"]).any()
    done = gvarp_cli("export", "-i", trace, "-o", tmp_path / "run.pftrace")
    assert "thinned from 0.0 s" in done.stderr
    calls = (segments["category"] == "comm").sum()
    assert int(re.search(r"([\d,]+) events", done.stdout)[1].replace(",", "")) == calls


def test_brief_communicators_are_not_defined_and_a_lasting_one_is_still_counted(openmpi, jsirun, tmp_path):
    openmpi.run(1, jsirun, "-o", tmp_path, "--thin-after", 0, openmpi.compile(SOURCE.with_name("brief_comms.c")))
    (process,) = processes(tmp_path)
    found = tables(process)
    counted = found["totals"][found["totals"]["kind"] == Total.COLLECTIVES].groupby("comm")["count"].max()
    barriers = found["operations"].query("name == 'MPI_Barrier'")
    assert found["passes"].query("name == 'MPI_Barrier'")["count"].sum() == 40_002
    # Those of the windows are defined, and a few that lived as the writer came by.
    assert barriers["comm"].nunique() <= process.usable_comms == len(process.comms) < 10_000 and not process.damage
    # The world has had every MPI_Comm_dup and a barrier, and the idle communicator two barriers.
    assert counted.max() > 40_000 and counted[barriers["comm"].iloc[-2]] == barriers["ordinal"].iloc[-2] == 2
    assert (barriers["ordinal"][:-2] == 1).all()


def test_full_keeps_every_event(record):
    trace, _ = record(["--full"], [], steps=20)
    assert [process.properties.thinned_ns for process in processes(trace)] == [0, 0]


@pytest.mark.parametrize("how", ["collective", "listener"])
def test_a_hang_is_found_and_has_its_last_calls(openmpi, jsirun, tmp_path, how):
    def stuck():
        found = []
        with suppress(GvarpError, FileNotFoundError):  # the ranks are still starting
            found = processes(tmp_path)
        waited = [p.status.time_ns - call.enter_ns for p in found[:1] for call in p.status.pending if p.extent.rows > 9]
        return waited and waited[0] > 3e9

    command = openmpi.command(2, jsirun, "-o", tmp_path, "--thin-after", 0, openmpi.compile(SOURCE), 300, how)
    with running(command, env=openmpi.env):
        wait_until(stuck, every_s=0.3)
        trace = gvarp.open_trace(tmp_path)
        ending, segments = trace.analyze().summary["ending"], trace.segments()
    assert ending["hung"] and ending["culprits"] == [1]
    places = {place["ranks"][0]: place for place in ending["places"]}
    assert places[1]["call"] == "MPI_Allreduce" and places[1]["state"] == "computing"
    if how == "collective":
        assert [(c["number"], c["never_entered"]) for c in ending["collectives"]] == [(307, [1])]
    else:
        assert (places[0]["call"], places[0]["peers"]) == ("MPI_Wait", [1])
    last = segments[(segments["rank"] == 1) & (segments["category"] == "comm")].iloc[-1]
    assert (last["name"], last["bytes"]) == ("MPI_Allreduce", 299 % 251 + 1)


def test_a_crash_leaves_exact_counts_and_the_last_calls(openmpi, jsirun, tmp_path):
    openmpi.run(2, jsirun, "-o", tmp_path, "--thin-after", 0, openmpi.compile(SOURCE), 120, "crash", check=False)
    found = tables(processes(tmp_path)[1])
    assert found["passes"].query("name == 'MPI_Allreduce'")["count"].sum() == 120
    assert found["operations"].query("thread == 0").iloc[-1][["name", "bytes"]].tolist() == ["MPI_Allreduce", 120]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--full", "--thin-after", "1M"], "--full keeps every event"),
        (["--keep-last", "1M", "--thin-after", "0"], "--keep-last keeps every event"),
        (["--thin-after", "soon"], "--thin-after is 'soon'"),
    ],
)
def test_contradicting_options_are_refused(jsirun, options, said):
    done = run(jsirun, *options, "true", check=False)
    assert done.returncode == 2 and said in done.stderr
