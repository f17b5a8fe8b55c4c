import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvarp.errors import GvarpError, UsageError
from gvarp.probe.collectives import KINDS, Buffers, bandwidths_gb_s, true_bytes
from gvarp.probe.config import read_config
from gvarp.probe.devices import Cpu
from gvarp.probe.environment import merge, oddities
from gvarp.probe.joining import place_in_job
from gvarp.probe.local import local_workloads
from gvarp.probe.outliers import slow_rows
from gvarp.probe.plan import Plan, make_plan

# nccl-tests: doc/PERFORMANCE.md, and for gather and scatter their GetBw functions; at 8 ranks.
BUS_FACTORS = {"allreduce": 1.75, "broadcast": 1, "reduce": 1}
BUS_FACTORS |= dict.fromkeys(("allgather", "reduce_scatter", "alltoall", "alltoall_list", "gather", "scatter"), 0.875)


@pytest.mark.parametrize(("task", "factor"), BUS_FACTORS.items())
def test_bandwidths_are_those_of_nccl_tests(task, factor):
    assert true_bytes(task, 8_000_000, 8) == 8_000_000
    assert bandwidths_gb_s(task, 8_000_000, 8, latency_us=2000) == pytest.approx((4, 4 * factor))


@given(st.sampled_from(sorted(BUS_FACTORS)), st.integers(2, 5), st.integers(4, 9000), st.data())
def test_the_check_takes_the_defined_result_and_no_other(task, members, size, data):
    everyone = [Buffers(task, size, member, members, Cpu(), salt=3) for member in range(members)]
    sent = np.array([buffers.send for buffers in everyone])  # by sender, block and element
    member = 0 if KINDS[task].to_root else data.draw(st.integers(0, members - 1))
    own = everyone[member]
    own.receive[:] = {
        "allreduce": lambda: sent.sum(axis=0),
        "reduce": lambda: sent.sum(axis=0),
        "reduce_scatter": lambda: sent.sum(axis=0)[member],
        "broadcast": lambda: sent[0],
        "scatter": lambda: sent[0, member],
        "allgather": lambda: sent[:, 0],
        "gather": lambda: sent[:, 0],
    }.get(task, lambda: sent[:, member])()
    own.check()
    own.receive.flat[data.draw(st.integers(0, own.receive.size - 1))] += data.draw(st.sampled_from([1, np.nan, np.inf]))
    with pytest.raises(GvarpError, match="wrong in 1 of"):
        own.check()


def test_a_wrong_product_is_caught():
    work = local_workloads(Plan(tasks=("gemm",), precisions=("float32",)), Cpu(), [])[0].prepare()
    product = work.step()
    assert work.is_right()
    product[0, 0] += 1
    assert not work.is_right()
    work.step()[5, 7] = np.nan
    assert not work.is_right()


@pytest.mark.parametrize("peers", [2, 3, 16, 1000])
def test_only_a_row_beyond_the_noise_stands_out(peers):
    random = np.random.default_rng(peers)
    moods = random.lognormal(0, 0.5, 12)  # what slows all ranks at once
    times = random.lognormal(0, 0.05, (peers, 12)) * moods
    assert slow_rows(times) == {}
    times[0] *= 0.5 if peers > 2 else 1  # a fast rank does not make the others slow
    times[1] *= 2
    assert {row: found.slowdown for row, found in slow_rows(times).items()} == {1: pytest.approx(2, rel=0.1)}
    noisy = random.lognormal(0, 0.3, (peers, 12))
    noisy[1] *= 1.2
    assert slow_rows(noisy) == {}


def test_the_environment_check_names_the_odd_ranks():
    ranks = [{"host": "a", "cores": [0], "gpu_id": "x"}] * 2 + [{"host": "b", "cores": [0], "gpu_id": "x"}]
    warnings = oddities(ranks, merge([{"gpu_driver": "580"}, {"gpu_driver": "580"}, {"gpu_driver": "570"}]))
    assert warnings[0] == "gpu_driver differs: 580 on ranks 0-1; 570 on rank 2"
    assert [warning.split(";")[0] for warning in warnings[1:]] == [
        "ranks 0-1 have less than a core each",
        "ranks 0-1 share GPUs",
    ]


def test_torchrun_under_srun_counts_its_own_ranks(monkeypatch):
    for name, value in {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "RANK": "5", "WORLD_SIZE": "8"}.items():
        monkeypatch.setenv(name, value)
    assert place_in_job() == (1, 2)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    assert place_in_job() == (5, 8)


CONFIG = "# nightly\ntasks: [GEMM, all-reduce]\nsizes:\n\t- 8\n\t- 64 KiB\n\t- 1MB\nprecisions: fp32\nDuration: 5 s\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_is_read_however_it_was_saved_and_flags_beat_it(tmp_path, encoding):
    (tmp_path / "p.yaml").write_text(CONFIG, encoding, newline="\r\n")
    plan = make_plan(read_config(tmp_path / "p.yaml"), {"duration": "2.5", "tasks": None})
    assert plan == Plan(("gemm", "allreduce"), (8, 65536, 10**6), precisions=("float32",), duration=2.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device: cpu\ntask: gemm", "line 2: the setting 'task' is unknown; did you mean tasks"),
        ("tasks: gemm\ntasks: memory", "line 2: tasks is set twice"),
        ("tasks:", "line 1, tasks: the value is missing"),
        ("tasks: {gemm: 1}", "takes a value or a flat list"),
        ("tasks: &a [*a]", "takes a value or a flat list"),
        ("tasks: [gemm", "line 1: expected"),
        ("sizes: 5GiB", "not a size from 4 bytes to 4GiB"),
        ("sizes: 1.024", "not a size"),
        ("sizes: 8,192,000", "write numbers without one"),
        ("duration: .nan", "not a number of seconds"),
        ("duration: 2,5", "not a number of seconds"),
        ("- gemm", "holds no settings"),
        ("", "holds no settings"),
        ("tasks: gemm\n---\ntasks: memory", "several documents"),
        pytest.param("tasks: " + "[" * 5000, "is not YAML", id="deep"),
        pytest.param("#" * 70_000, "over 64 KiB", id="large"),
    ],
)
def test_a_bad_file_gets_its_line_and_cause(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_config(tmp_path / "p.yaml")
