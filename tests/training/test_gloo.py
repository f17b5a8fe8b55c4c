"""What a real PyTorch job leaves in its trace: Gloo's communication, and the steps and batches of its loop."""

import sys
from importlib.util import find_spec

import pytest

from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Activity, Role
from tests.support import need, run
from tests.training.conftest import PROGRAMS, line_of

JOB = PROGRAMS / "gloo_job.py"
STEPS = 6


@pytest.fixture(scope="module")
def job(jsirun, tmp_path_factory):
    """What the job printed untraced and traced, and each rank's process and tables."""
    need(find_spec("torch"), "PyTorch is not installed")
    folder = tmp_path_factory.mktemp("gloo")
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1, "RANK": None, "WORLD_SIZE": None}
    plain = run(sys.executable, JOB, folder / "plain", env=env, timeout=300)
    traced = run(jsirun, "-o", folder / "trace", sys.executable, JOB, folder / "traced", env=env, timeout=300)
    ranks = {}
    for process in map(read_process, (folder / "trace").glob("*.gvt")):
        found = tables(process)
        lines = {key: node.python_stack[-1].line for key, node in process.nodes.items() if node.python_stack}
        for table in (found["calls"], found["activities"]):
            table["line"] = table.node.map(lines)
        found["operations"]["line"] = found["calls"].line.to_numpy()[found["operations"].call]
        ranks[process.properties.rank] = process, found
    return plain, traced, ranks


def at(job, rank, table, comment):
    rows = job[2][rank][1][table]
    return rows[rows.line == line_of(JOB, comment)]


def test_losses_compiled_code_and_pickles_are_as_untraced(job):
    plain, traced, _ = job
    assert "unique_graphs': 1" in plain.stdout
    assert (traced.stdout, traced.stderr) == (plain.stdout, plain.stderr)


def test_gloo_tells_the_ranks_and_their_groups(job):
    processes = {rank: process for rank, (process, _) in job[2].items() if rank >= 0}
    assert {rank: process.properties.size for rank, process in processes.items()} == {0: 3, 1: 3, 2: 3}
    world, *pairs = comms = list(processes[0].comms.values())
    assert [comm.members for comm in comms] == [((0, 3, 1),), ((0, 2, 2),), ((0, 2, 2),)]
    assert pairs[0].key != pairs[1].key
    assert (list(processes[1].comms.values()), list(processes[2].comms.values())) == ([world], comms)


def test_a_collective_is_posted_with_root_and_size_and_then_waited_for(job):
    expected = dict(allreduce=(-1, 80), broadcast=(2, 12), reduce=(1, 4), allgather=(-1, 10), gather=(1, 10))
    expected |= dict(scatter=(2, 10), alltoall_single=(-1, 24), barrier=(-1, 0))
    for rank in range(3):
        for name, (root, size) in expected.items():
            post, end = at(job, rank, "operations", name).itertuples()
            assert (post.name, post.role, post.comm) == (f"gloo::{name}", Role.POST_COLLECTIVE, 1)
            assert (post.peer, post.bytes) == (root, size)
            assert (end.name, end.role, end.request_back) == ("gloo::wait", Role.COMPLETE, 1)


def test_a_wait_that_throws_keeps_its_length(job):
    calls = at(job, 0, "calls", "throws")
    assert list(calls.name) == ["gloo::broadcast", "gloo::wait"] and calls.duration_ns.min() > 0


def test_peers_in_a_subgroup_are_ranks_of_the_job(job):
    def rows(rank, comment):
        return at(job, rank, "operations", comment)[["role", "comm", "peer", "tag", "bytes"]].to_numpy().tolist()

    assert rows(0, "in a subgroup")[0] == [Role.POST_COLLECTIVE, 3, 2, 0, 4]
    assert rows(0, "from anyone") == [[Role.POST_RECEIVE, 2, -2, 5, 28], [Role.COMPLETE, 2, 2, 5, 28]]
    assert rows(2, "send")[0] == [Role.POST_SEND, 2, 0, 5, 28]


def test_waits_for_a_future_and_in_the_backward_pass_are_calls(job):
    late_post_ns = at(job, 1, "calls", "future").enter_ns.iloc[0]
    post, *waits = at(job, 0, "calls", "future").itertuples()
    assert post.exit_ns > late_post_ns or (waits[-1].name == "gloo::wait" and waits[-1].exit_ns > late_post_ns)
    assert list(at(job, 0, "calls", "backward").name) == ["gloo::allreduce", "gloo::wait"] * STEPS
    assert not at(job, 0, "activities", "future").kind.eq(Activity.BLOCKED).any()


def test_two_optimizers_make_one_step_with_its_batchs_size(job):
    for rank in range(3):
        tokens = [4 * (3 + step + rank) for step in range(STEPS)]
        steps = at(job, rank, "activities", "steps").query(f"kind == {Activity.STEP:d}").sort_values("start_ns")
        assert list(steps.bytes) == tokens
        assert list(at(job, rank, "calls", "backward").work[::2]) == tokens


def test_only_time_inside_a_loader_counts_as_the_data_loader(job):
    def counts(comment):
        rows = at(job, 0, "activities", comment)
        return [rows.calls[rows.kind == kind].sum() for kind in (Activity.DATA_LOADER, Activity.BLOCKED)]

    assert counts("loads") == [STEPS + 1, 0]  # the last request finds the data at an end
    assert counts("logs") == counts("naps") == [0, STEPS]
    loaded, blocked = counts("fetches")
    assert loaded == 0 < blocked
