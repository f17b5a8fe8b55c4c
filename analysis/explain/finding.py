"""A finding: a loss with its ranks, its cause and its cost."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..detect.terms import Term
from .contrast import Contrast

OWN_WORK = ("imbalance", "dependency", "more_work")  # the program's own doing, which no change of machine would mend


@dataclass
class Cause:
    name: str
    confidence: str
    evidence: str
    wording: str = ""  # which of the cause's sentences fits, where it has several
    values: dict[str, Any] = field(default_factory=dict)  # for those sentences
    keys: dict[str, Any] = field(default_factory=dict)  # that the finding has in summary.json for this cause only
    ranks: list[int] | None = None  # where those to blame are not those that lost the time
    others: dict[str, float] = field(default_factory=dict)  # lesser causes at the same time, with their shares
    named: frozenset[str] = frozenset()  # the processes that took the cores, or the hosts whose links were slow


@dataclass(eq=False)
class Finding:
    seen: Contrast  # on the finding's ranks
    term: Term  # that grew on the critical path
    cause: Cause
    job_lost_ns: float = 0
    share: float = 1  # of the steps' excess that the term accounts for

    @property
    def ranks(self) -> list[int]:
        return self.cause.ranks or self.seen.ranks.tolist()

    @cached_property
    def pause_depth(self) -> float:
        """By how much its term alone lengthened the rest of its ranks' time."""
        paused_ns = self.seen.inside(self.seen.run.terms.own(self.term)) / len(self.seen.ranks)
        return paused_ns / max(self.seen.time_ns - paused_ns, 1)

    @property
    def own_work(self) -> bool:
        return self.cause.name in OWN_WORK

    @property
    def counts(self) -> bool:
        """For the job's loss, and for --fail-on-variance."""
        return self.cause.confidence != "low" and not self.own_work
