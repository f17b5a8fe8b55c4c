"""A slow link slows the transfers at both of its ends. This narrows the slow ranks to those behind the link."""

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.tables import Floats

_AFFECTED = 0.35  # of the worst ranks' loss; a neighbour with one slow link of two has half
_APART = 1.12  # times the next rank's loss; ranks in the same place differ by less


def behind_the_link(ranks: Ints, lost_ns: Floats, peers: Columns, hosts: Ints) -> Ints:
    """`lost_ns` is by rank of the job."""
    worst_ns = lost_ns[ranks].max()
    slow = lost_ns >= _AFFECTED * worst_ns
    one, other = np.concatenate([peers["rank"], peers["peer"]]), np.concatenate([peers["peer"], peers["rank"]])
    has_fast_link = np.zeros(len(slow), bool)
    has_fast_link[one[~(slow[one] & slow[other])]] = True
    chosen = np.intersect1d(ranks, np.flatnonzero(slow & ~has_fast_link))
    if not len(chosen):  # then only what leaves some host is slow
        remote = hosts[one] != hosts[other]
        cleared = hosts[one[remote & ~(slow[one] & slow[other])]]
        suspected = np.setdiff1d(hosts[ranks], cleared)
        return np.flatnonzero(np.isin(hosts, suspected)) if len(suspected) and remote.any() else ranks
    # A collective slows every member, and those behind the link the most.
    ordered = np.sort(lost_ns[chosen])
    steps = ordered[1:] / ordered[:-1]
    return chosen[lost_ns[chosen] > ordered[np.argmax(steps)]] if steps.max(initial=0) > _APART else chosen
