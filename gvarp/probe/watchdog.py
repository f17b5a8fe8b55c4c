"""Ends the job with one error when the ranks can no longer agree on anything: one hangs, or has died."""

import os
import socket
import threading
import time
from typing import NoReturn

STARTING_S = 300  # imports from a shared file system, and the first connections, can take minutes
# A rank that is stuck in its own work speaks first, then rank 0, then rank 1 in case rank 0 is frozen. When the first
# one exits, the launcher ends the others.
_TURN_S = 4
_SPEAKERS = 2


class Watchdog:
    def __init__(self, rank: int) -> None:
        self._rank, self._done = rank, threading.Event()
        self.timeout_s: float = STARTING_S
        self.step("joining the job")
        threading.Thread(target=self._watch, daemon=True).start()

    def step(self, doing: str, alone: bool = False, allow_s: float = 0) -> None:
        """Progress. `alone` says that the step waits for no other rank; `allow_s` is the time that it should take."""
        self.doing = doing
        self._state = (time.monotonic() + allow_s + self.timeout_s, alone)

    def close(self) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(0.5):
            deadline_s, alone = self._state
            if time.monotonic() > deadline_s + (0 if alone else _TURN_S * (1 + min(self._rank, _SPEAKERS))):
                cause = "hangs" if alone else "waits for another rank, or for the network,"
                remedy = "check that host" if alone else "check the hosts"
                after = f"after {self.timeout_s:g} s; {remedy}, or give a larger --timeout"
                self._exit(f"{cause} in {self.doing} {after}", alone)

    def fail(self, error: BaseException) -> NoReturn:
        """For an error in communication, which many ranks may get at once."""
        self.close()
        time.sleep(_TURN_S * min(self._rank, _SPEAKERS))
        self._exit(f"failed in {self.doing}: {first_line(error)}", alone=True)

    def _exit(self, what: str, alone: bool) -> NoReturn:
        if alone or self._rank < _SPEAKERS:
            line = f"gvarp probe: error: rank {self._rank} on {socket.gethostname()} {what}\n"
            os.write(2, line.encode(errors="replace"))
        os._exit(1)  # a normal exit would wait for the others in MPI_Finalize


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    # NCCL gives the cause last.
    return " ".join([*lines[:1], *lines[-1:]] if "Last error:" in lines else lines[:1]) or type(error).__name__
