"""Turn a trace of PyTorch's profiler or Flight Recorder, Nsight Systems, rocprofv3 or OTF2 into a gvarp trace."""

import argparse
import shlex
import sys
from collections import defaultdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="the files of one job, or directories that hold them")
    add("-o", "--output", type=Path, required=True, metavar="TRACE", help="the trace directory, which gains a run")


def run(args: argparse.Namespace) -> int:
    from ..analysis.base.words import rank_list  # after parsing, so that --help is quick
    from ..importers.job import import_trace
    from ..importers.sources import Format
    from ..report.terminal import printable
    from ..trace.files import read_process
    from ..trace.format import ChunkKind

    imported = import_trace(args.inputs, args.output)
    ranks, size, unfinished, rows = [], 0, 0, {ChunkKind.HOST: 0, ChunkKind.DEVICE: 0}
    ranks_with: dict[str, list[int]] = defaultdict(list)
    for process in map(read_process, imported.files):
        ranks.append(process.rank)
        size = process.properties.size
        unfinished += len(process.status.unfinished)
        for chunk in process.chunks:
            rows[ChunkKind(chunk.kind)] += chunk.rows
        for text in process.warnings:
            ranks_with[text].append(process.rank)
    for warning in imported.notes + [f"{rank_list(those)}: {text}" for text, those in ranks_with.items()]:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    content = f"{rows[ChunkKind.HOST]:,} host events and {rows[ChunkKind.DEVICE]:,} GPU operations"
    if imported.format == Format.FLIGHT_RECORDER:
        content = f"{unfinished:,} unfinished operations"
    print(f"Imported {rank_list(ranks)} of {size} ({imported.format.value}): {content}.")
    command = ["variance_analysis", "-i", str(args.output)]
    if imported.joined_others:
        print(f"{printable(str(args.output))} held a trace already; this is a further run, {imported.run}.")
        command += ["--run", imported.run]
    print(f"Analyse it with: {printable(shlex.join(command))}")
    return 0
