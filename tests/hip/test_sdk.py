"""The rocprofiler-sdk back end: its declarations against AMD's headers, and its traces against roctracer's."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from gvarp.rocm.declarations import SHAPES
from gvarp.trace.format import Kind, StreamState
from tests.hip.rocm import STANDINS, amd_flags, traced
from tests.hip.test_amd_declarations import MEANINGS, SHAPE_TYPES, UNREAD, WITHOUT_ARGUMENTS
from tests.support import ROOT, run

GEOMETRY = [f"{name}{axis}" for name in ("grid", "block") for axis in range(3)]
SAME = ["kind", "name", "launch", "device", "correlation", "bytes", "parameters", "stream_state", *GEOMETRY]
OWN_SHAPES = {
    "kernel": "kernel",
    "configured_kernel": "configured_kernel",
    "configured_module_kernel": "configured_kernel",
}


def argument_checks(header):
    for call, shape in SHAPES.items():
        for name in (call, f"{call}_spt") if shape not in WITHOUT_ARGUMENTS else ():
            if not (found := re.search(rf"struct\s*\{{([^{{}}]*)\}}\s*{name};", header)):
                assert name != call, f"the SDK has no {call}"
                continue
            fields = [field for field, _ in SHAPE_TYPES[shape].fields if not field.endswith("_value")]
            for ours, their in zip(fields, re.findall(r"(\w+);", found[1]), strict=False):
                if ours not in UNREAD:
                    assert re.fullmatch(f"{MEANINGS[ours]}|func|gridDim|blockDim", their), (name, ours, their)
                    place = OWN_SHAPES.get(shape, f"others.{shape}")
                    yield f"SAME(gv_sdk_hip_call, args.{place}.{ours}, Call, args.{name}.{their})\n"


def compile_checks(vendor, include, folder, tracer=ROOT / "tracer"):
    header = re.sub(r"//.*", "", (include / "rocprofiler-sdk/hip/api_args.h").read_text())
    (folder / "sdk_calls.h").write_text("".join(argument_checks(header)))
    paths = ["-isystem", include, f"-I{folder}", f"-I{tracer}", f"-I{ROOT / 'gvarp'}"]
    return run("g++", *paths, *amd_flags(vendor), "-fsyntax-only", STANDINS / "sdk_check.cpp", check=False)


def test_the_declarations_match_the_wheels_headers_and_a_mistake_shows(vendor, tmp_path):
    (tmp_path / "hip").mkdir()
    right = (ROOT / "tracer/hip/sdk_abi.h").read_text()
    (tmp_path / "hip/sdk_abi.h").write_text(right.replace("queue_id, kernel_id", "kernel_id, queue_id"))
    said = compile_checks(vendor, vendor / "amd/include", tmp_path, tmp_path).stderr
    assert said.count("error:") == 2 and "INFO(queue_id)" in said, said


def test_the_declarations_match_a_whole_installation(vendor, tmp_path):
    include = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "include")
    if not (include / "rocprofiler-sdk/context.h").exists():
        pytest.skip("the wheel's headers lack the copy's record and six functions; set ROCM_PATH to a ROCm 7")
    done = compile_checks(vendor, include, tmp_path)
    assert not done.returncode, done.stderr


@pytest.fixture
def through_both(jsirun, rocm, rocm7, tmp_path, parameter_file):
    def trace(scenario, **env):
        options = "--kernel-params", parameter_file
        both = [
            traced(jsirun, tmp_path / str(n), *options, "--", r.program, scenario, env=env)
            for n, r in enumerate((rocm, rocm7))
        ]
        assert [process.properties.gpu_source[:15] for _, process, *_ in both] == ["roctracer", "rocprofiler-sdk"]
        assert [done.stderr for done, *_ in both] == ["", ""]
        return both

    return trace


@pytest.mark.parametrize(
    ("scenario", "env"),
    [("every_call", {}), ("every_call", {"STANDIN_PER_THREAD": 1}), ("waits", {}), ("mistakes", {})],
)
def test_one_program_gives_the_same_trace_through_both_back_ends(through_both, scenario, env):
    (_, old, old_calls, old_device), (_, new, new_calls, new_device) = through_both(scenario, **env)
    copies = new_device["kind"] != Kind.KERNEL
    assert len(new_device) and not new_device[GEOMETRY][copies].any(axis=None)
    assert_frame_equal(new_device[SAME], old_device[SAME])
    assert list(new_device["duration_ns"]) == pytest.approx(list(old_device["duration_ns"]), abs=50)
    assert new_device["launch_enter_ns"].between(0, 1e9).all(), "the device's times are on the host's clock"
    assert list(new_calls["name"]) == list(old_calls["name"])
    assert [new.nodes[node].key for node in new_calls["node"]] == [old.nodes[node].key for node in old_calls["node"]]
    assert (new.devices, new.status.lost_device_records) == (old.devices, old.status.lost_device_records)


def test_a_launch_knows_whether_its_stream_had_to_wait(jsirun, rocm7, tmp_path):
    *_, device = traced(jsirun, tmp_path, rocm7.program, "waits")
    assert [StreamState(state).name for state in device["stream_state"]] == ["FREE", "WAITED", "FREE", "WAITED"]


def test_only_the_sdk_tells_the_grids_of_a_graph(through_both):
    (*_, old), (*_, new) = through_both("graph")
    assert_frame_equal(new[SAME[:-6]], old[SAME[:-6]])
    assert set(new["grid0"][new["kind"] == Kind.KERNEL]) == {2} and set(new["stream_state"]) == {StreamState.GRAPH}


@pytest.mark.parametrize(("every", "lost"), [(4, 1), (1, 6)])
def test_both_count_the_kernels_whose_records_are_dropped(through_both, every, lost):
    for _, process, _, device in through_both("every_call", STANDIN_DROP=every):
        assert process.status.lost_device_records == lost > process.status.unfinished_device_records
        assert sum(device["kind"] == Kind.KERNEL) == 6 - lost


@pytest.mark.parametrize(
    "env",
    [{"STANDIN_OLD_SDK": 1}, {"STANDIN_LOCKED": 1}, {"STANDIN_SDK_REFUSES": 1}, {"GVARP_HIP_SOURCE": "roctracer"}],
    ids=str,
)
def test_roctracer_takes_over_from_an_sdk_that_cannot_serve(jsirun, rocm7, tmp_path, env):
    done, process, _, device = traced(jsirun, tmp_path, rocm7.program, "every_call", env=env)
    assert (done.stderr, process.properties.gpu_source, len(device)) == ("", "roctracer", 15)


def test_a_program_whose_own_rocm_lacks_the_sdk_is_unharmed_even_as_a_child_of_one_that_has_it(
    jsirun, rocm, rocm7, tmp_path
):
    lib = shutil.copytree(rocm.root, tmp_path / "wheel") / "lib"
    (lib / "libroctracer64.so.4").unlink()
    child = [str(lib.parent / "program"), "every_call"]
    assert run(*child, env={"ROCP_TOOL_LIBRARIES": "any.so"}, check=False).returncode, "as the real library would"
    script = f"""if True:
        import ctypes, subprocess
        assert not ctypes.CDLL({str(rocm7.root / "program.so")!r}).scenario(b"graph")
        subprocess.run({child!r}, check=True)
    """
    done = run(jsirun, "--accl", "-o", tmp_path / "trace", sys.executable, "-c", script, env={"ROCM_PATH": rocm7.root})
    assert done.stderr == ""
