"""What only an NVIDIA GPU can show. Without one, all of this is skipped."""

import importlib.util
import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from gvarp.trace.dump import tables
from gvarp.trace.format import Kind
from tests.support import run
from tests.tracer.recorded import only_process

PROGRAMS = Path(__file__).with_name("programs")
KINDS = {"kernels": Kind.KERNEL, "copies": Kind.COPY, "memsets": Kind.MEMSET}

pytestmark = pytest.mark.skipif(
    not (os.path.exists("/dev/nvidiactl") and shutil.which("nvcc")), reason="needs an NVIDIA GPU and nvcc"
)


def build(folder, runtime="static"):
    run("nvcc", "-arch=native", "-cudart", runtime, PROGRAMS / "operations.cu", "-o", folder / "operations")
    return folder / "operations"


def counts(device):
    return {name: (device["kind"] == kind).sum() for name, kind in KINDS.items()}


@pytest.mark.parametrize(("runtime", "mode"), [("static", "return"), ("shared", "return"), ("static", "_exit")])
def test_every_operation_is_recorded_once_with_its_launch(jsirun, tmp_path, runtime, mode):
    kernel = {"name": "spin", "critical": [{"param": 1, "offset": 0, "size": 4}], "data_dependent": False}
    (tmp_path / "kernels.json").write_text(json.dumps({"kernels": [kernel]}))
    done = run(jsirun, "--accl", "--kernel-params", "kernels.json", build(tmp_path, runtime), mode, cwd=tmp_path)
    process = only_process(tmp_path / "measurement")
    found = tables(process)
    device = found["device"]
    assert (done.stderr, process.status.lost_device_records) == ("", 0)
    assert counts(device) == json.loads(done.stdout)
    assert (device["launch_node"] > 0).all()
    assert (device["launch_enter_ns"] > -50_000).all()  # CUPTI's mapping of the GPU's clock is not exact
    kernels = device[device["kind"] == Kind.KERNEL]
    assert dict(zip(kernels["grid0"], kernels["parameters"], strict=True)) == {
        **{grid: 10 * grid for grid in range(1, 6)},
        6: 0,  # in a graph
        7: 1_000_000,
    }
    copies = device[device["kind"] == Kind.COPY]
    names = ["HtoD pageable", "DtoH pageable", "HtoD pinned", "DtoH pinned", "DtoD", "HtoD pinned"]
    assert dict(zip(copies["bytes"], copies["name"], strict=True)) == {
        **{1000 * (i + 1): name for i, name in enumerate(names)},
        9000: "HtoD pinned",
    }
    asked = found["operations"][found["operations"]["name"].str.startswith("cuMemcpy")]
    assert list(asked["bytes"]) == [1000, 2000, 3000, 4000, 5000, 6000, 9000]
    assert (found["calls"]["kind"] == Kind.POLL).any()
    listed = run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").stdout.split()
    assert sorted(gpu.uuid for gpu in process.devices.values()) == sorted(listed)


@pytest.mark.alone
def test_a_killed_program_with_a_full_queue_leaves_all_but_its_end(jsirun, tmp_path):
    run("timeout", "--foreground", "-sKILL", 8, jsirun, "--accl", build(tmp_path), "forever", cwd=tmp_path, check=False)
    found = tables(only_process(tmp_path / "measurement"))
    assert found["device"]["start_ns"].max() > found["calls"]["exit_ns"].max() - 1e9
    assert (found["device_samples"]["core_mhz"] > 0).sum() >= 5


@pytest.mark.skipif(not importlib.util.find_spec("torchvision"), reason="needs torchvision")
def test_resnet_has_the_counts_of_torch_profiler_which_also_works_under_jsirun(jsirun, tmp_path):
    def profiled(*prefix):
        done = run(*prefix, sys.executable, PROGRAMS / "resnet.py", "profile.json", cwd=tmp_path)
        found = Counter(
            event.get("cat") for event in json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
        )
        return {"kernels": found["kernel"], "copies": found["gpu_memcpy"], "memsets": found["gpu_memset"]}, done.stderr

    expected, _ = profiled()
    print(expected)
    run(jsirun, "--accl", sys.executable, PROGRAMS / "resnet.py", cwd=tmp_path)
    device = tables(only_process(tmp_path / "measurement"))["device"]
    assert counts(device) == expected
    assert (device["launch_node"] > 0).all()
    beside, said = profiled(jsirun, "--accl", "-o", "beside")
    assert beside == expected
    assert said.count("a profiler of its own") == 1
