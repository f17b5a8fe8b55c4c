"""Divides the time of each rank and of the critical path into terms. Grids are ranks by slots, in ns."""

from enum import Enum
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..base.spans import edges_of
from ..base.tables import Floats, Grid
from ..scores.ledger import LONG_NS, Accounts
from .parameters import MOST
from .thinned import unusual_share


class Term(str, Enum):
    """The values are the names that users see."""

    COMPUTING = "computing"
    WAITING = "waiting"
    TRANSFER = "transfer"
    DEVICE_WAIT = "waiting for the GPU"
    QUEUE = "run queue"
    ASLEEP = "asleep"
    GC = "garbage collection"
    GIL = "interpreter lock"
    LOADER = "data loader"
    FILES = "files"
    KERNELS = "GPU kernels"
    GPU_QUEUE = "waiting for a turn on the GPU"
    COPIES = "GPU copies"
    GPU_MEMORY = "GPU memory calls"
    SETUP = "set-up calls"
    UNRECORDED = "unrecorded"


# Where two activities claim the same time, the earlier one here gets it: a collection may run inside a data loader.
ACTIVITIES = {Term.GC: "gc", Term.GIL: "gil", Term.LOADER: "loader", Term.FILES: "files"}
PAUSES = (Term.QUEUE, Term.ASLEEP, *ACTIVITIES)  # of the host
MEASURED = (*PAUSES, Term.GPU_QUEUE)  # losses that need no usual step to be compared with


class Terms:
    def __init__(self, book: Accounts) -> None:
        self.book, self._nothing = book, book["nothing"]
        # Timed samples place a loss to within a few of their spans, so two sources are compared over that length.
        self._blur = 2 * (LONG_NS // book.slots.width_ns) + 1
        # A profile may hold a GPU's work and no call of its host, which is then taken to wait whenever the GPU idles.
        self._hostless = np.array([[("hostless", rank) in book.facts] for rank in range(book.ranks)])
        self.present = book["present"]
        if self._hostless.any():
            seen = book["on_device"] > 0
            alive = np.logical_or.accumulate(seen, axis=1) & np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
            self.present = np.where(self._hostless, alive * np.diff(edges_of(book.slots)).astype("f4"), self.present)
        in_calls = self._sum("wait", "transfer", "mpi_io", "device_wait", "setup", "polling", "unrecorded")
        self._between_calls = np.maximum(book["present"] - in_calls, 0)
        self._add_scheduler()
        self.of_host = self._of_host()
        """What each rank's main thread did."""
        self.of_rank = self._with_device() if "on_device" in book else self.of_host
        """What each rank's progress depended on. It differs from the former while a GPU set the pace."""
        if self._hostless.any():
            own = self.of_rank | {Term.DEVICE_WAIT: self.of_rank[Term.KERNELS] + self.of_rank[Term.COPIES]}
            self.of_host = {term: np.where(self._hostless, own[term], grid) for term, grid in self.of_host.items()}

    def own(self, term: Term) -> Grid:
        """Each rank's time in a term of the path. Its pauses count whether or not its GPU had work meanwhile."""
        return self.of_host[term] if term in PAUSES else self.of_rank[term]

    @cached_property
    def queued_in_setup(self) -> Grid:
        """Time without a core inside set-up calls. It is no term, as the rank may only have been waiting there."""
        return np.clip(self.queue + self.stolen - self.of_host[Term.QUEUE], 0, self.of_rank[Term.SETUP])

    def _sum(self, *terms: str) -> Grid:
        return sum((self.book[term] for term in terms if term in self.book), self._nothing)

    def covered(self, loss_ns: Grid, cover_ns: Grid) -> Grid:
        """The part of a loss that another term accounts for, which timed samples may have spread over more slots."""
        if not cover_ns.any():
            return self._nothing
        needed_ns, there_ns = (uniform_filter1d(grid, self._blur, mode="constant") for grid in (loss_ns, cover_ns))
        return loss_ns * np.clip(there_ns / np.maximum(needed_ns, 1), 0, 1)

    def _add_scheduler(self) -> None:
        """`queue` and `stolen` are all time without a core, and `held` the part of it that delayed a computation."""
        book, width_ns = self.book, self.book.slots.width_ns
        self.queue, self.stolen, self.held = book["queue"], book["stolen"], book["held"]
        self.asleep = book["asleep"] + np.minimum(book["side_asleep"], book["handed_over"])
        if "long_gaps" in book or "long_calls" in book:
            gaps, calls = book["long_gaps"] / width_ns, book["long_calls"] / width_ns
            rest_ns = np.maximum(width_ns - book["main_cpu"] - book["main_queue"], 0)
            stolen_ns = np.minimum(rest_ns, self._sum("steal", "interrupts"))
            self.queue = self.queue + book["main_queue"] * (gaps + calls)
            self.stolen = self.stolen + stolen_ns * (gaps + calls)
            self.held = self.held + (book["main_queue"] + stolen_ns) * gaps
            self.asleep = self.asleep + (rest_ns - stolen_ns) * gaps
        # A library that polls never sleeps by itself, so sleep in its calls is a stop. In one that blocks, it is not.
        slept, called = (grid > 0 for grid in (book["asleep_in_calls"], self._sum("wait", "transfer", "device_wait")))
        polls = (slept.sum(axis=1) < (1 - MOST) * called.sum(axis=1))[:, None]
        self.frozen = np.maximum(book["frozen"] * polls, self.covered(book["asleep_in_calls"], book["stopped"]))
        self.crowded = self.queue + self.stolen
        if "worker_queue" in book:
            # A worker thread without a core makes the main thread sleep or spin at their next barrier.
            beyond_ns = np.clip(book["worker_queue"] - book["main_queue"], 0, self.present)
            slept_ns = self.covered(self.asleep, book["worker_queue"])
            spun_ns = np.maximum(beyond_ns - uniform_filter1d(slept_ns, self._blur), 0) * self._between_calls / width_ns
            self.asleep, self.crowded = self.asleep - slept_ns, self.crowded + beyond_ns
            self.held = self.held + slept_ns + spun_ns

    def _of_host(self) -> dict[Term, Grid]:
        book, terms = self.book, {}
        room_ns = self._between_calls
        for term, name in ACTIVITIES.items():
            if name in book:
                terms[term] = np.minimum(book[name], room_ns)
                terms[term] -= self.covered(terms[term], np.minimum(book["stopped"], book[name]))
                room_ns = room_ns - terms[term]
        active_ns = sum(terms.values(), self._nothing)
        self.asleep_in_activities = self.covered(self.asleep, active_ns)
        asleep_ns = np.minimum(self.asleep - self.asleep_in_activities, room_ns)
        # An activity that waited for a core took longer for that reason.
        awake_ns = np.maximum(self._between_calls - self.asleep, 1)
        held_ns = np.minimum(self.held, awake_ns)
        kept = 1 - np.maximum(active_ns - self.asleep_in_activities, 0) * held_ns / awake_ns / np.maximum(active_ns, 1)
        terms = {term: grid * kept for term, grid in terms.items()}
        room_ns = np.maximum(self._between_calls - sum(terms.values(), held_ns + asleep_ns), 0)

        # While the main thread waits for another thread or its GPU, that may wait for another rank, or transfer.
        aside_ns = book["device_wait"] + np.minimum(book["handed_over"], room_ns)
        waiting_ns = np.minimum(book["side_wait"], aside_ns)
        moving_ns = np.minimum(book["side_transfer"], aside_ns - waiting_ns)
        device_ns = (aside_ns - waiting_ns - moving_ns) * book["device_wait"] / np.maximum(aside_ns, 1)
        transfer_ns = book["transfer"] + book["polling"]
        still_ns = np.minimum(book["held_in_calls"], transfer_ns + device_ns)
        frozen_ns = np.minimum(self.frozen, transfer_ns + device_ns - still_ns)
        going = 1 - (still_ns + frozen_ns) / np.maximum(transfer_ns + device_ns, 1)
        # A host that sleeps while its GPU sets the pace waits for that GPU, in a call that is not traced.
        for_device_ns = asleep_ns - self.covered(asleep_ns, book["stopped"])
        for_device_ns = for_device_ns * (1 - unusual_share(book, for_device_ns))
        for_device_ns = np.minimum(for_device_ns, np.maximum(book["on_device"] - book["device_calls_covered"], 0))
        return {
            Term.COMPUTING: np.maximum(room_ns + book["device_wait"] - waiting_ns - moving_ns - device_ns, 0),
            Term.WAITING: book["wait"] + waiting_ns,
            Term.TRANSFER: transfer_ns * going + moving_ns,
            Term.DEVICE_WAIT: device_ns * going + for_device_ns,
            Term.QUEUE: held_ns + still_ns,
            Term.ASLEEP: asleep_ns - for_device_ns + frozen_ns,
            **terms,
            Term.FILES: terms.get(Term.FILES, self._nothing) + book["mpi_io"],
            Term.SETUP: book["setup"],
            Term.UNRECORDED: book["unrecorded"],
        }

    def _with_device(self) -> dict[Term, Grid]:
        book, host, left_ns, terms = self.book, self.of_host, self.book["on_device"], {}
        claims = (
            (Term.KERNELS, book["path_kernels"]),
            (Term.COPIES, book["path_copies"] + book["accl_memcpy_delay"]),
            (Term.GPU_QUEUE, book["accl_calc_delay"]),
            (Term.WAITING, book["side_wait"]),
            (Term.TRANSFER, book["side_transfer"]),
        )
        for term, claim_ns in claims:
            terms[term] = np.minimum(claim_ns, left_ns)
            left_ns = left_ns - terms[term]
        terms[Term.KERNELS] += left_ns

        # What the host did while the GPU set the pace cost nothing. Its pauses are taken to have fallen there.
        hidden_ns = np.maximum(
            book["on_device"] - host[Term.DEVICE_WAIT] - terms[Term.WAITING] - terms[Term.TRANSFER], 0
        )
        paused_ns = sum((host[term] for term in PAUSES if term in host), self._nothing)
        hidden = np.minimum(hidden_ns / np.maximum(paused_ns, 1), 1 - unusual_share(book, paused_ns))
        room_ns = np.maximum(self.present - book["on_device"], 0)
        for term, claim_ns in (
            (Term.UNRECORDED, host[Term.UNRECORDED]),
            *((term, host[term] * (1 - hidden)) for term in PAUSES if term in host),
            (Term.GPU_MEMORY, book["gpu_memory_calls"]),
            (Term.COPIES, book["gpu_copy_calls"]),
            (Term.WAITING, np.maximum(host[Term.WAITING] - terms[Term.WAITING], book["wait"])),
            (Term.TRANSFER, np.maximum(host[Term.TRANSFER] - terms[Term.TRANSFER], 0)),
            (Term.SETUP, np.maximum(host[Term.SETUP] - book["gpu_memory_calls"] - book["device_calls_covered"], 0)),
        ):
            claim_ns = np.minimum(claim_ns, room_ns)
            terms[term], room_ns = terms.get(term, self._nothing) + claim_ns, room_ns - claim_ns
        terms[Term.WAITING] += room_ns * self._hostless
        return {Term.COMPUTING: room_ns * ~self._hostless} | terms


class Path:
    """The critical path in each slot. A rank's part in it is divided as that rank's own time was."""

    def __init__(self, terms: Terms, walked_ns: Grid) -> None:
        active = {term: grid for term, grid in terms.of_rank.items() if term != Term.WAITING}
        self.busy_ns: Grid = sum(active.values(), terms.book["nothing"])
        is_thinned = terms.book["thinned"].max(axis=0) > 0
        on_rank_ns = np.minimum(walked_ns, self.busy_ns) * ~is_thinned
        # Where it is not known who waited for whom, as in a thinned trace, the busiest rank held the others up.
        widths_ns, slots = np.diff(edges_of(terms.book.slots)), np.arange(on_rank_ns.shape[1])
        busiest = np.argmax(self.busy_ns * (self.busy_ns > on_rank_ns), axis=0)
        unplaced_ns = np.maximum(widths_ns - on_rank_ns.sum(axis=0), 0)
        on_rank_ns[busiest, slots] = np.minimum(on_rank_ns[busiest, slots] + unplaced_ns, self.busy_ns[busiest, slots])
        if is_thinned.any():
            on_rank_ns += _usually_awaited_ns(self.busy_ns, on_rank_ns, widths_ns, is_thinned)
        self.share: Grid = on_rank_ns / np.maximum(self.busy_ns, 1)
        """Of each rank's time in each slot that was no waiting."""
        self.terms_ns: dict[Term, Floats] = {term: self.of(grid) for term, grid in active.items()}
        self.terms_ns[Term.WAITING] = np.maximum(widths_ns - on_rank_ns.sum(axis=0, dtype=float), 0)
        # Ranks lose their cores at different moments, so sums show each one's loss as the waiting of all others.
        queued_ns = terms.of_rank[Term.QUEUE].sum(axis=0, dtype=float) - self.terms_ns[Term.QUEUE]
        moved_ns = np.clip(queued_ns * is_thinned, 0, self.terms_ns[Term.WAITING])
        self.terms_ns[Term.WAITING] -= moved_ns
        self.terms_ns[Term.QUEUE] += moved_ns
        # A rank that is stopped inside a call stretches its peers' calls, and the path may run through either.
        missed_ns = np.maximum(terms.frozen.max(axis=0) - self.terms_ns[Term.ASLEEP], 0)
        for term in (Term.WAITING, Term.TRANSFER):
            moved_ns = np.minimum(missed_ns, self.terms_ns[term])
            self.terms_ns[term], missed_ns = self.terms_ns[term] - moved_ns, missed_ns - moved_ns
            self.terms_ns[Term.ASLEEP] += moved_ns

    def of(self, grid: Grid) -> Floats:
        """By slot, the part of a term that lay on the path."""
        return np.einsum("rs,rs->s", self.share, grid).astype(float)


def _usually_awaited_ns(busy_ns: Grid, on_rank_ns: Grid, widths_ns: Floats, is_thinned: np.ndarray) -> Grid:
    """In thinned slots, the other ranks' time that the busiest waits for as a rule. They share it by their own work.

    What it waits beyond that stays waiting, as sums cannot tell whether a slow link is behind it.
    """
    placed_ns, others_ns = on_rank_ns.sum(axis=0), busy_ns - on_rank_ns
    waited_ns = np.maximum(widths_ns - placed_ns, 0) * is_thinned
    usual = np.quantile((waited_ns / np.maximum(placed_ns, 1))[is_thinned], 1 - MOST)
    share = np.minimum(np.minimum(waited_ns, usual * placed_ns) / np.maximum(others_ns.sum(axis=0), 1), 1)
    return others_ns * share.astype(others_ns.dtype)
