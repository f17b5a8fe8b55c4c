"""Names each loss's cause: the largest measured term that accounts for it. Without one, the cause is unknown."""

import numpy as np

from ...trace.columns import Columns
from ..clusters.cluster import Clusters
from ..detect.loss import Loss, Pattern
from ..detect.parameters import LEAST_SHARE, LEAST_SLOWDOWN, MOST
from ..scores.book_calls import THROTTLES
from ..scores.expected import vouched
from .finding import Cause
from .pace import departs_from_peers, on_core, slower_core, stated_work
from .pauses import asleep, in_activity
from .run import Run
from .scheduler import own_threads, without_core
from .words import percent

_REMOTE_SHARE = 0.1  # ranks behind a slow link also hold up their neighbours on the host
_SURELY_SLOW = 0.5  # transfers vary with their order and the hosts' load, but not by this much
_SLOW_KERNELS = 0.7  # of their peers' speed; data of the same shape makes less of a difference


def find_cause(run: Run, loss: Loss, by_cluster: Columns, clusters: Clusters) -> Cause:
    lost_ns = np.maximum(by_cluster["lost_ns"], 0)

    def share(of_clusters: np.ndarray) -> float:
        return float(lost_ns[of_clusters[by_cluster["cluster"]]].sum() / max(lost_ns.sum(), 1))

    match loss.signal.name:
        case "no_core":
            return without_core(run, loss)
        case "own_threads":
            return own_threads(run, loss)
        case "asleep":
            return asleep(run, loss)
        case "calc":
            return on_core(run, loss, share(clusters.proven))
        case "core":
            return slower_core(run, loss)
        case "work":
            return stated_work(run, loss)
        case "comm":
            return _messages(run, loss, share(clusters.remote))
        case "mpi_io":
            return Cause(
                "io", "high" if run.job.fully_matched else "low", "File accesses of the same size took longer."
            )
        case "accl_calc":
            isolated = float(by_cluster["isolated_ns"].sum() / max(lost_ns.sum(), 1))
            return _kernels(run, loss, share(clusters.proven), share(vouched(clusters) > 0), isolated)
        case "accl_memcpy":
            return Cause("transfer", "high", _delay(run, loss, "Copies") or "Copies of the same size took longer.")
    return in_activity(run, loss)


def speed(run: Run, loss: Loss) -> float:
    """Of the ranks that lost the most, as a slow link is told by those behind it."""
    worst = loss.by_rank_ns >= 0.8 * loss.by_rank_ns.max()
    time_ns = (run.terms.work[loss.signal.layer].time_ns[loss.ranks] * loss.mask)[worst].sum(dtype=float)
    return 1 - float(loss.by_rank_ns[worst].sum()) / max(time_ns, 1)


def _messages(run: Run, loss: Loss, remote: float) -> Cause:
    if remote <= _REMOTE_SHARE:
        text = "Transfers of the same size within a host took longer, after both sides were ready."
        return Cause("unknown", "low", text, observed=False, wording="within_host")
    text = "Transfers of the same size between hosts took longer, after both sides were ready."
    matters = loss.by_rank_ns.max() > LEAST_SHARE / 2 * loss.slots * run.slots.width_ns
    sure = speed(run, loss) <= _SURELY_SLOW
    if not run.job.fully_matched or not matters:
        return Cause("network", "low", text, observed=False)
    return Cause("network", "high" if sure else "medium", text, observed=sure)


def _rates(run: Run, loss: Loss, term: str, per: np.ndarray) -> tuple[float, float]:
    """Inside the loss, and in its ranks' other times or else on the other ranks; nan where unknown."""
    grid = run.book[term]
    rows = slice(None) if loss.steady else loss.ranks
    inside = np.array([loss.inside(grid), loss.inside(per)])
    outside = np.array([grid[rows].sum(dtype=float), per[rows].sum(dtype=float)]) - inside
    return inside[0] / (inside[1] or np.nan), outside[0] / (outside[1] if outside[1] > 0.5 else np.nan)


def _delay(run: Run, loss: Loss, subject: str) -> str:
    """Long kernels take another process's turns inside their duration, so a small delay is evidence enough."""
    work, term = run.terms.work[loss.signal.layer], f"{loss.signal.name}_delay"
    inside, usual = np.nan_to_num(_rates(run, loss, term, work.expected_ns))
    if inside - usual <= max(LEAST_SHARE * loss.total_ns / max(loss.inside(work.expected_ns), 1), usual / 2):
        return ""
    share = loss.inside(run.book[term]) / max(loss.inside(work.time_ns), 1)
    shares = f"{percent(share)} of their time, against {percent(usual)} otherwise"
    return f"{subject} were ready but had not started for {shares}."


def _kernels(run: Run, loss: Loss, proven: float, shaped: float, isolated: float) -> Cause:
    mhz, usual_mhz = _rates(run, loss, "core_mhz", run.book["clock_samples"])
    explained = (usual_mhz / mhz - 1) / max(1 / max(speed(run, loss), 0.01) - 1, 0.01) if mhz > 0 else np.nan
    delay = _delay(run, loss, "Kernels")
    if mhz < (1 - LEAST_SLOWDOWN) * usual_mhz and explained > (0.5 if delay else 0.25):
        reasons = sorted({word for word in THROTTLES.values() if loss.inside(run.book[word])})
        why = f", throttled for {' and '.join(reasons)}" if reasons else ""
        return Cause(
            "gpu_slow", "high", f"The GPU ran at {mhz:.0f} MHz in place of {usual_mhz:.0f}{why}.", min(explained, 1)
        )
    if delay:
        return Cause("gpu_contention", "high", delay)
    if shaped > 0.5 and isolated > MOST and loss.pattern == Pattern.WINDOW:  # a slow GPU would stretch them all
        text = "Most kernels kept their time. A few took several times as long, as in another process's turns."
        return Cause("gpu_contention", "medium", text, min(isolated, 1))
    if proven > 0.5:
        return Cause("gpu_slow", "high", "Kernels with the same critical parameters ran longer.")
    apart = speed(run, loss) < _SLOW_KERNELS if loss.steady else departs_from_peers(run, loss)
    if shaped > 0.5 and apart:
        return Cause("gpu_slow", "medium", "Kernels of the same name, grid and block ran longer.", observed=False)
    alike = "name, grid and block" if shaped > 0.5 else "name"
    text = f"Kernels of the same {alike} ran longer, but nothing shows that they had the same work."
    return Cause("unknown", "low", text, observed=False, wording="kernels")
