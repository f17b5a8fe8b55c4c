"""Which rank failed first, told apart from those that its fall took down.

A failure spreads in two ways: peers get errors inside their calls, and the launcher signals or kills everybody. So a
failure of a rank's own goes before both. A rank that was killed says nothing, and is known by the others' outliving it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from ..read.job import Job
from .falls import Fall, Way
from .places import Position, State

_S = 10**9
_CLOCK_ERROR_NS = _S // 20
# A process writes a status every second, so one that has been silent for this long was gone before.
_SILENT_NS = 5 * _S // 2
# If the job made progress this long after a trace had stopped, it was only the recording that stopped.
_LOST_WRITES_NS = 5 * _S
_FULL_SHARE = 0.85  # of the memory limit; the kernel and other processes of the job have the rest
_DEADLINE_NS = 5 * _S  # Slurm's clock may be this far ahead of a node's


class Blow(Enum):
    SAID = "said"  # what the rank's last words say
    OUT_OF_MEMORY = "out_of_memory"
    KILLED = "killed"
    HOST = "host"  # all its ranks fell silent together
    TIME_LIMIT = "time_limit"
    TERMINATED = "terminated"  # the whole job was told to end


class FirstFailure(NamedTuple):
    blow: Blow
    ranks: list[int]  # several where the trace cannot tell them apart, and none where it struck the whole job
    fall: Fall
    certain: bool = True
    alike: int = 0  # how many other ranks failed by themselves in just the same way


def first_failure(positions: Mapping[int, Position], job: Job) -> FirstFailure | None:
    """The positions are on the common time axis. None if nothing shows that the job failed."""
    falls = sorted(((p.fall, p.rank) for p in positions.values() if p.fall), key=lambda f: (f[0].time_ns, f[1]))
    own, in_call, told, silent, finished = ([(fall, rank) for fall, rank in falls if fall.way == way] for way in Way)
    # What a rank does once the job is being ended is no failure of its own.
    own = [(fall, rank) for fall, rank in own if not told or fall.time_ns <= told[0][0].time_ns + _CLOCK_ERROR_NS]
    spoken = sorted(own + in_call + told, key=lambda f: f[0].time_ns)
    progress_ns = max(position.progress_ns for position in positions.values() if position.state != State.NO_CALL)
    silent = [(f, r) for f, r in silent if (f.surely_gone or spoken) and f.time_ns > progress_ns - _LOST_WRITES_NS]
    if spoken:
        silent = [(fall, rank) for fall, rank in silent if fall.time_ns <= spoken[0][0].time_ns + _CLOCK_ERROR_NS]
    if victim := _out_of_memory(silent, positions, job, outlived=bool(own)):
        return victim
    if killed := _outlived(silent, positions, job, own[0][0].time_ns if own else None, bool(spoken)):
        return killed
    if own:
        fall, rank = own[0]
        if _past_deadline(fall, rank, job):
            return FirstFailure(Blow.TIME_LIMIT, [], fall)
        return FirstFailure(Blow.SAID, [rank], fall, alike=sum(_are_alike(fall, other) for other, _ in own[1:]))
    if not spoken:
        return None
    fall, rank = spoken[0]
    if fall.way == Way.TOLD and _past_deadline(fall, rank, job):
        return FirstFailure(Blow.TIME_LIMIT, [], fall)
    # A rank that leaves while the others still need it makes their calls fail, or the launcher end them.
    early = [(f, r) for f, r in finished if f.time_ns <= fall.time_ns + _CLOCK_ERROR_NS]
    left = [(f, r) for f, r in early if job.nodes.all[positions[r].node].name != "MPI_Finalize"]
    if left and (fall.way == Way.IN_CALL or fall.by_launcher) and any(p.waiting for p in positions.values()):
        return FirstFailure(Blow.SAID, [left[0][1]], left[0][0])
    if fall.way == Way.IN_CALL:
        return FirstFailure(Blow.SAID, [rank], fall)
    others = [other for other, _ in told[1:] if other.by_launcher == fall.by_launcher]
    if fall.by_launcher or job.size == 1 or others:
        return FirstFailure(Blow.TERMINATED, [], fall)
    return FirstFailure(Blow.SAID, [rank], fall)


def _past_deadline(fall: Fall, rank: int, job: Job) -> bool:
    deadline_ns = job.run.members[rank].properties.deadline_unix_s * _S
    # An operator may have extended the limit. Slurm looks at limits twice a minute.
    return -_DEADLINE_NS <= fall.time_ns - deadline_ns <= 120 * _S


def _are_alike(one: Fall, other: Fall) -> bool:
    marks = [(f.kind, f.code, f.name, f.stack[:1], f.python_stack[:1]) for f in (one.failure, other.failure) if f]
    return marks[0] == marks[1]


def _by_host(falls: Sequence[tuple[Fall, int]], job: Job) -> dict[str, list[tuple[Fall, int]]]:
    hosts = defaultdict(list)
    for fall, rank in falls:
        hosts[job.hosts[rank]].append((fall, rank))
    return hosts


def _out_of_memory(
    silent: Sequence[tuple[Fall, int]], positions: Mapping[int, Position], job: Job, outlived: bool
) -> FirstFailure | None:
    """Surely where another rank of the host saw the killer strike, and probably where the memory was about to run out.

    The kernel picks the largest process.
    """
    kills_ns: dict[str, int] = defaultdict(int)
    seen_ns: dict[str, int] = defaultdict(int)
    for rank, position in positions.items():
        kills_ns[job.hosts[rank]] = max(kills_ns[job.hosts[rank]], position.oom_kill_ns)
        seen_ns[job.hosts[rank]] = max(seen_ns[job.hosts[rank]], position.alive_ns)
    found = []
    for host, falls in _by_host(silent, job).items():
        measured = [(fall.memory, fall, rank) for fall, rank in falls if fall.memory]
        if not measured:
            continue
        memory, fall, rank = max(measured, key=lambda entry: entry[0].resident_bytes)
        soon_bytes = sum(memory.resident_bytes + max(memory.bytes_per_s, 0) for memory, *_ in measured)
        share = soon_bytes / memory.limit_bytes
        if 0 <= kills_ns[host] - fall.time_ns <= _LOST_WRITES_NS:
            return FirstFailure(Blow.OUT_OF_MEMORY, [rank], fall)
        if share >= _FULL_SHARE and not outlived and seen_ns[host] < fall.time_ns + _SILENT_NS:
            found.append((share, FirstFailure(Blow.OUT_OF_MEMORY, [rank], fall, certain=False)))
    if not found:
        return None
    # Where a job fills the memory of all its hosts, that is no sign against any one of them.
    found.sort(key=lambda entry: -entry[0])
    return found[0][1] if len(found) == 1 or found[0][0] >= 1 else None


def _outlived(
    silent: Sequence[tuple[Fall, int]], positions: Mapping[int, Position], job: Job, own_ns: int | None, spoken: bool
) -> FirstFailure | None:
    """Of the ranks whose traces just stop, those that were gone before the others."""
    if not silent:
        return None
    first, certain = silent[0][0], True
    going = [p for p in positions.values() if p.state != State.NO_CALL and not (p.fall and p.fall.way == Way.FINISHED)]
    if own_ns is not None and own_ns - first.time_ns < _SILENT_NS:
        return None  # some launchers kill the others at once
    if spoken or max(position.alive_ns for position in going) - first.time_ns >= _SILENT_NS:
        early = [(fall, rank) for fall, rank in silent if fall.time_ns - first.time_ns < _SILENT_NS]
    else:
        # All fell within a status or two. A rank may have been seen to wait far longer than ever before, though.
        waits_ns = [p.since_ns for p in going if p.waiting and p.in_loop and p.alive_ns - p.since_ns > 2 * p.usual_ns]
        early, certain = [(fall, rank) for fall, rank in silent if waits_ns and fall.time_ns < min(waits_ns)], False
        if len(early) != 1:
            return None
    ranks, hosts = sorted(rank for _, rank in early), _by_host(early, job)
    whole_host = len(hosts) == 1 and 1 < len(ranks) == job.hosts.count(next(iter(hosts))) < job.size
    return FirstFailure(Blow.HOST if whole_host else Blow.KILLED, ranks, early[0][0], certain)
