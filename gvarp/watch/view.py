"""The job on a terminal: a panel that is kept current, below the events so far."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from ..report.terminal import printable
from .lines import clock_time, in_words
from .look import Event, Json, Look, Standing

_MOST_RANKS, _MOST_FINDINGS, _HOST_CHARS = 8, 3, 12
_EVENT_STYLES = (
    dict.fromkeys(("slowdown", "stalled", "blind"), "bold yellow")
    | dict.fromkeys(("hang", "failed"), "bold red")
    | dict.fromkeys(("recovered", "resumed"), "bold green")
)
_PARTS = {"compute": "computing", "wait": "waiting", "transfer": "transfer", "io": "files", "device_wait": "GPU wait"}
# A cell's height is the speed that was lost, so the map reads without colour too.
_BLOCKS, _ASCII_BLOCKS = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_FULL_SPEED, _SLOW = 0.9, 0.7


class View:
    def __init__(self, console: Console, trace: str) -> None:
        self._console, self._trace = console, printable(trace)
        self._live = Live(console=console, auto_refresh=False, vertical_overflow="crop")

    def __enter__(self) -> "View":
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def tell(self, event: Event) -> None:
        name = event.name, _EVENT_STYLES.get(event.name, "bold")
        self._console.print(Text.assemble((clock_time(event.unix_s), "dim"), " ", name, f": {in_words(event)}"))

    def show(self, standing: Standing, open_findings: Sequence[Json]) -> None:
        self._live.update(Group(*self._lines(standing, open_findings)), refresh=True)

    def _lines(self, job: Standing, open_findings: Sequence[Json]) -> Iterator[Text]:
        if not job.hosts:
            yield Text(f"Waiting for a job in {self._trace}")
            return
        yield Text()
        yield _title(job, len(open_findings))
        if look := job.look:
            yield Text(_budget(look))
            yield from self._map(look, job.hosts)
        if job.blind:
            yield Text(printable(job.blind), "yellow")
        if job.stall:
            yield Text(printable(job.stall["headline"]), "red" if job.hung else "yellow")
        for finding in open_findings[:_MOST_FINDINGS]:
            yield Text(printable(finding["sentence"]), "yellow")
        if len(open_findings) > _MOST_FINDINGS:
            yield Text(f"{len(open_findings) - _MOST_FINDINGS} more slowdowns go on.")
        for finding in look.findings if look and not job.stall else ():
            if finding["cause"] == "imbalance" and finding["confidence"] != "low":
                yield Text(printable(finding["sentence"]))

    def _map(self, look: Look, hosts: Sequence[str]) -> Iterator[Text]:
        if np.isnan(look.heat).all():
            return
        host_chars, digits = min(max(map(len, hosts)), _HOST_CHARS), len(str(len(hosts) - 1))
        label_chars = len("rank ") + digits + host_chars + 2
        cells = _narrowed(look.heat, max(self._console.width - label_chars - len(" 100%") - 1, 10))
        lost = np.nan_to_num(1 - np.minimum(cells, 1)).sum(axis=1)
        blocks = _ASCII_BLOCKS if self._console.options.ascii_only else _BLOCKS
        for rank in np.sort(np.argsort(-lost, kind="stable")[:_MOST_RANKS]).tolist():
            line = Text(f"rank {rank:>{digits}} {printable(hosts[rank])[:host_chars]:<{host_chars}} ", no_wrap=True)
            for speed in cells[rank].tolist():
                level = int(np.clip(np.nan_to_num(1 - speed) * len(blocks), 0, len(blocks) - 1))
                style = "red" if speed < _SLOW else "yellow" if speed < _FULL_SPEED else "green"
                line.append(" " if np.isnan(speed) else blocks[level], style)
            known = cells[rank][~np.isnan(cells[rank])]
            yield line.append(f" {min(known[-1], 1):4.0%}" if len(known) else "")
        which = f"the {_MOST_RANKS} slowest ranks" if len(hosts) > _MOST_RANKS else "each rank"
        yield Text(f"{' ' * label_chars}speed that {which} lost; at the right, its speed now", "dim")


def _title(job: Standing, slowdowns: int) -> Text:
    if job.over:
        state = "ended", "bold"
    elif job.hung or job.failure:
        state = "HANGS" if job.hung else "FAILED", "bold red"
    elif job.stall or job.blind:
        state = "stands still" if job.stall else "out of sight", "bold yellow"
    else:
        state = ("slow", "bold yellow") if slowdowns else ("running", "bold green")
    size = f"{len(job.hosts):,} rank{'s' * (len(job.hosts) > 1)}"
    behind = f", reading ({job.behind_s:,.0f} s to go)" if job.behind_s >= 5 else ""
    return Text.assemble(f"Run {printable(job.run)}, {size}, {timedelta(seconds=int(job.now_s))}: ", state, behind)


def _budget(look: Look) -> str:
    length_s = max(look.to_s - look.from_s, 1e-9)
    shares = {word: look.budget.get(f"{part}_s", 0) / length_s for part, word in (_PARTS | {"other": "other"}).items()}
    parts = [f"{word} {share:.0%}" for word, share in shares.items() if share >= 0.005]
    if look.step_s:
        parts.insert(
            0, f"a step takes {look.step_s * 1e3:.3g} ms" if look.step_s < 1 else f"a step takes {look.step_s:.1f} s"
        )
    return f"Last {length_s:,.0f} s: {', '.join(parts)}"


def _narrowed(heat: np.ndarray, width: int) -> np.ndarray:
    """The means of as many bins as make it fit."""
    edges = np.unique(np.linspace(0, heat.shape[1], min(width, heat.shape[1]), endpoint=False).astype(int))
    known = np.add.reduceat(~np.isnan(heat), edges, axis=1, dtype=int)
    return np.where(known > 0, np.add.reduceat(np.nan_to_num(heat), edges, axis=1) / np.maximum(known, 1), np.nan)
