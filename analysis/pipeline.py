"""The method from end to end. Every worker runs these steps on its own ranks."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from .base.bins import MS, Axis, most_bins
from .base.options import Options
from .base.scratch import Scratch
from .base.team import Team
from .clusters.cluster import make_clusters
from .clusters.names import ClusterNames
from .explain.conclusions import judge
from .hangs.overview import Overview
from .output.detail import write_detail_parts
from .output.result import Result, cluster_table, summarize
from .read.job import Job, open_job
from .scores.baselines import find_baselines
from .scores.normalize import normalize
from .scores.paces import measure_paces
from .scores.summaries import Summaries
from .segments.graph import build_graph
from .segments.sweep import Sweep, Tile


def analyze(
    trace: Path | Job, options: Options, team: Team, detail_dir: Path | None = None, progress: bool = False
) -> Result | None:
    """The result on worker 0, and None on the others."""
    job = trace if isinstance(trace, Job) else open_job(trace, options.run, team)
    with closing(Scratch(len(job.own_ranks))) as scratch:
        sweep = Sweep(job, team, scratch, options.span)
        sweep.require_span()
        last_ns = min(sweep.lifetimes.last_event_ns, sweep.to_ns)
        if options.resolution_ms:
            Axis(sweep.from_ns, last_ns, options.resolution_ms * MS).check_size(job.size)
        overview, summaries = Overview(sweep), Summaries(job, options, scratch, sweep.from_ns, last_ns)
        for tile in _with_progress_bar(sweep, last_ns, progress and team.index == 0):
            overview.add(tile)
            summaries.add(tile)
            del tile  # before the next one is read
        return conclude(overview, summaries, detail_dir)


def conclude(overview: Overview, summaries: Summaries, detail_dir: Path | None = None) -> Result | None:
    """From the tiles so far to a result on worker 0. More tiles may follow."""
    sweep, options, metrics = overview.sweep, summaries.options, summaries.metrics
    job, team = sweep.job, sweep.team
    outline = overview.outline()
    summaries.reach(min(sweep.reached_ns, sweep.lifetimes.last_event_ns))
    end_ns = max(min(outline.end_ns, sweep.reached_ns), summaries.from_ns)
    if options.resolution_ms:  # only a hang can reach further
        end_ns = min(end_ns, summaries.from_ns + most_bins(job.size) * options.resolution_ms * MS)
    cells = summaries.on_bins(end_ns, outline.hang_ns)
    axis = cells.axis

    clusters = make_clusters(team.add_up(summaries.cell_sums.workloads()), job.nodes, len(metrics))
    durations = team.add_up(summaries.cell_sums.durations())
    baselines = find_baselines(cells, clusters, job, team)
    if detail_dir:
        write_detail_parts(detail_dir, summaries, baselines, axis, team)
    scores = normalize(cells, baselines, job, team)
    names = None if team.index else ClusterNames(job.nodes, metrics)
    paces = measure_paces(names.signatures(clusters) if names else [], cells, clusters, job, team)
    ending, whereabouts = None, []
    if outline.ending and names:
        ending = outline.ending.as_json(names, axis.start_ns) | {"headline": outline.ending.headline(names, axis)}
        whereabouts = outline.ending.warnings(names, axis)
    on_slots, accounts = summaries.on_slots(end_ns, outline.hang_ns), summaries.ledger.collect(team, job.size, end_ns)
    judged = judge(on_slots, accounts, clusters, names, metrics, ending, job, team, axis.start_ns - sweep.start_ns)
    if not judged or not names:
        return None

    said = not job.counters and any(options.reference_metric in warning for warning in outline.warnings)
    warnings = outline.warnings + whereabouts + ([] if said else summaries.metric_warnings)
    return Result(
        summary=summarize(sweep, outline.totals, axis, scores, summaries, warnings)
        | {"ending": ending}
        | judged.summary,
        hosts=job.hosts,
        heat={category.label: score.heat for category, score in scores.items()},
        clusters=cluster_table(baselines, durations, names, paces),
        graph=build_graph(outline.totals, names),
        budget=judged.budget,
    )


def _with_progress_bar(sweep: Sweep, last_ns: int, wanted: bool) -> Iterator[Tile]:
    layout = "Analysing {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    groups, total_ns = sweep.job.own_groups, max(last_ns - sweep.from_ns, 1)
    with tqdm(total=total_ns, bar_format=layout, leave=False, disable=None if wanted else True) as bar:
        for tile in sweep.tiles():
            share = (tile.group - groups[0] + 1) / len(groups)
            done_ns = sweep.reached_ns - sweep.from_ns + share * (tile.until_ns - sweep.reached_ns)
            bar.update(max(min(done_ns, total_ns) - bar.n, 0))
            yield tile
            del tile
