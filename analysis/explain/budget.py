"""Where every second went: of each rank, and of the critical path."""

from collections import Counter
from typing import Any

import numpy as np

from ..base.spans import edges_of
from ..base.tables import Floats
from ..detect.terms import Term
from ..segments.category import Category
from .contrast import Contrast
from .run import Run
from .sites import code_of

_PARTS = {
    "compute_s": Term.COMPUTING,
    "wait_s": Term.WAITING,
    "transfer_s": Term.TRANSFER,
    "io_s": Term.FILES,
    "device_wait_s": Term.DEVICE_WAIT,
}
_MOST_LISTED = 10
_TERM_OF = {
    Category.CALC: Term.COMPUTING,
    Category.COMM: Term.TRANSFER,
    Category.ACCL_CALC: Term.KERNELS,
    Category.ACCL_MEMCPY: Term.COPIES,
}


def terms_by_rank_s(run: Run) -> dict[Term, Floats]:
    """What each rank's main thread did. The terms do not overlap, and add up to at most the run's duration."""
    terms_s = {term: np.maximum(grid.sum(axis=1, dtype=float), 0) / 1e9 for term, grid in run.terms.of_host.items()}
    if "setup" in run.book and len(run.recorded) > 1:
        # In a set-up call that some ranks had not reached yet, the others waited.
        absent_ns = run.slots.width_ns - run.book["present"][run.recorded]
        least_ns = (run.book["setup"][run.recorded] + absent_ns).min(axis=0)
        waited_s = np.maximum(run.book["setup"] - least_ns, 0).sum(axis=1, dtype=float) / 1e9
        terms_s[Term.WAITING], terms_s[Term.SETUP] = terms_s[Term.WAITING] + waited_s, terms_s[Term.SETUP] - waited_s
    scale = np.minimum(run.slots.duration_ns / 1e9 / np.maximum(sum(terms_s.values()), 1e-12), 1)
    return {term: values * scale for term, values in terms_s.items()}


def book_standstill(run: Run, terms_s: dict[Term, Floats], stuck_ns: Floats | None) -> Floats:
    """Makes the time for which each rank was stuck at the end count as waiting, and returns how much that added.

    The trace has nothing of a call that never returned. Polls, and a call that a timeout ended, have other terms.
    """
    if stuck_ns is None or not stuck_ns.any():
        return np.zeros(run.job.size)
    in_hang = edges_of(run.slots)[:-1] >= run.judged[-1, 1]
    booked_s = {term: grid[:, in_hang].sum(axis=1, dtype=float) / 1e9 for term, grid in run.terms.of_host.items()}
    left_s = np.maximum(stuck_ns / 1e9 - booked_s.pop(Term.WAITING), 0)
    added_s = np.minimum(left_s, np.maximum(run.slots.duration_ns / 1e9 - sum(terms_s.values()), 0))
    for term in booked_s:
        moved_s = np.minimum(left_s - added_s, np.minimum(booked_s[term], terms_s[term])).clip(0)
        terms_s[term], added_s = terms_s[term] - moved_s, added_s + moved_s
    terms_s[Term.WAITING] = terms_s[Term.WAITING] + added_s
    return added_s


def by_rank(terms_s: dict[Term, Floats], duration_s: float) -> dict[str, Floats]:
    """The six parts of each rank's time. They add up to the run's duration."""
    parts = {key: terms_s[term] for key, term in _PARTS.items()}
    return parts | {"other_s": np.maximum(duration_s - sum(parts.values()), 0)}


def _leading(values: Floats) -> list[int]:
    return [rank for rank in np.argsort(-values, kind="stable")[:_MOST_LISTED].tolist() if values[rank] > 0]


def waited_for(run: Run, stuck_s: Floats, culprits: list[int]) -> list[dict[str, Any]]:
    """While the critical path lay on a rank, the waiting of all others was for that rank.

    Their time in calls that never returned, `stuck_s`, was for the culprits.
    """
    on_path_ns = run.path.share * run.path.busy_ns
    waiting_ns = run.terms.of_host[Term.WAITING]
    others_ns = (waiting_ns.sum(axis=0) - waiting_ns) * on_path_ns
    charged_s = (others_ns / np.maximum(on_path_ns.sum(axis=0), 1)).sum(axis=1, dtype=float) / 1e9
    charged_s[culprits] += (stuck_s.sum() - stuck_s[culprits]) / max(len(culprits), 1)
    return [{"rank": rank, "waiting_s": round(float(charged_s[rank]), 6)} for rank in _leading(charged_s)]


def describe_path(whole: Contrast, usual: Contrast) -> dict[str, Any]:
    """`usual` holds the loop's time without its slowdowns."""
    run, clusters = whole.run, whole.run.sums.clusters
    terms_s = {term: by_slot @ whole.slow / 1e9 for term, by_slot in run.path.terms_ns.items() if by_slot.any()}
    by_rank_s = np.einsum("rs,rs,s->r", run.path.share, run.path.busy_ns, whole.slow) / 1e9
    steps = np.diff(run.loop.made_by(edges_of(run.slots))) @ usual.slow if run.loop else 0

    # A term's time on the path is divided among the sites as it is on the ranks that hold most of the path.
    sites: Counter[tuple[str, Term]] = Counter()
    ranks = np.array(sorted(_leading(by_rank_s)), np.int64)
    sums = run.sums.ask(ranks, whole.slow)
    for category, term in _TERM_OF.items():
        time_ns = (sums["time_ns"] - sums["off_ns"]) * (clusters.table["category"] == category)
        for cluster in _leading(time_ns):
            site = code_of(clusters, cluster, run.names, run.job)
            sites[site, term] += terms_s.get(term, 0) * time_ns[cluster] / time_ns.sum()
    return {
        "terms_s": {term.value: round(float(time_s), 6) for term, time_s in terms_s.items()},
        "step_terms_s": {
            term.value: round(float(run.path.terms_ns[term] @ usual.slow / steps / 1e9), 9) for term in terms_s if steps
        },
        "ranks": [{"rank": rank, "path_s": round(float(by_rank_s[rank]), 6)} for rank in _leading(by_rank_s)],
        "sites": [
            {"site": site, "term": term.value, "path_s": round(float(time_s), 6)}
            for (site, term), time_s in (+sites).most_common(_MOST_LISTED)
        ],
    }
