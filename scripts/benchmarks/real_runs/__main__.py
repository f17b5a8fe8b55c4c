import argparse
import os
import shlex
import time
from pathlib import Path

from . import __doc__ as description
from .faults import Truth
from .plan import FAULTS, planned_cases
from .programs import PROGRAMS
from .record import record
from .score import score


def main() -> None:
    parser = argparse.ArgumentParser(
        "real_runs", description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record", help="run, disturb and trace the programs, side by side on all cores")
    recording.add_argument("--seconds", type=float, default=6, help="the length of an undisturbed run (default 6)")
    recording.add_argument("--seed", type=int, default=1, help="picks ranks and windows, and is in the runs' names")
    recording.add_argument("--most", type=int, metavar="N", help="at most N runs of each program with each fault")
    recording.add_argument("--minutes", type=float, default=float("inf"), help="start no run after this long")
    recording.add_argument("--jsirun", default="", metavar="OPTIONS", help="more options, as in --jsirun=--full")
    scoring = commands.add_parser("score", help="analyse the runs, and count the right answers")
    scoring.add_argument("--without-held-out", action="store_true", help="for use while the detector is being changed")
    scoring.add_argument("--summaries", type=Path, metavar="DIR", help="keep the analyses here, and reuse those found")
    for command in (recording, scoring):
        command.add_argument("runs", type=Path, metavar="RUNS", help="a folder with one folder for each run")
        command.add_argument("--programs", nargs="+", metavar="NAME", help=f"only these of: {', '.join(PROGRAMS)}")
        command.add_argument("--faults", nargs="+", metavar="NAME", help=f"only these of: {', '.join(FAULTS)}")
        command.add_argument("--ranks", type=int, nargs="+", metavar="N", help="only jobs of these widths")
    args = parser.parse_args()

    def wanted(program: str, fault: str, ranks: int) -> bool:
        choices = (program, args.programs), (fault, args.faults), (ranks, args.ranks)
        return all(not chosen or value in chosen for value, chosen in choices)

    def to_score(truth: Truth) -> bool:
        hidden = args.without_held_out and truth["held_out"]
        return wanted(truth["program"], truth["fault"], truth["world"]) and not hidden

    if args.command == "score":
        score(args.runs, to_score, args.summaries)
        return
    cases = planned_cases(args.runs, args.seed, args.most)
    cases = [case for case in cases if wanted(case.program.name, case.fault.name, case.ranks)]
    if not cases:
        parser.error("no planned run has such a program and fault; --help lists them")
    cores = sorted(os.sched_getaffinity(0))
    record(cases, args.seconds, shlex.split(args.jsirun), cores, time.time() + 60 * args.minutes)


main()
