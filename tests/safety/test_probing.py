"""A program that probes for a function finds it traced exactly if it finds it untraced."""

import pytest

from tests.support import run

LINKED = "-Wl,--no-as-needed"
OPTIONS = [(), ("--accl",)]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    def library(source, *flags):
        built = tmp_path_factory.mktemp("library") / "library.so"
        run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", built, *flags, input=source)
        return built

    return library


def same_output(jsirun, trace, *command):
    untraced = run(*command).stdout
    for options in OPTIONS:
        assert run(jsirun, *options, "-o", trace, "--", *command).stdout == untraced
    return untraced


def test_nothing_is_found_by_the_program_or_by_its_libraries_as_they_start(jsirun, build, tmp_path):
    linked, opened = build("probing", "-shared", "-DLIBRARY"), build("probing", "-shared", "-DLIBRARY", "-Wl,-z,now")
    output = same_output(jsirun, tmp_path, build("probing", LINKED, str(linked), "-ldl"), opened)
    assert output.count(" 0 0 0\n") == 21


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_an_old_library_has_only_its_own_functions(jsirun, build, library, tmp_path, hash_style):
    old = library("int ncclGroupStart(void) { return 0; }", f"-Wl,--hash-style={hash_style}")
    later = build("probing", "-shared", "-DLIBRARY")
    opened = same_output(jsirun, tmp_path, build("probing", "-ldl"), old, later)
    linked = same_output(jsirun, tmp_path, build("probing", LINKED, str(old), "-ldl"))
    for output in opened, linked:
        assert "ncclGroupStart 1 1 1\nncclAlltoAll 0 0 0" in output


def test_a_plugin_that_needs_a_missing_function_still_fails_to_open(jsirun, build, library, tmp_path):
    plugin = library(
        "int ncclGroupStart(void), MPI_Finalize(void); int f() { return ncclGroupStart() + MPI_Finalize(); }"
    )
    assert "opened 0" in same_output(jsirun, tmp_path, build("probing", "-ldl"), plugin)
