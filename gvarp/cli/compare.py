"""Compare two probe files, or two analysis results. The exit code is 1 if something got worse by more than the
threshold and the measured noise, 0 if nothing did, and 2 if they cannot be compared."""

import argparse
from pathlib import Path

from ..errors import GvarpError, UsageError
from .options import non_negative


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", type=Path, metavar="OLD", help="a file of `gvarp probe -o`, or a result directory")
    add("new", type=Path, metavar="NEW", help="another of the same kind")
    add("--threshold", type=_percent, default=5, metavar="PERCENT", help="the change to put up with (default: 5)")
    add("--json", type=Path, metavar="FILE", help="also write every metric to this file")
    add("--html", type=Path, metavar="FILE", help="also write a page that shows the two side by side")


def _percent(text: str) -> float:
    return non_negative(text.removesuffix("%"))


def run(args: argparse.Namespace) -> int:
    from ..compare.inputs import compare  # after parsing, so that --help is quick
    from ..compare.report import KIND, as_json, report_lines
    from ..report.json_file import check_writable, write_json
    from ..report.terminal import printable

    try:
        for path in filter(None, (args.json, args.html)):
            check_writable(path, KIND)
        comparison = compare(args.old, args.new)
        content = as_json(comparison, args.old, args.new, args.threshold)
        if args.json:
            write_json(args.json, content)
        if args.html:
            from ..report.html_compare import write_comparison

            write_comparison(args.html, content)
    except (GvarpError, OSError) as error:
        raise UsageError(str(error)) from None  # exit code 1 is for regressions alone
    print("\n".join(map(printable, report_lines(comparison, args.threshold))))
    return 1 if content["regressions"] else 0
