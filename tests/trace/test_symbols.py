import re
import shutil
from pathlib import Path

import pytest

from gvarp.trace import elf
from gvarp.trace.definitions import Frame
from gvarp.trace.symbols import Location, demangle, describe, resolve
from tests.support import need, run

# Prints the return addresses of three calls, as the tracer records them.
SOURCE = r"""#include <stdio.h>
extern char __executable_start;
__attribute__((noinline)) void mark() { printf("%ld\n", (char *)__builtin_return_address(0) - &__executable_start); }
namespace heat { __attribute__((noinline)) void solve(int) {
    mark();
} }
static __attribute__((noinline)) void hidden() {
    mark();
}
inline __attribute__((always_inline)) void inlined() {
    mark();
}
int main() { heat::solve(1); hidden(); inlined(); }
"""
BUILD_ID = "ab" * 20
WITH_LINES = ["heat::solve (heat.cpp:5)", "hidden (heat.cpp:8)", "inlined (heat.cpp:11)"]


def build(folder: Path, *flags: str, build_id: str = BUILD_ID) -> list[Frame]:
    need(shutil.which("g++") and shutil.which("addr2line"), "needs a C++ compiler and binutils (Debian: g++)")
    (folder / "heat.cpp").write_text(SOURCE)
    program, link = folder / "heat", f"-Wl,--build-id={'0x' + build_id if build_id else 'none'}"
    run("g++", "-fPIE", "-pie", link, *flags, "-o", program, folder / "heat.cpp")
    return [Frame(str(program), build_id, int(offset)) for offset in run(program).stdout.split()]


def described(frames: list[Frame], full: bool = False) -> list[str]:
    locations = resolve(frames)
    return [describe(frame, locations[frame], full) for frame in frames]


def unnamed(frames: list[Frame]) -> list[str]:
    return [f"heat+{frame.offset:#x}" for frame in frames]


@pytest.mark.parametrize("build_id", [BUILD_ID, ""])
def test_debug_information_gives_the_line_of_the_call(tmp_path, build_id):
    assert described(build(tmp_path, "-g", build_id=build_id)) == WITH_LINES


@pytest.mark.parametrize("flags", [["-gdwarf-4"], ["-gdwarf-5", "-gz"]])
def test_lines_are_found_without_binutils(tmp_path, monkeypatch, flags):
    frames = build(tmp_path, *flags)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert described(frames) == [*WITH_LINES[:2], "main (heat.cpp:11)"]


def test_a_symbol_table_gives_the_function_and_the_offset_in_it(tmp_path):
    frames = build(tmp_path)
    starts = {name: int(at, 16) for at, name in re.findall(r"(\w+) [tT] (.+)", run("nm", "-C", frames[0].path).stdout)}
    names = ["heat::solve(int)", "hidden()", "main"]
    assert described(frames, full=True) == [
        f"{n}+{f.offset - starts[n]:#x}" for n, f in zip(names, frames, strict=True)
    ]


def test_a_stripped_function_does_not_take_its_neighbours_name(tmp_path):
    frames = build(tmp_path, "-s", "-rdynamic")
    solve, hidden, _ = described(frames)
    assert solve.startswith("heat::solve+0x")
    assert hidden == unnamed(frames)[1]


@pytest.mark.parametrize("place", [f".build-id/ab/{BUILD_ID[2:]}.debug", ".debug/heat.debug"])
def test_a_separate_debug_file_is_found(tmp_path, monkeypatch, place):
    frames, debug = build(tmp_path, "-g"), tmp_path / place
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", frames[0].path, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", frames[0].path)
    monkeypatch.setattr(elf, "DEBUG_ROOT", tmp_path)
    assert described(frames) == WITH_LINES


@pytest.mark.parametrize("fate", ["rebuilt", "rebuilt without id", "deleted", "cut", "text", "directory"])
def test_another_binary_gives_module_and_offset(tmp_path, fate):
    frames, program = build(tmp_path, "-g"), tmp_path / "heat"
    content = program.read_bytes()
    program.unlink()
    if fate.startswith("rebuilt"):
        build(tmp_path, "-g", build_id="cd" * 20 if fate == "rebuilt" else "")
    elif fate == "directory":
        program.mkdir()
    elif fate != "deleted":
        program.write_bytes(content[:2000] if fate == "cut" else b"#!/bin/sh\n")
    assert described(frames) == unnamed(frames)


def test_addresses_outside_the_code_have_no_location(tmp_path):
    frame = build(tmp_path, "-g")[0]
    frames = [*(frame._replace(offset=offset) for offset in (-5, 0, 1, 1 << 61)), Frame("", "", 0x7F00)]
    assert resolve(frames) == dict.fromkeys(frames, Location())
    assert described(frames)[-1] == "unknown+0x7f00"


def test_only_mangled_names_are_demangled():
    assert demangle("_ZN9LAMMPS_NS9CommBrick8exchangeEv") == "LAMMPS_NS::CommBrick::exchange()"
    assert demangle("_Z4axpyIfEvPT_i") == "void axpy<float>(float*, int)"
    for name in ("f", "i", "", "solve_", "_Z", "_Z99cut", "_Z1fv\0x", "_Z2é\ud800"):
        assert demangle(name) == name
