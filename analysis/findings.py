"""From scores to findings: who was slow, when, why, how sure that is, and what it cost."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..trace.columns import Columns, Ints
from .bins import Axis
from .blame import charge_waits
from .blocks import counter_names
from .causes import Cause, Comparison, Work, find_cause
from .cluster import Clusters
from .detect import SUSTAINED_BINS, Departures, find_departures
from .evidence import Observed
from .job import Job
from .links import behind_the_link
from .losses import describe_work
from .normalize import Grid, Scores
from .placement import shared_cores, shared_gpus
from .segments import Category
from .suspects import MATERIAL_SHARE, Pattern, Suspect, find_suspects
from .tables import take

_MOST_RANKS = 0.75  # when more move together, there are no peers left to vouch for anything
_CROWDED_SHARE = 0.2  # of computation spent waiting for a core, all through the run
_FAR_SLOWER = 0.7
_COSTLY_SHARE = 0.02  # of the window: transfers are so short that smaller losses come and go in a healthy run
_WARM_UP_SHARE = 0.2  # of the run
_COVERED = 0.6  # of a side effect's window, by the finding that explains it
_MOST_SPLIT_HOSTS = 64


@dataclass
class Finding:
    suspect: Suspect
    cause: Cause
    confidence: str
    start_ns: float  # since the axis's start
    end_ns: float
    performance: float
    lost_ns: float  # the mean of its ranks
    job_lost_ns: float = 0
    waiting_ns: float = 0  # the sum over the ranks that it held up
    losses: Columns = field(default_factory=dict)
    placed: bool = False  # known from placement


class Judge:
    """Works on worker 0, in two steps, between which the workers say where each suspect lost its time."""

    def __init__(self, scores: dict[Category, Scores], observed: Observed, clusters: Clusters, axis: Axis, job: Job):
        self._scores, self._observed, self._clusters, self._axis, self._job = scores, observed, clusters, axis, job
        self._departures = {c: find_departures(score, self._segment_bins(c)) for c, score in scores.items()}
        self._counters = counter_names(job)
        self.charged_ns = charge_waits(self._grid("wait_ns"), observed.late_rank)
        self._placed = self._from_placement()
        self.suspects = [finding.suspect for finding in self._placed]
        for category, departures in self._departures.items():
            for suspect in find_suspects(category, scores[category], departures, axis, job.host_index):
                self.suspects += self._by_cause(suspect)

    def _grid(self, name: str) -> Grid:
        return self._observed.grids.get(name, np.broadcast_to(np.float32(0), self._observed.late_rank.shape))

    def _segment_bins(self, category: Category) -> int:
        table = take(
            self._clusters.table,
            (self._clusters.table["category"] == category) & (self._clusters.table["count"] > 2 * self._job.size),
        )
        time_ns = table["time_ns"].astype(float)
        return max(1, round(float((time_ns**2 / table["count"]).sum() / max(time_ns.sum(), 1)) / self._axis.width_ns))

    def sensitivity(self) -> dict[Category, float]:
        """Per category with scores, the smallest slowdown that would have stood out, had it lasted five bins."""
        return {
            category: float(1 - np.exp(-departures.threshold(SUSTAINED_BINS)))
            for category, departures in self._departures.items()
            if departures.quiet.any()
        }

    def _expected_ns(self, suspect: Suspect) -> Grid:
        whole_run = suspect.pattern == Pattern.THROUGHOUT
        return self._scores[suspect.category].baseline_ns if whole_run else self._departures[suspect.category].usual_ns

    def _compare(self, suspect: Suspect) -> Comparison:
        return Comparison(suspect, self._departures[suspect.category], self._expected_ns(suspect), self._observed)

    def _by_cause(self, suspect: Suspect) -> list[Suspect]:
        """Hosts that were slow at the same time for different reasons are different findings."""
        hosts = self._job.host_index[suspect.ranks]
        if (
            suspect.category == Category.COMM
            or not 1 < len(np.unique(hosts)) <= _MOST_SPLIT_HOSTS
            or self._most(suspect.ranks)
        ):
            return [suspect]
        parts: dict[str, list[Ints]] = {}
        for host in np.unique(hosts):
            part = replace(suspect, ranks=suspect.ranks[hosts == host])
            cause = find_cause(part.category, self._compare(part), Work(0, 0, 0, 0), self._counters)
            parts.setdefault(cause.name, []).append(part.ranks)
        return [replace(suspect, ranks=np.sort(np.concatenate(ranks))) for ranks in parts.values()]

    def _most(self, ranks: Ints) -> bool:
        return len(ranks) > _MOST_RANKS * len(self._job.run.members)

    def _from_placement(self) -> list[Finding]:
        """And from a crowded core, which needs no baseline either."""
        found = []
        queue_ns = self._grid("queue_ns") + self._grid("stolen_ns")
        calc = self._departures[Category.CALC]
        share = (queue_ns * calc.quiet).sum(axis=1) / np.maximum((calc.time_ns * calc.quiet).sum(axis=1), 1)
        crowded = np.flatnonzero((share > _CROWDED_SHARE) & (calc.time_ns.sum(axis=1) > 0.05 * self._axis.duration_ns))
        for sharing in shared_cores(self._job):
            cause = Cause("cpu_contention", True, sharing.evidence)
            found.append(replace(self._whole_run(Category.CALC, sharing.ranks, cause, queue_ns), placed=True))
            crowded = np.setdiff1d(crowded, sharing.ranks)
        if len(crowded):
            text = f"It was runnable but waited for a core for {min(share[crowded].mean(), 1):.0%} of the time."
            found.append(self._whole_run(Category.CALC, crowded, Cause("cpu_contention", True, text), queue_ns))
        for sharing in shared_gpus(self._observed, self._job):
            cause = Cause("shared_gpu", True, sharing.evidence)
            finding = self._whole_run(Category.ACCL_CALC, sharing.ranks, cause, self._grid("accl_calc_delay_ns"))
            if sharing.avoidable or finding.lost_ns > _COSTLY_SHARE * self._axis.duration_ns:
                found.append(replace(finding, placed=True))
        return found

    def _whole_run(self, category: Category, ranks: Ints, cause: Cause, held_ns: Grid) -> Finding:
        scores = self._scores[category]
        time_ns, baseline_ns, held = (
            float(g[ranks].sum(dtype=float)) for g in (scores.time_ns, scores.baseline_ns, held_ns)
        )
        lost_ns = min(max(time_ns - baseline_ns, held), 0.999 * time_ns)
        suspect = Suspect(category, Pattern.THROUGHOUT, ranks, np.arange(self._axis.bins))
        return Finding(
            suspect, cause, "high", 0, self._axis.duration_ns, 1 - lost_ns / max(time_ns, 1), lost_ns / len(ranks)
        )

    def findings(self, losses: Columns) -> list[Finding]:
        """The costliest first."""
        found = []
        for index, suspect in enumerate(self.suspects):
            own = take(losses, losses["suspect"] == index)
            finding = self._placed[index] if index < len(self._placed) else self._judge(suspect, own)
            if finding:
                found.append(self._with_cost(replace(finding, losses=own)))
        placed = found[: len(self._placed)]
        kept = list(placed)
        for finding in sorted(found[len(placed) :], key=lambda f: (f.suspect.category == Category.COMM, -f.lost_ns)):
            if not any(_explains(other, finding) for other in kept):
                kept.append(finding)
        return sorted(kept, key=lambda finding: -max(finding.lost_ns, finding.job_lost_ns))

    def _judge(self, suspect: Suspect, losses: Columns) -> Finding | None:
        work = describe_work(losses, self._clusters, self._job.nodes)
        cause = find_cause(suspect.category, self._compare(suspect), work, self._counters)
        departures, expected_ns = self._departures[suspect.category], self._expected_ns(suspect)
        if suspect.category == Category.COMM:
            suspect = self._narrowed(suspect, cause, expected_ns)
            cause = find_cause(suspect.category, self._compare(suspect), work, self._counters)
        start_ns, end_ns, lost_ns, performance = _extent(suspect, departures, expected_ns, self._axis)
        share = lost_ns / max(end_ns - start_ns, 1)
        if (
            lost_ns <= 0
            or (share < MATERIAL_SHARE and suspect.pattern != Pattern.STALL)
            or self._is_warm_up(suspect, cause)
        ):
            return None
        confidence = self._confidence(suspect, cause, work, performance, share)
        if confidence == "low" and not cause.observed and suspect.category in (Category.CALC, Category.ACCL_CALC):
            cause = cause._replace(name="imbalance" if suspect.pattern == Pattern.THROUGHOUT else "unknown")
        return Finding(suspect, cause, confidence, start_ns, end_ns, performance, lost_ns)

    def _narrowed(self, suspect: Suspect, cause: Cause, expected_ns: Grid) -> Suspect:
        lost_ns = (self._departures[Category.COMM].time_ns[:, suspect.bins] - expected_ns[:, suspect.bins]).sum(axis=1)
        preempted_ns = self._grid("preempted_ns")[suspect.cells].sum(axis=1)
        preempted = suspect.ranks[preempted_ns > np.maximum(0.4 * lost_ns[suspect.ranks], preempted_ns.max() / 2)]
        if (
            len(preempted)
            and self._compare(part := replace(suspect, ranks=preempted)).extra("preempted_ns")
            > 0.4 * lost_ns[preempted].sum()
        ):
            return part
        if cause.name == "network":
            return replace(
                suspect, ranks=behind_the_link(suspect.ranks, lost_ns, self._observed.peers, self._job.host_index)
            )
        return suspect

    def _is_warm_up(self, suspect: Suspect, cause: Cause) -> bool:
        """Caches, pages and connections are cold at first, on all ranks alike."""
        scored = np.flatnonzero(self._departures[suspect.category].time_ns[suspect.ranks[0]])
        if not len(scored) or suspect.pattern not in (Pattern.WINDOW, Pattern.STALL):
            return False
        early = suspect.bins[0] <= scored[0] + 1 and suspect.bins[-1] < scored[0] + _WARM_UP_SHARE * (
            scored[-1] - scored[0]
        )
        alike = 2 * len(suspect.ranks) > self._job.size or suspect.pattern == Pattern.STALL
        return bool(early and alike and not cause.name.endswith("contention"))

    def _confidence(self, suspect: Suspect, cause: Cause, work: Work, performance: float, share: float) -> str:
        whole_run, together = suspect.pattern == Pattern.THROUGHOUT, self._most(suspect.ranks)
        if cause.name.endswith("contention"):
            return "high"
        if suspect.category in (Category.COMM, Category.ACCL_MEMCPY) and not cause.observed:
            # Equal bytes are equal work, but a peer that was not seen or a place in the network would explain it too.
            doubtful = cause.name == "unknown" or (suspect.category == Category.COMM and not self._job.fully_matched)
            if doubtful or share < _COSTLY_SHARE or (whole_run and performance > _FAR_SLOWER):
                return "low"
            return "medium" if whole_run or suspect.pattern == Pattern.STALL else "high"
        if work.proven > 0.5:
            return "high"
        own_doing = together and cause.name == "memory"  # a phase that allocates does the same
        if cause.observed and not own_doing:
            return "high"
        if whole_run:
            return "medium" if suspect.category == Category.ACCL_CALC and performance < _FAR_SLOWER else "low"
        return "low" if together or work.isolated > 0.5 or suspect.pattern == Pattern.STALL else "medium"

    def _with_cost(self, finding: Finding) -> Finding:
        """The job loses what its slow ranks lost, less the waiting that they would have done anyway."""
        suspect, wait_ns = finding.suspect, self._grid("wait_ns")
        charged_ns = float(self.charged_ns[suspect.cells].sum(dtype=float))
        others = self._job.size - len(suspect.ranks)
        if suspect.pattern == Pattern.THROUGHOUT:
            held_up_ns = charged_ns / others if others and wait_ns.any() else finding.lost_ns
            return replace(finding, job_lost_ns=min(finding.lost_ns, held_up_ns), waiting_ns=charged_ns)
        # How much wall time the work done in the window takes otherwise.
        departures, rows = self._departures[suspect.category], suspect.ranks[:256]
        bins = np.unique(np.clip(suspect.bins[:, None] + [-1, 0, 1], 0, self._axis.bins - 1))
        bins = bins[departures.time_ns[np.ix_(rows, bins)].any(axis=0)] if suspect.category == Category.CALC else bins
        usual_ns, quiet = departures.usual_ns[rows], departures.quiet[rows]
        per_bin_ns = float(np.median(usual_ns[quiet])) if quiet.any() else 0.0
        slack_known = per_bin_ns > 0 and departures.scale == 1
        lost_ns = (
            (len(bins) - usual_ns[:, bins].sum() / len(rows) / per_bin_ns) * self._axis.width_ns
            if slack_known
            else finding.lost_ns
        )
        most_ns = finding.lost_ns + float(self._grid("preempted_ns")[suspect.cells].sum()) / len(suspect.ranks)
        return replace(finding, job_lost_ns=float(np.clip(lost_ns, 0, 1.25 * most_ns)), waiting_ns=charged_ns)


def _extent(
    suspect: Suspect, departures: Departures, expected_ns: Grid, axis: Axis
) -> tuple[float, float, float, float]:
    """Start, end, time lost and performance. A window's ends lie within the bins at its edges."""
    first, last = int(suspect.bins[0]), int(suspect.bins[-1])
    span = np.s_[suspect.ranks, max(first - 1, 0) : last + 2]
    time_ns, needed_ns = (np.zeros(last - first + 3) for _ in range(2))
    place = slice(int(first == 0), int(first == 0) + departures.time_ns[span].shape[1])
    time_ns[place], needed_ns[place] = (
        grid[span].mean(axis=0, dtype=float) for grid in (departures.time_ns, expected_ns)
    )
    if suspect.pattern == Pattern.THROUGHOUT:  # its windows are findings of their own
        time_ns[place] = departures.usual_ns[span].mean(axis=0, dtype=float)
    lost_ns, inner = time_ns - needed_ns, suspect.bins - first + 1
    start, end, total_ns = float(first), last + 1.0, float(lost_ns[inner].sum())
    if suspect.pattern == Pattern.WINDOW:
        inner = inner[1:-1]
        full_ns = max(float(lost_ns[inner].mean()), 1)
        start, end = (
            first + 1 - np.clip(lost_ns[:2].sum() / full_ns, 0, 2),
            last + np.clip(lost_ns[-2:].sum() / full_ns, 0, 2),
        )
        total_ns += max(lost_ns[0], 0) + max(lost_ns[-1], 0)
    elif suspect.pattern == Pattern.PERIODIC:
        inner = np.arange(1, len(time_ns) - 1)
    performance = float(needed_ns[inner].sum() / max(time_ns[inner].sum(), 1))
    return max(start, 0) * axis.width_ns, min(end * axis.width_ns, axis.duration_ns), total_ns, min(performance, 1)


def _explains(first: Finding, second: Finding) -> bool:
    """Whether the second is only a side effect, or a part, of the first."""
    one, other = first.suspect, second.suspect
    covered = np.isin(other.bins, one.bins[:, None] + [-1, 0, 1]).mean() >= _COVERED
    same_ranks = np.isin(other.ranks, one.ranks).mean() >= 0.5
    if not covered:
        return False
    if one.category == other.category:
        whole_run_only = one.pattern == Pattern.THROUGHOUT and other.pattern != Pattern.THROUGHOUT
        alike = first.cause.name == second.cause.name or first.placed or not second.cause.observed
        if other.category == Category.COMM and not whole_run_only and alike:
            return True  # a slow transfer has two ends, and delays those after it
        return bool(
            same_ranks
            and alike
            and (not whole_run_only or first.placed or first.cause.name == second.cause.name == "cpu_contention")
        )
    takes_turns = first.cause.name in ("cpu_contention", "gpu_contention", "shared_gpu")
    smaller = second.lost_ns < 2 * first.lost_ns
    if other.category == Category.COMM:
        # A peer that loses its core in the middle of a transfer holds the transfer up.
        local = second.cause.name in ("unknown", "cpu_contention")
        return (
            first.confidence != "low"
            and (second.cause.name == "cpu_contention" or (smaller and (takes_turns or local)))
            or (local and smaller and bool(same_ranks))
        )
    return bool(
        same_ranks and takes_turns and smaller and (one.category == Category.CALC or other.category != Category.CALC)
    )
