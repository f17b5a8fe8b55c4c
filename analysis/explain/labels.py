"""Labels the losses that are no faults: those that belong to a healthy run, and those that follow from another."""

import numpy as np

from ..detect.loss import Loss, Pattern, shared_slots
from ..detect.parameters import ALIKE, LEAST_SHARE, MOST, SAME_WINDOW, STEADY_OF_RUN
from .finding import Finding
from .run import Run

WARM_UP, START_OR_END, OUTPUT, PHASE, SIDE_EFFECT, DEVICE_WAIT, THREADS, HELPERS, HARMLESS, USUAL = (
    "warm-up",
    "start-up or shut-down",
    "regular output",
    "a phase with more work",
    "side effect",
    "waiting for the GPU",
    "waiting for its own threads",
    "helper threads on its core",
    "harmless",
    "a little of every step",
)
_FIRST_STEPS, _WARM_UP_STEPS = (
    2,
    30,
)  # the first ones set up connections and caches; allocators settle within the latter
_FADING = 1.5  # times the slowness of its last third in its first
_RARE_STEPS = 20  # output that comes less often than once in so many steps is a checkpoint
_PAUSES = ("own_threads", "asleep", "files", "gc", "gil", "loader")


def add_labels(run: Run, findings: list[Finding]) -> None:
    warm_until = max((f.loss.window[1] for f in findings if _warms_up(run, f)), default=0)
    cold_until = warm_until + min(warm_until, run.slots.bins // 10)
    for finding in findings:
        loss = finding.loss
        cold = not loss.signal.measured and (finding.cause.name == "memory" or not finding.cause.observed)
        if _warms_up(run, finding) or (cold and loss.window[1] <= cold_until):
            finding.label = WARM_UP
        else:
            own_doing = loss.signal.name in _PAUSES or finding.cause.wording == "children"
            finding.label = _of_pause(run, finding, findings) if own_doing else _of_work(run, finding)
    by_size = sorted((f for f in findings if f.label in ("", WARM_UP, PHASE)), key=lambda f: -f.loss.by_rank_ns.max())
    for finding in by_size:
        if not finding.label and not finding.parts and finding.cause.name != "shared_gpu":
            _attach(
                run,
                finding,
                [other for other in by_size if other is not finding and other.label in ("", WARM_UP, PHASE)],
            )


def _most_ranks(run: Run, loss: Loss) -> bool:
    return len(loss.ranks) >= MOST * len(run.job.run.members)


def _warms_up(run: Run, finding: Finding) -> bool:
    """Work is slow in its first steps, or on most ranks from the start and soon over or fading."""
    loss, (first, stop) = finding.loss, finding.loss.window
    if loss.signal.measured or loss.steady or loss.pattern == Pattern.TREND:
        return False
    if finding.cause.observed and finding.cause.name in ("cpu_slow", "gpu_slow", "gpu_contention"):
        return False
    brief = LEAST_SHARE * run.slots.bins
    begun = int(np.argmax(loss.signal.exposure_ns[loss.ranks].any(axis=0)))
    started, settled = (run.steps.slot_of(step) + 1 if run.steps else 0 for step in (_FIRST_STEPS, _WARM_UP_STEPS))
    if run.steps and _most_ranks(run, loss) and stop - run.steps.settled < (1 - MOST) * loss.slots:
        return True
    if stop <= min(max(started, begun + 1), begun + run.slots.bins * STEADY_OF_RUN * 2):
        return True
    if first > max(started, begun + brief):
        return False
    soon_over = stop <= min(settled, run.slots.bins // 10)
    if not _most_ranks(run, loss):  # each rank touches its memory for the first time, but not each one's loss shows
        return soon_over and finding.cause.name == "memory"
    work, third = run.terms.work.get(loss.signal.layer), max(loss.slots // 3, 1)
    if work is None:
        return False
    early, late = (
        work.time_ns[loss.ranks, part].sum() / max(work.expected_ns[loss.ranks, part].sum(), 1) - 1
        for part in (slice(first, first + third), slice(stop - third, stop))
    )
    return soon_over or (early > _FADING * late and loss.signal.name != "work" and 2 * stop < run.slots.bins)


def _outside_loop(run: Run, loss: Loss) -> bool:
    if not run.steps:
        return False
    first, stop = run.steps.settled, run.steps.slot_of(run.steps.count) + 1
    parts = [patch.within(first, stop) for patch in loss.patches]
    return sum(float(part.lost_ns.sum()) for part in parts if part) < (1 - MOST) * loss.total_ns


def _of_pause(run: Run, finding: Finding, findings: list[Finding]) -> str:
    loss, cause, steps = finding.loss, finding.cause, run.steps
    if cause.wording in ("stopped", "in_calls") or cause.name == "cpu_quota":
        return ""
    if loss.signal.name == "asleep" and loss.inside(run.asleep_for_device) > MOST * loss.total_ns:
        return DEVICE_WAIT
    if cause.wording == "helpers":
        return HELPERS
    if loss.inside(run.book["device_busy"]) > 0.9 * loss.mask.sum() * run.slots.width_ns:
        return HARMLESS
    if cause.wording == "threads" and loss.mean_ns < (1 - MOST) * loss.slots * run.slots.width_ns:
        return THREADS
    sleeps = loss.signal.name == "asleep" or loss.inside(run.terms.asleep_in_activities) > loss.total_ns / 2
    if _outside_loop(run, loss):
        alike = [f.loss.ranks for f in findings if f.loss.signal is loss.signal and _outside_loop(run, f.loss)]
        if not sleeps or len(np.unique(np.concatenate(alike))) >= MOST * len(run.job.run.members):
            return START_OR_END
    if loss.signal.name == "files" and loss.mean_ns < 4 * STEADY_OF_RUN * run.slots.duration_ns:
        rare = steps and loss.pattern == Pattern.PERIODIC and loss.slots > MOST * run.slots.bins
        if not sleeps or (steps and rare and loss.times * _RARE_STEPS <= steps.count):
            return OUTPUT
    return USUAL if _little_of_every_step(run, loss) else ""


def _little_of_every_step(run: Run, loss: Loss) -> bool:
    """After a long start-up, what is steady in the main loop stands out as a window. It gets a steady loss's bar."""
    if not run.steps or loss.times > 1:
        return False
    loop = run.steps.slot_of(run.steps.count) + 1 - run.steps.settled
    return loss.slots >= MOST * loop and loss.mean_ns < STEADY_OF_RUN * loss.slots * run.slots.width_ns


def _of_work(run: Run, finding: Finding) -> str:
    loss = finding.loss
    if loss.signal.name == "work" and _most_ranks(run, loss):
        return PHASE
    unseen_wait = loss.signal.name == "calc" and not finding.cause.observed
    if unseen_wait and loss.inside(run.book["device_busy"]) > 0.9 * loss.mask.sum() * run.slots.width_ns:
        return DEVICE_WAIT
    return ""


def _adjoin(one: Loss, other: Loss) -> bool:
    return one.times == other.times == 1 and max(one.window[0], other.window[0]) <= min(one.window[1], other.window[1])


def _attach(run: Run, finding: Finding, others: list[Finding]) -> None:
    """Makes it a part of another finding with its ranks and window, or a side effect of one that it waited for."""
    loss, unexplained = finding.loss, not finding.cause.observed and not finding.loss.signal.measured
    for other in others:
        outer, shared = other.loss, shared_slots(loss, other.loss)
        on_top = outer.steady and not loss.steady
        # Where a slowdown sets in or fades, the search may cut its edge off.
        edge = not shared and outer.signal is loss.signal and _adjoin(loss, outer)
        if not (shared or edge) or (on_top and not (outer.signal is loss.signal and loss.signal.measured)):
            continue
        within, same_window = (shared >= SAME_WINDOW * each.slots for each in (loss, outer))
        same_ranks = loss.by_rank_ns[np.isin(loss.ranks, outer.ranks)].sum() >= MOST * loss.total_ns
        ratio = loss.by_rank_ns.max() / max(outer.by_rank_ns.max(), 1)
        if on_top:  # a steady loss that does not even double
            is_part = ratio * outer.slots < loss.slots
        elif edge:
            is_part = 2 * ALIKE * ratio < 1
        elif outer.signal is loss.signal:  # what the search left around a deeper loss
            is_part = (2 * ALIKE * ratio < 1 and ALIKE * shared > loss.slots) or (within and same_window and ratio < 1)
        elif unexplained:  # such as threads that spin for one without a core
            is_part = within and ratio < (ALIKE if same_window and other.cause.observed else 1)
        else:  # a second cause at the same time, which the finding then tells too
            is_part = within and 2 * ratio < 1 and (same_window or (outer.signal.measured and 2 * shared > outer.slots))
        if is_part and same_ranks and not other.label:
            finding.label = SIDE_EFFECT
            other.parts += [finding] * (loss.signal.layer == outer.signal.layer)
            return
        lesser = ALIKE * ratio < 1 or (ratio < 1 and finding.cause.confidence == "low")
        if within and unexplained and lesser and not same_ranks and loss.inside(run.waiting) > loss.total_ns:
            finding.label = SIDE_EFFECT
            return
