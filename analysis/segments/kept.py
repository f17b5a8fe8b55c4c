"""Which spans of a thinned run have single events."""

from typing import Any

import numpy as np

from ...trace.columns import Ints
from ..read.blocks import Block
from ..read.job import NO_NODE
from ..read.window_edges import APART_NS
from .sweep import Sweep

_LISTED = 2000  # windows, the newest


class KeptSpans:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._parts = sweep, [np.empty((0, 2), np.int64)]

    def add(self, window: Block) -> None:
        calls, device = window.calls, window.device
        start_ns = np.append(calls["enter_ns"] - calls["gap_ns"] * (calls["previous"] != NO_NODE), device["start_ns"])
        end_ns = np.append(calls["exit_ns"], device["start_ns"] + device["duration_ns"])
        self._parts.append(_joined(np.column_stack([start_ns, end_ns])))
        if len(self._parts) > _LISTED // 10:
            self._parts = [_joined(np.concatenate(self._parts))]

    def as_json(self, zero_ns: int) -> dict[str, Any] | None:
        """The summary's `thinned`, with times from `zero_ns`. All workers call it."""
        sweep, lifetimes = self._sweep, self._sweep.lifetimes
        if lifetimes.thinned_ns >= sweep.end_ns:
            return None
        own = [
            p.properties.rested_ns + p.properties.unix_offset_ns
            for p in sweep.job.processes.values()
            if p.properties.rested_ns
        ]
        shares = sweep.team.share((_joined(np.concatenate(self._parts)), own))
        windows = _joined(np.concatenate([spans for spans, _ in shares]))
        rested_ns = [time_ns for _, times_ns in shares for time_ns in times_ns]

        def at(time_ns: int) -> float:
            return round(max(time_ns - zero_ns, 0) / 1e9, 6)

        return {
            "from_s": at(lifetimes.thinned_ns),
            "ranks": int(np.count_nonzero(lifetimes.thinned)),
            "gpu_rests_from_s": at(min(rested_ns)) if rested_ns else None,
            "windows": len(windows),
            "windows_s": [[at(start_ns), at(end_ns)] for start_ns, end_ns in windows[-_LISTED:].tolist()],
        }


def _joined(spans: Ints) -> Ints:
    """Sorted, and with those that lie close together made one."""
    if not len(spans):
        return spans
    spans = spans[np.argsort(spans[:, 0], kind="stable")]
    reached_ns = np.maximum.accumulate(spans[:, 1])
    firsts = np.flatnonzero(np.append(True, spans[1:, 0] - reached_ns[:-1] > APART_NS))
    return np.column_stack([spans[firsts, 0], np.maximum.reduceat(spans[:, 1], firsts)])


def thinning_note(thinned: dict[str, Any]) -> str:
    count, rests_s = thinned["windows"], thinned["gpu_rests_from_s"]
    note = (
        f"The trace is thinned from {thinned['from_s']:,.1f} s on: it has sums of all calls, and single events in "
        f"{count:,} short window{'s' * (count != 1)}. Only those tell waiting from transfer, and fill the heatmaps of "
        "communication and copies. jsirun --full keeps every event."
    )
    if rests_s is not None:
        note += f" From {rests_s:,.1f} s on, kernels and their launches are seen only in the windows, and not counted."
    return note
