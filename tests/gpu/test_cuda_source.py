"""The CUDA source and the device buffers, against a stand-in driver built on CUDA 12's and 13's headers."""

import json
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from gvarp import open_trace
from gvarp.trace.dump import tables
from gvarp.trace.format import Kind, Role, StreamState
from tests.gpu.standin import StandIn
from tests.support import ROOT, run
from tests.tracer.recorded import check, only_process

newest_only = pytest.mark.parametrize("standin", [13], indirect=True)


@pytest.fixture(scope="module", params=[12, 13])
def standin(request, tmp_path_factory):
    return StandIn(request.param, tmp_path_factory.mktemp("standin"))


@pytest.fixture
def play(jsirun, standin, tmp_path):
    def traced(scenario, *options, driver=standin, env=None, check=True):
        env = {**(env or {}), "LD_LIBRARY_PATH": driver.folder}
        done = run(jsirun, "--accl", *options, driver.program, scenario, cwd=tmp_path, env=env, check=check)
        process = only_process(tmp_path / "measurement")
        found = tables(process)
        launchers = [process.nodes.get(node) for node in found["device"]["launch_node"]]
        found["device"]["launcher"] = [node and f"{node.name} {node.detail}".strip() for node in launchers]
        found["device"]["launcher"] = found["device"]["launcher"].fillna("")
        return SimpleNamespace(done=done, process=process, **found)

    return traced


def listing(tmp_path, **kernels):
    entries = [
        {
            "name": name,
            "critical": [dict(zip(("param", "offset", "size"), field, strict=True)) for field in fields],
            "data_dependent": name == "two",
        }
        for name, fields in kernels.items()
    ]
    (tmp_path / "kernels.json").write_text(json.dumps({"kernels": entries}))
    return "--kernel-params", tmp_path / "kernels.json"


def test_kernels_join_their_launches_on_the_hosts_clock(play):
    trace = play("kernels", env={"GVARP_COMM_KERNELS": "unused, my_ex"})
    assert list(trace.device["kind"][7:]) == [Kind.COMM_KERNEL] * 2
    device, calls = trace.device[:7], trace.calls[:4]
    assert trace.done.stderr == ""
    assert list(device["kind"]) == [Kind.KERNEL] * 2 + [Kind.COMM_KERNEL] + [Kind.KERNEL] * 4
    assert list(device["launcher"][:2]) == ["cuLaunchKernel first", "cuLaunchKernel second"]
    assert list(device["launcher"][3:]) == ["cuGraphLaunch"] * 3 + [""]
    assert list(device["name"][[0, 1, 3, 6]]) == ["first", "second", "in_graph", "never_launched"]
    columns = ["grid0", "grid1", "grid2", "block0", "block1", "block2", "stream", "duration_ns"]
    assert device[columns].drop_duplicates().to_numpy().tolist() == [[1, 2, 3, 4, 5, 6, 7, 5000]]
    assert list(trace.operations["tag"][:4]) == list(device["correlation"][:4])
    assert set(trace.operations["role"]) == {Role.OTHER} and set(calls["kind"]) == {Kind.LAUNCH}
    launched = device[:4]
    assert (abs(launched["start_ns"] - launched["launch_enter_ns"] - calls["enter_ns"]) < 5000).all()
    assert (abs(launched["start_ns"] - launched["launch_exit_ns"] - calls["exit_ns"]) < 5000).all()
    assert launched["launch_exit_ns"].between(900_000, 2e9).all()


def test_copies_are_named_by_direction_and_memory(play):
    device = play("copies").device
    assert list(device["name"]) == [
        *("HtoD pageable", "HtoD pinned", "DtoH pinned", "DtoH pageable", "DtoD", "DtoD", "DtoD managed"),
        *("DtoD managed", "HtoH pageable", "copy", "PtoP", "memset"),
    ]
    assert list(device["launcher"]) == ["cuMemcpyAsync"] * 10 + ["cuMemcpyPeer", "cuMemsetD8"]
    assert list(device["kind"]) == [Kind.COPY] * 11 + [Kind.MEMSET]
    assert (set(device["bytes"]), set(device["stream"])) == ({4096}, {8})
    assert device["duration_ns"].between(9e8, 3e9).all()


def test_every_launch_copy_and_wait_in_the_headers_is_one_call_with_its_bytes(play, standin):
    trace = play("every_call")
    sizes = trace.operations.groupby("call")["bytes"].sum().reindex(trace.calls.index, fill_value=0)
    assert len(standin.calls) > 90
    assert list(zip(trace.calls["name"], sizes, strict=True)) == standin.calls


def test_critical_parameters_are_read_in_every_form(play, tmp_path):
    odd = 'café "\U0001f600"'
    kernels = {"one": [(1, 0, 4)], "two": [(0, 8, 8), (1, 0, 4)], "none": [], "stale": [(2, 0, 4)], odd: [(0, 0, 8)]}
    trace = play("parameters", *listing(tmp_path, **kernels))
    values = list(trace.device["parameters"])
    assert values[:6] + values[9:] == [7, 7, 7, 7, 7, 0, 0, 0, 0, 8]
    assert values[6] == values[7] != values[8]  # only the second half of the struct counts
    marks = [trace.process.nodes[node].parameters for node in trace.device["node"]]
    assert marks == ["complete"] * 5 + [""] + ["data_dependent"] * 3 + ["complete", "", "", "complete"]
    assert trace.done.stderr.count("\n") == 1 and "does not fit the kernel stale" in trace.done.stderr


@newest_only
def test_a_stale_file_is_harmless_where_the_driver_tells_no_layout(play, tmp_path):
    old = StandIn(12, tmp_path, "-DWITHOUT_PARAMETER_INFO")
    trace = play("parameters", *listing(tmp_path, one=[(1, 0, 4)], stale=[(2, 0, 4)]), driver=old)
    assert list(trace.device["parameters"][:5]) == [7, 7, 7, 0, 0]
    assert "does not fit the kernel stale" in trace.done.stderr


def test_failed_queries_collapse_into_polls(play):
    trace = play("waits")
    assert trace.operations["tag"][trace.operations["role"] == Role.POLLS].sum() == 1000
    assert list(trace.calls["kind"][-3:]) == [Kind.POLL, Kind.WAIT, Kind.WAIT]


@pytest.mark.parametrize(("scenario", "least"), [("holds", 50), ("other_process", 3), ("other_gpu", 3)])
def test_a_launch_knows_whether_its_stream_had_to_wait(play, scenario, least):
    device = play(scenario).device
    states = [StreamState(state).name for state in device["stream_state"]]
    assert list(zip(device["launcher"], states, strict=True)) == list(
        zip(device["launcher"], device["name"], strict=True)
    )
    assert len(device) >= least


@newest_only
def test_allocations_are_no_computation_and_make_no_thread_of_a_librarys(play):
    calls = play("allocations").calls
    assert list(calls["name"]) == ["cuMemAlloc", "cuMemHostAlloc", "cuMemMap"] and set(calls["kind"]) == {Kind.SETUP}


@newest_only
@pytest.mark.parametrize("killed", [1, None])
def test_a_stall_withholds_no_finished_record_and_repeats_none(play, killed):
    assert list(play("stalls", env={"KILLED": killed}, check=not killed).device["name"]) == ["finished"]


@newest_only
def test_nested_calls_belong_to_the_outer_one(play):
    trace = play("nested")
    assert list(trace.calls["name"]) == ["cuMemcpy"]
    assert list(trace.device["launcher"]) == ["cuMemcpy"] * 2


@newest_only
@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_what_mpi_hands_to_the_gpu_is_part_of_its_call(play, standin, mpi):
    program = standin.build(mpi.tool("mpicc"), "with_mpi", "-DWITH_MPI")
    trace = play("inside_mpi", driver=SimpleNamespace(folder=standin.folder, program=program), env=mpi.env)
    assert list(trace.calls["name"]) == ["MPI_Init", "MPI_Comm_dup", "cuLaunchKernel", "MPI_Finalize"]
    assert list(trace.device["name"]) == ["outer"]


def test_dropped_and_unfinished_records_are_counted(play):
    trace = play("losses")
    assert (list(trace.device["name"]), trace.process.status.lost_device_records) == (["finished"], 42)
    assert trace.process.status.unfinished_device_records == 2


@newest_only
def test_threads_launch_more_than_the_ring_remembers(play):
    trace = play("threads")
    device = trace.device
    assert device["name"].value_counts().to_dict() == {"a": 50000, "b": 50000, "c": 50000, "forgotten": 1}
    assert list(device["name"][device["launcher"] != "cuLaunchKernel " + device["name"]]) == ["forgotten"]


@newest_only
def test_a_killed_program_leaves_its_records_all_gpus_and_the_used_ones_clocks(play):
    trace = play("killed", check=False)
    assert list(trace.device["name"]) == ["early"]
    assert {number: gpu[:2] for number, gpu in trace.process.devices.items()} == {
        1: ("GPU-b1b1b1b1-b1b1-b1b1-b1b1-b1b1b1b1b1b1", "0000:b1:00.0"),
        2: ("GPU-3b3b3b3b-3b3b-3b3b-3b3b-3b3b3b3b3b3b", "0000:3b:00.0"),
    }
    samples = trace.device_samples[["device", "core_mhz", "memory_mhz", "throttle_reasons"]]
    assert samples.drop_duplicates().to_numpy().tolist() == [[1, 1000 + 0xB1, 3000 + 0xB1, 4]]


@newest_only
def test_the_parent_of_a_mig_instance_is_not_listed_as_another_gpu(play):
    devices = play("no_handlers", env={"MIG": 1}).process.devices
    assert [gpu.uuid[:6] for gpu in devices.values()] == ["GPU-11", "GPU-3b"]


@newest_only
@pytest.mark.parametrize(("scenario", "kernel"), [("no_handlers", "last"), ("forks", "parent")])
def test_the_last_records_are_written_once(play, scenario, kernel):
    assert list(play(scenario).device["name"]) == [kernel]


@newest_only
@pytest.mark.parametrize(("scenario", "kernels"), [("profiler_later", ["before"]), ("profiler_first", [])])
def test_the_programs_own_profiler_gets_cupti(play, scenario, kernels):
    trace = play(scenario)
    assert trace.done.stdout == "subscribed: 0\ncalled\ncalled\n"
    assert list(trace.device["name"]) == kernels
    assert trace.done.stderr.count("\n") == 1 and "profiler" in trace.done.stderr


@newest_only
@pytest.mark.parametrize(("variable", "cause"), [("OLD_DRIVER", "no CUPTI"), ("CUPTI_TAKEN", "Another profiler")])
def test_without_cupti_the_program_runs_with_one_warning(play, variable, cause):
    trace = play("kernels", env={variable: 1})
    assert trace.device.empty
    assert trace.done.stderr.count("\n") == 1 and cause in trace.done.stderr


@newest_only
def test_a_library_may_start_cuda_in_its_constructor(play):
    assert list(play("no_handlers", env={"EARLY_INIT": 1}).device["name"]) == ["last"]


@newest_only
def test_backtrace_gives_a_launch_its_site_beyond_a_static_runtime(play, tmp_path):
    play("no_handlers", "--backtrace")
    graph = open_trace(tmp_path / "measurement").graph()
    (site,) = [node["site"] for _, node in graph.nodes(data=True) if node["type"] == "host" and node["site"]]
    assert site.startswith("launch+")


@pytest.mark.parametrize("standin", [12], indirect=True)
@pytest.mark.parametrize(
    ("variable", "place"),
    [("CUDA_HOME", "extras/CUPTI/lib64"), ("CUDA_ROOT", "lib/python3.12/site-packages/nvidia/cuda_cupti/lib")],
)
def test_cupti_is_found_in_toolkits_and_wheels(jsirun, standin, tmp_path, monkeypatch, variable, place):
    root = tmp_path / "a [b]*"
    (root / place).mkdir(parents=True)
    shutil.copy(standin.folder / "libcuda.so.1", tmp_path)
    cupti = shutil.copy(standin.folder / "libcuda.so.1", root / place / "libcupti.so.12")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv(variable, str(root))
    if "libcupti.so.12" in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("the loader's own CUPTI comes first")
    assert check(jsirun)["cupti"] == str(cupti)


@pytest.mark.skipif(any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg"))), reason="there is a GPU")
@pytest.mark.parametrize(("injected", "cause"), [(None, "has no GPU"), ("/other/tool.so", "names another tool")])
def test_without_a_gpu_there_is_one_warning_and_a_host_trace(jsirun, tmp_path, injected, cause):
    script = "import gvarp\nwith gvarp.region('step'): pass"
    env = {"CUDA_INJECTION64_PATH": injected, "PYTHONPATH": ROOT}
    done = run(jsirun, "--accl", sys.executable, "-c", script, cwd=tmp_path, env=env)
    assert done.stderr.count("\n") == 1 and cause in done.stderr
    assert list(tables(only_process(tmp_path / "measurement"))["calls"]["name"]) == ["region_begin", "region_end"]


@newest_only
def test_dense_launches_are_traced_only_in_windows_once_thinned(play, tmp_path):
    trace = play("dense", "--thin-after", "0")
    steps, traced = map(int, trace.done.stdout.split())
    rested_ns, passes = trace.process.properties.rested_ns, trace.passes
    assert rested_ns and traced < 20 * steps and not trace.process.status.lost_device_records
    assert passes.query("name == 'cuStreamSynchronize'")["count"].sum() == steps
    assert passes.query("name != 'cuStreamSynchronize'")["time_ns"].max() < rested_ns + 10**7
    assert (trace.device["start_ns"] > rested_ns + 10**8).sum() > 20
    summary = open_trace(tmp_path / "measurement").analyze().summary
    assert summary["thinned"]["gpu_rests_from_s"] > 0 and summary["coverage"]["accl_calc"] is not None
    assert summary["steps"]["count"] == pytest.approx(steps, abs=2) and summary["thinned"]["gpu_windows_s"]


@newest_only
@pytest.mark.parametrize(("scenario", "env"), [("only_launches", {}), ("dense", {"FIRST_OF_13": "1"})])
def test_tracing_never_rests_where_steps_would_go_unseen_or_cupti_could_deadlock(play, scenario, env):
    trace = play(scenario, "--thin-after", "0", env=env)
    steps, traced = map(int, trace.done.stdout.split())
    assert not trace.process.properties.rested_ns and traced == 20 * steps
