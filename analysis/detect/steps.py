"""The run's steps: how long each took, and how long it should have taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import rank_filter

from ...errors import UsageError
from ...trace.columns import Ints
from ..base.spans import Spans, overlap_ns, total_ns, union
from ..base.tables import Floats, weighted_quantile
from ..read.job import Job
from ..read.names import Names
from ..scores.passes import MARKS, Passes, node_of
from .loops import Loop, best_marker, main_loops, repeating
from .parameters import ALIKE, EARLY, FEWEST_STEPS, LEAST_SLOWDOWN, MOST

_LONGER = 1.5  # a step that is known only by its rhythm takes at least this many times the steps around it
_LEAST_EXTRA = 0.1  # of a step; a kind of step that adds less is an ordinary one
_MAIN_LOOP = 0.2  # of the longest loop; a shorter one before or after it is no phase


@dataclass(eq=False)
class Phase:
    """The steps of one loop, in rows. In a long run, a row stands for several steps."""

    loop: Loop
    edges_ns: Ints  # one more than there are rows
    count: Ints
    known: np.ndarray  # false for a row in which calls were lost
    meets: np.ndarray  # true for a row at whose end all ranks are known to be in step
    first_step: int = 0
    goes_on: bool = False  # it is the loop of the phase before it, which was only traced differently
    usual_ns: float = 0  # of an ordinary step

    @cached_property
    def time_ns(self) -> Floats:
        return np.diff(self.edges_ns).astype(float)

    @cached_property
    def weight(self) -> Floats:
        """How many ordinary steps each row is worth. Longer steps that come regularly, as with output, weigh more."""
        each_ns, ends = self.time_ns / self.count, np.cumsum(self.count)
        around_ns = rank_filter(each_ns, FEWEST_STEPS - 1, 2 * FEWEST_STEPS + 1, mode="mirror")
        ratio = each_ns / np.maximum(around_ns, MOST * np.quantile(each_ns, 0.5, method="lower") + 1)
        weight = np.ones(len(ratio))

        def scatter() -> float:
            firsts = np.arange(0, len(weight), len(weight) // FEWEST_STEPS**2 + 1)
            return float(np.log(np.add.reduceat(each_ns + 1, firsts) / np.add.reduceat(weight, firsts)).std())

        def weigh(rows: Ints, spread: float) -> None:
            if len(rows) > 1 and len(rows := rows[_regular(ends[rows], ends[-1], spread)]):
                more = (ratio - weight)[rows]
                share, worth = np.quantile([more, more * self.count[rows]], 0.5, axis=1, method="lower")
                before = scatter()
                weight[:] += (extra := (share > _LEAST_EXTRA) * worth * _held(rows, self.count) / self.count)
                # Where quick steps make up for the long ones, as a master's do, weights would make up slowdowns.
                weight[:] -= extra * (scatter() > max(_LONGER * before, LEAST_SLOWDOWN / ALIKE))

        # Steps that pass a place which the others skip are of one kind. Without a call, only their rhythm tells.
        rare = {each.passes.count: each.passes for each in self.loop.places if 2 * each.passes.count <= ends[-1] + 2}
        for _, passes in sorted(rare.items(), reverse=True):
            weigh(np.unique(np.searchsorted(self.edges_ns[1:-1], passes.time_ns)), ALIKE)
        for least in _LONGER * 2.0 ** np.arange(int(np.log2(max(ratio.max() / _LONGER, 1))), -1, -1):
            rows = np.flatnonzero(ratio > least * weight)
            if 2 * len(in_rhythm := rows[_in_rhythm(ends[rows])]) > len(rows):  # among many, a few are by chance
                weigh(in_rhythm, 1 + 2 * _LEAST_EXTRA)
        return weight * self.count

    @property
    def median_ns(self) -> float:
        return float(np.median(self.time_ns / self.count))

    def spans(self, rows: np.ndarray) -> Spans:
        return union(self.edges_ns[:-1][rows], self.edges_ns[1:][rows])

    def made_by(self, time_ns: Ints, weighed: bool = False) -> Floats:
        """The steps made at these times, with fractions; or how many ordinary steps those are worth."""
        made, start_ns = np.append(0, np.cumsum(self.weight if weighed else self.count)), self.edges_ns[0]
        return np.interp(time_ns - start_ns, self.edges_ns - start_ns, made)


def _held(rows: Ints, count: Ints) -> Floats:
    """By row, how many steps it holds of a regular kind that shows in `rows`. Thinning makes some rows far longer."""
    period = np.median(np.diff(np.cumsum(count)[rows]))
    return np.where(count > period, count / period, np.isin(np.arange(len(count)), rows))


def _in_rhythm(steps: Ints) -> np.ndarray:
    """Which of these steps have another one at the most common distance, give or take a tenth."""
    if len(steps) < 2:
        return np.zeros(len(steps), bool)
    gap = np.bincount(np.diff(steps)).argmax() if len(steps) > 2 * FEWEST_STEPS else np.median(np.diff(steps))
    low, high = (np.searchsorted(steps, steps + gap * factor) for factor in (1 - _LEAST_EXTRA, 1 + _LEAST_EXTRA))
    return (high > low) | np.isin(np.arange(len(steps)), low[high > low])


def _regular(steps: Ints, count: int, spread: float) -> np.ndarray:
    """Which of these steps come at even distances, from the start of the loop to its end; none, unless most do.

    The distances may differ by the factor `spread`. For a while, such steps may come all the time, or not stand out.
    """
    gaps = np.diff(steps)
    usual = weighted_quantile(gaps, gaps, 0.5)  # that holds half of the steps
    if len(gaps) == 1:  # two prove a rhythm only if the first is as far from the start
        return np.full(2, abs(steps[0] - usual) <= 2 and usual >= 2 * FEWEST_STEPS and count - steps[-1] <= usual)
    even = (gaps < spread * usual) & (usual < spread * gaps)
    lasts = max(steps[0], count - steps[-1]) < ALIKE * usual and 2 * (gaps[even].sum() + usual) > count
    return (np.append(even, False) | np.append(False, even)) & (lasts and even.sum() > 1)


@dataclass
class Steps:
    phases: list[Phase]
    source: str  # marked, loop, named or guessed
    rank: int

    @property
    def main(self) -> Phase:
        return max(self.phases, key=lambda phase: phase.time_ns.sum())

    @property
    def count(self) -> int:
        return sum(int(phase.count.sum()) for phase in self.phases)

    @property
    def spans(self) -> Spans:
        return union(*np.array([phase.edges_ns[[0, -1]] for phase in self.phases]).T)

    def made_by(self, time_ns: Ints, weighed: bool = False) -> Floats:
        return np.sum([phase.made_by(time_ns, weighed) for phase in self.phases], axis=0)

    def within(self, spans: Spans, weighed: bool = False) -> float:
        return float(np.diff(self.made_by(spans.ravel(), weighed))[::2].sum()) if len(spans) else 0


def find_steps(
    threads: dict[tuple[int, int], list[Passes]], run: Spans, lost: Spans, text: str | None, names: Names, job: Job
) -> Steps | None:
    """`run` is the time to look at, and in `lost` some calls were not recorded. `text` names the step."""
    start_ns, end_ns = run[0].tolist()
    options = []
    for rank, thread in sorted(threads, key=lambda key: (key[1] != MARKS, abs(key[1]), key[0])):
        places = threads[rank, thread]
        if thread == MARKS:
            own = [passes for key, each in threads.items() if key[0] == rank and key[1] != MARKS for passes in each]
            marked = [] if text else repeating(places, start_ns, end_ns)
            loops, source = [Loop(step, repeating(own, start_ns, end_ns)) for step in marked], "marked"
        elif text:
            loops, source = _named_loop(places, start_ns, end_ns, text, names), "named"
        else:
            loops, source = main_loops(places, start_ns, end_ns, job.nodes.may_poll), "loop"
        if loops:
            options.append(_steps_of(loops, source, rank, start_ns, lost, job))
            if source != "loop":
                return options[-1]
            # A main loop may follow a long start-up with loops of its own. But what lies between its phases and
            # after them must be short.
            for first in range(len(loops)):
                steps = _steps_of(loops[first:], source, rank, start_ns, lost, job) if first else options[-1]
                before_ns, rest_ns = steps.spans[0, 0] - start_ns, end_ns - steps.spans[0, 0]
                is_long = total_ns(steps.spans) > max(EARLY * before_ns, MOST * rest_ns)
                if is_long and (not first or steps.count > FEWEST_STEPS**2):
                    return steps
    if text:
        raise UsageError(
            f"No function, call site or region with '{text}' in its name makes {FEWEST_STEPS} or more traced calls. "
            "Take a name from clusters.csv, or trace with --backtrace to record the callers."
        )
    return Steps(options[0].phases, "guessed", options[0].rank) if options else None


def _named_loop(places: list[Passes], start_ns: int, end_ns: int, text: str, names: Names) -> list[Loop]:
    levels = repeating(places, start_ns, end_ns)
    named = [
        level
        for level in levels
        if (node := level.passes.place) == node_of(node) and text in f"{names.call(node)} {names.stack(node)}"
    ]
    if not named:
        return []
    # The function's own inner loops run more often than it does, and its branches less often.
    counts = [level.passes.count for level in named if level.is_even] or [level.passes.count for level in named]
    count = max(counts, key=lambda count: (counts.count(count), -count))
    return [Loop(best_marker(next(level for level in named if level.passes.count == count), levels), levels)]


def _steps_of(loops: list[Loop], source: str, rank: int, start_ns: int, lost: Spans, job: Job) -> Steps:
    phases: list[Phase] = []
    # A short loop before or after the main one belongs to the start-up or the shut-down.
    spans_ns = np.array([loop.step.span_ns for loop in loops])
    first, last = np.flatnonzero(spans_ns >= _MAIN_LOOP * spans_ns.max())[[0, -1]]
    for loop in loops[first : last + 1]:
        passes = loop.step.passes
        # Nothing marks where the set-up ends, so the first step gets a usual one's time, and the start-up the rest.
        edges_ns = np.append(max(start_ns, passes.time_ns[0] - round(loop.step.usual_ns)), passes.time_ns)
        count = np.diff(passes.ordinal, prepend=passes.ordinal[0] - 1)
        known = overlap_ns(lost, edges_ns[:-1], edges_ns[1:]) == 0
        count = np.where(known, count, np.maximum(np.diff(edges_ns) // max(loop.step.usual_ns, 1), count)).astype(int)
        meets = _meetings(loop, edges_ns, count, job)
        phases.append(Phase(loop, edges_ns, count, known, meets, sum(int(phase.count.sum()) for phase in phases)))
        start_ns = int(edges_ns[-1])
    return Steps(phases, source, rank)


def _meetings(loop: Loop, edges_ns: Ints, count: Ints, job: Job) -> np.ndarray:
    """A delay travels from neighbour to neighbour, a rank in a step, unless a collective passes it on at once.

    Where only every few steps have one, the followed rank feels another's slowness in those. They end the blocks.
    """
    met_ns = [each.passes.time_ns for each in loop.places if job.nodes.meets[each.passes.node]]
    meets = np.zeros(len(count), bool)
    meets[np.searchsorted(edges_ns[1:-1], np.concatenate([edges_ns[-1:], *met_ns]))] = True
    is_useful = job.size > 2 and FEWEST_STEPS**2 <= meets.sum() >= count.sum() / job.size and (count == 1).all()
    return meets if is_useful else meets | True
