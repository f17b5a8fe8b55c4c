"""Draw the heat files of a result directory again: for another span, in another format, or with one row per host."""

import argparse
import math
import sys
from pathlib import Path

import numpy as np

from gvarp.cli.options import non_negative, positive
from gvarp.errors import GvarpError
from gvarp.report.figures import TITLES, draw_heatmap
from gvarp.report.heat_csv import Heat, read_heat, read_hosts

FORMATS = ("png", "pdf", "svg", "jpg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--input", type=Path, default="variance", metavar="DIR", help="result directory (default: %(default)s)")
    add("-o", "--output", type=Path, default="heatmaps", metavar="DIR", help="for the figures (default: %(default)s)")
    add("--format", type=str.lower, choices=FORMATS, default="png", help="default: %(default)s")
    add("--start", type=non_negative, default=0, metavar="MS", help="where the span to draw begins (default: 0)")
    add("--time", type=positive, default=math.inf, metavar="MS", help="the span's length (default: to the end)")
    add("--node_level", "--node-level", action="store_true", help="one row per host: the mean of its ranks")


def run(args: argparse.Namespace) -> int:
    # Everything is read and checked first, so that a bad file leaves earlier figures as they were.
    heats = {category: read_heat(path) for category, path in _heat_files(args.input).items()}
    hosts = _hosts(args.input / "host.csv", heats, required=args.node_level)
    end_ms = max(heat.values.shape[1] * heat.resolution_ms for heat in heats.values())
    if not end_ms:
        raise GvarpError(f"the heat files in {args.input} have no rows of rank,v0,v1,...; write or copy them again")
    if args.start >= end_ms:
        raise GvarpError(f"--start {args.start:.15g} is past the end of the run, at {end_ms} ms; give an earlier one")
    if args.output.exists() and not args.output.is_dir():
        raise GvarpError(f"{args.output} is a file; give --output a directory")

    args.output.mkdir(parents=True, exist_ok=True)
    for category, heat in heats.items():
        first = int(args.start // heat.resolution_ms)
        last = max(first + 1, math.ceil(min(args.start + args.time, end_ms) / heat.resolution_ms))
        span = heat.values[:, first:last]
        if not span.size:
            print(f"{category}_heat.csv has no values in this span; not drawn", file=sys.stderr)
            continue
        # A rank that host.csv lists and the heat file lacks is shown, as having no data.
        ranks = sorted({*heat.ranks, *hosts})
        values = np.full((len(ranks), span.shape[1]), np.nan, dtype=span.dtype)
        values[np.searchsorted(ranks, heat.ranks)] = span
        path = args.output / f"{category}.{args.format}"
        names = [hosts.get(rank, "") for rank in ranks]
        start_ms = first * heat.resolution_ms
        draw_heatmap(
            path, category, values, ranks, names, heat.resolution_ms, start_ms=start_ms, node_level=args.node_level
        )
        above = np.count_nonzero(span > 1)
        print(f"{path} (values above 1, drawn as 1: {above:,})" if above else path)
    return 0


def _heat_files(folder: Path) -> dict[str, Path]:
    remedy = "give --input the directory that `variance_analysis -o` wrote"
    if not folder.is_dir():
        raise GvarpError(f"{folder} {'is not a directory' if folder.exists() else 'does not exist'}; {remedy}")
    files = {category: path for category in TITLES if (path := folder / f"{category}_heat.csv").exists()}
    if not files:
        raise GvarpError(f"{folder} has no heat file, such as calc_heat.csv; {remedy} (without --no-heatmap)")
    return files


def _hosts(path: Path, heats: dict[str, Heat], required: bool) -> dict[int, str]:
    hosts = read_hosts(path) if path.exists() else {}
    # An empty name is the analysis's own way to list a rank whose trace is missing.
    unlisted = sorted({rank for heat in heats.values() for rank in heat.ranks} - hosts.keys())
    if required and unlisted:
        cause = f"has no row for rank {unlisted[0]}" if path.exists() else "does not exist"
        raise GvarpError(f"{path} {cause}; --node_level needs a line of rank,hostname for every rank")
    if unlisted and path.exists():
        print(f"{path} has no row for rank {unlisted[0]}; ranks without one get no host name", file=sys.stderr)
    return {rank: host or "(unknown)" for rank, host in hosts.items()} if required else hosts
