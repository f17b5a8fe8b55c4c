"""When a run wrote which kinds of file, and which it read first. That shows its checkpoints, and where it resumed."""

import re
from dataclasses import dataclass, field

import numpy as np

from ...trace.columns import Ints
from ...trace.format import Activity
from ..base.tables import length, take
from ..base.team import Team
from ..read.job import Job
from ..segments.sweep import Tile

_CHECKPOINT = re.compile(
    r"ckpt|checkpoint|chkp|restart|snapshot|\.(pt|pth|safetensors|distcp|cpt|chk|rst)$", re.IGNORECASE
)
# A checkpoint is numbered, or written under a temporary name and then renamed.
_VARYING = re.compile(r"\d+|[._-]?(tmp|temp|part|partial|new)\b", re.IGNORECASE)
_PAUSE_NS = 20_000_000  # writes with less between them are one
_MOST_SAVES, _MOST_FAMILIES, _MOST_NAMES = 4096, 1024, 64


@dataclass
class Family:
    """Files whose names differ only in their numbers."""

    saves: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))  # when any rank wrote them
    written_ns: dict[str, int] = field(default_factory=dict)  # when each of the newest was last written
    first_read: tuple[int, str] | None = None  # when, and which
    read_bytes: int = 0

    def join(self, other: "Family") -> None:
        self.saves = merged(np.concatenate([self.saves, other.saves]))[-_MOST_SAVES:]
        times = sorted([*self.written_ns.items(), *other.written_ns.items()], key=lambda entry: entry[::-1])
        self.written_ns = dict(sorted(dict(times).items(), key=lambda entry: entry[::-1])[-_MOST_NAMES:])
        self.first_read = min(filter(None, (self.first_read, other.first_read)), default=None)
        self.read_bytes += other.read_bytes


def is_checkpoint(family: str) -> bool:
    """By its own name, or by its folder's."""
    return any(_CHECKPOINT.search(part) for part in family.split("/")[-3:]) and not family.endswith(
        (".log", ".py", ".pyc")
    )


def merged(spans: Ints) -> Ints:
    if not len(spans):
        return spans
    spans = spans[np.argsort(spans[:, 0], kind="stable")]
    ends = np.maximum.accumulate(spans[:, 1])
    firsts = np.flatnonzero(np.append(True, spans[1:, 0] > ends[:-1] + _PAUSE_NS))
    return np.column_stack([spans[firsts, 0], ends[np.append(firsts[1:], len(spans)) - 1]])


class Files:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._groups: dict[int, dict[str, Family]] = {}  # apart, so that the bounds do not depend on the workers

    def add(self, tile: Tile) -> None:
        if not length(rows := tile.block.activities):
            return
        rows = take(rows, np.isin(rows["kind"], (Activity.FILE_READ, Activity.FILE_WRITE, Activity.FILE_SYNC)))
        files, which = np.unique(rows["rank"].astype(np.int64) << 32 | rows["label"], return_inverse=True)
        order = np.argsort(which, kind="stable")
        families = self._groups.setdefault(tile.group, {})
        for file, own in zip(files.tolist(), np.split(order, np.cumsum(np.bincount(which))[:-1]), strict=False):
            name = self._job.processes[file >> 32].labels.get(file & 0xFFFFFFFF, "")
            family = _VARYING.sub("", name)
            if not name or (family not in families and len(families) >= _MOST_FAMILIES and not is_checkpoint(family)):
                continue
            reads = rows["kind"][own] == Activity.FILE_READ
            spans = np.column_stack([rows["start_ns"][own], rows["start_ns"][own] + rows["duration_ns"][own]])
            seen = Family(spans[~reads], {} if reads.all() else {name: int(spans[~reads].max())})
            if reads.any():
                seen.first_read, seen.read_bytes = (int(spans[reads].min()), name), int(rows["bytes"][own][reads].sum())
            if family in families or len(families) < 2 * _MOST_FAMILIES:
                families.setdefault(family, Family()).join(seen)

    def collect(self, team: Team) -> dict[str, Family]:
        """On worker 0."""
        joined: dict[str, Family] = {}
        groups = {group: families for share in team.collect(self._groups) for group, families in share.items()}
        for name, family in (entry for _, families in sorted(groups.items()) for entry in families.items()):
            joined.setdefault(name, Family()).join(family)
        return joined
