"""The detector's main parameters, as in docs/method.md. A bound that one module alone uses stands in that module."""

from ..base.bins import Axis

# The share of undisturbed runs in which noise alone may pass the bar.
FALSE_ALARMS = 0.01
# Noise is read off this quantile of the changes between neighbouring windows. The median would miss rare spells, and a
# higher one would take the edges of real slowdowns for noise.
NOISE_QUANTILE = 0.9
# Equal work must take this much longer. Baselines of different clusters disagree by nearly as much.
LEAST_SLOWDOWN = 0.04
# A measured loss must take this much more of the time. An idle machine's daemons take up to about 1%.
LEAST_SHARE = 0.02
# A loss is listed if it is this share of the run, or a second: nobody acts on less. Smaller ones are counted.
LEAST_OF_RUN, ENOUGH_NS = 0.005, 1e9
# What is steady or scattered has no window to stand out in, and is listed if it takes this share of the run.
STEADY_OF_RUN = 0.05
# Two windows are the same if their intersection is this share of their union.
SAME_WINDOW = 0.7
# Two losses are alike within this factor. Beyond it, they are two faults.
ALIKE = 3.0
# So many losses that are alike are one recurring fault.
RECURRING = 3
# This share of a job's or a host's ranks stands for all of them, as noise hides a slowdown on some.
MOST = 0.75
# Evidence names a cause if it accounts for this share of the loss, and no other accounts for more.
EXPLAINS = 0.25


def least_loss_ns(slots: Axis, times: int = 1) -> float:
    """In a run of hours, a small part of a slot cannot be told from the edge of a larger loss."""
    return min(times * LEAST_OF_RUN * slots.duration_ns, max(ENOUGH_NS, slots.width_ns / 4))
