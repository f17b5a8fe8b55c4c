"""Makes one loss of each fault: of the ranks that share a window, and of the times that it recurs."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...trace.columns import Columns, Ints
from ..scores.expected import Layer
from .loss import Loss, Pattern
from .parameters import ALIKE, MOST, RECURRING, SAME_WINDOW

_BRIEF_NS, _BRIEF_OF_RUN = 0.45e9, 0.01  # what is over within either is a stall
_STILL = 0.9  # so is what takes this share of its time
_EVEN = 0.25  # how far the times between a periodic fault's returns may differ
_SHORTEST_PERIOD_NS = 0.2e9  # what comes more often is felt as a lower speed, as the scheduler's turns are


def join(losses: list[Loss], width_ns: int, host_index: Ints, peers: Columns | None = None) -> list[Loss]:
    """The losses are of one signal. For transfers, `peers` says which ranks exchange messages."""
    if not losses:
        return []
    brief = max(_BRIEF_NS / width_ns, _BRIEF_OF_RUN * losses[0].signal.value_ns.shape[1])
    losses = _coinciding(losses, host_index, brief, peers)
    stands_still = [loss.signal.measured and loss.mean_ns > _STILL * loss.slots * width_ns for loss in losses]
    stalls = [loss for loss, still in zip(losses, stands_still, strict=True) if still or loss.slots <= brief]
    by_ranks = defaultdict(list)
    for loss, still in zip(losses, stands_still, strict=True):
        if loss.slots > brief and not still:
            by_ranks[loss.ranks.tobytes()].append(loss)
    joined = [each for alike in _alike(stalls) for each in _recurring(alike, Pattern.STALL)]
    for own in by_ranks.values():
        joined += [each for alike in _alike(own) for each in _recurring(alike, Pattern.WINDOW)]
    return [with_rhythm(loss, width_ns) for loss in joined]


def _coinciding(losses: list[Loss], host_index: Ints, brief: float, peers: Columns | None) -> list[Loss]:
    losses = sorted(losses, key=lambda loss: loss.window[0])
    first, stop = np.array([loss.window for loss in losses]).T
    depth_ns, free, joined = np.array([loss.mean_ns for loss in losses]), np.ones(len(losses), bool), []
    few_hosts = min(RECURRING, MOST * len(np.unique(host_index)))
    for index in np.argsort([-loss.total_ns for loss in losses], kind="stable").tolist():
        if not free[index]:
            continue
        loss = losses[index]
        near = np.arange(*np.searchsorted(first, (first[index] - loss.slots, stop[index])))
        shared = np.minimum(stop[near], stop[index]) - np.maximum(first[near], first[index])
        same = shared >= SAME_WINDOW * (np.maximum(stop[near], stop[index]) - np.minimum(first[near], first[index]))
        # A slow link slows many ranks, each by another amount. Two searches may each find a part of one fault.
        if loss.signal.layer != Layer.COMM:
            alike = (
                np.maximum(depth_ns[near] / max(depth_ns[index], 1), depth_ns[index] / np.maximum(depth_ns[near], 1))
                < ALIKE
            )
            same &= alike | [np.isin(losses[other].ranks, loss.ranks).all() for other in near.tolist()]
            # A few hosts of many may have faults of their own at about the same time. Only equal edges speak for one.
            hosts = [host_index[losses[other].ranks] for other in near[same].tolist()]
            if 1 < len(np.unique(np.concatenate([host_index[loss.ranks], *hosts]))) <= few_hosts:
                apart = np.maximum(np.abs(first[near] - first[index]), np.abs(stop[near] - stop[index]))[same]
                same[same] = (apart <= brief / 2) | [np.isin(each, host_index[loss.ranks]).any() for each in hosts]
        members = np.union1d(near[same & free[near]], [index])
        # Both ends of a link see it, but a rank that mostly comes late sees only some of its transfers.
        within = near[free[near] & (shared >= SAME_WINDOW * (stop[near] - first[near]))].tolist() if peers else []
        while peers and (within := [other for other in within if other not in members]):
            ranks = np.concatenate([losses[member].ranks for member in members])
            linked = np.concatenate(
                (ranks, peers["peer"][np.isin(peers["rank"], ranks)], peers["rank"][np.isin(peers["peer"], ranks)])
            )
            joining = [other for other in within if np.isin(losses[other].ranks, linked).all()]
            if not joining:
                break
            members = np.union1d(members, joining)
        free[members] = False
        joined.append(replace(loss, patches=[patch for member in members for patch in losses[member].patches]))
    return joined


def _alike(losses: list[Loss]) -> list[list[Loss]]:
    """Sets of losses of about one size, the commonest size first."""
    sizes = np.log(np.maximum([loss.mean_ns for loss in losses], 1))
    order, sets = np.argsort(sizes, kind="stable"), []
    while len(order):
        ends = np.searchsorted(sizes[order], sizes[order] + np.log(ALIKE) * 1.2, "right")
        begin = int(np.argmax(ends - np.arange(len(order))))
        sets.append([losses[index] for index in order[begin : ends[begin]]])
        order = np.delete(order, slice(begin, ends[begin]))
    return sets


def _recurring(losses: list[Loss], pattern: Pattern) -> list[Loss]:
    """Stalls are one fault if there are enough of them close together. Longer windows must also be evenly spaced."""
    losses = sorted(losses, key=lambda loss: loss.window[0])
    pauses = np.diff([loss.window[0] for loss in losses])
    usual = np.median(pauses[pauses > 0]) if pauses.any() else 0
    breaks = np.flatnonzero(pauses > 2 * ALIKE * usual) + 1
    found = []
    for indices in np.split(np.arange(len(losses)), breaks):
        train = [losses[index] for index in indices]
        enough = RECURRING if len({loss.ranks.tobytes() for loss in train}) == 1 else 2 * RECURRING
        if len(train) >= enough and (pattern == Pattern.STALL or _evenly_spaced(pauses[indices[:-1]])):
            found.append(
                Loss(train[0].signal, [patch for loss in train for patch in loss.patches], Pattern.STALL, len(train))
            )
        else:
            found += [replace(loss, pattern=pattern) if loss.pattern == Pattern.WINDOW else loss for loss in train]
    return found


def _evenly_spaced(pauses: np.ndarray) -> bool:
    return bool(np.mean(np.abs(pauses / np.median(pauses) - 1) <= _EVEN) >= 0.8)


def with_rhythm(loss: Loss, width_ns: int) -> Loss:
    """Calls a loss periodic if its time came in evenly spaced bursts, however the search happened to cut them."""
    lost_ns = loss.over_time_ns()
    if lost_ns.max() <= 0 or (loss.times == 1 and not loss.signal.measured):
        return loss
    order = np.sort(lost_ns)[::-1]
    height_ns = order[np.searchsorted(np.cumsum(order), order.sum() / 2)]
    high = np.flatnonzero(lost_ns > height_ns / ALIKE)
    begins = high[np.append(True, np.diff(high) > max(_SHORTEST_PERIOD_NS / 4 / width_ns, 1))]
    pauses = np.diff(begins)
    if len(begins) >= 2 * RECURRING and np.median(pauses) * width_ns >= _SHORTEST_PERIOD_NS and _evenly_spaced(pauses):
        patches = [part for patch in loss.patches if (part := patch.within(begins[0] - 1, high[-1] + 2))]
        return replace(loss, patches=patches, pattern=Pattern.PERIODIC, times=len(begins))
    return loss
