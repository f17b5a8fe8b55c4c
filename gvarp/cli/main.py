"""The `gvarp` and `variance_analysis` entry points, and the one place where errors become messages and exit codes.

A command is a module `gvarp.cli.<name>` with `add_arguments(parser)` and `run(args) -> int`. Its docstring is the
description in its `--help`. Only the chosen command is imported, so none pays for another's libraries.
"""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from gvarp.errors import GvarpError, UsageError
from gvarp.version import VERSION

COMMANDS = {
    "analyze": "find which ranks were slow, and when, in a trace",
    "heatmap": "draw a result's heat files again: another span, format, or one row per host",
    "probe": "run fixed workloads on every rank, and name those that are slower than their peers",
    "compare": "say what got slower or faster between two probes, or two results",
    "watch": "follow a running job, and tell of slowdowns and hangs as they happen",
    "history": "find the hosts and GPUs that are slow in job after job, from many results",
    "site": "have Slurm trace and analyse every job, with no change to the users' scripts",
    "import": "turn a PyTorch, Nsight Systems, rocprofv3 or OTF2 trace into a gvarp trace",
    "export": "write some ranks and a span of a trace, with the findings, for Perfetto",
    "doctor": "say what can be traced on this machine, and how to get the rest",
    "inject": "disturb this machine for a set time, to see how that looks in a result",
    "kernels": "find the parameters that set how much work a GPU kernel does, for jsirun --kernel-params",
}

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_SIGNAL_BASE = 128  # the shell's convention for a process that a signal ended


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="gvarp",
        description="Find which rank of an MPI or GPU job was slow, when, why and what it cost.",
        epilog="Trace with `mpirun -n N jsirun -- PROGRAM`. `gvarp COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"gvarp {VERSION}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands", required=True)
    for name, summary in COMMANDS.items():
        choices.add_parser(name, help=summary)
    command = parser.parse_args(argv[:1]).command
    return run_command(command, argv[1:], prog=f"gvarp {command}")


def variance_analysis() -> int:
    return run_command("analyze", sys.argv[1:], prog="variance_analysis")


def run_command(name: str, argv: Sequence[str], prog: str) -> int:
    """Run one command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A host, kernel or file name that the terminal cannot encode must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        module = importlib.import_module(f"gvarp.cli.{name}")
        # No abbreviations: one that a script relied on would break when an option is added.
        parser = argparse.ArgumentParser(prog=prog, description=module.__doc__, allow_abbrev=False)
        parser.add_argument("--version", action="version", version=f"gvarp {VERSION}")
        module.add_arguments(parser)
        code: int = module.run(parser.parse_args(argv))
        if sys.stdout:
            sys.stdout.flush()
        return code
    except UsageError as error:
        return _fail(prog, str(error), EXIT_USAGE)
    except GvarpError as error:
        return _fail(prog, str(error))
    except BrokenPipeError:
        # The reader (`| head`) has all it wants. Python flushes once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_SIGNAL_BASE + signal.SIGPIPE
    except OSError as error:
        return _fail(prog, f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except MemoryError:
        return _fail(prog, "out of memory; use a machine or job allocation with more, or a smaller input")
    except KeyboardInterrupt:
        print(f"{prog}: interrupted", file=sys.stderr)
        return EXIT_SIGNAL_BASE + signal.SIGINT


def _fail(prog: str, message: str, code: int = EXIT_FAILED) -> int:
    print(f"{prog}: error: {message}", file=sys.stderr)
    return code
