"""Which episodes belong to one fault. It may come in several, as it grows, or stalls the job again and again."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..base.spans import total_ns
from ..detect.episodes import Episode
from ..detect.parameters import ALIKE, EXPLAINS, FEWEST_STEPS, MINOR_NS, STEADY
from ..detect.terms import MEASURED
from .finding import Finding
from .run import Run


def same_faults(run: Run, found: list[Finding]) -> list[list[Finding]]:
    """`found` has the largest finding of each episode."""
    if not found:
        return []
    brief = [_is_brief(run, finding.seen.episode) for finding in found]
    together = [
        [_belongs(finding, other, is_brief and also, run.least_ns) for other, also in zip(found, brief, strict=True)]
        for finding, is_brief in zip(found, brief, strict=True)
    ]
    count, fault = connected_components(np.array(together), directed=False)
    return [[found[index] for index in np.flatnonzero(fault == each)] for each in range(count)]


def _depth(episode: Episode) -> float:
    """Its slowdown, together with those of the episodes around it."""
    return (1 + episode.slowdown) * (1 + _depth(episode.parent) if episode.parent else 1) - 1


def _is_brief(run: Run, episode: Episode) -> bool:
    steps = run.loop.within(episode.slow) if run.loop else np.inf
    is_deep = episode.slowdown > 1 and total_ns(episode.slow) < EXPLAINS * run.slots.duration_ns
    return is_deep or steps < FEWEST_STEPS or total_ns(episode.slow) < STEADY * run.slots.duration_ns


def _belongs(finding: Finding, other: Finding, are_brief: bool, least_ns: float) -> bool:
    own, theirs, is_known = finding.seen.episode, other.seen.episode, finding.cause.name != "unknown"
    shared = len(set(finding.ranks) & set(other.ranks))
    same_ranks = shared > 0
    gap_ns = max(own.extent[0], theirs.extent[0]) - min(own.extent[1], theirs.extent[1])
    is_less = own.lost_ns < theirs.lost_ns and ALIKE * total_ns(own.slow) < total_ns(theirs.slow)
    if not is_known and same_ranks and gap_ns == 0 and (is_less or 0.5 < _depth(own) / _depth(theirs) < 2):
        return True  # a change may cost more when it begins or ends, and its evidence may fail for a while
    mild, deep = sorted((own, theirs), key=_depth)
    is_edge = total_ns(mild.slow) < total_ns(deep.slow) / ALIKE
    depths = [_depth(mild), _depth(deep)]
    if finding.term == other.term and finding.term in MEASURED:
        depths = [finding.pause_depth, other.pause_depth]
    if max(depths) > ALIKE * min(depths) and not is_edge and not are_brief:
        return False  # a fault may lie on top of a milder loss, or beside one
    # The edges of a slowdown, and its ups and downs, are too small to have evidence of their own.
    is_vague = finding.cause.name in ("unknown", "more_work") and finding.cause.confidence != "high"
    is_faint = is_vague and own.slowdown < (1 if same_ranks else 0.5)
    is_slight = own.lost_ns < EXPLAINS * theirs.lost_ns and 2 * own.slowdown < 1 and finding.term not in MEASURED
    if own.parent is theirs and (is_edge or is_faint or (is_slight and same_ranks)):
        return True
    lengths_ns = [each.extent[1] - each.extent[0] for each in (own, theirs)]
    # One stall may hold too little evidence. With others like it, it is judged on that of all.
    looks_alike = are_brief and finding.term == other.term and max(lengths_ns) < ALIKE * min(lengths_ns)
    if finding.cause.name != other.cause.name and (is_known or not looks_alike):
        return False
    least, most = sorted((own.lost_ns, theirs.lost_ns))
    named, also_named = finding.cause.named, other.cause.named
    may_be_daemons = finding.term in MEASURED and most <= min(least_ns, MINOR_NS)
    if named and also_named and not named & also_named and not may_be_daemons:
        return False
    if bool(own.term) != bool(theirs.term) and gap_ns < -min(lengths_ns) / 2:
        return False  # a slowdown may go on where there are no steps, but this one lies within a pause that lasts
    is_alike = ALIKE * shared > max(len(finding.ranks), len(other.ranks)) or (own.parent is theirs and same_ranks)
    if is_alike and gap_ns <= (0.5 if finding.term in MEASURED else EXPLAINS) * max(lengths_ns):
        return True
    if not are_brief or most > ALIKE * ALIKE * least:
        return False
    # Stalls of one cause and size recur. Small ones may also go from rank to rank, as daemons do.
    return (same_ranks and (is_known or least > least_ns)) or (is_known and most < ALIKE * least_ns)
