"""The kernels of cases.cu, as real compilers translate and package them."""

import json
import re
import shutil

import pytest

from gvarp.kernels.survey import survey
from gvarp.kernels.tools import Compiler
from tests.kernels.kernel_support import HERE, analyze, offload_bundle, spelled
from tests.support import gvarp_cli, need, run

CASES = HERE / "cases.cu"
EXPECTED = dict(re.findall(r"KERNEL (\w+).*// expect:(.*)", CASES.read_text()))
FOR_AMD = ["-x", "hip", "-nogpuinc", "-nogpulib", "--offload-arch=gfx90a"]
FOR_NVIDIA = ["-nocudainc", "-nocudalib", "--cuda-gpu-arch=sm_70"]
PROGRAM = """
#include <cassert>
#include <cstdio>
namespace app {
template <class T> __global__ void waves(T *x, T a, int steps) {
    for (int k = 0; k < steps; k++) { x[k] = sin(a * k); assert(x[k] < a); printf("%f", a); }
}
}
int main() { app::waves<double><<<1, 1>>>(nullptr, 1, 1); }
"""
WAVES = "_ZN3app5wavesIdEEvPT_S1_i"


def tool(name):
    need(shutil.which(name), f"{name} is not installed")
    return name


def meaning(spelling):
    """Where one field ends and the next starts depends on how the compiler loads them."""
    spans = re.findall(r"(\d+)\[(\d+):(\d+)\]", spelling)
    return {(p, byte) for p, start, end in spans for byte in range(int(start), int(end))}, "data" in spelling


def check(result):
    assert len(EXPECTED) > 30 and result.verdicts.keys() == EXPECTED.keys() and not result.unanalyzed
    found = {name: spelled(verdict) for name, verdict in result.verdicts.items()}
    assert {name: text for name, text in found.items() if meaning(text) != meaning(EXPECTED[name])} == {}


@pytest.mark.parametrize("flags", [["-O3"], ["-G"]], ids=str)
def test_nvcc(flags):
    check(survey([CASES], Compiler([tool("nvcc")], flags)))


@pytest.mark.parametrize("level", [["-O0", "-g"], ["-O3"]], ids=str)
@pytest.mark.parametrize("target", [FOR_AMD, FOR_NVIDIA], ids=["amd", "nvidia"])
def test_clang(target, level):
    check(survey([CASES], Compiler([tool("clang++")], target + level)))


def test_bitcode_alone_and_in_a_bundle(tmp_path):
    tool("llvm-dis")
    run(tool("clang++"), *FOR_AMD, "--cuda-device-only", "-c", "-emit-llvm", "-O2", CASES, "-o", tmp_path / "a.bc")
    bitcode = (tmp_path / "a.bc").read_bytes()
    check(analyze(tmp_path, bitcode))
    check(analyze(tmp_path, offload_bundle(bitcode)))


def test_amd_machine_code_is_listed_and_not_analysed(tmp_path):
    (tmp_path / "k.ll").write_text("define amdgpu_kernel void @k(i32 %n) {\n  ret void\n}\n")
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib"]
    run(tool("clang"), *target, "-c", tmp_path / "k.ll", "-o", tmp_path / "k.o")
    result = analyze(tmp_path, offload_bundle((tmp_path / "k.o").read_bytes()))
    assert not result.verdicts and "-emit-llvm" in result.unanalyzed["k"]


@pytest.fixture
def source(tmp_path):
    tool("nvcc")
    (tmp_path / "waves.cu").write_text(PROGRAM)
    return tmp_path / "waves.cu"


def test_an_executable_as_a_user_would(source, tmp_path):
    run("nvcc", source, "-o", tmp_path / "app")
    table = gvarp_cli("kernels", "-o", tmp_path / "kernels.json", tmp_path / "app").stdout
    assert table.splitlines()[1].split(None, 2) == ["2[0:4]", "no", "void app::waves<double>(double*, double, int)"]
    assert json.loads((tmp_path / "kernels.json").read_text()) == {
        "kernels": [{"name": WAVES, "critical": [{"param": 2, "offset": 0, "size": 4}], "data_dependent": False}]
    }


def test_an_archive_of_relocatable_code_compressed_for_speed(source, tmp_path):
    run("nvcc", "-dc", "--compress-mode=speed", source, "-o", tmp_path / "waves.o")
    run("ar", "rc", tmp_path / "lib.a", tmp_path / "waves.o")
    assert spelled(survey([tmp_path / "lib.a"], Compiler()).verdicts[WAVES]) == "2[0:4]"


def test_a_kernel_without_ptx_is_never_said_to_have_no_critical_parameter(source, tmp_path):
    run("nvcc", "-fatbin", "-gencode", "arch=compute_90,code=sm_90", source, "-o", tmp_path / "sass")
    alone = gvarp_cli("kernels", "-o", tmp_path / "out.json", tmp_path / "sass", check=False)
    assert alone.returncode == 1 and "code=compute_" in alone.stderr and "not analysed" in alone.stdout
    assert not (tmp_path / "out.json").exists()
    mixed = json.loads(gvarp_cli("kernels", "--json", tmp_path / "sass", HERE / "sample.ptx").stdout)
    assert [kernel["name"] for kernel in mixed["kernels"]] == ["relax"] and mixed["unanalyzed"] == [WAVES]


def test_flags_reach_the_compiler_and_its_errors_reach_the_user(tmp_path):
    source = tmp_path / "a b.hip"
    source.write_text(
        'extern "C" __attribute__((global)) void k(int *x, int a, int b) { while (BOUND--) x[a + b] = 1; }'
    )
    options = ["kernels", source, "--compiler", " ".join([tool("clang++"), *FOR_AMD])]
    assert gvarp_cli(*options, "--flags=-DBOUND=b -O1").stdout.splitlines()[1].split() == ["2[0:4]", "no", "k"]
    failed = gvarp_cli(*options, check=False)
    assert failed.returncode == 1 and "--flags" in failed.stderr and "BOUND" in failed.stderr
