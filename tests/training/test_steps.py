"""Step ends where no optimizer shows them, and a PyTorch that gvarp does not fit."""

import platform
import re
import sys
from collections import Counter
from importlib.util import find_spec

import pytest

from gvarp.trace.dump import tables
from gvarp.trace.format import Activity
from tests.support import need, run
from tests.training.conftest import CC, PROGRAMS, line_of, only_process


def steps_by_line(trace):
    process = only_process(trace)
    steps = tables(process)["activities"].query(f"kind == {Activity.STEP:d}").sort_values("start_ns")
    assert (steps["start_ns"].to_numpy()[1:] >= (steps["start_ns"] + steps["duration_ns"]).to_numpy()[:-1] - 1000).all()
    return Counter(process.nodes[node].python_stack[-1].line for node in steps["node"])


def test_generation_and_compiled_code_have_steps(jsirun, tmp_path):
    need(find_spec("torch"), "PyTorch is not installed")
    program = PROGRAMS / "torch_steps.py"
    assert "jsirun" not in run(jsirun, "-o", tmp_path, sys.executable, program, timeout=200).stderr
    loops = ("no_grad", "inference_mode", "compiled model", "compiled optimizer")
    assert steps_by_line(tmp_path) == {line_of(program, loop): 5 for loop in loops}


def test_a_compiled_function_of_jax_that_repeats_is_the_step(jsirun, tmp_path):
    if not find_spec("jax"):
        pytest.skip("JAX is not installed")
    program = PROGRAMS / "jax_steps.py"
    assert "(4,)" in run(jsirun, "-o", tmp_path, sys.executable, program, env={"JAX_PLATFORMS": "cpu"}).stdout
    assert steps_by_line(tmp_path) == {line_of(program, "updates"): 20}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="PyTorch is wrapped only on x86-64")
def test_a_libtorch_that_lacks_names_gets_one_warning(jsirun, tmp_path):
    end = "_ZN2at14RecordFunction3endEv"
    run(*CC, "-shared", "-xc", "-", "-o", tmp_path / "libtorch.so", input=f"void {end}(void) {{}}")
    source = f"void {end}(void *); int main(void) {{ {end}(0), {end}(0); }}"
    run(*CC, "-xc", "-", "-xnone", tmp_path / "libtorch.so", "-o", tmp_path / "old", input=source)
    (warning,) = run(jsirun, "-o", tmp_path, tmp_path / "old").stderr.splitlines()
    assert warning.count("torch_enter") == 1 and "PyTorch 2.11" in warning
    assert "torch_end" not in warning and "gloo_" not in warning


def test_an_operation_that_pytorch_2_11_does_not_have_gets_no_warning(jsirun, tmp_path):
    exported = run("nm", "-D", "--defined-only", "-j", jsirun.parents[1] / "lib/libgvarp.so").stdout.split()
    names = [name for name in exported if re.match(r"_ZNK?\d+(c10|at|torch)", name) and "Gloo8alltoall" not in name]
    end = "_ZN2at14RecordFunction3endEv"
    source = "".join(f"void {name}(void) {{}}" for name in names)
    run(*CC, "-shared", "-xc", "-", "-o", tmp_path / "libtorch.so", input=source)
    source = f"void {end}(void *); int main(void) {{ {end}(0); }}"
    run(*CC, "-xc", "-", "-xnone", tmp_path / "libtorch.so", "-o", tmp_path / "old", input=source)
    assert run(jsirun, "-o", tmp_path, tmp_path / "old").stderr == ""
