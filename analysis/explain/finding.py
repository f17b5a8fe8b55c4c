"""A finding: a suspect region with its cause, confidence and cost."""

from dataclasses import dataclass, field

from ...trace.columns import Columns
from ..detect.suspects import Suspect
from .causes import Cause


@dataclass
class Finding:
    suspect: Suspect
    cause: Cause
    confidence: str
    start_ns: float  # since the axis's start
    end_ns: float
    performance: float
    lost_ns: float  # the mean of its ranks
    job_lost_ns: float = 0
    waiting_ns: float = 0  # the sum over the ranks that it held up
    losses: Columns = field(default_factory=dict)  # by cluster
    placed: bool = False  # known from placement
