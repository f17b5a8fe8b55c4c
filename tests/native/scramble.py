"""Runs both passes over a trace whose payloads change after their checksums, in this many rounds.

Prints in how many rounds the change was seen as damage, and in how many it was read as events.
"""

import random
import sys
from pathlib import Path

from gvarp.analysis.base.bins import Axis
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.clusters.cells import Cells, add_modes
from gvarp.analysis.clusters.survey import Survey
from gvarp.analysis.read.job import open_job
from gvarp.analysis.scores.evidence import Evidence
from gvarp.analysis.segments.workloads import add_workloads
from gvarp.simulate import Scenario, simulate
from gvarp.trace import events
from gvarp.trace.chunks import read_payload


def scrambled(descriptor, chunk):
    """Each round changes the same bytes in both passes, in one of the chunks."""
    data, rng = bytearray(read_payload(descriptor, chunk)), random.Random(seed)
    if chunk == rng.choice(chunks):
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 9, 128, 255, rng.randrange(256)])
        if rng.random() < 0.1:
            del data[rng.randrange(len(data)) :]
    return bytes(data)


jobs = []
for pattern in ("halo", "gpu"):
    simulate(Path(pattern), Scenario(3, pattern, steps=8, ranks_per_host=1, counters=True, clock_skew_s=0.01))
    jobs.append(open_job(Path(pattern), None, Team()))
events.read_payload, rounds, damaged = scrambled, int(sys.argv[1]), 0
for seed in range(rounds):
    job = jobs[seed % 4 == 0]
    chunks = [chunk for process in job.processes.values() for chunk in process.chunks]
    survey = Survey(job, Team(), Scratch())
    axis = Axis(survey.start_ns, survey.end_ns, 10)
    cells, evidence = Cells(axis, Scratch()), Evidence(axis, job)
    for group, block, transfers, segments in survey.segments():
        evidence.add(block, transfers, segments)
        for category, table in add_workloads(segments, block, job, [], True).items():
            add_modes(table, category)
            cells.add(group, category, table)
    damaged += any("damaged" in warning for warning in survey.warnings)
print(damaged, rounds - damaged)
