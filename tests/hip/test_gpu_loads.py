"""gvarp inject's GPU loads, on stand-ins for NVIDIA's driver and AMD's runtime."""

import time

import pytest

from gvarp.loads.gpu import SPIN_PTX
from tests.hip.rocm import STANDINS
from tests.support import gvarp_cli, run

AFTER_S, DURATION_S = 1.5, 0.3


@pytest.fixture(scope="module")
def cuda(vendor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    flags = "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-isystem", vendor / "nvidia" / "include"
    run("cc", *flags, STANDINS / "cuda_driver.c", "-o", folder / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": folder}


def inject(load, env, log):
    """The stand-in's log, as the lines before the window and those in it."""
    start_s = time.monotonic()
    gvarp_cli(
        "inject", load, "--device", 1, "--after", AFTER_S, "--duration", DURATION_S, env=env | {"STANDIN_LOG": log}
    )
    lines = [line.split(" ", 1) for line in log.read_text().splitlines()]
    early = [text for time_s, text in lines if float(time_s) < start_s + AFTER_S]
    return early, [text for _, text in lines[len(early) :]]


@pytest.mark.parametrize(
    ("load", "set_up", "work"),
    [
        ("gpu-compute", ["context 1", "launch 1 1 1"], {"launch 4096 256 50000"}),
        ("gpu-copy", ["context 1"], {"to_device 67108864", "to_host 67108864"}),
    ],
)
def test_on_cuda_only_the_set_up_comes_before_the_window(cuda, tmp_path, load, set_up, work):
    early, late = inject(load, cuda, tmp_path / "log")
    assert early == set_up[: len(early)]  # on a busy machine, even the set-up may be late
    assert (early + late)[: len(set_up)] == set_up and set((early + late)[len(set_up) :]) == work


@pytest.mark.parametrize("load", ["gpu-compute", "gpu-copy"])
def test_on_hip_the_chosen_device_works(rocm, tmp_path, load):
    _, late = inject(load, rocm.env | {"CUDA_VISIBLE_DEVICES": ""}, tmp_path / "log")
    assert len(late) >= 8 and {line.split()[1] for line in late} == {"1"}


@pytest.mark.parametrize("gpu", ["sm_75", "sm_90"])
def test_the_kernel_assembles(vendor, tmp_path, gpu):
    (tmp_path / "spin.ptx").write_bytes(SPIN_PTX)
    done = run(vendor / "nvidia/bin/ptxas", f"-arch={gpu}", "-v", "spin.ptx", "-o", "spin.cubin", cwd=tmp_path)
    assert "entry function 'spin'" in done.stderr


@pytest.mark.parametrize(
    ("args", "env", "code", "cause"),
    [
        (["gpu-copy", "--device", "2"], {}, 1, "there is no GPU 2; give a --device from 0 to 1"),
        (["gpu-compute"], {"STANDIN_NO_GPU": 1, "HIP_VISIBLE_DEVICES": "-1"}, 1, "no CUDA-capable device is detected"),
        (["gpu-copy", "--device", "0,1"], {}, 2, "one GPU's number"),
        (["cpu", "--device", "0"], {}, 2, "--device is for the GPU loads"),
    ],
)
def test_mistakes_get_their_cause_at_once(cuda, args, env, code, cause):
    done = gvarp_cli("inject", *args, "--after", 600, env=cuda | env, check=False)
    assert done.returncode == code and cause in done.stderr and "Traceback" not in done.stderr
