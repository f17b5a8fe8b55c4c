"""Ranks, groups and hosts that are slower than their peers, beyond the noise."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..noise import SIGMAS, Floats, spread

MIN_SLOWDOWN = 1.1  # healthy processors of one model differ by several percent
_MIN_PEERS = 5  # for their spread to mean anything
_MAD_TO_SIGMA = 1.4826


class Outlier(NamedTuple):
    slowdown: float  # its time over the median peer's
    noise: float  # of that ratio


def slow_rows(times: Floats) -> dict[int, Outlier]:
    """The rows of peers by rounds that stand out.

    A row is held against its peers in the same round, so that what disturbs them all cancels out.
    """
    slowdown, noise = spread(times / np.quantile(times, 0.5, axis=0, method="lower"))
    gap = np.log(slowdown)
    among_peers = _MAD_TO_SIGMA * np.quantile(abs(gap), 0.5, method="lower") if len(gap) >= _MIN_PEERS else 0
    stands_out = (slowdown > MIN_SLOWDOWN) & (gap > SIGMAS * np.maximum(noise, among_peers))
    return {int(row): Outlier(float(slowdown[row]), float(noise[row])) for row in np.flatnonzero(stands_out)}


def find_outliers(
    measurements: Sequence[dict[str, Any]], groups: dict[str, list[list[int]]], hosts: Sequence[str]
) -> list[dict[str, Any]]:
    """One for each rank, group or whole host, with its slowdown in each measurement; the worst first."""
    ranks_of: dict[str, list[int]] = {}
    for rank, host in enumerate(hosts):
        ranks_of.setdefault(host, []).append(rank)
    found: dict[tuple[int, ...], dict[str, float]] = {}
    for measurement in measurements:
        samples = np.array(measurement["samples"])
        if "group" in measurement:
            peers = [groups[measurement["group"]][index] for index in measurement["group_indices"]]
            slow = {tuple(peers[row]): outlier.slowdown for row, outlier in slow_rows(samples).items()}
        else:
            rows = {rank: outlier.slowdown for rank, outlier in slow_rows(1 / samples).items()}
            whole = [host for host, n in Counter(hosts[rank] for rank in rows).items() if n == len(ranks_of[host])]
            slow = {tuple(ranks_of[host]): float(np.median([rows[r] for r in ranks_of[host]])) for host in whole}
            slow |= {(rank,): slowdown for rank, slowdown in rows.items() if hosts[rank] not in whole}
        for ranks, slowdown in slow.items():
            found.setdefault(ranks, {})[measurement["name"]] = round(slowdown, 3)
    return [
        {
            "ranks": list(ranks),
            "hosts": list(dict.fromkeys(hosts[rank] for rank in ranks)),
            "whole_host": list(ranks) == ranks_of[hosts[ranks[0]]] and len(ranks_of) > 1,
            "slowdowns": dict(sorted(slowdowns.items(), key=lambda item: -item[1])),
        }
        for ranks, slowdowns in sorted(found.items(), key=lambda item: -max(item[1].values()))
    ]
