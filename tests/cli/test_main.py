import importlib
import os
import subprocess
import sys

import pytest

from gvarp.cli import inject
from gvarp.cli.main import COMMANDS, main
from gvarp.errors import GvarpError, UsageError
from tests.support import GVARP, environment, gvarp_cli, run


@pytest.mark.parametrize("args", [["--help"], ["inject", "--help"]])
def test_light_commands_load_no_heavy_library(args):
    imports = run(sys.executable, "-X", "importtime", "-m", "gvarp", *args).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "argparse" in loaded and not loaded & {"numpy", "pandas", "matplotlib", "cffi", "mpi4py"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0 and capsys.readouterr().out.startswith(f"usage: gvarp {command}")
    assert importlib.import_module(f"gvarp.cli.{command}").__doc__


@pytest.mark.parametrize("args", [[], ["nonsense"], ["inject"]])
def test_wrong_usage_exits_with_2(args):
    done = gvarp_cli(*args, check=False)
    assert done.returncode == 2 and done.stderr.startswith("usage: gvarp")


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (GvarpError("cause; remedy"), 1, "error: cause; remedy"),
        (UsageError("not both"), 2, "error: not both"),
        (PermissionError(13, "Permission denied", "out"), 1, "error: out: Permission denied"),
        (MemoryError(), 1, "error: out of memory"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_an_error_is_one_line(monkeypatch, capsys, error, code, message):
    def fail(args):
        raise error

    monkeypatch.setattr(inject, "run", fail)
    assert main(["inject", "cpu"]) == code
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"gvarp inject: {message}")


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*GVARP, "doctor"], stdout=writer, stderr=subprocess.PIPE, env=environment(), timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
