"""A finding: a loss with its cause and its cost."""

from dataclasses import dataclass, field
from typing import Any

from ...trace.columns import Columns
from ..detect.loss import Loss

OWN_WORK = ("imbalance", "more_work")  # the program's own doing, which no change of machine would mend


@dataclass
class Cause:
    name: str
    confidence: str
    evidence: str
    share: float = 1.0  # of the loss that it accounts for
    observed: bool = True  # seen directly, and not just what is left when nothing else shows
    wording: str = ""  # which of the cause's sentences fits, where it has several
    values: dict[str, Any] = field(default_factory=dict)  # for those sentences
    others: dict[str, float] = field(default_factory=dict)  # further causes, with their shares


@dataclass(eq=False)
class Finding:
    loss: Loss
    by_cluster: Columns  # cluster and lost_ns
    cause: Cause
    label: str = ""  # why it is expected, and no fault
    parts: list["Finding"] = field(default_factory=list)  # lesser losses of the same ranks and time
    aftermath: Loss | None = None
    job_lost_ns: float = 0
    hidden: bool = False  # another finding held the job up at the same time

    @property
    def losses(self) -> list[Loss]:
        return [self.loss, *(part.loss for part in self.parts)]

    @property
    def costs(self) -> list[Loss]:
        """All that the job would have been spared without it."""
        return self.losses + [self.aftermath] if self.aftermath else self.losses

    @property
    def lost_ns(self) -> float:
        """The mean of its ranks."""
        return sum(loss.total_ns for loss in self.losses) / len(self.loss.ranks)

    @property
    def own_work(self) -> bool:
        return self.cause.name in OWN_WORK

    @property
    def counts(self) -> bool:
        """For the job's loss, and for --fail-on-variance."""
        return self.cause.confidence != "low" and not self.own_work
