"""The GPU tutorials as far as they go without a GPU: the solver's HIP build on the stand-in, and the binding script."""

import json
import os
import re
import shutil

import pytest

from tests.support import ROOT, need, run

EXAMPLES = ROOT / "examples" / "gpu"


@pytest.fixture(scope="module")
def settings(jsirun, rocm, tmp_path_factory):
    need(
        shutil.which("hipcc") and shutil.which("mpicc.mpich"), "hipcc or MPICH is not installed (Debian: hipcc, mpich)"
    )
    folder = tmp_path_factory.mktemp("solver")
    compiler = {"GPUCC": "hipcc", "GPUFLAGS": "--offload-arch=gfx90a", "MPICC": "mpicc.mpich"}
    run(EXAMPLES / "build.sh", folder / "solver", env=compiler)
    (needed,) = re.findall(r"\[(libamdhip64.*)\]", run("readelf", "-d", folder / "solver").stdout)
    (folder / needed).symlink_to(rocm.root / "lib" / "libamdhip64.so")
    return {
        "SOLVER": folder / "solver",
        "MPIEXEC": "mpiexec.mpich",
        "LD_LIBRARY_PATH": f"{folder}:{rocm.root / 'lib'}",
        "PATH": f"{jsirun.parent}:{os.environ['PATH']}",
        "RUN_S": 0.4,
        "AFTER_S": 0,
        "DURATION_S": 3,
    }


@pytest.mark.parametrize(
    ("tutorial", "options"), [("normal", "--graphs --double-halfway"), ("device_computation", "--short-kernels")]
)
def test_the_solvers_counts_are_the_traces(settings, tmp_path, tutorial, options):
    out = tmp_path / "a folder"
    said = run(EXAMPLES / tutorial / "run.sh", out, env=settings | {"SOLVER_ARGS": options}).stdout
    own = dict(re.findall(r"(ranks|kernels|copies)=(\d+)", said))
    summary = json.loads((out / "variance" / "summary.json").read_text())
    assert {name: str(summary[name]) for name in ("ranks", "kernels", "copies")} == own and own["ranks"] == "2"
    assert str(out / "variance" / "accl_calc.png") in said


def test_ranks_on_one_gpu_are_found_and_the_binding_parts_them(settings, tmp_path):
    run(EXAMPLES / "shared_gpu" / "run.sh", tmp_path, env=settings)
    for name in ("alone", "shared", "bound"):
        findings = json.loads((tmp_path / name / "variance" / "summary.json").read_text())["findings"]
        assert any(finding["cause"] == "shared_gpu" for finding in findings) == (name == "shared")


def test_without_a_gpu_a_tutorial_says_so(settings, tmp_path):
    done = run(EXAMPLES / "transfer" / "run.sh", tmp_path, env=settings | {"STANDIN_NO_GPU": 1}, check=False)
    assert done.returncode == 1 and "needs a GPU" in done.stderr


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"OMPI_COMM_WORLD_LOCAL_RANK": 3, "SLURM_LOCALID": 0}, "3 3"),
        ({"MPI_LOCALRANKID": 1, "CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"}, "GPU-b GPU-b"),
        ({"SLURM_LOCALID": 0, "HIP_VISIBLE_DEVICES": "5"}, "5 5"),
        ({"SLURM_LOCALID": 1, "CUDA_VISIBLE_DEVICES": "5"}, "no GPU is left for local rank 1"),
        ({}, "no local rank is set"),
    ],
)
def test_binding(env, said):
    unset = {name: None for name in os.environ if re.search("LOCAL|VISIBLE_DEVICES", name)}
    show = "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES"
    done = run(EXAMPLES / "bind_gpu.sh", *show, env=unset | env, check=False)
    assert said in done.stderr if done.returncode else done.stdout.strip() == said


def test_the_real_runtime_without_a_gpu_fails_as_it_does_untraced(settings, jsirun, tmp_path):
    command, env = (settings["SOLVER"], "--count-gpus"), {"ROCR_VISIBLE_DEVICES": "-1"}
    plain = run(*command, env=env, check=False)
    traced = run(jsirun, "--accl", "-o", tmp_path, *command, env=env, check=False)
    warning, _, rest = traced.stderr.partition("\n")
    assert (traced.returncode, rest) == (plain.returncode, plain.stderr)
    assert "found no usable AMD GPU" in warning or "newer ROCm" in warning
