"""What a loss cost the job: the run is replayed without it, through the waits that were matched."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from ...native import Arguments, call, ffi, lib
from ..base.tables import Grid, any_row, combine, group
from ..detect.loss import Loss, Patch
from ..scores.expected import Layer
from ..scores.ledger import LINK_BITS
from .run import Run

_QUIET_SHARE, _PARTS = 0.15, 8  # of the main loop, which shows its usual waiting by the median of so many parts
_SATURATED = 0.9  # a GPU that is this busy sets the pace, whether or not the host's wait for it was seen


class Replay:
    def __init__(self, run: Run) -> None:
        self._run, book, width_ns = run, run.book, run.slots.width_ns
        idle_ns = width_ns - book["present"] + run.terms.held_up
        idle_ns += sum(book[term] for term in ("wait", "side_wait", "setup", "polling", "unrecorded") if term in book)
        if book.ranks > 1 and "device_wait" in book:  # a host that waits for an idle GPU waits for something beyond it
            used = (
                "device_busy",
                "accl_calc_delay",
                "accl_memcpy_delay",
                "side_wait",
                "side_transfer",
                "held_in_calls",
            )
            idle_ns += np.maximum(book["device_wait"] - sum(book[term] for term in used), 0)
        arrays = {"spare_ns": np.minimum(idle_ns, width_ns).T}
        arrays["peer"], arrays["sent_ago_ns"] = self._links("needed")
        arrays["peer"][arrays["peer"] >= book.ranks] = -1
        arrays["meeting"], arrays["met_ago_ns"] = self._links("met")
        if "met" in book:
            slot, rank = np.nonzero(arrays["meeting"] >= 0)
            codes, keys = group(combine(slot, book["met"].T[slot, rank]))
            arrays["meeting"][slot, rank] = rank[any_row(codes, len(keys))][codes]
        self._arguments, fields = Arguments(), dict(ffi.typeof("struct replay").fields)
        pointers = {name: self._arguments.convert(array, fields[name].type) for name, array in arrays.items()}
        self._native = ffi.new("struct replay *", pointers | {"ranks": book.ranks, "slots": run.slots.bins})
        self._jitter_ns = np.zeros(run.slots.bins)
        call(lib.gv_replay_unchanged, self._native, self._jitter_ns, np.zeros(2 * book.ranks))

    def _links(self, term: str) -> tuple[np.ndarray, np.ndarray]:
        """By slot and rank, a link's number or -1, and the time from it to the slot's end."""
        links, slots = self._run.book[term].T.astype(np.int64), self._run.slots
        ends_ns = (np.arange(slots.bins)[:, None] + 1.0) * slots.width_ns
        ago_ns = np.maximum(ends_ns - (links >> LINK_BITS) * 1000.0, 0)
        return np.where(links > 0, links & ((1 << LINK_BITS) - 1), -1).astype(np.int32), ago_ns.astype(np.float32)

    def saving_ns(self, losses: Sequence[Loss]) -> float:
        """How much sooner the job would have ended without all of these."""
        patches = [(patch, loss) for loss in losses for patch in loss.patches]
        if not patches:
            return 0.0
        first, stop = min(patch.first for patch, _ in patches), max(patch.stop for patch, _ in patches)
        lost_ns = np.zeros((stop - first, self._run.book.ranks), np.float32)
        inside = np.zeros(self._run.slots.bins, bool)
        for patch, loss in patches:
            inside[patch.first : patch.stop] = True
            lost_ns[patch.first - first : patch.stop - first, patch.ranks] += self._exposed(patch, loss).T
        saving_ns = call(lib.gv_replay, self._native, lost_ns, first, stop, np.zeros(3 * self._run.book.ranks))
        in_turn = any(loss.signal.name == "no_core" and len(loss.ranks) > 1 and not loss.steady for loss in losses)
        change_ns = self._jitter_change_ns(inside, saving_ns, 2 * float(lost_ns.sum(axis=0).max()) * in_turn)
        saving_ns += max(change_ns, -self._uneven_ns(lost_ns))
        return float(np.clip(saving_ns, 0, (stop - first) * self._run.slots.width_ns))

    def _uneven_ns(self, lost_ns: Grid) -> float:
        """How far apart a loss, by slot and rank, put the ranks. It cannot have hidden more of their waiting."""
        length = max(round(2 * self._run.step_ns / self._run.slots.width_ns), 1)
        parts_ns = np.add.reduceat(lost_ns, np.arange(0, len(lost_ns), length))[:, sorted(self._run.job.run.members)]
        return float(np.ptp(parts_ns, axis=1).sum(dtype=float))

    def _jitter_change_ns(self, inside: np.ndarray, saving_ns: float, in_turn_ns: float) -> float:
        """Within a slot, ranks wait for one another in turn, which the replay cannot see. One slow rank hides that
        waiting, and ranks that lose their cores in turn add to it. Without the loss it would be as it is nearby."""
        run, (first, last) = self._run, np.flatnonzero(inside)[[0, -1]]
        if not run.steps or run.book.ranks < 2:
            return 0
        loop = np.zeros_like(inside)
        loop[run.steps.slot_of(1) : run.steps.slot_of(run.steps.count - 1) + 1] = True
        quiet, inside = np.flatnonzero(loop & ~inside), inside & loop
        if len(quiet) > max(_QUIET_SHARE * loop.sum(), _PARTS):
            distance = np.maximum(first - quiet, quiet - last)
            near = quiet[distance <= np.quantile(distance, min(max(inside.sum() / len(quiet), 2 * _QUIET_SHARE), 1))]
            usual = float(
                np.median([part.mean() for part in np.array_split(self._jitter_ns[near], min(_PARTS, len(near)))])
            )
            usual /= run.slots.width_ns
        else:
            usual, in_turn_ns = self._jitter_by_scatter(), 0
        jitter_ns, left_ns = self._jitter_ns[inside].sum(), inside.sum() * run.slots.width_ns - saving_ns
        # What is saved no longer has its share of the usual waiting either.
        change_ns = (jitter_ns - usual * max(left_ns, 0)) / (1 - min(usual, 0.5))
        return float(np.clip(change_ns, -saving_ns, max(in_turn_ns, 0)))

    def _jitter_by_scatter(self) -> float:
        """The share of a step by which the slowest of the ranks is behind their mean, if they scatter independently."""
        run, calc = self._run, self._run.terms.work.get(Layer.CALC)
        if not calc or not run.steps:
            return 0
        step_ns2 = float(np.median(calc.variance_ns2.sum(axis=1, dtype=float))) / run.steps.count
        unseen = min(run.slots.width_ns / run.step_ns, 1)
        return unseen * NormalDist().inv_cdf(1 - 0.625 / (run.book.ranks + 0.25)) * step_ns2**0.5 / run.step_ns

    def _exposed(self, patch: Patch, loss: Loss) -> Grid:
        """A host and its GPU work side by side, so a loss on one counts only as far as the other had to wait."""
        run, layer = self._run, loss.signal.layer
        book, width_ns = run.book, run.slots.width_ns
        if "device_busy" not in book or layer in (Layer.COMM, Layer.MPI_IO):
            return patch.lost_ns
        cells, span_ns = patch.cells, (patch.stop - patch.first) * width_ns

        def total_ns(*terms: str) -> np.ndarray:
            return sum(book[term][cells].sum(axis=1, dtype=float) for term in terms)  # type: ignore[return-value]

        if layer == Layer.CALC and loss.steady and loss.signal.measured:  # there is no other time to compare with
            return np.minimum(patch.lost_ns, np.maximum(width_ns - book["device_busy"][cells], 0))
        if layer == Layer.CALC:
            # Beside the loss, the GPU shows how much idle time its work has anyway. One side may be the start-up.
            busy, reach = book["device_busy"], max((patch.stop - patch.first) // 2, int(run.step_ns / width_ns), 1)
            sides = (
                busy[patch.ranks, max(patch.first - reach, 0) : patch.first],
                busy[patch.ranks, patch.stop : patch.stop + reach],
            )
            share = np.maximum(*(side.sum(axis=1, dtype=float) / (max(side.shape[1], 1) * width_ns) for side in sides))
            room_ns = span_ns - total_ns("device_busy") / np.where(share > 0, np.minimum(share, 1), 1)
        else:
            busy_ns = total_ns("device_busy", "accl_calc_delay", "accl_memcpy_delay")
            waited_ns = total_ns("device_wait", "handed_over", "asleep")
            room_ns = np.where(busy_ns > _SATURATED * span_ns, span_ns, waited_ns)
        return patch.lost_ns * np.clip(room_ns / np.maximum(patch.lost_ns.sum(axis=1), 1), 0, 1)[:, None]
