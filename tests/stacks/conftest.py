from contextlib import closing

import numpy as np

from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.read.job import open_job
from gvarp.analysis.segments.sweep import Sweep
from gvarp.analysis.stacks.samples import StackSamples

ALWAYS, NEVER = np.array([[0, 1 << 62]]), np.empty((0, 2), np.int64)


def profile_of(trace, team=None):
    team = team or Team()
    job = open_job(trace, None, team)
    with closing(Scratch()) as scratch:
        sweep = Sweep(job, team, scratch)
        samples = StackSamples(job, sweep.from_ns)
        for tile in sweep.tiles():
            samples.add(tile)
        return samples.collect(team)


def by_function(entries):
    return {entry["function"]: entry for entry in entries}
