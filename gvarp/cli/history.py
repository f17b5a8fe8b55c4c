"""Find the hosts and GPUs that are slow in job after job, from the result directories of those jobs."""

import argparse
import sys
from pathlib import Path

from ..errors import GvarpError, UsageError

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, nargs="+", metavar="RESULT", help="a result directory, or one to search for them")
    add("--json", type=Path, metavar="FILE", help="also write every host and GPU to this file")
    add("--figure", type=Path, metavar="FILE", help="also draw the worst of them over time, as .png, .pdf or .svg")
    add("--exclude", action="store_true", help="print only the suspect hosts, as `sbatch --exclude` takes them")


def run(args: argparse.Namespace) -> int:
    from ..history.records import KIND, as_json, make_history  # after parsing, so that --help is quick
    from ..history.search import find_jobs
    from ..history.table import history_lines, node_name
    from ..report.json_file import check_writable, write_json
    from ..report.terminal import printable

    def warn(message: str) -> None:
        print(f"warning: {printable(message)}", file=sys.stderr)

    if args.figure and args.figure.suffix.lower() not in _FIGURE_SUFFIXES:
        raise UsageError(f"--figure takes a file that ends in {', '.join(_FIGURE_SUFFIXES)}, not {args.figure}")
    if args.json:
        check_writable(args.json, KIND)
    jobs, skipped = find_jobs(args.results)
    for message in skipped:
        warn(f"skipped: {message}")
    if not jobs:
        raise GvarpError("found no result to read; give directories that `variance_analysis -o` wrote, or their parent")
    history = make_history(jobs, skipped)
    if args.json:
        write_json(args.json, as_json(history))
    if args.figure:
        from ..history.figure import draw_history  # matplotlib takes half a second to import

        draw_history(args.figure, history)
    if not args.exclude:
        print("\n".join(map(printable, history_lines(history))))
        return 0
    names = {record.name: node_name(record.name) for record in history.hosts if record.suspect}
    for host in (host for host, name in names.items() if not name):
        warn(f"the suspect host {host!r} is left out, as that is no name for Slurm")
    print(",".join(sorted({name for name in names.values() if name})))
    return 0
