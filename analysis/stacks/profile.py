"""The job's sampled stacks, and the questions that they answer."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Whose
from ..base.tables import Floats, combine, group, length, sums
from ..read.job import Nodes
from .growth import Growth, Side, certain_growth, is_uniform
from .origins import Origin
from .places import Place, places_of
from .reading import Reading, Stack, find_entries, is_idle_worker, of_worker, read
from .runtime import cause_of_call
from .tree import Tree

Spans = Ints  # begins and ends on the job's axis, of shape (n, 2), sorted and disjoint
COLUMNS = ("rank", "time_ns", "span_ns", "stack", "tid", "whose", "blocked", "node")

_MOST_HOTSPOTS, _LEAST_SHARE, _MOST_FUNCTIONS, _MOST_FLAME_STACKS = 20, 0.005, 10, 200
_WAITING_KINDS = (Kind.COMM, Kind.POLL, Kind.WAIT, Kind.SETUP, Kind.IO)
# A main thread that runs for less than this share of its time, and makes no traced call, has left the loop to another.
_IDLE_SHARE = 0.02
_HINT = "{} has no symbols for this code. Install its debug symbols, or build it with -g and do not strip it."
_ROOTS = {Whose.THREAD: "[other threads]", Whose.WORKER: "[worker processes]"}


class Profile:
    def __init__(self, rows: Columns, tree: Tree, nodes: Nodes) -> None:
        """`rows` are ordered by rank and time. Names are looked up only once a question needs them."""
        self._rows = rows or {name: np.empty(0, np.int64) for name in COLUMNS}
        self._tree, self._nodes = tree, nodes
        self._seconds: Floats = self._rows["span_ns"] / 1e9
        self._running, self._of_worker = self._rows["blocked"] == 0, self._rows["whose"] == Whose.WORKER
        self._stacks, self._stack_of = np.unique(2 * self._rows["stack"] + self._of_worker, return_inverse=True)

    def summary(self) -> dict[str, Any]:
        """Its part of summary.json: the hotspots, and how many samples they rest on."""
        return {"samples": int(self._computing.sum()), "hotspots": self.hotspots()}

    def hotspots(self) -> list[dict[str, Any]]:
        """The functions with the largest shares of all threads' CPU time."""
        rows = np.flatnonzero(self._computing)
        side, count = Side(rows, self._seconds[rows]), len(self._functions[1])
        shares = side.sums(self._functions[0], count) / max(side.seconds.sum(), 1e-12)
        samples = np.bincount(self._functions[0][rows], minlength=count)
        largest = _largest(np.where(shares >= _LEAST_SHARE, shares, 0), _MOST_HOTSPOTS)
        return [
            self._describe(f, side) | {"share": round(float(shares[f]), 4), "samples": int(samples[f])} for f in largest
        ]

    def folded(self) -> str:
        """The text of stacks.folded, in milliseconds: of running threads, and of the loop's thread when blocked."""
        milliseconds: defaultdict[str, float] = defaultdict(float)
        whose = np.where(self._leading, Whose.MAIN, np.maximum(self._rows["whose"], Whose.THREAD))
        wanted = self._computing | self._leading
        keys, which = np.unique((8 * self._stack_of + 2 * whose + self._rows["blocked"])[wanted], return_inverse=True)
        for key, seconds in zip(keys.tolist(), sums(which, self._seconds[wanted], len(keys)).tolist(), strict=True):
            names = [
                _ROOTS.get(Whose(key % 8 // 2)),
                *map(_label, self._readings[key // 8].shown),
                key % 2 and "[blocked]",
            ]
            milliseconds[";".join(filter(None, names))] += 1e3 * seconds  # type: ignore[arg-type]
        return "".join(f"{stack} {round(ms)}\n" for stack, ms in sorted(milliseconds.items()) if round(ms))

    def grown(self, ranks: Iterable[int], slow: Spans, slow_steps: float, usual: Spans, usual_steps: float) -> Growth:
        """What takes longer per step on those ranks. Without usual steps, it tells where the time is."""
        of_ranks = np.isin(self._rows["rank"], list(ranks)) & ~self._of_worker
        count = max(len(np.unique(self._rows["rank"][of_ranks])), 1)
        sides = (
            self._side(of_ranks, slow, 1 / count),
            self._side(of_ranks, usual, slow_steps / max(usual_steps, 1e-9) / count),
        )
        leading = sides[0].where(self._leading), sides[1].where(self._leading)
        # Stacks that were not sampled in the usual steps, as before the recording began, are no ground for comparing.
        if not len(leading[0].rows) or (len(usual) and usual_steps and not len(leading[1].rows)):
            return Growth()
        helping = self._helpers(sides)
        working = np.where(self._waiting, -1, self._functions[0])
        total_s = max(float(leading[0].seconds.sum() - leading[1].seconds.sum()), 0)
        own_s = max(
            float(leading[0].where(~self._waiting).seconds.sum() - leading[1].where(~self._waiting).seconds.sum()), 0
        )

        known = len(self._functions[1])
        in_helpers = certain_growth(*helping, np.where(self._in_program, working, -1), known)
        lost_s = np.maximum(certain_growth(*leading, working, known), np.minimum(in_helpers, own_s))
        both = [Side(*map(np.concatenate, zip(*pair, strict=True))) for pair in zip(leading, helping, strict=True)]
        functions = [
            self._describe(f, *both) | {"lost_s": round(float(lost_s[f]), 4)} for f in _largest(lost_s, _MOST_FUNCTIONS)
        ]
        causes, names = self._causes
        by_cause = certain_growth(*leading, causes, len(names))
        by_cause = np.maximum(by_cause, np.minimum(by_cause + certain_growth(*helping, causes, len(names)), total_s))
        runtime = {names[cause]: round(float(by_cause[cause]), 4) for cause in _largest(by_cause, len(names))}
        code = np.where(causes >= 0, known + causes, working)
        uniform = is_uniform(*leading, np.where(self._running, code, -1), known + len(names))
        samples = sum(len(side.rows) for side in both)
        return Growth(functions, runtime, uniform, samples, self._flame(*leading, max(slow_steps, 1e-9)))

    def loader_functions(self, ranks: Iterable[int], spans: Spans) -> list[dict[str, Any]]:
        """Where those ranks' workers were while they made batches: function, file, line, share, and time_s per rank."""
        busy = np.isin(self._rows["rank"], list(ranks)) & self._of_worker & ~self._idle
        side = self._side(busy, spans, 1 / max(len(np.unique(self._rows["rank"][busy])), 1))
        seconds = certain_growth(side, side.where(~busy), self._functions[0], len(self._functions[1]))
        return [
            self._describe(f, side)
            | {"share": round(float(seconds[f] / side.seconds.sum()), 4), "time_s": round(float(seconds[f]), 4)}
            for f in _largest(seconds, _MOST_FUNCTIONS)
        ]

    def samples_of(self, rank: int) -> tuple[Ints, Ints]:
        """The times and stacks of the thread that runs the rank's loop. `frames` tells what such a stack is."""
        rows = np.flatnonzero((self._rows["rank"] == rank) & self._leading)
        return self._rows["time_ns"][rows], self._stack_of[rows]

    def frames(self, stack: int) -> Stack:
        """Outermost first. A stack in MPI ends with the call's name."""
        return self._readings[stack].shown

    @cached_property
    def _readings(self) -> list[Reading]:
        places, stacks = places_of(self._tree), []
        for key in self._stacks.tolist():
            stack = tuple(place for frame in self._tree.frames_of(key // 2) for place in places[frame])
            stacks.append(of_worker(stack) if key % 2 else stack)
        times_ns = sums(self._stack_of, self._rows["span_ns"] * (self._rows["whose"] == Whose.MAIN), len(stacks))
        entries = find_entries(zip(stacks, times_ns.tolist(), strict=True))
        return [read(stack, entries) for stack in stacks]

    def _by_row(self, by_stack: Iterable[Any], kind: type = bool) -> np.ndarray:
        return np.array(list(by_stack), kind)[self._stack_of]

    @cached_property
    def _functions(self) -> tuple[Ints, list[tuple[Any, ...]]]:
        """Each row's function, and all of them. A script's top level has no functions, so its lines stand for them."""
        numbers: dict[tuple[Any, ...], int] = {}
        leads = (reading.lead for reading in self._readings)
        keys = ((p.function, os.path.basename(p.file), p.line * (p.function == "<module>")) for p in leads)
        return self._by_row((numbers.setdefault(key, len(numbers)) for key in keys), np.int64), list(numbers)

    @cached_property
    def _causes(self) -> tuple[Ints, list[str]]:
        """Each row's cause in the table of runtime frames or -1, and their names."""
        of_stacks = [reading.cause for reading in self._readings]
        of_nodes = [cause_of_call(node.name) if node.kind < Kind.KERNEL else "" for node in self._nodes.all]
        names = sorted({*of_stacks, *of_nodes} - {""})
        by_stack = self._by_row((names.index(cause) if cause else -1 for cause in of_stacks), np.int64)
        by_node = np.array([names.index(cause) if cause else -1 for cause in of_nodes])[self._rows["node"]]
        # A GPU's driver calls the C library's allocator too.
        weak = (by_stack < 0) | self._by_row(cause == "allocator" for cause in of_stacks)
        return np.where(weak & (by_node >= 0), by_node, by_stack), names

    @cached_property
    def _waiting(self) -> np.ndarray:
        """A running thread's native frames are taken a moment after its call, so where there are any, they decide."""
        in_call = np.isin(self._nodes.kind, _WAITING_KINDS)[self._rows["node"]] & (self._causes[0] < 0)
        elsewhere = self._running & self._by_row(not r.shown[-1].is_python and not r.in_runtime for r in self._readings)
        return self._by_row(reading.waits for reading in self._readings) | (in_call & ~elsewhere)

    @cached_property
    def _idle(self) -> np.ndarray:
        """A worker that has been woken and waits for a core counts as running, though it is still where it slept."""
        idle = (
            key % 2 and is_idle_worker(r.shown) for key, r in zip(self._stacks.tolist(), self._readings, strict=True)
        )
        return self._by_row(idle)

    @cached_property
    def _computing(self) -> np.ndarray:
        return self._running & ~self._idle

    @cached_property
    def _in_program(self) -> np.ndarray:
        return self._by_row(reading.lead.origin in (Origin.OWN, Origin.FRAMEWORK) for reading in self._readings)

    @cached_property
    def _threads(self) -> Ints:
        return group(combine(self._rows["rank"], self._rows["tid"]))[0] if length(self._rows) else self._stack_of

    @cached_property
    def _leading(self) -> np.ndarray:
        """The rows of the thread that runs each rank's loop: the main one, unless that only waits for another."""
        rows, threads = self._rows, self._threads
        leading = rows["whose"] == Whose.MAIN
        active_s = self._seconds * ((self._running | (rows["node"] > 0)) & ~self._of_worker)
        ranks = int(rows["rank"].max(initial=0)) + 1
        all_s, main_s = (sums(rows["rank"], leading * seconds, ranks) for seconds in (self._seconds, active_s))
        for rank in np.flatnonzero(main_s <= _IDLE_SHARE * all_s).tolist():
            own = slice(*rows["rank"].searchsorted([rank, rank + 1]))
            by_thread = sums(threads[own], active_s[own], 1)
            if by_thread.max() > _IDLE_SHARE * all_s[rank]:
                leading[own] = threads[own] == by_thread.argmax()
        return leading  # type: ignore[no-any-return]

    def _side(self, wanted: np.ndarray, spans: Spans, scale: float) -> Side:
        rows = np.flatnonzero(wanted)
        rows = rows[np.ravel(spans).searchsorted(self._rows["time_ns"][rows], "right") % 2 == 1]
        return Side(rows, self._seconds[rows] * scale)

    def _helpers(self, sides: tuple[Side, Side]) -> tuple[Side, Side]:
        """The other threads work side by side, as OpenMP's do, so their time counts as that of the busiest of them."""
        slow, usual = (side.where(self._running & ~self._leading) for side in sides)
        by_thread = sums(self._threads[slow.rows], slow.seconds, 1)
        ranks = len(np.unique(self._rows["rank"][slow.rows]))
        scale = min(by_thread.max() * ranks / by_thread.sum(), 1) if by_thread.sum() else 1
        return Side(slow.rows, slow.seconds * scale), Side(usual.rows, usual.seconds * scale)

    def _describe(self, function: int, side: Side, less: Side | None = None) -> dict[str, Any]:
        """With the line, and the innermost function, that have most of its time; or of its time beyond `less`."""
        lines, below = Counter[Place](), Counter[str]()
        for part, sign in ((side, 1e9), *([(less, -1e9)] if less else [])):
            own = part.where(self._functions[0] == function)
            stacks, which = np.unique(self._stack_of[own.rows], return_inverse=True)
            for stack, time_ns in zip(
                stacks.tolist(), sums(which, sign * own.seconds, len(stacks)).tolist(), strict=True
            ):
                reading = self._readings[stack]
                lines[reading.lead] += round(time_ns)
                named = [place for place in reading.shown[reading.depth :] if place.is_named]
                below[named[-1].function if named else ""] += round(time_ns)
        place, inner = lines.most_common(1)[0][0], below.most_common(1)[0][0]
        described = place.as_json() | ({"mostly_in": inner} if inner and 2 * below[inner] > lines.total() else {})
        if place.module and not place.full_name:
            return described | {"hint": _HINT.format(place.function)}
        return described | ({"full_name": place.full_name} if place.full_name not in ("", place.function) else {})

    def _flame(self, slow: Side, usual: Side, steps: float) -> list[dict[str, Any]]:
        """The smallest stacks are cut at their leading function, and what is still too much is summed up."""
        times = np.array([side.sums(self._stack_of, len(self._stacks)) for side in (usual, slow)]).T / steps
        present = np.flatnonzero(times.any(axis=1)).tolist()
        places: dict[tuple[str, str], Place] = {}

        def added(depths: dict[int, int]) -> dict[tuple[Place, ...], Floats]:
            totals: defaultdict[tuple[Place, ...], Floats] = defaultdict(lambda: np.zeros(2))
            for stack in sorted(depths, key=lambda stack: -times[stack, 1]):
                shown = self._readings[stack].shown[: depths[stack]]
                totals[tuple(places.setdefault((p.function, p.file), p) for p in shown)] += times[stack]
            return totals

        totals = added({stack: len(self._readings[stack].shown) for stack in present})
        if len(totals) > _MOST_FLAME_STACKS:
            large = set(sorted(present, key=lambda stack: -times[stack].sum())[: _MOST_FLAME_STACKS // 2])
            totals = added(
                {s: len(self._readings[s].shown) if s in large else self._readings[s].depth for s in present}
            )
        ordered = sorted(totals.items(), key=lambda item: -item[1].sum())
        if len(ordered) > _MOST_FLAME_STACKS:
            rest = np.sum([seconds for _, seconds in ordered[_MOST_FLAME_STACKS - 1 :]], axis=0)
            ordered[_MOST_FLAME_STACKS - 1 :] = [((Place("[other]", "", 0, Origin.SYSTEM),), rest)]
        return [
            {
                "stack": [place.as_json() for place in stack],
                "usual_s": round(float(usual_s), 9),
                "slow_s": round(float(slow_s), 9),
            }
            for stack, (usual_s, slow_s) in ordered
        ]


def _largest(values: Floats, most: int) -> list[int]:
    return [index for index in np.argsort(-values, kind="stable")[:most].tolist() if values[index] > 0]


def _label(place: Place) -> str:
    """A semicolon or a line's end in a name would begin another frame or stack."""
    text = f"{place.function} ({os.path.basename(place.file)})" if place.is_python else place.function
    return " ".join(text.replace(";", ",").split()) or "?"
