"""Find which ranks were slow, and when, in a trace. Runs alone, or under mpirun with the same result."""

import argparse
import atexit
import gc
import math
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError

if TYPE_CHECKING:
    from ..analysis.base.team import Team
    from ..analysis.output.result import Result

EXIT_VARIANCE = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--input", type=Path, required=True, metavar="TRACE", help="the trace directory")
    add("-o", "--output", type=Path, default=Path("variance"), metavar="RESULT", help="default: variance")
    add("-f", "--force", action="store_true", help="replace an earlier result")
    add("-r", "--resolution", type=int, metavar="MS", help="width of a heatmap bin (default: 100, more in long runs)")
    add(
        "--from",
        dest="from_s",
        type=float,
        default=0,
        metavar="S",
        help="begin this many seconds after the run's start",
    )
    add("--to", dest="to_s", type=float, default=math.inf, metavar="S", help="end there (default: with the run)")
    add(
        "-m",
        "--reference-metric",
        default="PAPI_TOT_INS",
        metavar="NAME",
        help="counter that measures host workload (default: %(default)s)",
    )
    add("--reference-metric-add", action="append", default=[], metavar="NAME", help="a further one; may be repeated")
    add("--run", metavar="ID", help="which of several runs or attempts to take (default: the newest job)")
    add("--step", metavar="TEXT", help="the step is the loop through the function, call site or region of this name")
    add("--record-args", action="store_true", help="keep the values on an older trace's command line")
    add("--no-async-comm", action="store_true", help="leave non-blocking communication unscored")
    add("--no-heatmap", action="store_true", help="write no heat files or figures")
    add("--enable-detail", action="store_true", help="also write every scored segment, in <category>.csv")
    add(
        "--fail-on-variance",
        action="store_true",
        help="exit with 3 on a hang, a failure, or a medium or high finding that is not the program's own work",
    )
    add("--workers", type=int, metavar="N", help="processes to use without mpirun (default: the allowed cores)")


def run(args: argparse.Namespace) -> int:
    # The analysis needs no BLAS, whose idle threads would spin on the other workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # the interpreter's last collections would walk every imported object
    from ..analysis.base.workers import (
        launched_as,  # after parsing, so that --help is quick
        run_with_workers,
    )

    try:
        if args.workers is not None and not 1 <= args.workers <= 256:
            raise UsageError("--workers takes a number from 1 to 256.")
        return run_with_workers(args.input, lambda team: _analyze(args, team), args.workers) or 0
    except Exception:
        if launched_as()[0]:
            return 0  # rank 0 has the same error; a failure here would have the launcher kill it before it speaks
        raise


def _analyze(args: argparse.Namespace, team: "Team") -> int:
    from ..analysis.attempts.whole_job import analyze_job
    from ..analysis.base.options import Options, Span
    from ..report.directory import check_target, publish, staging

    drawn_apart = team.size > 1 and not args.no_heatmap

    def import_the_rest() -> None:
        """Two workers do this side by side, and late, so that these libraries add nothing to the peak of memory."""
        if team.index == 0:
            import_module("..analysis.explain.conclusions", __package__)
            import_module("..report.files", __package__)
        elif team.index == 1 and drawn_apart:
            import_module("..report.figures", __package__)

    added = tuple(args.reference_metric_add)
    span = Span(args.from_s, args.to_s)
    options = Options(
        args.run,
        args.resolution,
        args.reference_metric,
        added,
        not args.no_async_comm,
        span,
        record_args=args.record_args,
        step=args.step,
    )
    with ExitStack() as cleanup:
        # The stage exists only while files are written: a launcher that kills the job leaves no time to remove it.
        stage = None
        if team.index == 0 and args.enable_detail:
            stage = cleanup.enter_context(staging(args.output, args.force))
        elif team.index == 0:
            check_target(args.output, args.force)
        stage = team.share(stage)[0]
        result = analyze_job(args.input, options, team, stage, progress=True, when_read=import_the_rest)
        figures = _have_drawn(result, team) if drawn_apart else None
        if result is None:
            return 0
        from ..report.files import write_result
        from ..report.terminal import printable, summary_lines

        stage = stage or cleanup.enter_context(staging(args.output, args.force))
        write_result(result, stage, not args.no_heatmap, args.enable_detail, figures)
        kept = publish(stage, args.output)
    notes = [f"a file that gvarp did not write was in the way, and is now {path}" for path in kept]
    for warning in result.summary["warnings"] + notes:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    print("\n".join([*summary_lines(result, args.output), *result.summary["notes"]]))
    varied = any(f["confidence"] != "low" and not f["own_work"] for f in result.summary["findings"])
    ending = result.summary["ending"] or {}
    broke = ending.get("hung") or ending.get("first_failure")
    return EXIT_VARIANCE if args.fail_on_variance and (varied or broke) else 0


def _have_drawn(result: "Result | None", team: "Team") -> Callable[[], dict[str, bytes]]:
    """Worker 1 draws, and worker 0 gets a function that waits for the figures. They need not share a disk."""
    order = result and (result.heat, result.hosts, result.summary, result.steps)
    order = team.exchange([order if worker == 1 else None for worker in range(team.size)])[0]
    drawn = {}
    if order:
        from ..report.figures import draw_figures

        drawn = draw_figures(*order)
    if team.index:
        team.collect(drawn)
    return lambda: team.collect(drawn)[1]
