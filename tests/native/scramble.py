"""Runs the pass over a trace whose payloads change after their checksums, in this many rounds.

Prints in how many rounds the change was seen as damage, and in how many it was read as events.
"""

import random
import sys
from pathlib import Path

import numpy as np

from gvarp.analysis.base.options import Options
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.hangs.overview import Overview
from gvarp.analysis.read import blocks
from gvarp.analysis.read.feed import AT, RANK
from gvarp.analysis.read.job import open_job
from gvarp.analysis.read.payloads import read_payloads
from gvarp.analysis.scores.summaries import Summaries
from gvarp.analysis.segments.sweep import Sweep
from gvarp.native import lib
from gvarp.simulate import Scenario, simulate
from gvarp.trace.chunks import OFFSET, PAYLOAD_BYTES


def scrambled(pieces, *files):
    """Each round changes the same bytes in every reading, in one of the chunks."""
    batch, rng = read_payloads(pieces, *files), random.Random(seed)
    rank, chunk = rng.choice(chunks)
    for row in np.flatnonzero((pieces[:, RANK] == rank) & (pieces[:, OFFSET] == chunk.offset)):
        size = pieces[row, PAYLOAD_BYTES]
        for _ in range(rng.randint(1, 3)):
            at = pieces[row, AT] + rng.randrange(size)
            batch.data[at] = rng.choice([0, 1, 2, 9, 128, 255, rng.randrange(256)])
        if rng.random() < 0.1:
            pieces[row, PAYLOAD_BYTES] = rng.randint(1, size)
        batch.rows[row] = 0
        lib.gv_survey(batch.native, row, row + 1)
    return batch


jobs = []
for pattern in ("halo", "gpu"):
    simulate(Path(pattern), Scenario(3, pattern, steps=8, ranks_per_host=1, counters=True, clock_skew_s=0.01))
    jobs.append(open_job(Path(pattern), None, Team()))
blocks.read_payloads, rounds, damaged = scrambled, int(sys.argv[1]), 0
for seed in range(rounds):
    job = jobs[seed % 4 == 0]
    chunks = [(rank, chunk) for rank, process in job.processes.items() for chunk in process.chunks]
    sweep = Sweep(job, Team(), Scratch())
    overview, summaries = Overview(sweep), Summaries(job, Options(), Scratch(), sweep.from_ns, sweep.end_ns)
    for until_ns in (sweep.start_ns + 15_000_000, sweep.to_ns):
        for tile in sweep.tiles(until_ns):
            overview.add(tile)
            summaries.add(tile)
    for group in job.own_groups:
        summaries.on_bins(sweep.end_ns).of(group)
    damaged += any("damaged" in warning for warning in overview.warnings())
print(damaged, rounds - damaged)
