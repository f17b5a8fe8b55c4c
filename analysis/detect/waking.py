"""A rank that sleeps gives up its core, and may have to wait to get it back. Such waits are one loss."""

import numpy as np

from .loss import Loss, Patch, Pattern
from .parameters import RECURRING


def join_wakings(losses: list[Loss]) -> list[Loss]:
    """Where most of a recurring pause's stalls end in a wait for the core, chance does not explain it."""
    for pause in [loss for loss in losses if loss.signal.name in ("asleep", "files") and loss.times >= RECURRING]:
        crowded = [loss for loss in losses if loss.signal.name == "no_core" and not loss.steady]
        ends: dict[int, list[Patch]] = {}
        for stall in pause.patches:
            ends.setdefault(stall.stop, []).append(stall)
        after = [patch for loss in crowded for patch in loss.patches if _follows(patch, ends)]
        if len(after) < RECURRING or 2 * len(after) <= len(pause.patches):
            continue
        losses = [loss for loss in losses if loss not in crowded]
        for loss in crowded:
            left = [patch for patch in loss.patches if not _follows(patch, ends)]
            if len(left) == len(loss.patches):
                losses.append(loss)
            elif left:
                pattern = Pattern.STALL if loss.pattern == Pattern.PERIODIC else loss.pattern
                losses.append(Loss(loss.signal, left, pattern, min(loss.times, len(left))))
        losses.append(Loss(crowded[0].signal, after, Pattern.STALL, len(after)))
    return losses


def _follows(patch: Patch, ends: dict[int, list[Patch]]) -> bool:
    near = (stall for slot in range(patch.first - 1, patch.first + 2) for stall in ends.get(slot, ()))
    return any(np.isin(patch.ranks, stall.ranks).all() for stall in near)
