"""Reads an OTF2 archive, as Score-P and EZTrace write them, through the official bindings."""

import ctypes
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tqdm import tqdm

from ..errors import GvarpError
from ..trace.definitions import Properties
from ..trace.format import MAX_COUNTERS, MAX_RANKS
from .faults import MALFORMED, not_understood
from .output import Output

try:
    import _otf2
    import otf2

    from .otf2_events import EZTRACE_END, Archive, Rank
except ImportError as error:
    raise GvarpError(
        "Reading OTF2 needs its Python bindings. Install them with `pip install 'gvarp[otf2]'`."
    ) from error

_RANKS_AT_ONCE = 32  # each holds files and buffers, and each batch reads the definitions again
_INCOMPLETE_IN_EZTRACE = re.compile(r"mpi_(i[bsr]?send|im?recv|mrecv|sendrecv|start)", re.I)
_END_MARK = b"\x02\x01"  # end of file, end of buffer
_UNDEFINED = (1 << 64) - 1
_ErrorCallback = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4, ctypes.c_int, *[ctypes.c_void_p] * 2)


def import_otf2(anchor: Path, directory: Path, run: str) -> None:
    if anchor.suffix != ".otf2":
        raise GvarpError(f"{anchor} is an OTF2 anchor file, which the library opens only as NAME.otf2. Rename it.")
    with tqdm(desc="Reading", unit=" events", unit_scale=True, leave=False, disable=None) as bar, _errors_of(anchor):
        first, size, calls = 0, 1, 0
        while first < size:
            with closing(_open(anchor)) as reader, ExitStack() as files:
                definitions = reader.definitions
                processes = _processes(definitions)
                if not 0 < (size := len(processes)) <= MAX_RANKS:
                    raise GvarpError(f"{anchor} has {size:,} processes, and gvarp takes 1 to {MAX_RANKS:,}.")
                archive = _describe(definitions, processes)
                if not archive.by_eztrace:
                    bar.total = sum(location.number_of_events for threads in processes for location in threads)
                ranks = []
                for number in range(first, min(first + _RANKS_AT_ONCE, size)):
                    output = Output(directory, _properties(definitions, archive, processes, number, run))
                    files.callback(output.writer.close)
                    ranks.append((Rank(archive, output), processes[number]))
                _read_events(reader, ranks, anchor, archive, bar)
                on_gpu = any(place.type == otf2.LocationType.ACCELERATOR_STREAM for place in definitions.locations)
                for rank, _ in ranks:
                    if on_gpu:
                        rank.output.writer.warn("the OTF2 trace's GPU streams are left out.")
                    rank.close()
                    calls += rank.calls
            first += _RANKS_AT_ONCE
    if not calls:
        raise GvarpError(f"{anchor} holds no MPI calls or regions. Record with SCOREP_ENABLE_TRACING=true.")


class _Definitions(otf2.registry.DefinitionRegistry):
    """EZTrace gives MPI's list of locations and the group of MPI_COMM_WORLD one id, which the bindings refuse."""

    def __init__(self) -> None:
        super().__init__()
        register, by_id = self._groups._register, self._groups._elements_by_ref

        def register_group(group: Any) -> None:
            earlier = by_id.get(group._ref)
            if earlier is not None and earlier.group_type == otf2.GroupType.COMM_LOCATIONS:
                by_id[~group._ref] = by_id.pop(group._ref)  # nothing refers to such a list by its id
            register(group)

        self._groups._register = register_group


def _open(anchor: Path) -> Any:
    with patch.object(otf2.reader, "DefinitionRegistry", _Definitions):
        return otf2.reader.Reader(str(anchor), batch_events=1000)


@contextmanager
def _errors_of(anchor: Path) -> Iterator[None]:
    """The library and its bindings print each error at length before they raise it."""
    quiet = _ErrorCallback(lambda _data, _file, _line, _function, code, _format, _arguments: code)
    register = _otf2.Config.conf.lib.OTF2_Error_RegisterCallback
    register.argtypes, register.restype = [ctypes.c_void_p] * 2, ctypes.c_void_p
    previous = register(quiet, None)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    except (_otf2.Error, otf2.error.Error, *MALFORMED) as error:
        # Past a cut, the library reads on in stale memory, and then anything may be raised.
        files = [anchor.with_suffix(".def"), *sorted(anchor.with_suffix("").glob("*.evt"))]
        if cut := next((file for file in files if not _is_whole(file)), None):
            raise _damaged(anchor, f"{cut.name} is missing or cut short") from error
        if isinstance(error, _otf2.Error) and error.code != _otf2.ERROR_INTERRUPTED_BY_CALLBACK:
            raise _damaged(anchor, error.description) from error
        raise not_understood(anchor, "the measurement system", error) from error
    finally:
        register(previous, None)


def _damaged(anchor: Path, problem: str) -> GvarpError:
    return GvarpError(
        f"The OTF2 archive {anchor} is incomplete or damaged ({problem}). Copy it again, with {anchor.stem}.def and "
        f"the directory {anchor.stem}."
    )


def _processes(definitions: Any) -> list[list[Any]]:
    """Each rank's threads. MPI's list of locations is in rank order; without one, the processes' own order counts."""
    threads = defaultdict(list)
    for location in definitions.locations:
        if location.type == otf2.LocationType.CPU_THREAD:
            threads[location.group].append(location)
    for group in definitions.groups:
        if group.group_type == otf2.GroupType.COMM_LOCATIONS and group.paradigm == otf2.Paradigm.MPI:
            return [threads[location.group] for location in group.members]
    return list(threads.values())


def _describe(definitions: Any, processes: list[list[Any]]) -> Archive:
    synchronous = (
        metric
        for metric in definitions.metrics
        # A metric instance, such as a power meter's, has no occurrence, and the bindings compare only like with like.
        if hasattr(metric, "occurrence") and metric.occurrence == otf2.MetricOccurrence.SYNCHRONOUS_STRICT
    )
    members = (member for metric in synchronous for member in metric.members)
    names = dict.fromkeys(m.name for m in members if m.metric_mode == otf2.MetricMode.ACCUMULATED_START)
    regions = {region.name for region in definitions.regions}
    return Archive(
        ticks_per_s=definitions.clock_properties.timer_resolution,
        first_tick=definitions.clock_properties.global_offset,
        rank_of={location: rank for rank, threads in enumerate(processes) for location in threads},
        counters=sorted(names, key=lambda name: name != "PAPI_TOT_INS")[:MAX_COUNTERS],
        by_eztrace=EZTRACE_END in regions,
        has_all_messages=EZTRACE_END not in regions or not any(map(_INCOMPLETE_IN_EZTRACE.match, regions)),
    )


def _properties(definitions: Any, archive: Archive, processes: list[list[Any]], rank: int, run: str) -> Properties:
    node = place = processes[rank][0].group.system_tree_parent
    while node is not None and node.class_name != "node":
        node = node.parent
    host = None if archive.by_eztrace else node or place  # EZTrace has the program's name there
    date_ns = definitions.clock_properties.realtime_timestamp
    return Properties(
        host=host.name if host else "unknown",
        unix_offset_ns=0 if date_ns == _UNDEFINED else date_ns,
        # The library applies Score-P's clock offsets. EZTrace has none, and counts from each process's own start.
        clock=f"rank {rank}" if archive.by_eztrace else "otf2",
        run=run,
        rank=rank,
        size=len(processes),
        rank_source="import",
        counters=archive.counters,
    )


def _read_events(reader: Any, ranks: list[tuple[Rank, list[Any]]], anchor: Path, archive: Archive, bar: tqdm) -> None:
    """Past a cut, the library reads on in stale memory, so the events are counted."""
    threads = {
        location: rank.thread(number)
        for rank, locations in ranks
        for number, location in enumerate(locations)
        if location.number_of_events
    }
    # EZTrace states two events for every thread. An event has at least a byte, and a whole file has an end mark.
    files = {location: anchor.with_suffix("") / f"{location._ref}.evt" for location in threads}
    if archive.by_eztrace and (cut := next((file for file in files.values() if not _is_whole(file)), None)):
        raise _damaged(anchor, f"{cut.name} is missing or cut short")
    left = {
        place: file.stat().st_size if archive.by_eztrace else place.number_of_events for place, file in files.items()
    }
    for location, event in reader.events(list(threads)) if threads else ():
        left[location] -= 1
        if left[location] < 0:
            break
        threads[location].add(event)
        bar.update()
    for location, events in left.items():
        if events < 0 or (events and not archive.by_eztrace):
            raise _damaged(anchor, f"{location.group.name} lacks some of its events")


def _is_whole(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size < len(_END_MARK):
        return False
    with path.open("rb") as file:
        file.seek(-len(_END_MARK), io.SEEK_END)
        return file.read() == _END_MARK
