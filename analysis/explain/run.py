"""All that is known of a run when its losses are explained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.bins import Axis
from ..base.spans import Spans, edges_of, joined
from ..base.tables import Floats
from ..clusters.names import ClusterNames
from ..detect.parameters import MATTERS, MATTERS_NS
from ..detect.steps import Steps
from ..detect.terms import Path, Terms
from ..network.links import Links
from ..read.job import Job
from ..scores.ledger import Accounts
from ..scores.questions import ClusterSums
from ..stacks.profile import Profile


@dataclass
class Run:
    job: Job
    terms: Terms
    path: Path
    steps: Steps | None
    judged: Spans  # all of the run, or the time before its hang
    names: ClusterNames
    sums: ClusterSums
    shared_work_ns: Floats
    profile: Profile
    links: Links
    metrics: list[str]  # the counters that measured the work
    offset_ns: int  # of the first slot from the job's start, from which sentences count
    finished: bool

    @property
    def book(self) -> Accounts:
        return self.terms.book

    @property
    def slots(self) -> Axis:
        return self.book.slots

    @cached_property
    def recorded(self) -> np.ndarray:
        """The ranks that have any time in the ledger."""
        return np.flatnonzero(self.terms.present.any(axis=1))

    @property
    def loop(self) -> Steps | None:
        """The steps, unless they are only a guess."""
        return self.steps if self.steps and self.steps.source != "guessed" else None

    @cached_property
    def loop_time(self) -> Spans:
        return self.loop.spans if self.loop else self.judged

    @cached_property
    def steps_by_slot(self) -> Floats:
        """How many ordinary steps the work of each slot is worth."""
        return np.diff(self.loop.made_by(edges_of(self.slots), weighed=True)) if self.loop else np.ones(self.slots.bins)

    @cached_property
    def regular(self) -> Spans:
        """The steps that are longer than the others at regular intervals."""
        return joined(*(phase.spans(phase.weight > phase.count) for phase in (self.loop.phases if self.loop else ())))

    @property
    def least_ns(self) -> float:
        """What a finding costs at the least."""
        return min(MATTERS * self.slots.duration_ns, MATTERS_NS)

    def seconds(self, time_ns: float) -> float:
        """On the result's axis."""
        return round(float(time_ns - self.slots.start_ns) / 1e9, 4)
