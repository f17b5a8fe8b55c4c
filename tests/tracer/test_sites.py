"""Call sites, with and without --backtrace."""

from collections import Counter
from pathlib import Path

import pytest

import gvarp
from gvarp.trace.symbols import resolve
from tests.support import run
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
