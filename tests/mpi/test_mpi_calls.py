"""Every call's operations, against what the programs themselves expect."""

import re

import pytest

from gvarp.trace.format import Kind, Role
from tests.mpi.traces import ENDS, PROGRAMS, assert_ranks_agree, trace
from tests.support import run


def header(mpi, *flags: str) -> str:
    return run(mpi.tool("mpicc"), "-E", *flags, "-x", "c", "-", input="#include <mpi.h>\n").stdout


def check_transcripts(mpi, jsirun, folder, program: str, size: int, *flags: str):
    ranks, _ = trace(mpi, jsirun, folder, size, mpi.compile(PROGRAMS / f"{program}.c", "-O0", *flags))
    for me, rank in enumerate(ranks):
        assert rank.transcript() == [line.strip() for line in (folder / f"expected.{me}").read_text().splitlines()]
    assert_ranks_agree(ranks)
    return ranks


@pytest.mark.parametrize(("program", "size"), [("point_to_point", 3), ("collectives", 3), ("windows_and_files", 2)])
def test_calls_in_their_plain_and_large_forms(any_mpi, jsirun, tmp_path_factory, program, size):
    check_transcripts(any_mpi, jsirun, tmp_path_factory.mktemp("plain"), program, size)
    if "MPI_Send_c" in header(any_mpi):
        check_transcripts(any_mpi, jsirun, tmp_path_factory.mktemp("large"), program, size, "-DLARGE")


def test_peers_are_ranks_of_the_job_on_every_communicator(any_mpi, jsirun, tmp_path):
    ranks = check_transcripts(any_mpi, jsirun, tmp_path, "communicators", 3)
    members = [comm.ranks() for comm in ranks[2].process.comms.values()]
    assert members[:3] == [[0, 1, 2], [2, 1, 0], [2, 1, 0]]
    assert members[-3:] == [[1, 2, 0], [1, 2, 0], [2, 0, 1]]
    assert re.match("Open MPI|MPICH", ranks[0].process.properties.mpi)
    kinds = {node.name: node.kind for node in ranks[0].process.nodes.values()}
    assert (kinds["MPI_Comm_split"], kinds["MPI_Send"]) == (Kind.SETUP, Kind.COMM)


def test_sessions_and_partitions(any_mpi, jsirun, tmp_path):
    if "MPI_Session_init" in header(any_mpi):
        check_transcripts(any_mpi, jsirun, tmp_path, "sessions", 2)
    else:
        assert any_mpi.name == "openmpi"  # before version 5


def test_threads_keep_their_requests_and_types_apart(any_mpi, jsirun, tmp_path):
    [rank], _ = trace(any_mpi, jsirun, tmp_path, 1, any_mpi.compile(PROGRAMS / "threads.c", "-pthread"))
    assert_ranks_agree([rank])
    assert rank.totals()["MPI_Isend"] == (8000, 8000 * 18)
    links = [(row.request_thread, rank.posted(row).role) for row in rank.rows if row.role in ENDS]
    assert [role for thread, role in links if thread] == [Role.POST_COLLECTIVE] * 4


def assert_polls_fit_in_their_runs(rank):
    inside_ns = rank.operations[rank.operations["role"] == Role.POLLS].groupby("call")["bytes"].sum()
    runs = rank.calls.loc[inside_ns.index]
    # The margin is for turning ticks into nanoseconds, which is done apart for the two.
    assert (inside_ns - 1.01 * (runs["exit_ns"] - runs["enter_ns"])).max() <= 100


def test_no_poll_of_a_short_spin_is_timed_twice(any_mpi, jsirun, tmp_path):
    (rank,), _ = trace(any_mpi, jsirun, tmp_path, 1, any_mpi.compile(PROGRAMS / "short_spins.c", "-O0"))
    assert rank.operations.query(f"role == {Role.POLLS.value}")["tag"].sum() == 12_000
    assert_polls_fit_in_their_runs(rank)


def test_spinning_polls_are_counted_exactly_and_keep_their_pauses(any_mpi, jsirun, tmp_path):
    (rank,), _ = trace(any_mpi, jsirun, tmp_path, 1, any_mpi.compile(PROGRAMS / "spins.c", "-O0"))
    polls = rank.operations[rank.operations["role"] == Role.POLLS]
    assert polls.groupby("peer", sort=False)["tag"].sum().tolist() == [150_000, 50_000, 50_000]
    assert rank.transcript()[-2] == "MPI_Test: cancelled #5"
    runs = rank.calls.loc[polls["call"].unique()]
    assert len(runs) < 25_000
    assert_polls_fit_in_their_runs(rank)
    polls_before = polls.groupby("call")["tag"].sum().cumsum().shift(fill_value=0)
    # Up to seven polls after a pause do not read the clock, and so count as before it.
    for count in (50_000, 100_000):
        assert polls_before[runs["gap_ns"] >= 30e6].between(count, count + 7).any()


def test_work_before_the_poll_that_ends_a_spin_stays_work(any_mpi, jsirun, tmp_path):
    (rank,), _ = trace(any_mpi, jsirun, tmp_path, 1, any_mpi.compile(PROGRAMS / "spin_ends.c", "-O0"))
    ends = rank.operations.query(f"role == {Role.COMPLETE.value}")["call"]
    assert len(ends) == 8
    assert (rank.calls.loc[ends, "gap_ns"] >= 4.9e6).all()
