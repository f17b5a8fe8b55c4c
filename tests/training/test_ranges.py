"""NVTX and ROCTX ranges as regions."""

from collections import Counter

import pytest

from tests.support import need, run
from tests.tracer.recorded import only_process, region_tables
from tests.training.conftest import CC, PROGRAMS
from tests.training.headers import include_directory


@pytest.fixture
def calls_of(jsirun, tmp_path):
    def trace(program, *options, env=None):
        traced = run(jsirun, *options, "-o", tmp_path / "trace", program, env=env)
        assert traced.stdout == run(program).stdout
        return region_tables(only_process(tmp_path / "trace"))["calls"]

    return trace


@pytest.fixture(scope="module")
def nvtx(tmp_path_factory):
    include, program = include_directory("nvtx3/nvToolsExt.h"), tmp_path_factory.mktemp("nvtx") / "nvtx"
    need(include, "NVTX's headers are not installed (PyPI: nvidia-nvtx)")
    run(*CC, "-isystem", include, PROGRAMS / "nvtx.c", "-ldl", "-o", program)
    return program


def test_nested_nvtx_ranges_are_regions_but_nccl_s_own_are_not(calls_of, nvtx):
    calls = calls_of(nvtx, "--accl")
    inner = ["widé €😀", "registered", "ex", ""]
    assert list(calls["detail"]) == ["outer", "ascii", *(name for name in inner for _ in "()"), "ascii", "outer"]
    assert set(calls["work"][1:]) == {5}


@pytest.mark.parametrize(("options", "other_tool"), [([], None), (["--accl"], "/opt/other/libtool.so")])
def test_nvtx_is_left_alone_without_accl_or_for_another_tool(calls_of, nvtx, options, other_tool):
    assert list(calls_of(nvtx, *options, env={"NVTX_INJECTION64_PATH": other_tool})["detail"]) == ["outer", "outer"]


def test_step_numbers_in_roctx_ranges_do_not_become_nodes_but_layer_numbers_do(calls_of, tmp_path):
    run(*CC, "-shared", PROGRAMS / "roctx_standin.c", "-o", tmp_path / "libroctx64.so")
    run(*CC, PROGRAMS / "roctx.c", f"-L{tmp_path}", "-lroctx64", f"-Wl,-rpath,{tmp_path}", "-o", tmp_path / "roctx")
    calls = calls_of(tmp_path / "roctx", "--accl")
    begun = Counter(calls["detail"][calls["name"] == "region_begin"])
    assert {name: begun.pop(name) for name in list(begun) if not name.startswith("micro_")} == {
        "iteration#": 5000,
        "aten::mm, seq = #": 5000,
        "conv#": 2,
        "conv1": 4999,
        "conv2": 4999,
    }
    assert len(begun) == 1 + 128 and begun["micro_#"] == 10000 - 128
