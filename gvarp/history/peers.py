"""Puts speeds in relation to true peers: the same model with as many ranks, and never the host or GPU itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median

from .jobs import Job, Visit

_MIN_OTHER_HOSTS = 2  # for a comparison across jobs, which differ more than the hosts of one job do


def relate_to_peers(jobs: Sequence[Job]) -> None:
    """In a job of two, the median lies halfway to the slow host, which would hide half of its slowness."""
    for job in jobs:
        for visits in (job.hosts.values(), job.gpus.values()):
            for peers in _grouped(visits, lambda visit: (visit.model, visit.ranks)):
                paced = [(visit, visit.speed) for visit in peers if visit.speed]
                for (visit, speed), usual in zip(paced, _medians_of_others([s for _, s in paced]), strict=True):
                    visit.speed = usual and speed / usual
                timed = [(visit, visit.reference_ps) for visit in peers if visit.reference_ps]
                for (visit, time_ps), usual in zip(timed, _medians_of_others([t for _, t in timed]), strict=True):
                    visit.reference_speed = usual and usual / time_ps
    _relate_across_jobs([visit for job in jobs for visit in job.hosts.values() if visit.reference_ps and visit.model])


def _relate_across_jobs(visits: Sequence[Visit]) -> None:
    """For hosts that had a job to themselves. The loop's time also depends on the build, and on what runs beside it."""
    for alike in _grouped(visits, lambda visit: (visit.model, visit.ranks, visit.job.program, visit.job.version)):
        hosts = _grouped(alike, lambda visit: visit.host)
        if len(hosts) > _MIN_OTHER_HOSTS:
            times_ps = [median(visit.reference_ps or 0 for visit in host) for host in hosts]
            for host, usual_ps in zip(hosts, _medians_of_others(times_ps), strict=True):
                for visit in host:
                    if visit.reference_speed is None and usual_ps and visit.reference_ps:
                        visit.reference_speed = usual_ps / visit.reference_ps


def _grouped(visits: Iterable[Visit], key: Callable[[Visit], object]) -> list[list[Visit]]:
    groups = defaultdict(list)
    for visit in visits:
        groups[key(visit)].append(visit)
    return list(groups.values())


def _medians_of_others(values: Sequence[float]) -> Iterator[float | None]:
    ordered, others = sorted(values), len(values) - 1
    middle = (others - 1) // 2, others // 2
    for value in values:
        # Without this value, those from its place onwards move down by one.
        yield sum(ordered[i + (value <= ordered[i])] for i in middle) / 2 if others else None
