"""jsirun --accl on the stand-in ROCm, from the calls through to the heatmaps."""

import json
import shutil
import signal
import sys

import numpy as np
import pytest

from gvarp.rocm.declarations import AMD
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Kind
from tests.hip.rocm import traced
from tests.support import gvarp_cli, run

WORK = "_Z4workPfi"
GEOMETRY = [f"{name}{axis}" for name in ("grid", "block") for axis in range(3)]
EVERY_KERNEL = [
    ["hipLaunchKernel", WORK, 7, 3, 2, 64, 4, 1],
    ["hipModuleLaunchKernel", "module_work", 1, 2, 3, 4, 5, 6],
    ["hipExtModuleLaunchKernel", "module_work", 4, 4, 3, 256, 2, 1],
    ["hipLaunchKernelExC", WORK, 9, 8, 7, 6, 5, 4],
    ["hipDrvLaunchKernelEx", "module_work", 11, 12, 13, 2, 3, 4],
    ["hipLaunchKernel", WORK, 7, 3, 2, 64, 4, 1],
]
LISTEN = """
import ctypes, json, sys
from gvarp.rocm.roctracer import Roctracer
roctracer, calls, activities = Roctracer(), [], []
with roctracer.pool(activities.append, buffer_bytes=256), roctracer.callbacks(calls.append):
    assert not ctypes.CDLL(sys.argv[1]).scenario(sys.argv[2].encode())
    assert activities, "a full buffer is handed over at once"
print(json.dumps([[item._asdict() for item in items] for items in (calls, activities)]))
"""


@pytest.fixture
def trace(jsirun, rocm, tmp_path):
    def trace(scenario, *options, program=(rocm.program,), **how):
        return traced(jsirun, tmp_path / "trace", *options, "--", *program, scenario, **how)

    return trace


def analyze(tmp_path):
    gvarp_cli("analyze", "-i", tmp_path / "trace", "-o", tmp_path / "result")
    heat = {
        category: np.genfromtxt(tmp_path / "result" / f"{category}_heat.csv", delimiter=",", skip_header=1)[1:]
        for category in ("accl_calc", "accl_memcpy")
    }
    return heat, json.loads((tmp_path / "result" / "summary.json").read_text())


@pytest.mark.parametrize("env", [{}, {"STANDIN_NO_NAMES": 1}], ids=["named records", "unnamed records"])
def test_every_shape_of_call(trace, parameter_file, env):
    done, process, calls, device = trace("every_call", "--kernel-params", parameter_file, env=env)
    assert not done.stderr
    kernels = device[device["kind"] == Kind.KERNEL]
    assert kernels[["launch", "name", *GEOMETRY]].values.tolist() == EVERY_KERNEL
    assert list(kernels["parameters"]) == [10, 20, 20, 20, 20, 30]
    assert list(kernels["duration_ns"]) == pytest.approx(list(kernels["parameters"] * 1000), abs=10)
    assert device[device["kind"] != Kind.KERNEL][["name", "bytes", "stream"]].values.tolist() == [
        ["HtoD pageable", 101, 0],
        ["DtoH pinned", 102, 1],
        ["HtoD pinned", 103, 1],
        ["DtoH pageable", 104, 1],
        ["HtoD pinned", 105, 1],
        ["DtoH pageable", 106, 1],
        ["DtoD", 107, 0],
        ["DtoH pinned", 108, 1],
        ["memset", 109, 1],
    ]

    assert calls["name"][0] == "hipMalloc", "the call that starts HIP is traced too"
    assert list(calls["name"][calls["kind"] == Kind.WAIT]) == ["hipStreamSynchronize", "hipDeviceSynchronize"]
    assert list(calls["name"][calls["kind"] == Kind.LAUNCH]) == list(device["launch"])
    assert {process.nodes[node].stack[0].path.rpartition("/")[2] for node in calls["node"]} == {"program"}

    assert [tuple(gpu) for gpu in process.devices.values()] == [
        ("GPU-00000000000000a1", "0002:c1:1a.5", "Stand-in"),
        ("GPU-00000000000000b2", "0002:c2:1a.5", "Stand-in"),
        ("", "0002:c3:1a.5", "Stand-in"),
    ]
    assert [process.devices[gpu].uuid[-2:] for gpu in kernels["device"]] == ["a1"] * 5 + ["b2"]


def test_hip_that_python_opens_later(trace, rocm):
    script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).scenario(sys.argv[2].encode()))"
    *_, device = trace("every_call", program=(sys.executable, "-c", script, rocm.root / "program.so"))
    assert device[device["kind"] == Kind.KERNEL][["launch", "name", *GEOMETRY]].values.tolist() == EVERY_KERNEL


@pytest.mark.parametrize("scenario", ["every_call", "graph"])
def test_python_receives_the_same_records(trace, rocm, tmp_path, scenario):
    *_, device = trace(scenario)
    env = rocm.env | {"STANDIN_LOG": tmp_path / "log"}
    calls, activities = json.loads(
        run(sys.executable, "-c", LISTEN, rocm.root / "program.so", scenario, env=env).stdout
    )
    launches = {call["correlation"]: call for call in calls}
    for activity, row in zip(activities, device.to_dict("records"), strict=True):
        call = launches[activity["correlation"]]
        assert (call["name"], activity["kind"].upper()) == (row["launch"], Kind(row["kind"]).name)
        assert (activity["correlation"], activity["queue"]) == (row["correlation"], row["stream"])
        assert activity["bytes"] == row["bytes"] and call["bytes"] in (0, row["bytes"])
        assert activity["end_ns"] - activity["start_ns"] == pytest.approx(row["duration_ns"], abs=10)
        if row["kind"] == Kind.KERNEL:
            assert activity["kernel"] == row["name"] and call["kernel"] in (None, row["name"])
            assert (call["grid"] or [0] * 3) + (call["block"] or [0] * 3) == [row[name] for name in GEOMETRY]
    true_ns = np.loadtxt(tmp_path / "log", usecols=3, dtype=np.int64)[: len(activities)]
    assert np.median(abs(true_ns - [activity["start_ns"] for activity in activities])) < 500_000


def test_a_graph_counts_when_it_runs_and_polls_collapse(trace):
    _, _, calls, device = trace("graph")
    assert list(device["name"]) == ["HtoD", WORK, WORK] * 4
    assert set(device["launch"]) == {"hipGraphLaunch"} and device["correlation"].nunique() == 4
    assert 1 <= sum(calls["kind"] == Kind.POLL) < 200


def test_failed_launches_and_forks_go_as_untraced_and_untimed_work_is_counted(trace, rocm):
    run(rocm.program, "mistakes")
    _, process, _, device = trace("mistakes")
    assert list(device["name"]) == [WORK] and process.status.lost_device_records == 1


def test_threads_and_more_records_than_a_buffer_holds(trace, parameter_file):
    *_, device = trace("threads", "--kernel-params", parameter_file)
    assert device["parameters"].value_counts().to_dict() == dict.fromkeys(range(4), 12000)
    assert np.allclose(device["duration_ns"], device["parameters"] * 1000, atol=10)


def test_records_are_written_before_a_kill(trace):
    done, *_, device = trace("killed", check=False)
    assert done.returncode == -signal.SIGKILL and list(device["name"]) == [WORK]


def test_a_drifting_clock_is_aligned(trace, tmp_path):
    done, *_, device = trace("steps", env={"STANDIN_DRIFT": 0.01, "STANDIN_LOG": tmp_path / "log"})
    assert not done.stderr
    true_ns = np.loadtxt(tmp_path / "log", usecols=3, dtype=np.int64)
    # An offset alone, read at each flush, would be a millisecond off.
    assert np.median(abs(device["start_ns"] - true_ns)) < 50_000


@pytest.mark.parametrize(
    ("slow", "other", "what"), [("accl_calc", "accl_memcpy", "kernel"), ("accl_memcpy", "accl_calc", "copy")]
)
def test_a_slowdown_shows_in_its_own_heatmap_and_window(trace, tmp_path, slow, other, what):
    *_, device = trace("steps", env={"STANDIN_SLOW": f"{what} 0.7 1.4"})
    heat, summary = analyze(tmp_path)
    assert (summary["kernels"], summary["copies"]) == (len(device) * 4 // 5, len(device) // 5)
    assert np.nanmedian(heat[slow][9:13]) == pytest.approx(1 / 3, abs=0.07)
    assert min(np.nanmedian(heat[slow][:6]), np.nanmedian(heat[slow][16:]), np.nanmedian(heat[other][9:13])) > 0.9
    assert (tmp_path / "result" / f"{slow}.png").exists()


def test_a_doubled_loop_count_is_not_variance_with_kernel_params(trace, parameter_file, tmp_path):
    *_, device = trace("doubling", "--kernel-params", parameter_file)
    assert set(device["parameters"]) == {0, 1000, 2000}
    assert np.nanmedian(analyze(tmp_path)[0]["accl_calc"][12:]) > 0.9


def test_the_programs_own_profiler_wins_and_the_user_is_told(trace, rocm):
    # It ends as a profiler does, by turning off every callback.
    script = f"""if True:
        import ctypes, time
        ctypes.CDLL({str(rocm.root / "program.so")!r}).scenario(b"graph")
        time.sleep(1)
        ctypes.CDLL("libroctracer64.so.4").roctracer_disable_domain_callback({AMD["ACTIVITY_DOMAIN_HIP_API"]})
        time.sleep(1)
    """
    done, *_, device = trace(script, program=(sys.executable, "-c"))
    assert done.stderr.count("took over roctracer") == 1 and len(device) == 12


def test_without_accl_nothing_of_hip_is_recorded(jsirun, rocm, tmp_path):
    assert not run(jsirun, "-o", tmp_path, rocm.program, "every_call").stderr
    assert all(tables(read_process(path))["calls"].empty for path in tmp_path.glob("*.gvt"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("STANDIN_OTHER_VERSION", "does not have interface 4.1"),
        ("STANDIN_REFUSE", "the stand-in refuses"),
        ("no roctracer", "libroctracer64.so was not found"),
        ("old HIP", "Use a newer ROCm"),
        ("rocprof", "rocprof is tracing"),
    ],
)
def test_what_cannot_be_traced_gets_one_warning_and_runs(jsirun, rocm, tmp_path, fault, cause):
    lib = shutil.copytree(rocm.root, tmp_path / "rocm") / "lib"
    env = {"ROCM_PATH": lib.parent, "STANDIN_LOG": tmp_path / "log"}
    if fault == "no roctracer":
        (lib / "libroctracer64.so.4").unlink()
    elif fault == "old HIP":
        run("objcopy", "--localize-symbol=hipRegisterTracerCallback", rocm.root / "hip.o", tmp_path / "old.o")
        run(
            "g++",
            "-shared",
            tmp_path / "old.o",
            lib / "libhsa-runtime64.so.1",
            lib / "librocprofiler-register.so.0",
            "-Wl,-rpath,$ORIGIN",
            "-o",
            lib / "libamdhip64.so",
        )
    elif fault == "rocprof":
        env["LD_PRELOAD"] = lib / "librocprofiler-sdk-tool.so"
        run("cc", "-shared", "-xc", "/dev/null", "-o", env["LD_PRELOAD"])
    else:
        env[fault] = 1
    said = run(jsirun, "--accl", "-o", tmp_path / "trace", lib.parent / "program", "every_call", env=env).stderr
    assert said.count("warning") == 1 and cause in said and "only the host is recorded" in said
    assert len((tmp_path / "log").read_text().splitlines()) == 16


def test_roctracer_is_found_under_rocm_path(trace, rocm, tmp_path):
    lib = shutil.copytree(rocm.root, tmp_path / "runtime") / "lib"
    (lib / "libroctracer64.so.4").unlink()
    *_, device = trace("every_call", program=(lib.parent / "program",), env={"ROCM_PATH": rocm.root})
    assert len(device) == 15
