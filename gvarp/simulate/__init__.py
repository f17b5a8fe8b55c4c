"""A seeded simulator that writes real traces with known slowdowns, for tests and benchmarks.

truth = simulate("trace", Scenario(ranks=8, slowdowns=[Slowdown("cpu_contention", [3], 2.0, 4.0, speed=0.5)]))
"""

from .job import simulate
from .patterns import steps_for_calls
from .scenario import CATEGORY_OF_CAUSE, PATTERNS, ExtraWork, Planted, Scenario, Slowdown, Truth

__all__ = [
    "CATEGORY_OF_CAUSE",
    "PATTERNS",
    "ExtraWork",
    "Planted",
    "Scenario",
    "Slowdown",
    "Truth",
    "simulate",
    "steps_for_calls",
]
