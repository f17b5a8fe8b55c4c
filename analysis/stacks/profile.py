"""The job's sampled stacks, and the questions that they answer."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Floats, sums
from .flames import flame, folded
from .growth import Growth, Side, certain_growth, is_uniform
from .labels import Flags, Labels
from .origins import Origin, is_openmp
from .places import Place
from .reading import Stack

Spans = Ints  # begins and ends on the job's axis, of shape (n, 2), sorted and disjoint

_MOST_HOTSPOTS, _LEAST_SHARE, _MOST_FUNCTIONS = 20, 0.005, 10
_HINT = "{} has no symbols for this code{}. Install its debug symbols, or build it with -g and do not strip it."


class Profile:
    def __init__(self, labels: Labels) -> None:
        self._labels, self._rows = labels, labels.rows

    def summary(self) -> dict[str, Any]:
        """Its part of summary.json: the hotspots, and how many samples they rest on."""
        return {"samples": int(self._labels.computing.sum()), "hotspots": self.hotspots()}

    def hotspots(self) -> list[dict[str, Any]]:
        """The functions with the largest shares of all threads' CPU time."""
        labels = self._labels
        side = Side(np.flatnonzero(labels.computing), labels.seconds[labels.computing])
        shares = side.sums(labels.function, labels.functions) / max(side.seconds.sum(), 1e-12)
        samples = np.bincount(labels.function[side.rows], minlength=labels.functions)
        return [
            self._describe(function, side) | {"share": share, "samples": int(samples[function])}
            for function, share in _largest(np.where(shares >= _LEAST_SHARE, shares, 0), _MOST_HOTSPOTS)
        ]

    def folded(self) -> str:
        """The text of stacks.folded."""
        return folded(self._labels)

    def grown(self, ranks: Iterable[int], slow: Spans, slow_steps: float, usual: Spans, usual_steps: float) -> Growth:
        """What takes longer per step on those ranks. Without usual steps, it tells where the time is."""
        labels = self._labels
        of_ranks = np.isin(self._rows["rank"], list(ranks)) & ~labels.of_worker
        sides = self._side(of_ranks, slow, 1), self._side(of_ranks, usual, slow_steps / max(usual_steps, 1e-9))
        leading, helping = (sides[0].where(labels.leading), sides[1].where(labels.leading)), self._helpers(*sides)
        if not len(leading[0].rows) or (len(usual) and usual_steps and not len(leading[1].rows)):
            return Growth()
        both = leading[0].joined(helping[0]), leading[1].joined(helping[1])

        # Other threads cost a step no more than the time by which the loop's thread was held up.
        def held_up_s(wanted: Flags) -> float:
            return max(float(leading[0].where(wanted).seconds.sum() - leading[1].where(wanted).seconds.sum()), 0)

        working, known = np.where(labels.waiting, -1, labels.function), labels.functions
        in_helpers = certain_growth(*helping, np.where(labels.in_program, working, -1), known)
        lost_s = np.maximum(certain_growth(*leading, working, known), in_helpers.clip(0, held_up_s(~labels.waiting)))
        causes, names = labels.causes
        by_cause, in_helpers = (certain_growth(*pair, causes, len(names)) for pair in (leading, helping))
        by_cause = np.maximum(by_cause, (by_cause + in_helpers).clip(0, held_up_s(labels.leading)))
        code = np.where(labels.running, np.where(causes >= 0, known + causes, working), -1)
        return Growth(
            functions=[self._describe(f, *both) | {"lost_s": s} for f, s in _largest(lost_s, _MOST_FUNCTIONS)],
            runtime={names[cause]: seconds for cause, seconds in _largest(by_cause, len(names))},
            uniform=is_uniform(*leading, code, known + len(names)),
            samples=sum(len(side.rows) for side in both),
            flame=flame(labels, *leading, max(slow_steps, 1e-9)),
        )

    def has_workers(self, ranks: Iterable[int]) -> bool:
        return bool(np.isin(self._rows["rank"][self._labels.of_worker], list(ranks)).any())

    def loader_functions(self, ranks: Iterable[int], spans: Spans) -> list[dict[str, Any]]:
        """Where those ranks' loaders were while they made batches: function, file, line, share, and time_s per rank."""
        labels, ranks = self._labels, list(ranks)
        busy = labels.of_worker & ~labels.idle if self.has_workers(ranks) else labels.loading
        busy = busy & np.isin(self._rows["rank"], ranks)
        side = self._side(busy, spans, 1)
        seconds = certain_growth(side, side.where(~busy), labels.function, labels.functions)
        return [
            self._describe(function, side) | {"share": round(time_s / float(side.seconds.sum()), 4), "time_s": time_s}
            for function, time_s in _largest(seconds, _MOST_FUNCTIONS)
        ]

    def idle_team_share(self, spans: Spans) -> float:
        """The share of that time in which OpenMP's worker threads slept or spun; 0 without any."""
        labels = self._labels
        in_team, works = np.array([_in_openmp(reading.shown) for reading in labels.readings], bool).reshape(-1, 2).T
        rows = self._side(labels.running & ~labels.leading & in_team[labels.stack], spans, 1).rows
        threads, worked_s = len(np.unique(labels.thread[rows])), labels.seconds[rows] @ works[labels.stack[rows]]
        return max(1 - worked_s * 1e9 / (threads * np.diff(spans).sum()), 0) if threads else 0

    def samples_of(self, rank: int) -> tuple[Ints, Ints]:
        """The times and stacks of the thread that runs the rank's loop. `frames` tells what such a stack is."""
        rows = np.flatnonzero((self._rows["rank"] == rank) & self._labels.leading)
        return self._rows["time_ns"][rows], self._labels.stack[rows]

    def frames(self, stack: int) -> Stack:
        """Outermost first. A stack in MPI ends with the call's name."""
        return self._labels.readings[stack].shown

    def _side(self, wanted: Flags, spans: Spans, scale: float) -> Side:
        rows = np.flatnonzero(wanted)
        ranks = max(len(np.unique(self._rows["rank"][rows])), 1)
        rows = rows[np.ravel(spans).searchsorted(self._rows["time_ns"][rows], "right") % 2 == 1]
        return Side(rows, self._labels.seconds[rows] * scale / ranks)

    def _helpers(self, slow: Side, usual: Side) -> tuple[Side, Side]:
        """The other threads work side by side, as OpenMP's do, so their time counts as that of the busiest of them."""
        labels = self._labels
        slow, usual = (side.where(labels.running & ~labels.leading) for side in (slow, usual))
        by_thread = sums(labels.thread[slow.rows], slow.seconds, 1)
        ranks = len(np.unique(self._rows["rank"][slow.rows]))
        scale = min(by_thread.max() * ranks / by_thread.sum(), 1) if by_thread.sum() else 1
        return Side(slow.rows, slow.seconds * scale), Side(usual.rows, usual.seconds * scale)

    def _describe(self, function: int, side: Side, less: Side | None = None) -> dict[str, Any]:
        """With the line, and the innermost function, that have most of its time; or of its time beyond `less`."""
        labels, lines, above, below = self._labels, Counter[Place](), Counter[str](), Counter[str]()
        of_function = np.where(labels.function == function, labels.stack, -1)
        seconds = side.sums(of_function, len(labels.readings))
        seconds -= less.sums(of_function, len(labels.readings)) if less else 0
        for stack in np.flatnonzero(seconds).tolist():
            reading, time_ns = labels.readings[stack], round(1e9 * seconds[stack])
            lines[reading.lead] += time_ns
            above[_innermost_name(p for p in reading.shown[: reading.depth] if p.origin != Origin.SYSTEM)] += time_ns
            below[_innermost_name(reading.shown[reading.depth :])] += time_ns
        place, caller, inner = lines.most_common(1)[0][0], _majority(above), _majority(below)
        described = place.as_json() | ({"mostly_in": inner} if inner else {})
        if place.module and not place.full_name:
            return described | {"hint": _HINT.format(place.function, f", which {caller} calls" if caller else "")}
        return described | ({"full_name": place.full_name} if place.full_name not in ("", place.function) else {})


def _innermost_name(places: Iterable[Place]) -> str:
    return ["", *(place.function for place in places if place.is_named and place.origin != Origin.TRACER)][-1]


def _majority(times: Counter[str]) -> str:
    name, time = times.most_common(1)[0]
    return name if 2 * time > times.total() else ""


def _largest(values: Floats, most: int) -> list[tuple[int, float]]:
    """The places and rounded values of the largest ones above 0."""
    order = np.argsort(-values, kind="stable")[:most].tolist()
    return [(index, round(float(values[index]), 4)) for index in order if values[index] > 0]


def _in_openmp(stack: Stack) -> tuple[bool, bool]:
    """Whether the stack is in OpenMP's library, and whether that has called a parallel region of the program."""
    last = max((at for at, place in enumerate(stack) if is_openmp(place.module)), default=None)
    return last is not None, last is not None and any(place.origin != Origin.SYSTEM for place in stack[last:])
