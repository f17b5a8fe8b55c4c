"""All that is known of a run when its losses are explained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.bins import Axis
from ..base.tables import Grid
from ..detect.search import Search
from ..detect.terms import Terms
from ..read.job import Job
from ..scores.ledger import Accounts
from ..scores.steps import Steps


@dataclass
class Run:
    job: Job
    terms: Terms
    steps: Steps | None
    metrics: list[str]  # the counters that measured the work
    offset_ns: int = 0  # of the first slot from the job's start, from which sentences count
    calc_search: Search | None = None  # of computation's time on the core

    @property
    def book(self) -> Accounts:
        return self.terms.accounts

    @property
    def slots(self) -> Axis:
        return self.book.slots

    @cached_property
    def step_ns(self) -> float:
        return self.steps.median_ns if self.steps else 0

    @cached_property
    def waiting(self) -> Grid:
        """For other ranks: in messages and collectives, on the GPU, and in a setup call that some had not reached."""
        book = self.book
        waiting_ns = book["wait"] + self.terms.held_up + self.waiting_aside
        if "setup" in book and book.ranks > 1:
            ranks = book["present"].any(axis=1)
            waiting_ns += np.maximum(
                book["setup"] - (book["setup"] + self.slots.width_ns - book["present"])[ranks].min(axis=0), 0
            )
        return waiting_ns

    @cached_property
    def asleep_for_device(self) -> Grid:
        """The sleep that must have fallen while the rank's GPU was busy: a wait for it, in no traced call."""
        busy_ns = np.minimum(self.book["device_busy"], self.slots.width_ns)
        return np.maximum(self.terms.asleep + busy_ns - self.slots.width_ns, 0)

    @cached_property
    def waiting_aside(self) -> Grid:
        """The main thread waited for another thread or for its GPU, and those for another rank."""
        return np.minimum(self.book["side_wait"], self.book["device_wait"] + self.book["handed_over"])
