"""List GPU kernels and their critical parameters: those that can reach a loop condition, and so set a launch's work.
`jsirun --accl --kernel-params FILE` records them, so that only launches with equal work are compared."""

import argparse
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from gvarp.errors import GvarpError, UsageError
from gvarp.kernels.program import Verdict
from gvarp.kernels.survey import Survey, survey
from gvarp.kernels.tools import Compiler
from gvarp.trace.symbols import demangle

MAX_COLUMN = 40  # a longer list of parameters pushes its own kernel's name aside, not everyone's
NAMES_SHOWN = 3  # in a warning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", type=Path,
        help="an executable, library, object, fat binary, PTX, LLVM IR or bitcode, or CUDA or HIP source",
    )  # fmt: skip
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write the JSON for jsirun --kernel-params")
    parser.add_argument(
        "--compiler", metavar="COMMAND", default="", help="for source (default: nvcc, or hipcc for HIP)"
    )
    parser.add_argument("--flags", default="", help='the compiler\'s flags, as in --flags="-Iinclude -DN=4"')


def run(args: argparse.Namespace) -> int:
    try:
        compiler = Compiler(shlex.split(args.compiler), shlex.split(args.flags))
    except ValueError as error:
        raise UsageError(f"--compiler and --flags are split as by a shell: {str(error).lower()}") from None
    if args.output:
        _check_output(args.output, args.inputs)
    result = survey(args.inputs, compiler)
    for warning in _warnings(result):
        print(f"gvarp kernels: warning: {_printable(warning)}", file=sys.stderr)
    if args.output and result.verdicts:
        _write(args.output, result.to_json())
    if result.verdicts or result.unanalyzed:
        print(result.to_json() if args.json else "\n".join(_table(result)) + "\n", end="", flush=True)
    if result.unanalyzed and not result.verdicts:
        raise GvarpError("no kernel could be analysed")
    if not result.verdicts:
        raise GvarpError("found no kernel" + ("" if result.warnings else "; a template counts only if it is used"))
    return 0


def _check_output(output: Path, inputs: list[Path]) -> None:
    if not output.parent.is_dir() or output.is_dir():
        raise UsageError(f"-o {output}: must name a file in a directory that exists")
    if output.is_file():
        with output.open("rb") as file:
            head = file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n")
        if head[:1] not in (b"", b"{") or any(path.exists() and output.samefile(path) for path in inputs):
            raise UsageError(f"-o {output}: would replace a file that is not a list of kernels; choose another name")


def _write(output: Path, text: str) -> None:
    if output.exists() and not output.is_file():  # such as /dev/stdout
        output.write_text(text)
        return
    output = output.resolve()
    partial = output.with_name(f".gvarp-kernels-{os.getpid()}")
    try:
        partial.write_text(text)
        partial.replace(output)
    except OSError as error:
        raise GvarpError(f"cannot write {output}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def _warnings(result: Survey) -> Iterator[str]:
    yield from result.warnings
    by_reason: dict[str, list[str]] = {}
    for name, reason in sorted(result.unanalyzed.items()):
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        yield f"not analysed: {_some(names)}: {reason}"
    if unseen := sorted({name for verdict in result.verdicts.values() for name in verdict.unseen}):
        yield f"all that is passed to {_some(unseen)} counts as critical, as its code is in another translation unit"


def _some(names: list[str]) -> str:
    shown = ", ".join(demangle(name)[:100] for name in names[:NAMES_SHOWN])
    return shown + (f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else "")


def _table(result: Survey) -> Iterator[str]:
    rows = [(_fields(verdict), "yes" if verdict.data_dependent else "no", n) for n, verdict in result.verdicts.items()]
    rows += [("not analysed", "?", name) for name in result.unanalyzed]
    rows = sorted([(fields, data, _printable(demangle(name))) for fields, data, name in rows], key=lambda row: row[2])
    rows.insert(0, ("critical: parameter[bytes]", "data-dependent", "kernel"))
    width = min(max(len(row[0]) for row in rows), MAX_COLUMN)
    for fields, data, name in rows:
        yield f"{fields:<{width}}  {data:<14}  {name}"


def _fields(verdict: Verdict) -> str:
    return " ".join(f"{param}[{offset}:{offset + size}]" for param, offset, size in verdict.critical) or "none"


def _printable(text: str) -> str:
    return text if text.isprintable() else text.encode("unicode_escape").decode()
