"""The method from end to end. Every worker runs these steps on its own ranks."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from .base.memory import return_freed_memory
from .base.options import Options
from .base.scratch import Scratch
from .base.team import Team
from .clusters.cluster import make_clusters
from .clusters.names import ClusterNames
from .hangs.overview import Overview
from .output.detail import write_detail_parts
from .output.result import Result, cluster_table, summarize
from .read.job import Job, open_job
from .scores.baselines import find_baselines
from .scores.gathered import gather
from .scores.normalize import normalize
from .scores.paces import measure_paces
from .scores.summaries import Summaries
from .segments.graph import build_graph
from .segments.sweep import Sweep, Tile


def analyze(
    trace: Path | Job,
    options: Options,
    team: Team,
    detail_dir: Path | None = None,
    progress: bool = False,
    on_tile: Callable[[Tile], object] = bool,
    when_read: Callable[[], object] = bool,
) -> Result | None:
    """The result on worker 0, and None on the others. All call `when_read` once the tiles' memory is free again."""
    job = trace if isinstance(trace, Job) else open_job(trace, options.run, team)
    with closing(Scratch()) as scratch:
        sweep = Sweep(job, team, scratch, options.span)
        sweep.require_span()
        overview, summaries = Overview(sweep), Summaries(job, options, scratch, sweep.from_ns, sweep.last_event_ns)
        summaries.check_size(sweep.last_event_ns)
        sweep.on_tile_end = summaries.end_tile
        for tile in _with_progress_bar(sweep, progress and team.index == 0):
            overview.add(tile)
            summaries.add(tile)
            on_tile(tile)
            del tile  # before the next one is read
        return_freed_memory()
        when_read()
        return conclude(overview, summaries, detail_dir)


def conclude(overview: Overview, summaries: Summaries, detail_dir: Path | None = None) -> Result | None:
    """From the tiles so far to a result on worker 0. It uses the summaries up."""
    sweep, job, team, metrics = overview.sweep, summaries.job, overview.sweep.team, summaries.metrics
    outline = overview.outline()
    end_ns = summaries.close_at(sweep, outline.end_ns)
    on_bins, on_slots = summaries.on_bins(end_ns, outline.hang_ns), summaries.on_slots(end_ns, outline.hang_ns)
    names = None if team.index else ClusterNames(job.nodes, metrics)

    # Segments of equal work make a cluster.
    clusters = make_clusters(team.add_up(summaries.cell_sums.workloads()), job.nodes, len(metrics))
    durations = team.add_up(summaries.cell_sums.durations())
    paces = measure_paces(names.signatures(clusters) if names else [], on_bins, clusters, job, team)

    # Each cluster's best pace is its baseline, and the heatmaps show the time taken against that.
    baselines = find_baselines(on_bins, clusters, job, team)
    scores = normalize(on_bins, baselines, job, team)
    if detail_dir:
        write_detail_parts(detail_dir, summaries, baselines, on_bins.axis, team)

    # Steps that took longer than usual are the losses. The critical path through them gives their ranks and causes.
    ending = outline.ending_as_json(names, on_bins.axis)
    offset_ns, stuck_ns = summaries.from_ns - sweep.start_ns, outline.stuck_ns(job.size)
    gathered = gather(summaries, on_slots, clusters, team)
    if not gathered or not names:
        return None
    from .explain.conclusions import judge  # with SciPy, which only worker 0 should pay for

    judged = judge(gathered, names, ending, offset_ns, stuck_ns)
    return Result(
        summary=summarize(sweep, outline, summaries, on_bins.axis, scores, names) | judged.summary,
        hosts=job.hosts,
        heat={category.label: score.heat for category, score in scores.items()},
        clusters=cluster_table(baselines, durations, names, paces),
        graph=build_graph(outline.totals, names),
        budget=judged.budget,
        steps=judged.steps,
        stacks=judged.run.profile.folded(),
    )


def _with_progress_bar(sweep: Sweep, wanted: bool) -> Iterator[Tile]:
    layout = "Analysing {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    groups, total_ns = sweep.job.own_groups, max(sweep.last_event_ns - sweep.from_ns, 1)
    with tqdm(total=total_ns, bar_format=layout, leave=False, disable=None if wanted else True) as bar:
        for tile in sweep.tiles():
            share = (tile.group - groups[0] + 1) / len(groups)
            done_ns = sweep.reached_ns - sweep.from_ns + share * (tile.until_ns - sweep.reached_ns)
            bar.update(max(min(done_ns, total_ns) - bar.n, 0))
            yield tile
            del tile
