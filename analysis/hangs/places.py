"""Where one rank of an unfinished job is, and what it waits for."""

from enum import Enum
from typing import NamedTuple

from ...trace.definitions import Comm, PythonFrame
from ..read.liveness import Life
from .falls import Fall

# Ranks write their last statuses up to a second apart, so shorter waits say nothing about who is missing.
STUCK_NS = 2_000_000_000
ANY_RANK = -2  # among a position's peers


class State(Enum):
    IN_CALL = "in_call"
    POLLING = "polling"
    COMPUTING = "computing"  # anywhere outside traced calls
    ENDED = "ended"
    NO_CALL = "no_call"
    UNKNOWN = "unknown"  # recording had stopped


class Doing(Enum):
    """What a rank was measured to do outside traced calls."""

    ASLEEP = "asleep"
    COMPUTING = "computing"
    IN_FILES = "in_files"


class Entry(NamedTuple):
    """A collective that a rank has entered and not left."""

    comm: Comm | None  # None for MPI_Init
    ordinal: int | None  # how many the rank made on that communicator before; None if its trace has holes
    node: int


class Position(NamedTuple):
    """Times are Unix times on the rank's own clock."""

    rank: int
    state: State
    node: int  # the call that it is in, or the last that it left
    since_ns: int
    alive_ns: int
    progress_ns: int  # when any of its threads or GPUs last finished something other than a poll
    usual_ns: int = 0  # the longest that its main loop went without such progress before
    slept_ns: int = 0  # the longest that it slept there between two calls
    in_loop: bool = False  # it is past its first phase
    life: Life = Life.GONE
    dumped: bool = False  # it is known from a Flight Recorder dump, which has no time of its own
    doing: Doing | None = None
    stack: tuple[PythonFrame, ...] = ()
    sends_to: frozenset[int] = frozenset()
    receives_from: frozenset[int] = frozenset()
    either_way: bool = False  # its call both sends and receives, and only one peer is recorded
    entries: tuple[Entry, ...] = ()
    queued: tuple[Entry, ...] = ()  # collectives that it has issued, but cannot begin before it leaves its call
    countable: bool = True  # its trace has no holes
    initialized: bool = False
    has_free_thread: bool = False  # another thread has called MPI, and is in no call now
    call_ns: int = 0  # when it entered a call that has not returned; its trace has nothing of the time since
    bytes: int = 0  # of the message that it is sending, if that is known
    fall: Fall | None = None  # how its process ended
    oom_kill_ns: int = 0  # when it last saw that the out-of-memory killer had struck on its host

    @property
    def waiting(self) -> bool:
        return self.state in (State.IN_CALL, State.POLLING)

    @property
    def stuck(self) -> bool:
        return self.waiting and (self.dumped or self.alive_ns - self.since_ns >= STUCK_NS)

    @property
    def peers(self) -> frozenset[int]:
        return (self.sends_to | self.receives_from) - {ANY_RANK}
