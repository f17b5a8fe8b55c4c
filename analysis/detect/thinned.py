"""Completes the ledger of a thinned run. What only single events tell is taken from the nearest windows."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ...trace.columns import Ints
from ...trace.format import Kind
from ..base.spans import edges_of
from ..base.tables import Floats, Grid
from ..read.job import Job
from ..scores.book_windows import DEVICE_TERMS, HOST_TERMS
from ..scores.ledger import LONG_NS, Accounts
from ..scores.passes import Passes
from .parameters import ALIKE, FEWEST_STEPS, LEAST_SLOWDOWN, MOST
from .steps import Phase, Steps

Threads = dict[tuple[int, int], list[Passes]]  # by rank and thread

_PACE_NS = 500_000_000  # the tracer judges the pace of the steps over this time
_OWN_PAUSES = ("gc", "gil", "loader", "files", "stopped")  # unlike sleep, none of these is a wait for the GPU
_ROW_NS = 50_000_000  # an edge of the main thread gets a row once it has taken this much time
_BLUR_NS = 100_000_000  # a slice places its sums only this well


def _rests_ns(book: Accounts) -> Ints:
    """By rank, the end of the slot in which the GPU's tracing began to rest; 0 if it did not in the ledger's time."""
    firsts = (book["rested"] > 0).argmax(axis=1)
    return np.where(firsts > 0, edges_of(book.slots)[firsts + 1], 0)


def lasting_places(threads: Threads, book: Accounts, job: Job) -> Threads:
    """Leaves out the places that the rest of a GPU's tracing ends or begins, as they would pass for other loops.

    Those are the launches, and the edges that lead into, out of or across them.
    """
    if "rested" not in book:
        return threads
    rests_ns = _rests_ns(book)

    def lasts(passes: Passes, rest_ns: int) -> bool:
        if passes.place == passes.node:
            return bool(passes.time_ns[-1] > rest_ns + _BLUR_NS or job.nodes.kind[passes.node] != Kind.LAUNCH)
        return bool(passes.time_ns[0] < rest_ns - book.slots.width_ns and passes.time_ns[-1] > rest_ns + _BLUR_NS)

    return {
        (rank, thread): [
            passes for passes in places if thread < 0 or not rests_ns[rank] or lasts(passes, rests_ns[rank])
        ]
        for (rank, thread), places in threads.items()
    }


def split_at_rest(steps: Steps, book: Accounts) -> Steps:
    """Steps get quicker when the GPU's tracing begins to rest, so those before that are a phase of their own."""
    if "rested" not in book:
        return steps
    rest_ns, phases = _rests_ns(book).max(), []  # while only some ranks rest, the others set the pace
    for phase in steps.phases:
        cut = int(np.searchsorted(phase.edges_ns[:-1], rest_ns))
        is_inside = FEWEST_STEPS <= cut <= len(phase.count) - FEWEST_STEPS
        phases += [_part(phase, 0, cut), _part(phase, cut, len(phase.count))] if is_inside else [phase]
    return replace(steps, phases=phases)


def _part(phase: Phase, first: int, stop: int) -> Phase:
    return replace(
        phase,
        edges_ns=phase.edges_ns[first : stop + 1],
        count=phase.count[first:stop],
        known=phase.known[first:stop],
        meets=np.append(phase.meets[first : stop - 1], True),
        first_step=phase.first_step + int(phase.count[:first].sum()),
        goes_on=first > 0,
    )


def completed(book: Accounts, steps: Steps | None) -> Accounts:
    if "thinned" not in book:
        return book
    grids: dict[str, Grid] = {}
    pace_ns = _pace_ns(book, steps)
    in_loop = book["thinned"] * ~np.isnan(pace_ns)
    book = replace(book, grids=book.grids | {"thinned_in_loop": in_loop if in_loop.any() else book["thinned"]})
    if "window_host" in book:
        nearest = _Nearest(book, "window_host", pace_ns)
        grids |= {term: book[term] + nearest.amount(term) for term in HOST_TERMS if f"window_{term}" in book}
    grids |= _split_communication(book, pace_ns) | _handed_over(book)
    if "window_device" in book:
        nearest = _Nearest(book, "window_device", pace_ns)
        seen = {term: np.minimum(nearest.amount(term), book["thinned"]) for term in DEVICE_TERMS}
        # A window does not show how long the GPU idled before its first operation and after its last.
        room_ns = book["thinned"] - _unusual_ns(book, sum((book[term] for term in _OWN_PAUSES), book["nothing"]))
        kept = np.minimum(room_ns / np.maximum(seen["on_device"], 1), 1)
        seen = {term: grid * kept for term, grid in seen.items()}
        # The host's waits for its GPU are known at all times.
        waited_ns = book["summed_device_wait"] - book["summed_device_frees"] - book["stopped"]
        further_ns = np.maximum(np.minimum(waited_ns, book["thinned"]) - seen["on_device"], 0)
        seen["device_calls_covered"] += further_ns
        seen["on_device"] += further_ns
        if "window_side_transfer" in book:  # GPUs that communicate wait for the rank that has the least of it
            least_ns = np.min(further_ns, axis=0, where=book["present"] > 0, initial=book.slots.width_ns)
            seen["side_wait"] += np.maximum(further_ns - least_ns, 0)
        grids |= {term: book[term] + grid for term, grid in seen.items()}
    elif "on_device" in book:
        grids["on_device"] = book["on_device"] + book["summed_device_wait"]
    return replace(book, grids=book.grids | grids)


def _pace_ns(book: Accounts, steps: Steps | None) -> Floats:
    """By slot, the time of a step; nan outside the loop."""
    if not steps:
        return np.full(book.slots.bins, np.nan)
    edges_ns, width = edges_of(book.slots), max(_PACE_NS // book.slots.width_ns, 1)
    made = np.diff(steps.made_by(edges_ns))
    time_ns, made = (uniform_filter1d(values, width) for values in (np.diff(edges_ns) * (made > 0.0) * 1.0, made))
    return np.where(time_ns > book.slots.width_ns / 2, time_ns / np.maximum(made, 1e-12), np.nan)


class _Nearest:
    """For each rank and slot, the window before or after it, whichever had steps more like its own."""

    def __init__(self, book: Accounts, measured: str, pace_ns: Floats) -> None:
        self._book, self._measured, slots = book, book[measured], np.arange(book.slots.bins, dtype=np.int32)
        has_window = self._measured > 0
        before = np.maximum.accumulate(np.where(has_window, slots, -1), axis=1)
        after = np.minimum.accumulate(np.where(has_window, slots, len(slots))[:, ::-1], axis=1)[:, ::-1]
        before, after = np.where(before < 0, after, before), np.where(after == len(slots), before, after)
        before, after = (side.clip(0, len(slots) - 1) for side in (before, after))
        # A window is booked at its end, and the pace that counts is the one just before that.
        level, back = np.log(pace_ns).astype(np.float32), _PACE_NS // 2 // book.slots.width_ns
        own_level = level[np.maximum(slots - back, 0)]
        lead = np.nan_to_num(np.abs(own_level[before] - level) - np.abs(own_level[after] - level))
        later = np.where(np.abs(lead) > LEAST_SLOWDOWN, lead > 0, after - slots < slots - before)
        self._slot = np.where(later, after, before)
        self._steps_ratio = np.nan_to_num(np.exp(own_level[self._slot] - level), nan=1)
        if not np.isnan(level).all():  # a step tells nothing of the time outside the loop
            self._steps_ratio *= ~np.isnan(level) | np.isnan(own_level[self._slot])

    def of(self, grid: Grid) -> Grid:
        return np.take_along_axis(grid, self._slot, axis=1)

    def amount(self, term: str) -> Grid:
        """A step is taken to have as much of the term as one in the window had."""
        if f"window_{term}" not in self._book:
            return np.zeros_like(self._measured)
        rate = self.of(self._book[f"window_{term}"]) / np.maximum(self.of(self._measured), 1)
        return rate * self._steps_ratio * self._book["thinned"]


def _split_communication(book: Accounts, pace_ns: Floats) -> dict[str, Grid]:
    """Moves a part of `wait` to `transfer`. The rank that spent the least time in communication bounds it for all."""
    if "unsplit" not in book:
        return {}
    unsplit_ns, width = book["unsplit"], 2 * (_BLUR_NS // book.slots.width_ns) + 1
    in_calls_ns = book["wait"] + book["transfer"] + book["polling"]
    least_ns = np.min(in_calls_ns, axis=0, where=book["present"] > 0, initial=book.slots.width_ns)
    # A rank that stood still inside a call held the others up, as far as all of them were inside calls.
    stopped = maximum_filter1d(book["stopped"], max(width, 2 * (LONG_NS // book.slots.width_ns) + 1), axis=1) > 0
    held_ns = np.minimum(book["summed_queue_in_calls"], least_ns)
    still_ns = np.minimum(held_ns + book["asleep_in_calls"] * stopped, least_ns)
    share: Grid | float = 1.0
    if "window_known" in book:
        nearest = _Nearest(book, "window_known", pace_ns)
        share = nearest.of(book["window_transfer"]) / np.maximum(nearest.of(book["window_known"]), 1)
    moved_ns = np.minimum(still_ns + np.minimum(share * unsplit_ns, least_ns - still_ns.max(axis=0)), unsplit_ns)
    return {
        "wait": np.maximum(book["wait"] - moved_ns, 0),
        "transfer": book["transfer"] + moved_ns,
        "held_in_calls": book["held_in_calls"] + held_ns,
    }


def _handed_over(book: Accounts) -> dict[str, Grid]:
    """A main thread that sleeps while another thread with traced calls runs, as in a backward pass, waits for that."""
    if "side_cpu" not in book:
        return {}
    side_ns = np.minimum(book["side_cpu"], book["thinned"])
    width = 2 * (LONG_NS // book.slots.width_ns) + 1
    needed_ns, there_ns = (uniform_filter1d(grid, width) for grid in (book["summed_asleep"], side_ns))
    short_ns = book["summed_asleep"] * np.clip(there_ns / np.maximum(needed_ns, 1), 0, 1)
    long_ns = np.minimum(book["long_gaps"], side_ns)
    grids = {
        "asleep": np.maximum(book["asleep"] - short_ns, 0),
        "handed_over": book["handed_over"] + short_ns + long_ns,
    }
    return grids | ({"long_gaps": book["long_gaps"] - long_ns} if "long_gaps" in book else {})


def unusual_share(book: Accounts, paused_ns: Grid) -> Grid | float:
    """Of a host's pauses in thinned slots, the share that surely left its GPU idle.

    Sums do not tell when in a step a pause fell. Those of usual length may have been hidden behind the GPU's work.
    """
    if "window_device" not in book or "thinned" not in book:
        return 0.0
    return np.clip(book["present"] - book["on_device"], 0, _unusual_ns(book, paused_ns)) / np.maximum(paused_ns, 1)


def _unusual_ns(book: Accounts, paused_ns: Grid) -> Grid:
    """In thinned slots, what goes far beyond the rank's usual pauses."""
    lately_ns = uniform_filter1d(paused_ns, max(4 * _PACE_NS // book.slots.width_ns, 1))
    usual_ns = np.quantile(lately_ns[:, book["thinned_in_loop"].any(axis=0)], 1 - MOST, axis=1, keepdims=True)
    return np.minimum(paused_ns * np.clip(1 - ALIKE * usual_ns / np.maximum(lately_ns, 1), 0, 1), book["thinned"])


def blur_factors(time_ns: Floats, usual_ns: float, slow_ns: float, stretches: int) -> Floats:
    """By how much the sums overstate the work of each edge in a slowdown of `slow_ns`, which lies in some `stretches`.

    An edge that takes little time has long rows, whose passes are spread evenly over fast and slow steps alike. The
    same steps usually take `usual_ns`, and each edge `time_ns` of that.
    """
    row_ns = _ROW_NS * usual_ns / np.maximum(time_ns, 1)
    return 1 + np.minimum(row_ns * stretches / slow_ns, 1) * (slow_ns / usual_ns - 1)


def window_scale(book: Accounts, measured: str, ranks: np.ndarray, weights: Floats) -> float:
    """What turns sums of single events into those of all the time, for these ranks and weights of the slots."""
    present_ns, thinned_ns, seen_ns = (
        book[term][ranks].sum(axis=0) @ weights for term in ("present", "thinned", measured)
    )
    return float(present_ns / max(present_ns - thinned_ns + seen_ns, 1)) if thinned_ns else 1.0
