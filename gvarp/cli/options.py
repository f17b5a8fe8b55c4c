"""Value types that several commands' options share."""

import argparse
import math


def non_negative(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number of 0 or more, without a unit, not {text!r}")
    return value


def positive(text: str) -> float:
    try:
        if value := non_negative(text):
            return value
    except argparse.ArgumentTypeError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, without a unit, not {text!r}")
