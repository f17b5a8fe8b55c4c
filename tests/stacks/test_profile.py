"""Made-up samples with known shares. A run has 200 steps, and the second hundred are the slow ones."""

import numpy as np
import pytest

from gvarp.analysis.base.team import run_forked
from gvarp.analysis.stacks import samples
from gvarp.trace.definitions import Frame, Properties, PythonFrame
from gvarp.trace.format import Kind, Whose
from gvarp.trace.writer import TraceWriter
from tests.stacks.conftest import ALWAYS, NEVER, by_function, profile_of

PERIOD_NS, STEPS, START_NS = 20_300_000, 100, 10**9
PACKAGES = "/venv/lib/python3.11/site-packages"


def define(writer, stack):
    """Such as "main libm.so:pow", or "train.py:fit lightning/loop.py:run" in Python."""
    frames = []
    for text in stack.split():
        where, _, name = text.replace("::", "@").rpartition(":")
        if where.endswith(".py"):
            frames.append(PythonFrame(name, f"{PACKAGES}/{where}" if "/" in where else f"/home/{where}", len(name)))
        else:
            start = Frame(f"/gone/{where or 'app'}", (where or "app").encode().hex(), 100 * sum(name.encode()))
            writer.function(start, 50, name.replace("@", "::"))
            frames.append(start._replace(offset=start.offset + 9))
    return writer.stack(frames)


def write(trace, usual_ms, slow_ms, ranks=1, seed=0, threads=(), **columns):
    """Takes each stack's milliseconds in a step. Returns the arguments of `grown` after the ranks."""
    random = np.random.default_rng(seed)
    middle_ns = START_NS + STEPS * sum(usual_ms.values()) * 10**6
    end_ns = middle_ns + STEPS * sum(slow_ms.values()) * 10**6
    for rank in range(ranks):
        properties = Properties("h", 100 + rank, clock="c", run="r", rank=rank, size=ranks, rank_source="mpi")
        with TraceWriter(trace, properties) as writer:
            node = writer.node(Kind.REGION, "region_begin", detail="all")
            writer.write_calls({"enter_ns": [START_NS, end_ns], "exit_ns": [START_NS, end_ns], "node": node})
            for tid, pair in enumerate([(usual_ms, slow_ms), *threads], 1):
                for times_ms, begin_ns, until_ns in zip(pair, (START_NS, middle_ns), (middle_ns, end_ns), strict=True):
                    time_ns = np.arange(begin_ns + PERIOD_NS, until_ns, PERIOD_NS)
                    shares = np.array([*times_ms.values()]) / sum(times_ms.values())
                    stack = random.choice([define(writer, stack) for stack in times_ms], len(time_ns), p=shares)
                    rows = {"time_ns": time_ns, "span_ns": PERIOD_NS, "stack": stack, "tid": tid, "whose": min(tid, 2)}
                    writer.write_evidence(stack_samples=rows | (columns if tid == len(threads) + 1 else {}))
    return np.array([[middle_ns, end_ns]]), STEPS, np.array([[START_NS, middle_ns]]), STEPS


USUAL = {"main relax": 50, "main pack": 30, "main libmpi.so.40:PMPI_Allreduce libopen-pal.so.40:opal_progress": 20}
WAIT = [*USUAL][2]


def test_a_function_that_grew_is_named_with_the_time_of_its_system_library(tmp_path):
    spans = write(tmp_path, USUAL, USUAL | {"main rebuild libm.so.6:pow": 40, WAIT: 60}, ranks=2)
    growth = profile_of(tmp_path).grown([0, 1], *spans)
    (function,) = growth.functions
    assert function.items() >= {"function": "rebuild", "mostly_in": "pow"}.items()
    assert function["lost_s"] == pytest.approx(4, rel=0.15)
    assert growth.uniform is False and not growth.runtime
    assert sum(stack["slow_s"] - stack["usual_s"] for stack in growth.flame) == pytest.approx(0.08, rel=0.02)
    assert {stack["stack"][-1]["function"] for stack in growth.flame} == {"relax", "pack", "pow", "MPI_Allreduce"}


@pytest.mark.parametrize(("usual", "uniform"), [(USUAL, True), ({"main relax": 100}, None)])
def test_whether_all_code_slowed_alike_shows_only_with_several_functions(tmp_path, usual, uniform):
    spans = write(tmp_path, usual, {stack: 2 * ms for stack, ms in usual.items()})
    assert profile_of(tmp_path).grown([0], *spans).uniform is uniform


def test_noise_is_seldom_called_growth(tmp_path):
    many = {f"main {'f' * size}": size for size in range(1, 13)}
    spans = write(tmp_path, many, many, ranks=60)
    profile = profile_of(tmp_path)
    growths = [profile.grown([rank], *spans) for rank in range(60)]
    assert sum(bool(growth.functions) or growth.uniform is not None for growth in growths) <= 3


def test_without_usual_steps_it_tells_where_the_time_is(tmp_path):
    slow, steps, *_ = write(tmp_path, USUAL, USUAL)
    assert [*by_function(profile_of(tmp_path).grown([0], slow, steps, NEVER, 0).functions)] == ["relax", "pack"]


def test_threads_that_work_side_by_side_count_once(tmp_path):
    usual, slow = {"main relax": 100}, {"main relax": 100, "main libgomp.so.1:GOMP_barrier": 50}
    worker = {"libgomp.so.1:wait": 100}, {"libgomp.so.1:wait": 100, "libgomp.so.1:start refine._omp_fn.0": 50}
    spans = write(tmp_path, usual, slow, threads=[worker] * 3)
    lost_s = by_function(profile_of(tmp_path).grown([0], *spans).functions)["refine"]["lost_s"]
    assert lost_s == pytest.approx(5, rel=0.15)


@pytest.mark.parametrize(
    ("cause", "frames"),
    [
        ("compilation", "torch/_dynamo/convert_frame.py:_compile sympy/core.py:expand libc.so.6:malloc"),
        ("compilation", "jax/_src/compiler.py:backend_compile_and_load"),
        ("autotuning", "libtorch_cuda.so:at::native::get_plans_from_find libcudart.so.13:cudaDeviceSynchronize"),
        ("autotuning", "libcudnn_graph.so.9: libnvrtc.so.13:nvrtcCompileProgram"),
        ("gpu_allocator", "libcudart.so.13:cudaMalloc libc.so.6:ioctl"),
        ("allocator", "libc.so.6:free libc.so.6:munmap"),
    ],
)
def test_a_runtimes_work_is_told_by_its_frames_and_goes_to_the_users_function(tmp_path, cause, frames):
    usual = {"train.py:step torch/_dynamo/eval_frame.py:_fn": 60, "train.py:log": 40}
    spans = write(tmp_path, usual, usual | {f"train.py:step {frames}": 50})
    growth = profile_of(tmp_path).grown([0], *spans)
    assert growth.runtime == {cause: pytest.approx(5, rel=0.2)}
    assert [*by_function(growth.functions)] == ["step"] and growth.uniform is False


def test_importing_a_compiler_is_not_compiling(tmp_path):
    usual = {"train.py:step": 100}
    spans = write(tmp_path, usual, usual | {"train.py:step torch/_dynamo/convert_frame.py:<module>": 50})
    assert not profile_of(tmp_path).grown([0], *spans).runtime


def test_a_framework_is_named_only_where_the_user_has_handed_the_run_over(tmp_path):
    fit = "train.py:main lightning/loop.py:run"
    times_ms = {
        f"{fit} train.py:training_step torch/nn.py:linear libtorch_cpu.so:sgemm": 45,
        f"{fit} lightning/module.py:backward torch/autograd.py:run": 30,
        f"{fit} train.py:load train.py:<listcomp> PIL/Image.py:resize": 15,
        "train.py:main torch/serialization.py:save": 10,
    }
    write(tmp_path, times_ms, times_ms)
    hotspots = profile_of(tmp_path).hotspots()
    assert [*by_function(hotspots)] == ["training_step", "backward", "load", "main"]
    assert [spot["share"] for spot in hotspots] == pytest.approx([0.45, 0.3, 0.15, 0.1], abs=0.04)


def test_hotspots_have_names_that_their_reader_can_use(tmp_path):
    times_ms = {
        "train.py:Attention.forward": 35,
        "train.py:Mlp.forward": 25,
        "libc.so.6:start_thread libgomp.so.1:gomp_barrier_wait": 18,
        "MAIN__ relax_ libm.so.6:expf64": 13,
        "MAIN__ solve_ libblas.so.3:": 9,
    }
    write(tmp_path, times_ms, times_ms)
    first, second, idle, fortran, stripped = profile_of(tmp_path).hotspots()
    assert [(spot["function"], spot["full_name"]) for spot in (first, second)] == [
        ("forward", "Attention.forward"),
        ("forward", "Mlp.forward"),
    ]
    assert idle["function"] == "[idle OpenMP threads]" and "hint" not in idle
    assert (fortran["function"], fortran["mostly_in"]) == ("relax", "exp")
    assert stripped["hint"].startswith("libblas.so.3 has no symbols for this code, which solve calls.")


def test_a_loaders_workers_count_only_while_they_make_batches(tmp_path):
    loop = "train.py:main multiprocessing/process.py:_bootstrap torch/worker.py:_worker_loop"
    worker = {f"{loop} train.py:augment": 20, f"{loop} multiprocessing/queues.py:get": 80}
    write(tmp_path, USUAL, USUAL, threads=[(worker, worker)], whose=Whose.WORKER)
    (function,) = profile_of(tmp_path).loader_functions([0], ALWAYS)
    assert (function["function"], function["share"]) == ("augment", 1)


def test_a_loader_without_workers_has_the_functions_that_it_calls(tmp_path):
    times_ms = {"train.py:main torch/utils/data/fetch.py:fetch train.py:augment": 30, "train.py:main train.py:step": 70}
    write(tmp_path, times_ms, times_ms)
    (function,) = profile_of(tmp_path).loader_functions([0], ALWAYS)
    assert (function["function"], function["share"]) == ("augment", 1)


def test_a_long_run_keeps_a_fair_selection_whatever_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "_MOST_PER_RANK", 300)
    monkeypatch.setattr("gvarp.analysis.read.job._MAX_GROUP_RANKS", 1)
    write(tmp_path, USUAL, USUAL, ranks=4)
    alone, shared = profile_of(tmp_path), run_forked(2, lambda team: profile_of(tmp_path, team))
    assert (alone.summary(), alone.folded()) == (shared.summary(), shared.folded())
    assert 600 < alone.summary()["samples"] <= 1200
    assert sum(int(line.rpartition(" ")[2]) for line in alone.folded().splitlines()) == pytest.approx(80_000, rel=0.1)


def test_odd_names_and_undefined_stacks_do_no_harm(tmp_path):
    with TraceWriter(tmp_path, Properties("h", 1, rank=0, size=1)) as writer:
        writer.write_calls({"enter_ns": [1, 10**9], "exit_ns": [1, 10**9], "node": writer.node(Kind.COMM, "MPI_Wait")})
        stacks = [writer.stack([PythonFrame("a;b\nc 7", "/x.py", 1)]), 99, 0, -1]
        writer.write_evidence(stack_samples={"time_ns": [10**8] * 4, "span_ns": 10**7, "stack": stacks})
    assert profile_of(tmp_path).folded() == "a,b c 7 (x.py) 10\n"
