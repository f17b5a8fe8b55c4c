"""Turns the ledger into terms that do not overlap, and into the series that are searched."""

from dataclasses import dataclass, replace

import numpy as np

from ..base.tables import Grid
from ..scores.book_calls import REFERENCE_SCALE
from ..scores.expected import Layer, Work
from ..scores.ledger import LONG_NS, Accounts
from .parameters import LEAST_SHARE

# Where two terms claim the same time, the earlier one here gets it: a collection may run inside a data loader.
ACTIVITIES = ("gc", "gil", "loader", "files")
_PARTS = 32  # of the run; a habit shows in most of them, and a fault in few


@dataclass
class Signal:
    """A level is `value_ns` over `exposure_ns`. The search takes what it finds out of the grids."""

    name: str
    layer: Layer
    value_ns: Grid
    exposure_ns: Grid
    variance_ns2: Grid | None = None  # None where the value is measured directly, and all of it is lost
    harm_ns: Grid | None = None  # where only a part of the value delayed the rank

    @property
    def measured(self) -> bool:
        return self.variance_ns2 is None


def smoothed(grid: Grid, width: int) -> Grid:
    """The mean over this many slots on either side."""
    slots = np.arange(grid.shape[1])
    sums = np.pad(np.cumsum(grid, axis=1, dtype=float), ((0, 0), (1, 0)))
    window = sums[:, np.minimum(slots + width + 1, len(slots))] - sums[:, np.maximum(slots - width, 0)]
    return (window / (2 * width + 1)).astype(np.float32)


def with_absent_hosts(accounts: Accounts) -> Accounts:
    """A profile may hold a GPU's work and no call of its host, which is then taken to wait for the GPU."""
    absent = ~accounts["present"].any(axis=1)
    if "device_busy" not in accounts or not absent.any():
        return accounts
    seen = (accounts["device_busy"] + accounts["side_wait"] + accounts["side_transfer"] > 0) & np.reshape(
        absent, (-1, 1)
    )
    alive = np.logical_or.accumulate(seen, axis=1) & np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
    present_ns = np.float32(accounts.slots.width_ns) * alive
    busy_ns = np.minimum(accounts["device_busy"] + accounts["side_wait"] + accounts["side_transfer"], present_ns)
    idle_ns = (present_ns - busy_ns).sum(axis=1, keepdims=True)
    # GPUs that communicate keep in step, so one that idles more than the busiest does so for the others.
    surplus = (
        1 - idle_ns[alive.any(axis=1)].min(initial=np.inf) / np.maximum(idle_ns, 1)
        if "side_transfer" in accounts
        else 0
    )
    waited_ns = (present_ns - busy_ns) * np.clip(surplus, 0, 1).astype(np.float32)
    added = {
        "present": present_ns,
        "device_wait": busy_ns,
        "wait": waited_ns,
        "unrecorded": present_ns - busy_ns - waited_ns,
    }
    return replace(accounts, grids=accounts.grids | {term: accounts[term] + grid for term, grid in added.items()})


class Terms:
    """Grids of ranks by slots, in ns."""

    def __init__(self, accounts: Accounts, work: dict[Layer, Work]) -> None:
        self.accounts, self.work = accounts, work
        self._blur = LONG_NS // accounts.slots.width_ns
        self.present = accounts["present"]
        in_calls = self._sum("wait", "transfer", "mpi_io", "device_wait", "setup", "polling", "unrecorded")
        self.computing = np.maximum(self.present - in_calls, 0)  # with all that held it up between calls
        self._add_scheduler()
        self._add_activities()
        self._add_threads()
        self._add_transfers()

    def _sum(self, *terms: str) -> Grid:
        return sum((self.accounts[term] for term in terms if term in self.accounts), self.accounts["nothing"])

    def covered(self, loss_ns: Grid, cover_ns: Grid) -> Grid:
        """The part of a loss that the other term accounts for. Sources place time with different precision, so they
        are compared over the length of a few samples."""
        if not cover_ns.any():
            return self.accounts["nothing"]
        if not self._blur:
            return np.minimum(loss_ns, cover_ns)
        needed_ns, there_ns = smoothed(loss_ns, self._blur), smoothed(cover_ns, self._blur)
        return loss_ns * np.clip(there_ns / np.maximum(needed_ns, 1), 0, 1)

    def reference(self, ranks: np.ndarray | slice, weights: Grid | float = 1.0, axis: int | None = None) -> np.ndarray:
        """The mean logarithm of the reference loop's time in ps, or nan where it did not run."""
        total, weight = (
            (self.accounts[term][ranks] * weights).sum(axis=axis, dtype=float)
            for term in ("reference", "reference_weight")
        )
        return total / np.where(weight > 0, weight * REFERENCE_SCALE, np.nan)

    def _add_scheduler(self) -> None:
        book, width_ns = self.accounts, self.accounts.slots.width_ns
        self.queue, self.stolen, self.held = book["queue"], book["stolen"], self._sum("held", "held_in_calls")
        self.asleep = book["asleep"] + np.minimum(book["side_asleep"], book["handed_over"])
        if "long_gaps" in book or "long_calls" in book:
            gaps, calls = book["long_gaps"] / width_ns, book["long_calls"] / width_ns
            rest_ns = np.maximum(width_ns - book["main_cpu"] - book["main_queue"], 0)
            stolen_ns = np.minimum(rest_ns, self._sum("steal", "interrupts"))
            self.queue, self.stolen = (
                self.queue + book["main_queue"] * (gaps + calls),
                self.stolen + stolen_ns * (gaps + calls),
            )
            self.held = self.held + (book["main_queue"] + stolen_ns) * gaps
            self.asleep = self.asleep + (rest_ns - stolen_ns) * gaps
        # A library that polls never sleeps by itself. In one that blocks, sleep is just how a transfer passes.
        in_calls = self._sum("wait", "transfer", "polling", "device_wait", "setup", "mpi_io")
        edges = np.unique(np.arange(_PARTS) * book.slots.bins // _PARTS)
        inside_ns, asleep_ns = (np.add.reduceat(grid, edges, axis=1) for grid in (in_calls, book["asleep_in_calls"]))
        polls = (2 * (asleep_ns > LEAST_SHARE * inside_ns).sum(axis=1) < (inside_ns > 0).sum(axis=1))[:, None]
        self.frozen = np.where(polls, book["frozen"], self.covered(book["frozen"], book["stopped"]))

    def _add_activities(self) -> None:
        book = self.accounts
        self.activities: dict[str, Grid] = {}
        room_ns = self.computing
        for name in (name for name in ACTIVITIES if name in book):
            self.activities[name] = np.minimum(book[name], room_ns)
            self.activities[name] -= self.covered(self.activities[name], np.minimum(book["stopped"], book[name]))
            room_ns = room_ns - self.activities[name]
        active_ns = sum(self.activities.values(), book["nothing"])
        self.asleep_in_activities = self.covered(self.asleep, active_ns)
        self.asleep = self.asleep - self.asleep_in_activities
        self._busy_in_activities = active_ns - self.covered(active_ns, self.asleep_in_activities)
        # An activity that waited for a core took longer for that reason.
        if self.activities and self.held.any():
            kept = 1 - np.minimum(
                smoothed(self.held, self._blur)
                / np.maximum(smoothed(self.computing - self.asleep_in_activities, self._blur), 1),
                1,
            )
            taken_ns = self._busy_in_activities * (1 - kept)
            self._busy_in_activities = self._busy_in_activities - taken_ns
            for grid in self.activities.values():
                grid *= 1 - taken_ns / np.maximum(active_ns, 1)

    def _add_threads(self) -> None:
        """A worker without a core makes the main thread sleep or spin at the next barrier."""
        book, calc = self.accounts, self.work.get(Layer.CALC)
        self.crowded = self.queue + self.stolen
        self.own_share = (
            book["own_queue"] / np.maximum(book["longest_queue"], 1) if "own_queue" in book else np.float32(0)
        )
        self.on_core = book["nothing"]
        if calc:
            scored = np.minimum(
                calc.time_ns / np.maximum(self.computing - self.held - self.asleep - self.asleep_in_activities, 1), 1
            )
            self.on_core = np.maximum(
                calc.time_ns - (book["unplaced"] + self._busy_in_activities) * scored, calc.time_ns / 100
            )
        if "worker_queue" not in book:
            return
        beyond_ns = np.clip(book["worker_queue"] - book["main_queue"], 0, self.present)
        slept_ns = self.covered(self.asleep, book["worker_queue"])
        self.asleep, self.crowded = self.asleep - slept_ns, self.crowded + beyond_ns
        spinning_ns = np.maximum(beyond_ns - smoothed(slept_ns, self._blur), 0)
        # Where there is a baseline, it tells whether the main thread did wait, unless the workers were never free.
        unscored_ns = np.maximum(self.computing - self.held - self.asleep - slept_ns - self.on_core, 0)
        steady_ns = np.quantile(smoothed(spinning_ns, self._blur), 0.2, axis=1, keepdims=True).astype(np.float32)
        spun_ns = book["nothing"]
        if calc:
            spun_ns = self.covered(
                np.maximum(self.on_core - calc.expected_ns, 0), np.maximum(spinning_ns - steady_ns, 0)
            )
            self.on_core = self.on_core - spun_ns
        share = np.maximum(spinning_ns * unscored_ns, steady_ns * self.computing) / book.slots.width_ns
        self.held = np.minimum(self.held + slept_ns + spun_ns + share, np.maximum(self.computing, self.held))

    def _add_transfers(self) -> None:
        """A rank that stands still inside a call stretches its peers' transfers. For them, that is waiting."""
        book, comm = self.accounts, self.work.get(Layer.COMM)
        still_ns = book["held_in_calls"] + self.frozen
        self.transferring = np.maximum(comm.time_ns - self.frozen, comm.time_ns / 100) if comm else book["nothing"]
        self.held_up = book["nothing"]
        if book.ranks > 1 and still_ns.any():
            *_, second_ns, first_ns = np.partition(still_ns, -2, axis=0)[-2:]
            others_ns = np.where(still_ns >= first_ns, second_ns, first_ns)
            late_ns = np.maximum(book["transfer"] - still_ns - (comm.expected_ns if comm else 0), 0)
            self.held_up = np.minimum(
                late_ns, others_ns + np.roll(others_ns, 1, axis=1) + np.roll(others_ns, -1, axis=1)
            )
            if comm:
                surplus_ns = np.maximum(self.transferring - comm.expected_ns, 0)
                self.transferring = self.transferring - np.minimum(self.held_up, surplus_ns)

    def signals(self) -> list[Signal]:
        own = self.own_share
        shares = {"no_core": 1 - own} | ({"own_threads": own} if "own_queue" in self.accounts else {})
        found = [
            Signal(name, Layer.CALC, self.crowded * share, self.present, harm_ns=self.held * share)
            for name, share in shares.items()
        ]
        losses = {"asleep": self.asleep + self.frozen} | {name: grid.copy() for name, grid in self.activities.items()}
        # While a rank waits for others it cannot pause, so that time says nothing about its pauses.
        busy_ns = np.maximum(self.present - self.accounts["wait"], self.present / 100)
        found += [Signal(name, Layer.CALC, grid, busy_ns) for name, grid in losses.items()]
        for layer, work in sorted(self.work.items()):
            time_ns = {Layer.CALC: self.on_core, Layer.COMM: self.transferring}.get(layer, work.time_ns)
            found.append(Signal(layer.name.lower(), layer, time_ns.copy(), work.expected_ns, work.variance_ns2))
        calc = self.work.get(Layer.CALC)
        if calc and not np.allclose(calc.usual_ns, calc.expected_ns, rtol=0.01):
            found.append(Signal("work", Layer.CALC, calc.expected_ns.copy(), calc.usual_ns, calc.variance_ns2))
        return [signal for signal in found if signal.value_ns.any()]
