"""The file that node_exporter's textfile collector reads."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, write_to_textfile
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..errors import GvarpError
from ..report.terminal import printable
from .look import Event, Json, Standing

# Every value of a label is a time series, which Prometheus keeps for weeks.
MOST_HOSTS, MOST_LABEL_CHARS = 16, 100
_PARTS = ("compute", "wait", "transfer", "io", "device_wait", "other")
_COUNTED = {
    "slowdowns": "slowdown",
    "stalls": "stalled",
    "hangs": "hang",
    "failures": "failed",
    "restarts": "restarted",
}
_FIRST_LINE = b"# HELP gvarp_"


def _label(text: str) -> str:
    return printable(text)[:MOST_LABEL_CHARS]


class MetricsFile:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path, self._warn, self._failed = path.resolve(), warn, False
        self._standing, self._events = Standing(), Counter[str]()
        self._open: list[Json] = []
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        try:
            if self._path.exists() and not self._is_ours():
                raise GvarpError(f"{path} is not a metrics file of gvarp's, and would be lost. Give another name.")
            write_to_textfile(str(self._path), self._registry)
        except OSError as error:
            raise GvarpError(f"Cannot write {path}: {error.strerror}. Give a file in a writable directory.") from error

    def _is_ours(self) -> bool:
        if not self._path.is_file():
            return False
        with self._path.open("rb") as file:
            return file.read(len(_FIRST_LINE)) in (_FIRST_LINE, b"")

    def count(self, event: Event) -> None:
        self._events[event.name] += 1

    def write(self, standing: Standing, open_findings: Sequence[Json]) -> None:
        self._standing, self._open = standing, list(open_findings)
        try:
            write_to_textfile(str(self._path), self._registry)
        except OSError as error:
            if not self._failed:
                self._warn(f"{self._path} cannot be written ({error.strerror}); the watch goes on, and keeps trying.")
            self._failed = True
        else:
            self._failed = False

    def collect(self) -> Iterator[Metric]:
        job = self._standing
        look = None if job.blind else job.look
        yield self._gauge("job_running", "1 from the job's first call until its end.", bool(job.run) and not job.over)
        yield self._gauge("job_stalled", "1 while the job stands still.", job.stall is not None)
        yield self._gauge("job_hung", "1 while the job hangs.", job.hung)
        yield self._gauge("watch_blind", "1 while the trace does not show what the job does.", bool(job.blind))
        for name, event in _COUNTED.items():
            counter = CounterMetricFamily(f"gvarp_{name}", f"The {name} that were announced.", labels=["run"])
            counter.add_metric([_label(job.run)], self._events[event])
            yield counter
        if not job.hosts:
            return
        yield self._gauge("job_ranks", "The job's size.", len(job.hosts))
        yield self._gauge("last_seen_timestamp_seconds", "The job's last sign of life.", job.start_unix_s + job.now_s)
        yield self._gauge("watch_lag_seconds", "How much of the trace is still to be read.", job.behind_s)
        yield self._gauge("open_slowdowns", "The slowdowns that go on.", len(self._open))
        if look and look.step_s:
            yield self._gauge("step_duration_seconds", "The median step of the last minutes.", look.step_s)
        if look and (total_s := sum(look.budget.get(f"{part}_s", 0) for part in _PARTS)):
            shares = {(part,): look.budget[f"{part}_s"] / total_s for part in _PARTS}
            yield self._gauges("time_ratio", "Where the time of the last minutes went.", ["part"], shares)
        speeds: dict[tuple[str, ...], float] = {}
        for finding in sorted(self._open, key=lambda finding: finding["performance"]):
            for host in finding["hosts"]:
                if len(speeds) < MOST_HOSTS:
                    speeds.setdefault((_label(host), finding["cause"]), finding["performance"])
        yield self._gauges(
            "slow_host_speed_ratio", "Of the slowest hosts in open slowdowns.", ["host", "cause"], speeds
        )
        culprits = Counter((_label(job.hosts[rank]),) for rank in (job.stall["culprits"] if job.stall else ()))
        worst = dict(culprits.most_common(MOST_HOSTS))
        yield self._gauges("hang_culprit_ranks", "How many of a hang's culprits a host has.", ["host"], worst)

    def _gauge(self, name: str, text: str, value: float) -> Metric:
        return self._gauges(name, text, [], {(): value})

    def _gauges(self, name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
        family = GaugeMetricFamily(f"gvarp_{name}", text, labels=["run", *labels])
        for key, value in values.items():
            family.add_metric([_label(self._standing.run), *key], float(value))
        return family
