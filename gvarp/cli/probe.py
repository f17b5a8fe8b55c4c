"""Run fixed workloads and collectives on every rank, and name the ranks or hosts that are slower than their peers.
Start it alone, or under mpirun, srun or torchrun."""

import argparse
import sys
from pathlib import Path

from ..errors import GvarpError
from ..probe import KIND
from ..probe.job import Job
from ..probe.joining import join, place_in_job
from ..probe.plan import SETTINGS, Plan, make_plan
from ..probe.session import probe
from ..probe.watchdog import Watchdog
from ..report.json_file import check_writable, write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="also write the samples as JSON, for `gvarp compare`")
    add("-c", "--config", type=Path, metavar="FILE", help="YAML with the settings below; a flag beats the file")
    for name, setting in SETTINGS.items():
        add(f"--{name}", metavar=setting.metavar, help=setting.help)
    if place_in_job()[0]:
        parser.error = lambda message: sys.exit(0)  # type: ignore[method-assign]  # rank 0 says it


def run(args: argparse.Namespace) -> int:
    rank = place_in_job()[0]
    watchdog = Watchdog(rank)
    try:
        job = Job(join(), watchdog)
        try:
            record = probe(job, job.first(lambda: _plan(args)))
        except GvarpError:
            job.world.close()
            raise
    except GvarpError:
        if rank:
            return 0  # rank 0 has the same error; a failure here would have the launcher kill it before it speaks
        raise
    except Exception as error:
        watchdog.fail(error)
    finally:
        watchdog.close()
    if record is None:
        return 0
    from ..probe.table import report_lines
    from ..report.terminal import printable

    try:
        if args.output:
            write_json(args.output, record)
    finally:  # a full disk must not cost the table too
        for warning in record["warnings"]:
            print(f"warning: {printable(warning)}", file=sys.stderr)
        print("\n".join(map(printable, report_lines(record))))
    return 0


def _plan(args: argparse.Namespace) -> Plan:
    from ..probe.config import read_config

    plan = make_plan(read_config(args.config) if args.config else {}, {name: getattr(args, name) for name in SETTINGS})
    if args.output:
        check_writable(args.output, KIND)
    return plan
