"""Reads what `nsys export --type sqlite` writes. One file may hold several processes."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ..trace.definitions import Device
from ..trace.format import Kind
from .annotations import add_range
from .database import Database
from .faults import MALFORMED
from .profile import WHOLE_GRAPH, Profile
from .ranks import launched_as

_CUPTI = "CUPTI_ACTIVITY_KIND_"
_ON_DEVICE = ("globalPid", "start", "end", "deviceId", "streamId", "correlationId")
_ON_HOST = ("globalTid", "start", "end")
_MPI_TABLES = [f"MPI_{kind}_EVENTS" for kind in ("P2P", "COLLECTIVES", "START_WAIT", "OTHER")]
_ID_BITS = 24  # a global id is the machine's, the process's and the thread's, of which the last two have this many
_DIRECTIONS = dict(enumerate("copy HtoD DtoH HtoA AtoH AtoA AtoD DtoA DtoD HtoH PtoP HtoD DtoH DtoD".split()))  # noqa: SIM905
_MEMORIES = {0: "pageable", 1: "pinned", 4: "managed", 6: "managed"}
_THREAD_NAME, _PUSH_POP_RANGE, _START_END_RANGE, _DOMAIN_NAME = 39, 59, 60, 75
# Older versions of Nsight record MPI's calls as the ranges of this NVTX domain, and the rank in a thread's name.
_MPI_DOMAIN, _MPI_RANK = "MPI", re.compile(r"MPI Rank (\d{1,7})")
_API_VERSION = re.compile(r"_v\d{4,}$")
_UNIX_TIMES_NS = 10**18  # --ts-normalize has made later times Unix times already


def is_nsys(db: Database) -> bool:
    return "StringIds" in db.tables


def read_nsys(db: Database, path: Path, new_profile: Callable[[Path], Profile]) -> None:
    reader = _Reader(db)
    for process in reader.processes():
        reader.profiles[process] = new_profile(path)
    reader.describe()
    reader.read_device()
    reader.read_host()
    for profile in reader.profiles.values():
        profile.flush()


class _Reader:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.profiles: dict[int, Profile] = {}
        self._strings: dict[int, str] = {}
        # Times count from the session's start, and may lie a little before it.
        self._session_ns = next(db.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs"), (None,))[0] or 10**12

    def processes(self) -> list[int]:
        """Those that used a GPU, and so not launchers or a data loader's workers; else those with MPI or ranges."""
        on_gpu = [(_CUPTI + kind, "globalPid") for kind in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE")]
        for tables in (on_gpu, [("MPI_RANKS", "globalTid")], [("NVTX_EVENTS", "globalTid")]):
            found = {
                process
                for table, column in tables
                if self._db.has(table, column)
                for (process,) in self._db.execute(f"SELECT DISTINCT {column} >> {_ID_BITS} FROM {table}")
            }
            if found - {None}:
                return sorted(found - {None})
        return []

    def describe(self) -> None:
        db = self._db
        host = dict(db.rows("TARGET_INFO_SYSTEM_ENV", "name", "value")).get("Hostname") or ""
        programs = {process >> _ID_BITS: name for process, name in db.rows("PROCESSES", "globalPid", "name")}
        ranks = {thread >> _ID_BITS: rank for thread, rank in db.rows("MPI_RANKS", "globalTid", "rank")}
        for process, _, text in self._nvtx_names(_THREAD_NAME):
            if stated := _MPI_RANK.fullmatch(text):
                ranks.setdefault(process, int(stated[1]))
        columns = "id", "uuid", "busLocation", "name"
        gpus = {
            gpu: Device(*(str(text or "") for text in texts)) for gpu, *texts in db.rows("TARGET_INFO_GPU", *columns)
        }
        visible = list(db.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId"))
        settings = (value for name, value in db.rows("META_DATA_CAPTURE", "name", "value") if "ENVIRONMENT" in name)
        environment = {name: value.strip('"') for name, _, value in (str(text).partition("=") for text in settings)}
        for process, profile in self.profiles.items():
            profile.host, profile.pid = str(host), process % (1 << _ID_BITS)
            profile.program = str(programs.get(process) or "")
            profile.interpreted = profile.program.startswith(("python", "pt_"))
            profile.devices = {number: gpus[gpu] for pid, number, gpu in visible if pid == profile.pid and gpu in gpus}
            profile.rank = int(ranks.get(process, -1))
            profile.launched_as = launched_as(environment)

    def _nvtx_names(self, kind: int) -> list[tuple[int, int, str]]:
        """The process, the domain and the text of each NVTX record that names something of this kind."""
        if not self._db.has("NVTX_EVENTS", "eventType", "globalTid", "domainId", "text"):
            return []
        query = f"SELECT globalTid >> {_ID_BITS}, domainId, text FROM NVTX_EVENTS WHERE eventType = ? AND text NOTNULL"
        return self._db.execute(query, (kind,)).fetchall()

    def _events(self, table: str, *columns: str) -> Iterator[tuple]:
        """The rows of the wanted processes: profile, global id, start and end in Unix time, and the other columns."""
        profiles, session_ns = self.profiles, self._session_ns
        for global_id, start_ns, end_ns, *rest in self._db.rows(table, *columns):
            # A range that was never ended has no end, and a mark never has one.
            if global_id and end_ns is not None and (profile := profiles.get(global_id >> _ID_BITS)):
                offset_ns = session_ns * (start_ns < _UNIX_TIMES_NS)
                yield profile, global_id, start_ns + offset_ns, end_ns + offset_ns, rest

    def _string(self, number: int) -> str:
        if number not in self._strings:
            (self._strings[number],) = self._db.execute(
                "SELECT value FROM StringIds WHERE id = ?", (number,)
            ).fetchone()
        return self._strings[number]

    def read_device(self) -> None:
        shape = [f"{what}{axis}" for what in ("grid", "block") for axis in "XYZ"]
        for profile, _, start_ns, end_ns, row in self._events(f"{_CUPTI}KERNEL", *_ON_DEVICE, "demangledName", *shape):
            try:
                name = self._string(row[3])
                profile.add_device(Kind.KERNEL, name, start_ns, end_ns, *row[:3], 0, row[4:7], row[7:])
            except MALFORMED:
                profile.malformed += 1
        columns = "bytes", "copyKind", "srcKind", "dstKind"
        for profile, _, start_ns, end_ns, row in self._events(f"{_CUPTI}MEMCPY", *_ON_DEVICE, *columns):
            memories = sorted({_MEMORIES[kind] for kind in row[5:] if kind in _MEMORIES}, reverse=True)
            name = " ".join([_DIRECTIONS.get(row[4], "copy"), *memories])
            profile.add_device(Kind.COPY, name, start_ns, end_ns, *row[:4])
        for profile, _, start_ns, end_ns, row in self._events(f"{_CUPTI}MEMSET", *_ON_DEVICE, "bytes"):
            profile.add_device(Kind.MEMSET, "memset", start_ns, end_ns, *row)
        for profile, _, start_ns, end_ns, row in self._events(f"{_CUPTI}GRAPH_TRACE", *_ON_DEVICE, "graphId"):
            profile.add_device(Kind.KERNEL, f"{WHOLE_GRAPH}{row[3]}", start_ns, end_ns, *row[:3])

    def read_host(self) -> None:
        names: dict[int, str] = {}
        for profile, thread, *times, row in self._events(f"{_CUPTI}RUNTIME", *_ON_HOST, "nameId", "correlationId"):
            if row[0] not in names:
                names[row[0]] = _API_VERSION.sub("", self._string(row[0]))
            profile.add_call(names[row[0]], times[0], times[1], thread, row[1])
        columns = "eventType", "text", "textId", "endGlobalTid", "domainId"
        of_mpi = {(process, domain) for process, domain, text in self._nvtx_names(_DOMAIN_NAME) if text == _MPI_DOMAIN}
        with_mpi = set()
        for profile, thread, start_ns, end_ns, row in self._events("NVTX_EVENTS", *_ON_HOST, *columns):
            kind, text, text_id, last_thread, domain = row
            if kind == _PUSH_POP_RANGE or (kind == _START_END_RANGE and last_thread in (None, thread)):
                text = text or ("range" if text_id is None else self._string(text_id))
                if (thread >> _ID_BITS, domain) in of_mpi:
                    profile.add_call(text, start_ns, end_ns, thread)
                    with_mpi.add(profile)
                else:
                    add_range(profile, text, start_ns, end_ns, thread)
        for table in _MPI_TABLES:
            for profile, thread, start_ns, end_ns, (text_id,) in self._events(table, *_ON_HOST, "textId"):
                profile.add_call(self._string(text_id), start_ns, end_ns, thread)
                with_mpi.add(profile)
        for profile in with_mpi:
            profile.warnings.append("the profile's MPI calls count as waiting, and are not matched across ranks.")
