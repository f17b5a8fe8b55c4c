"""Which spans of a thinned run have single events."""

from typing import Any

import numpy as np

from ...trace.columns import Ints
from ..base.tables import length
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE
from ..read.window_edges import device_windows
from .sweep import Sweep

_LISTED = 2000  # windows, the newest
_APART_NS = 1_000_000  # closer spans are one window, as are those of ranks whose last calls differ


class KeptSpans:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._parts = {side: [np.empty((0, 2), np.int64)] for side in ("windows", "gpu_windows")}

    def add(self, window: Block) -> None:
        calls = window.calls
        start_ns = calls["enter_ns"] - calls["gap_ns"] * (calls["previous"] != NO_NODE)
        self._add("windows", np.column_stack([start_ns, calls["exit_ns"]])[calls["thread"] != DEVICE_THREAD])
        if length(window.device):
            spans = device_windows(window.device)
            self._add("gpu_windows", np.column_stack([spans["start_ns"], spans["end_ns"]]))

    def _add(self, side: str, spans: Ints) -> None:
        (parts := self._parts[side]).append(_joined(spans))
        if len(parts) > _LISTED // 10:
            parts[:] = [_joined(np.concatenate(parts))]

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
        rested_ns = [time_ns for times_ns in sweep.team.share(sorted(own)[:1]) for time_ns in times_ns]

        def at(time_ns: int) -> float:
            return round(max(time_ns - zero_ns, 0) / 1e9, 6)

        described: dict[str, Any] = {
            "from_s": at(lifetimes.thinned_ns),
            "ranks": int(np.count_nonzero(lifetimes.thinned)),
            "gpu_rests_from_s": at(min(rested_ns)) if rested_ns else None,
        }
        for side, parts in self._parts.items():
            windows = _joined(np.concatenate(sweep.team.share(_joined(np.concatenate(parts)))))
            described[side] = len(windows)
            described[f"{side}_s"] = [[at(start_ns), at(end_ns)] for start_ns, end_ns in windows[-_LISTED:].tolist()]
        return described


def _joined(spans: Ints) -> Ints:
    """Sorted, and with those that lie close together made one."""
    if not len(spans):
        return spans
    spans = spans[np.argsort(spans[:, 0], kind="stable")]
    reached_ns = np.maximum.accumulate(spans[:, 1])
    firsts = np.flatnonzero(np.append(True, spans[1:, 0] - reached_ns[:-1] > _APART_NS))
    return np.column_stack([spans[firsts, 0], np.maximum.reduceat(spans[:, 1], firsts)])


def thinning_note(thinned: dict[str, Any]) -> str:
    count, rests_s = thinned["windows"], thinned["gpu_rests_from_s"]
    note = (
        f"The trace is thinned from {thinned['from_s']:,.1f} s on: it has sums of all calls, and single events in "
        f"{count:,} short window{'s' * (count != 1)}. Only those tell waiting from transfer, and fill the heatmaps of "
        "communication and copies. jsirun --full keeps every event."
    )
    if rests_s is not None:
        note += (
            f" From {rests_s:,.1f} s on, kernels and their launches are not counted, and are traced only in "
            f"{thinned['gpu_windows']:,} windows, which may make the steps quicker."
        )
    return note
