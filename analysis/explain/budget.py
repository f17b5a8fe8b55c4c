"""Where every second of each rank went, and what balancing the work would gain."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Ints
from ..base.tables import Floats, Grid
from ..detect.loss import Loss
from ..detect.parameters import LEAST_SHARE
from .run import Run


def _seconds(grid: Grid) -> Floats:
    return grid.sum(axis=1, dtype=float) / 1e9


def measured_terms(run: Run) -> dict[str, Grid]:
    """The terms of a rank's time under the names that users see. They do not overlap."""
    book, terms = run.book, run.terms
    aside_ns = book["device_wait"] + book["handed_over"] - run.waiting_aside
    moving_ns = np.minimum(book["side_transfer"], aside_ns)
    # What the main thread waited for its GPU is told from what it left to other threads by their proportion.
    device_ns = (aside_ns - moving_ns) * book["device_wait"] / np.maximum(book["device_wait"] + book["handed_over"], 1)
    transfer_ns = np.maximum(book["transfer"] - terms.held_up, 0)
    still_ns = np.minimum(book["held_in_calls"] + terms.frozen, transfer_ns)
    frozen_ns = np.minimum(terms.frozen, still_ns)
    pauses = {"run queue": np.maximum(terms.held - book["held_in_calls"], 0), "asleep": terms.asleep}
    names = {"gc": "garbage collection", "gil": "interpreter lock", "loader": "data loader", "files": "files"}
    pauses |= {names[name]: grid for name, grid in terms.activities.items()}
    computing_ns = terms.computing - book["handed_over"] + (aside_ns - moving_ns - device_ns) - sum(pauses.values())
    pauses["run queue"], pauses["asleep"] = pauses["run queue"] + still_ns - frozen_ns, pauses["asleep"] + frozen_ns
    pauses["asleep"], device_ns = pauses["asleep"] - run.asleep_for_device, device_ns + run.asleep_for_device
    pauses["files"] = pauses.get("files", 0) + book["mpi_io"]
    calls = {"waiting": run.waiting, "transfer": transfer_ns - still_ns + moving_ns, "waiting for the GPU": device_ns}
    return {"computing": computing_ns} | calls | pauses


def by_rank(run: Run, terms: dict[str, Grid]) -> dict[str, Floats]:
    """The six parts of each rank's time, in seconds. They add up to the run's duration."""
    names = {
        "compute_s": "computing",
        "wait_s": "waiting",
        "transfer_s": "transfer",
        "io_s": "files",
        "device_wait_s": "waiting for the GPU",
    }
    parts = {key: np.maximum(_seconds(terms[name]), 0) for key, name in names.items()}
    duration_s, total_s = run.slots.duration_ns / 1e9, sum(parts.values())
    parts = {key: values * np.minimum(duration_s / np.maximum(total_s, 1e-12), 1) for key, values in parts.items()}
    return parts | {"other_s": np.maximum(duration_s - total_s, 0)}


@dataclass
class Balance:
    gain_ns: float
    heaviest: Ints
    waiting_ns: Floats  # by rank, but for what the losses caused; nan for a rank that recorded nothing


def balance(run: Run, losses: list[Loss], saving_ns: float) -> Balance:
    """What spreading each step's work evenly gains, in the run without these losses, which would save that much.

    All ranks would then be busy for their mean time, so the job gains their mean wait. Time that every rank spends
    waiting for messages within one step is a chain of dependent work, which no other share of it would shorten.
    """
    ranks = run.book["present"].any(axis=1)
    waiting_ns = np.where(ranks, run.waiting.sum(axis=1, dtype=float), np.nan)
    if ranks.sum() < 2:
        return Balance(0, np.empty(0, np.int64), waiting_ns)
    actual_ns = float(np.nanmean(waiting_ns))
    # Without a loss, the job is shorter by its cost. That comes out of the waiting of the ranks that did not have it.
    waiting_ns -= saving_ns
    for loss in losses:
        waiting_ns[loss.ranks] += loss.by_rank_ns
    waiting_ns = np.maximum(waiting_ns, 0)
    starts = np.unique(run.steps.done[:-1].astype(int), return_index=True)[1] if run.steps else np.zeros(1, int)
    for_messages_ns = np.maximum(run.book["wait"] + run.waiting_aside - run.book["wait_in_collectives"], 0)[ranks]
    chained_ns = np.add.reduceat(for_messages_ns, starts, axis=1, dtype=float).min(axis=0).sum()
    gain_ns = max(min(float(np.nanmean(waiting_ns)), actual_ns) - chained_ns, 0)
    surplus_ns = np.nanmean(waiting_ns) - waiting_ns
    steady = gain_ns > LEAST_SHARE * run.slots.duration_ns and 2 * np.nanmax(surplus_ns) > gain_ns
    heaviest = np.flatnonzero((2 * surplus_ns >= np.nanmax(surplus_ns)) & steady)
    return Balance(gain_ns, heaviest, waiting_ns)
