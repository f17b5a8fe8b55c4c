"""The method from end to end. Every worker runs these steps on its own ranks."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from .base.options import Options
from .base.scratch import Scratch
from .base.team import Team
from .clusters.cells import Cells, add_modes
from .clusters.cluster import make_clusters
from .clusters.names import ClusterNames
from .clusters.survey import Survey, check_limits
from .explain.findings import Judge
from .explain.losses import losses_by_cluster
from .explain.sentences import conclusions
from .output.detail import write_detail_parts
from .output.result import Result, cluster_table, summarize
from .read.blocks import counter_names
from .read.job import Job, open_job
from .scores.baselines import find_baselines
from .scores.evidence import Evidence
from .scores.normalize import normalize
from .scores.paces import measure_paces
from .scores.smooth import heat
from .segments.category import Segments
from .segments.graph import build_graph
from .segments.workloads import add_workloads


def analyze(
    trace: Path, options: Options, team: Team, detail_dir: Path | None = None, progress: bool = False
) -> Result | None:
    """The result on worker 0, and None on the others."""
    job = open_job(trace, options.run, team)
    check_limits(job, team, options.resolution_ms)
    asked = any(member.properties.options.get("pmu") for member in job.run.members.values())
    metrics, metric_warnings = options.metrics(counter_names(job), asked)

    with closing(Scratch()) as scratch, _progress_bar(job, 3 if detail_dir else 2, progress and team.index == 0) as bar:
        survey = Survey(job, team, scratch, bar.update)
        axis = survey.axis(options.resolution_ms)

        def scorable(evidence: Evidence | None = None) -> Iterator[tuple[int, Segments]]:
            for group, block, transfers, segments in survey.segments():
                if evidence:
                    evidence.add(block, transfers, segments)
                segments = add_workloads(segments, block, job, metrics, options.async_comm)
                for category, table in segments.items():
                    add_modes(table, category)
                yield group, segments

        cells, evidence = Cells(axis, scratch), Evidence(axis, job)
        for group, segments in scorable(evidence):
            for category, table in segments.items():
                cells.add(group, category, table)
        clusters = make_clusters(team.add_up(cells.workloads), job.nodes, len(metrics))
        durations = team.add_up(cells.durations)
        baselines = find_baselines(cells, evidence, clusters, axis.bins, job, team)
        if detail_dir:
            write_detail_parts(detail_dir, scorable(), baselines, axis)
        scores = normalize(cells, baselines, axis, job, team)
        observed = evidence.collect(team)
        judge = None if team.index else Judge(scores, observed, clusters, axis, job)
        losses = losses_by_cluster(judge.suspects if judge else [], cells, baselines, job, team)
        names = None if team.index else ClusterNames(job.nodes, metrics)
        paces = measure_paces(names.signatures(clusters) if names else [], cells, clusters, job, team)
    if not judge or not names:
        return None

    if not counter_names(job) and any(options.reference_metric in warning for warning in survey.warnings):
        metric_warnings = []  # the tracer has said it
    ending = survey.ending
    whereabouts = ending.warnings(names, axis) if ending else []
    summary = summarize(survey, axis, scores, metrics, survey.warnings + whereabouts + metric_warnings)
    summary["ending"] = ending.as_json(names, axis.start_ns) if ending else None
    headline = ending.headline(names, axis) if ending else ""
    scored = sum(share or 0 for share in summary["coverage"].values())
    return Result(
        summary=summary | conclusions(judge, judge.findings(losses), clusters, names, axis, job, headline, scored),
        hosts=job.hosts,
        heat={category.label: heat(score) for category, score in scores.items()},
        clusters=cluster_table(baselines, durations, names, paces),
        graph=build_graph(survey.totals, names),
    )


def _progress_bar(job: Job, passes: int, wanted: bool) -> tqdm:
    rows = sum(job.rows(job.groups[group]) for group in job.own_groups)
    layout = "Analysing {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    return tqdm(total=rows * passes, bar_format=layout, leave=False, disable=None if wanted else True)
