"""Call sites, with and without --backtrace."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

import gvarp
from gvarp.trace.symbols import lost_binaries, resolve
from tests.support import need, run
from tests.tracer.recorded import PROGRAMS, only_process, region_tables


def place(function):
    lines = (PROGRAMS / "callers.c").read_text().splitlines()
    return function, "callers.c", 1 + next(i for i, line in enumerate(lines) if f"line: {function}" in line)


def begins_by_stack(trace):
    process = only_process(trace)
    stacks = [process.nodes[n].stack for n in region_tables(process)["calls"].query("name == 'region_begin'")["node"]]
    at = resolve(frame for stack in stacks for frame in stack)
    return Counter(tuple((at[f].function, Path(at[f].file).name, at[f].line) for f in stack) for stack in stacks)


def test_without_backtrace_a_site_is_the_calling_line(jsirun, program, tmp_path):
    run(jsirun, "-o", tmp_path, program("callers"))
    assert begins_by_stack(tmp_path) == {(place("exchange"),): 8}


@pytest.mark.parametrize("flags", [(), ("-fomit-frame-pointer",)])
def test_backtrace_tells_callers_apart(jsirun, program, tmp_path, flags):
    run(jsirun, "-o", tmp_path, "--backtrace", program("callers", *flags), env={"JSI_BACKTRACE_MAX_DEPTH": " 2,"})
    assert begins_by_stack(tmp_path) == {
        (place("exchange"), place("predict")): 3,
        (place("exchange"), place("correct")): 5,
    }


def test_the_graph_names_the_callers(jsirun, program, tmp_path):
    run(jsirun, "-o", tmp_path, "--backtrace", program("callers"))
    assert {len(stack) for stack in begins_by_stack(tmp_path)} == {5}
    nodes = [node for _, node in gvarp.open_trace(tmp_path).graph().nodes(data=True)]
    for caller, count in (("predict", 3), ("correct", 5)):
        assert [node["count"] for node in nodes if "{} ({}:{})".format(*place(caller)) in node["stack"]] == [count] * 2


def test_without_debug_information_functions_remain(jsirun, program, tmp_path):
    run(jsirun, "-o", tmp_path, program("callers", "-g0"))
    assert begins_by_stack(tmp_path) == {(("exchange", "", 0),): 8}


def test_remembered_paths_never_stand_in_for_others(jsirun, program, tmp_path):
    ran = run(jsirun, "-o", tmp_path, "--backtrace", program("paths"), env={"JSI_BACKTRACE_MAX_DEPTH": 3})
    recorded = {(stack[1][0], stack[2][0]): count for stack, count in begins_by_stack(tmp_path).items()}
    assert recorded == {(inner, outer): int(count) for inner, outer, count in map(str.split, ran.stdout.splitlines())}


@pytest.mark.parametrize(
    "build",
    [
        "cc -g",
        "cc -gdwarf-2 -O2",
        "cc -gdwarf-4 -O2 -ffunction-sections -Wl,--gc-sections",
        "clang -gdwarf-5 -gdwarf64 -O1",
    ],
)
def test_the_tracer_finds_the_lines_that_addr2line_finds(jsirun, tmp_path, build):
    need(shutil.which(build.split()[0]), f"{build.split()[0]} is not installed")
    sources = [PROGRAMS / "paths.c", "-x", "c", "-"]
    other_unit = "int unused(int a) { return 3 * a; }"
    run(*build.split(), "-fPIC", "-fno-inline", *sources, "-o", tmp_path / "paths", input=other_unit)
    run(jsirun, "-o", tmp_path, "--backtrace", tmp_path / "paths", env={"JSI_BACKTRACE_MAX_DEPTH": 3})
    process = only_process(tmp_path)
    frames = {frame for node in process.nodes.values() for frame in node.stack if frame.path.endswith("paths")}
    expected = {frame: at._replace(file=Path(at.file).name) for frame, at in resolve(frames).items()}
    assert len(frames) > 5 and all(at.line for at in expected.values())
    assert {frame: process.sites[frame] for frame in frames} == expected


def test_names_survive_a_rebuild_and_a_trace_without_them_warns(jsirun, program, tmp_path):
    binary = Path(shutil.copy(program("callers"), tmp_path))
    run(jsirun, "-o", tmp_path / "new", binary)
    shutil.copy(program("paths"), binary)
    trace = gvarp.open_trace(tmp_path / "new")
    assert "{} ({}:{})".format(*place("exchange")) in {node["stack"] for _, node in trace.graph().nodes(data=True)}
    assert not any("rebuilt" in warning for warning in trace.analyze().summary["warnings"])
    frames = only_process(tmp_path / "new").sites.keys()
    assert lost_binaries(resolve(frames), recorded=[]) == [str(binary)]
