"""Say what can be traced on this machine, and how to get the rest. Run it on a compute node: login nodes differ."""

import argparse
import textwrap

from gvarp.doctor import CHECKS, Machine, State

WIDTH = 110


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--events", metavar="LIST", help="counters to try, as for jsirun (default: PAPI_TOT_INS)")


def run(args: argparse.Namespace) -> int:
    machine = Machine(args.events)
    states = set()
    for name, check in CHECKS.items():
        if result := check(machine):
            states.add(result.state)
            lead = f"{result.state.value:<8} {name:<12} "
            print(lead + result.detail, flush=True)
            for line in textwrap.wrap(result.remedy, WIDTH - len(lead), break_long_words=False, break_on_hyphens=False):
                print(" " * len(lead) + line)
    if State.FAILED in states:
        print("\nTracing does not work here until what FAILED is put right.")
        return 1
    print("\nTracing works here" + (", with the limits above." if State.LIMITED in states else "."))
    return 0
