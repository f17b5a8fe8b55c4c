"""`gvarp import` on dumps of PyTorch's Flight Recorder."""

import json
import os
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gvarp
from gvarp.importers.job import import_trace
from tests.importers.test_public_traces import DATA

PUBLIC = DATA / "flight-recorder"
FRAMES = [
    {"name": "all_reduce", "filename": "/venv/site-packages/torch/distributed_c10d.py", "line": 3000},
    {"name": "step", "filename": "/home/me/train.py", "line": 41},
]


def entry(group, number, state="completed", name="nccl:all_reduce", **keys):
    title = "default_pg" if group == 0 else "undefined"
    record = {"pg_id": group, "process_group": (str(group), title), "collective_seq_id": number, "frames": FRAMES}
    return record | {"profiling_name": name, "state": state, "retired": state == "completed"} | keys


def save(folder, rank, entries, groups=(), as_json=False, first_id=0, **keys):
    for number, record in enumerate(entries):
        record |= {"record_id": first_id + number, "time_created_ns": 1_700_000_000 * 10**9 + number}
    config = {str(n): {"name": str(n), "desc": "undefined", "ranks": str(ranks)} for n, ranks in dict(groups).items()}
    dump = {"version": "2.9", "pg_config": config, "entries": entries} | keys
    folder.mkdir(exist_ok=True)
    (folder / f"trace_rank_{rank}").write_bytes(json.dumps(dump).encode() if as_json else pickle.dumps(dump, 2))


def diagnosed(inputs, trace):
    notes = import_trace(inputs, trace).notes
    return gvarp.open_trace(trace).analyze().summary["ending"], notes


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="no public traces; set GVARP_TEST_DATA to their directory")
@pytest.mark.parametrize(
    ("missing", "culprits"), [((), [9, 14]), ((0, 8, 13), [9, 14]), ((9,), [14]), ((9, 14), [9, 14])]
)
def test_the_public_dumps_give_the_ranks_that_their_authors_broke(tmp_path, missing, culprits):
    ending, _ = diagnosed([PUBLIC / f"_dump_{rank}" for rank in range(16) if rank not in missing], tmp_path)
    assert (ending["hung"], ending["deadlock"], ending["culprits"]) == (True, False, culprits)


@settings(max_examples=12)
@given(st.sets(st.integers(0, 5), min_size=1, max_size=2), st.integers(0, 3), st.booleans(), st.integers(0, 3))
def test_ranks_that_stop_are_found_through_any_groups(tmp_path_factory, stopped, stop_at, as_json, ahead):
    """Six ranks reduce along rows and then along columns. The others issue `ahead` operations past their first wait."""
    folder, groups = tmp_path_factory.mktemp("dumps"), {1: [0, 1, 2], 2: [3, 4, 5], 3: [0, 3], 4: [1, 4], 5: [2, 5]}

    def group_at(rank, index):
        return 3 + rank % 3 if index % 2 else 1 + rank // 3

    def finishes(rank, index):
        members = groups[group_at(rank, index)]
        return index < 2 + stop_at or all(n not in stopped and finishes(n, index - 1) for n in members)

    for rank in range(6):
        done = next(index for index in range(99) if not finishes(rank, index))
        states = ["completed"] * done + ["scheduled"] * (0 if rank in stopped else 1 + ahead)
        save(
            folder,
            rank,
            [entry(group_at(rank, i), i // 2 + 1, state) for i, state in enumerate(states)],
            groups,
            as_json,
        )
    ending, _ = diagnosed([folder], folder / ".trace")
    assert ending["culprits"] == sorted(stopped) and not ending["deadlock"]
    assert ending["places"][-1]["stack"] in ([], ["all_reduce (distributed_c10d.py:3000)", "step (train.py:41)"])
    assert ending["collectives"][0]["waiting"][0]["site"] == "step (train.py:41)"


def test_a_dump_of_active_operations_alone_is_counted_by_its_status(tmp_path):
    for rank in range(3):
        status = {"0": {"last_enqueued_collective": 7 if rank == 1 else 8, "last_completed_collective": 7}}
        entries = [] if rank == 1 else [entry(0, 8, "started")]
        save(tmp_path / "in", rank, entries, {0: [0, 1, 2]}, first_id=7, pg_status=status)
    ending, _ = diagnosed([tmp_path / "in"], tmp_path / "trace")
    assert ending["culprits"] == ending["collectives"][0]["never_entered"] == [1]


def test_a_gloo_collective_that_timed_out_did_not_finish(tmp_path):
    for rank in range(2):
        entries = [entry(0, n, "scheduled", "gloo:all_reduce", retired=True) for n in range(1, 5 - rank)]
        save(tmp_path / "in", rank, entries)
    assert diagnosed([tmp_path / "in"], tmp_path / "trace")[0]["culprits"] == [1]


def test_a_batch_of_messages_waits_for_all_its_peers(tmp_path):
    def batch(state, *names):
        parts = [entry(0, 0, "scheduled", f"nccl:{name}", is_p2p=True) for name in names]
        return [*parts, entry(0, 0, state, "nccl:coalesced", is_p2p=True)]

    for rank, names in enumerate([("recv 0<-1",), ("send 1->0", "recv 1<-2"), ("send 2->1",)]):
        entries = batch("completed", *names) + (batch("started", *names) if rank < 2 else [])
        save(tmp_path / "in", rank, entries, {0: [0, 1, 2]})
    assert diagnosed([tmp_path / "in"], tmp_path / "trace")[0]["culprits"] == [2]


def test_different_collectives_are_a_deadlock(tmp_path):
    for rank in range(3):
        name = "nccl:broadcast" if rank == 2 else "nccl:all_reduce"
        save(tmp_path / "in", rank, [entry(0, 1), entry(0, 2, "started", name)], {0: [0, 1, 2]})
    ending, _ = diagnosed([tmp_path / "in"], tmp_path / "trace")
    assert (ending["deadlock"], ending["culprits"]) == (True, [2])


def test_no_code_in_a_pickle_runs_and_a_bad_dump_costs_only_itself(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = tmp_path / "in"
    for rank in range(4):
        save(folder, rank, [entry(0, 1), entry(0, 2, "started")][: 1 if rank == 3 else 2], {0: [0, 1, 2, 3]})
    save(folder, 1, [], more=Code())
    (folder / "trace_rank_2").write_bytes((folder / "trace_rank_2").read_bytes()[:-40])
    ending, notes = diagnosed([folder], tmp_path / "trace")
    assert not (tmp_path / "ran").exists()
    assert "trace_rank_1 names Python code" in notes[0] and "trace_rank_2 is cut or damaged" in notes[1]
    assert (ending["culprits"], ending["collectives"][0]["unknown"]) == ([3], [1, 2])
    with pytest.raises(gvarp.GvarpError, match="names Python code"):
        import_trace([folder / "trace_rank_1"], tmp_path / "other")
