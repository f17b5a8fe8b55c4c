"""Write chosen ranks and a span of a trace, with the findings marked, as a timeline for Perfetto."""

import argparse
import json
import math
import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import GvarpError
from .options import non_negative, positive

_SAME_START_S = 1e-3


def _rank_ranges(text: str) -> list[range]:
    parts = [re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part) for part in text.split(",") if part.strip()]
    ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    if not ranges or len(ranges) < len(parts) or not all(ranges):
        raise argparse.ArgumentTypeError(f"expected ranks such as 0,4-7, not {text!r}")
    return ranges


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--input", type=Path, required=True, metavar="TRACE", help="the trace directory")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the timeline, such as run.pftrace")
    add("-f", "--force", action="store_true", help="replace FILE")
    add("--ranks", type=_rank_ranges, metavar="LIST", help="such as 0,4-7 (default: all)")
    add("--start", type=non_negative, default=0, metavar="MS", help="where the span begins (default: 0)")
    add("--time", type=positive, default=math.inf, metavar="MS", help="the span's length (default: to the end)")
    add("--result", type=Path, metavar="DIR", help="take the findings from this result (default: analyse the trace)")
    add("--run", metavar="ID", help="which of several runs to take (default: the result's, else the newest)")


def run(args: argparse.Namespace) -> int:
    from ..analysis.attempts.joining import on_own_axis
    from ..analysis.base.options import Options
    from ..analysis.base.scratch import Scratch
    from ..analysis.base.team import Team
    from ..analysis.base.words import rank_list
    from ..analysis.hangs.overview import Overview
    from ..analysis.pipeline import analyze
    from ..analysis.read.job import open_job  # after parsing, so that --help is quick
    from ..analysis.segments.kept import thinning_note
    from ..analysis.segments.sweep import Sweep
    from ..report.perfetto import PerfettoWriter
    from ..report.terminal import printable
    from ..report.timeline import Timeline

    summary = _read_summary(args.result) if args.result else None
    with _new_file(args.output, args.force) as file, closing(Scratch()) as scratch:
        try:
            job = open_job(args.input, args.run or (summary["run"] if summary else None), Team())
        except GvarpError:
            if args.run or not summary:
                raise
            job = open_job(args.input, None, Team())  # fails again, unless the result is of another trace
        ranks = sorted(rank for rank in job.run.members if not args.ranks or any(rank in span for span in args.ranks))
        empty = next((span for span in args.ranks or () if not any(rank in span for rank in ranks)), None)
        if empty:
            raise GvarpError(
                f"The trace has no rank {empty[0]}. Choose --ranks from its {rank_list(list(job.run.members))}."
            )
        sweep = Sweep(job, Team(), scratch)
        duration_ms = (sweep.end_ns - sweep.start_ns) / 1e6
        if args.start > duration_ms:
            raise GvarpError(
                f"--start {args.start:.15g} is past the end of the run, at {duration_ms:.3f} ms. Give an earlier one."
            )
        summary = summary and on_own_axis(summary, job.run.id, sweep.start_ns / 1e9)
        if not summary:
            result = analyze(job, Options(), Team(), progress=True)
            assert result
            summary = result.summary
        elif summary["run"] != job.run.id or abs(summary["start_unix_s"] - sweep.start_ns / 1e9) > _SAME_START_S:
            raise GvarpError(
                f"{args.result} is the result of another run than {job.run.id} of {args.input}. "
                "Give that run's result, or leave --result out."
            )
        span_ns = round(args.start * 1e6), round(min(args.start + args.time, duration_ms) * 1e6)
        writer = PerfettoWriter(file)
        timeline, overview = Timeline(writer, sweep, ranks, span_ns), Overview(sweep)
        try:
            marked = timeline.add_findings(summary["findings"])
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            raise GvarpError(f"The findings in {args.result} are damaged. Analyse the trace again.") from error
        before = writer.slices
        timeline.add_events(overview.add)
        events = writer.slices - before
        if thinned := overview.kept.as_json(sweep.start_ns):
            timeline.add_thinning(thinned)
            print(f"note: {thinning_note(thinned)}", file=sys.stderr)
    for warning in overview.warnings():
        print(f"warning: {printable(warning)}", file=sys.stderr)
    print(
        f"{printable(str(args.output))}: {events:,} events of {rank_list(ranks)} from "
        f"{span_ns[0] / 1e6:,.3f} to {span_ns[1] / 1e6:,.3f} ms, with {marked} finding{'s' * (marked != 1)} marked. "
        "Open it at https://ui.perfetto.dev."
    )
    return 0


def _read_summary(directory: Path) -> dict[str, Any]:
    path = directory if directory.is_file() else directory / "summary.json"
    try:
        summary = json.loads(path.read_bytes())
        return {
            "run": str(summary["run"]),
            "start_unix_s": float(summary["start_unix_s"]),
            "findings": summary["findings"],
        }
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise GvarpError(
            f"{path} is missing, or is not gvarp's summary. Give --result the directory that `variance_analysis -o` "
            "wrote."
        ) from error


@contextmanager
def _new_file(path: Path, force: bool) -> Iterator[BinaryIO]:
    """Appears under its name only when it is whole."""
    if path.exists() and not path.is_file():
        raise GvarpError(f"{path} is no regular file. Give -o the name of one, such as run.pftrace.")
    if os.path.lexists(path) and not force:
        raise GvarpError(f"{path} exists. Replace it with -f, or give -o another name.")
    if path.suffix == ".gvt":
        raise GvarpError(f"{path} would be taken for a part of a trace. Give -o a name such as run.pftrace.")
    partial = path.with_name(f".gvarp-{secrets.token_hex(6)}")
    try:
        file = partial.open("xb")
    except OSError as error:
        raise GvarpError(f"Cannot write {path}: {error.strerror}. Give -o a file in a writable directory.") from error
    try:
        with file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
