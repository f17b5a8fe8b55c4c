"""From scores to findings: who was slow, when, why, how sure that is, and what it cost."""

from dataclasses import replace

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.bins import Axis
from ..base.tables import Grid, take
from ..clusters.cluster import Clusters
from ..detect.departures import STALL_SLOWNESS, SUSTAINED_BINS, Departures, find_departures
from ..detect.suspects import MATERIAL_SHARE, Pattern, Suspect, find_suspects, slow_throughout
from ..read.job import Job
from ..scores.evidence import Observed
from ..scores.normalize import Scores
from ..segments.category import Category
from .blame import charge_waits
from .causes import Cause, Comparison, Work, find_cause
from .cost import extent, job_delay_ns
from .finding import Finding
from .links import behind_the_link
from .losses import describe_work
from .placement import shared_cores, shared_gpus
from .side_effects import without_echoes
from .stalls import with_stalls_joined

_MOST_RANKS = 0.75  # when more move together, there are no peers left to vouch for anything
_FAR_SLOWER = 0.7
# Transfers are so short that losses of less than these shares of their window come and go in a healthy run.
_COSTLY_SHARE, _COSTLY_LOCAL_SHARE = 0.02, 0.05
_WARM_UP_SHARE, _WARM_UP_NS = 0.2, 10**9  # of the run, or this long in a short run
_SURE_STALLS = 10  # fewer fall into step by chance, somewhere in a large job
_MOST_SPLIT_HOSTS = 64


class Judge:
    """Works on worker 0, in two steps, between which the workers say where each suspect lost its time."""

    def __init__(
        self, scores: dict[Category, Scores], observed: Observed, clusters: Clusters, axis: Axis, job: Job
    ) -> None:
        self._scores, self._observed, self._clusters, self._axis, self._job = scores, observed, clusters, axis, job
        self._departures = {c: find_departures(score, self._segment_bins(c)) for c, score in scores.items()}
        self._counters = job.counters
        self.charged_ns = charge_waits(observed.grid("wait_ns"), observed.late_rank)
        self._known = shared_cores(scores[Category.CALC], self._departures[Category.CALC], observed, axis, job)
        if Category.ACCL_CALC in scores:
            self._known += shared_gpus(scores[Category.ACCL_CALC], observed, axis, job)
        self.suspects = [finding.suspect for finding in self._known]
        for category, departures in self._departures.items():
            found = slow_throughout(category, scores[category], departures, axis)
            for part in self._parts(category, departures):
                found += find_suspects(category, part, axis, job.host_index)
            self.suspects += [part for suspect in found for part in self._by_cause(suspect)]

    def _parts(self, category: Category, departures: Departures) -> tuple[Departures, ...]:
        """Time in the run queue is far less noisy than the rest, and messages would hide slow files, so both are
        searched on their own."""
        if parts := self._scores[category].parts:
            return tuple(find_departures(part, departures.scale) for part in parts)
        if category != Category.CALC:
            return (departures,)
        return departures.split(self._observed.grid("queue_ns") + self._observed.grid("stolen_ns"))

    def _segment_bins(self, category: Category) -> int:
        table = self._clusters.table
        table = take(table, (table["category"] == category) & (table["count"] > 2 * self._job.size))
        time_ns = table["time_ns"].astype(float)
        return max(1, round(float((time_ns**2 / table["count"]).sum() / max(time_ns.sum(), 1)) / self._axis.width_ns))

    def sensitivity(self) -> dict[Category, float]:
        """Per category with scores, the smallest slowdown that would have stood out, had it lasted five bins."""
        return {
            category: float(1 - np.exp(-departures.threshold(SUSTAINED_BINS)))
            for category, departures in self._departures.items()
            if departures.quiet.any()
        }

    def _times(self, suspect: Suspect) -> tuple[Grid, Grid]:
        """Taken and expected. A rank that is slow throughout is judged without its windows, which stand alone."""
        departures = self._departures[suspect.category]
        if suspect.pattern == Pattern.THROUGHOUT:
            return departures.usual_ns, self._scores[suspect.category].baseline_ns
        return departures.time_ns, departures.usual_ns

    def _compare(self, suspect: Suspect) -> Comparison:
        return Comparison(suspect, self._departures[suspect.category], self._times(suspect)[1], self._observed)

    def _by_cause(self, suspect: Suspect) -> list[Suspect]:
        """Hosts that were slow at the same time for different reasons are different findings."""
        hosts = self._job.host_index[suspect.ranks]
        distinct = np.unique(hosts)
        if suspect.category == Category.COMM or not 1 < len(distinct) <= _MOST_SPLIT_HOSTS or self._most(suspect.ranks):
            return [suspect]
        parts: dict[str, list[Ints]] = {}
        for host in distinct:
            part = replace(suspect, ranks=suspect.ranks[hosts == host])
            cause = find_cause(part.category, self._compare(part), Work(), self._counters)
            parts.setdefault(cause.name, []).append(part.ranks)
        return [replace(suspect, ranks=np.sort(np.concatenate(ranks))) for ranks in parts.values()]

    def _most(self, ranks: Ints) -> bool:
        return len(ranks) > _MOST_RANKS * len(self._job.run.members)

    def findings(self, losses: Columns) -> list[Finding]:
        """The costliest first."""
        found = []
        for index, suspect in enumerate(self.suspects):
            own = take(losses, losses["suspect"] == index)
            if finding := self._known[index] if index < len(self._known) else self._judge(suspect, own):
                found.append(replace(finding, losses=own))
        kept = [self._with_cost(finding) for finding in without_echoes(self._warmed_up(found), self._job.host_index)]
        return sorted(with_stalls_joined(kept), key=lambda finding: -finding.lost_ns)

    def _judge(self, suspect: Suspect, losses: Columns) -> Finding | None:
        work = describe_work(losses, self._clusters, self._job.nodes)
        if suspect.category == Category.COMM:
            suspect = self._narrowed(suspect, work)
        cause = find_cause(suspect.category, self._compare(suspect), work, self._counters)
        measured = extent(suspect, *self._times(suspect), self._axis)
        share = measured.lost_ns / max(measured.end_ns - measured.start_ns, 1)
        is_local = suspect.category == Category.COMM and cause.name == "unknown"
        least = 0 if suspect.pattern == Pattern.STALL else _COSTLY_LOCAL_SHARE if is_local else MATERIAL_SHARE
        if share <= least or self._is_checkpoint(suspect, cause, work):
            return None
        if self._is_jitter(suspect, cause, work):
            return None
        confidence = self._confidence(suspect, cause, work, measured.performance, share)
        if confidence == "low" and suspect.category in (Category.CALC, Category.ACCL_CALC) and not cause.observed:
            cause = cause._replace(name="imbalance" if suspect.pattern == Pattern.THROUGHOUT else "unknown")
        return Finding(suspect, cause, confidence, *measured)

    def _narrowed(self, suspect: Suspect, work: Work) -> Suspect:
        """Slow transfers show on both sides. This keeps the side that has the cause."""
        time_ns, expected_ns = self._times(suspect)
        lost_ns = (time_ns[:, suspect.bins] - expected_ns[:, suspect.bins]).sum(axis=1)
        preempted_ns = self._observed.grid("preempted_ns")[suspect.cells].sum(axis=1)
        preempted = replace(suspect, ranks=suspect.ranks[preempted_ns >= preempted_ns.max() / 2])
        cause = find_cause(Category.COMM, self._compare(preempted), work, self._counters)
        if cause.name == "cpu_contention" and self._compare(suspect).could_hold_up("preempted_ns"):
            return preempted
        if work.io > 0.5:
            return suspect
        return replace(
            suspect, ranks=behind_the_link(suspect.ranks, lost_ns, self._observed.peers, self._job.host_index)
        )

    def _warmed_up(self, found: list[Finding]) -> list[Finding]:
        """Without the warm-up. Ranks that start a little later than the others are in it too."""
        cold = [finding for finding in found if self._is_warm_up(finding.suspect, finding.cause)]

        def cold_until(cause: Cause) -> int:
            return max((int(other.suspect.bins[-1]) for other in cold if other.cause.name == cause.name), default=0)

        return [f for f in found if not self._is_warm_up(f.suspect, f.cause, cold_until(f.cause))]

    def _is_warm_up(self, suspect: Suspect, cause: Cause, cold_until: int = 0) -> bool:
        """Caches, pages and connections are cold at first, on all ranks alike."""
        scored = np.flatnonzero(self._departures[suspect.category].time_ns[suspect.ranks[0]])
        if not len(scored) or suspect.pattern not in (Pattern.WINDOW, Pattern.STALL):
            return False
        length = scored[-1] - scored[0]
        until = scored[0] + max(_WARM_UP_SHARE * length, min(_WARM_UP_NS / self._axis.width_ns, 0.6 * length))
        alike = 2 * len(suspect.ranks) > self._job.size or cause.name == "memory" or suspect.bins[-1] < scored[0] + 5
        early = suspect.bins[0] <= max(scored[0] + 1, cold_until) and suspect.bins[-1] < until
        return bool(early and alike and not cause.name.endswith("contention"))

    def _is_jitter(self, suspect: Suspect, cause: Cause, work: Work) -> bool:
        """A long segment fills several bins but is one sample. Without evidence, it must be as slow as any stall."""
        if suspect.pattern != Pattern.WINDOW or work.scant <= 0.5 or cause.observed:
            return False
        scores = self._scores[suspect.category]
        return extent(suspect, scores.time_ns, scores.baseline_ns, self._axis).performance > np.exp(-STALL_SLOWNESS)

    def _is_checkpoint(self, suspect: Suspect, cause: Cause, work: Work) -> bool:
        """A few long segments, while most other ranks were neither in their usual work nor waiting."""
        others = np.setdiff1d(list(self._job.run.members), suspect.ranks)[:256]
        if (
            suspect.category != Category.CALC
            or work.isolated < 0.5
            or not len(others)
            or cause.name == "cpu_contention"
        ):
            return False
        cells = np.ix_(others, suspect.bins)
        grids = (self._departures[Category.CALC].usual_ns, self._observed.grid("wait_ns"))
        inside, usual = (
            sum(grid[cells].mean(axis=1) for grid in grids),
            sum(grid[others].mean(axis=1) for grid in grids),
        )
        return bool(self._observed.grid("wait_ns").any() and np.median(inside - usual / 2) < 0)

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
        if 0 < suspect.stalls < _SURE_STALLS and not cause.observed:
            return "low"
        own_doing = together and cause.name == "memory"  # a phase that allocates looks the same
        if work.proven > 0.5 or (cause.observed and not own_doing):
            return "high"
        if whole_run:
            return "medium" if suspect.category == Category.ACCL_CALC and performance < _FAR_SLOWER else "low"
        # More CPU time like clockwork is what a program's own output or rebalancing looks like.
        own_beat = suspect.pattern == Pattern.PERIODIC and suspect.category == Category.CALC
        return "low" if together or own_beat or work.isolated > 0.5 else "medium"

    def _with_cost(self, finding: Finding) -> Finding:
        suspect, wait_ns, lost_ns = finding.suspect, self._observed.grid("wait_ns"), finding.lost_ns
        charged_ns = float(self.charged_ns[suspect.cells].sum(dtype=float))
        if suspect.pattern == Pattern.THROUGHOUT:
            others = len(self._job.run.members) - len(suspect.ranks)
            job_lost_ns = min(lost_ns, charged_ns / others) if others and wait_ns.any() else lost_ns
            return replace(finding, job_lost_ns=job_lost_ns, waiting_ns=charged_ns)
        if finding.cause.name == "cpu_contention" and suspect.category == Category.CALC:
            comm = self._departures[Category.COMM]  # the core is taken away in the middle of transfers too
            lost_ns += max(extent(suspect, comm.time_ns, comm.usual_ns, self._axis).lost_ns, 0)
        job_lost_ns = job_delay_ns(suspect, lost_ns, self._departures[suspect.category], wait_ns, self._axis)
        return replace(finding, lost_ns=lost_ns, job_lost_ns=job_lost_ns, waiting_ns=charged_ns)
