"""pauses.py SCENARIO: Python without any package. A test finds a line by the comment at its end."""

import ctypes
import os
import sys
import threading
import time

process = ctypes.CDLL(None)


def mark(name="mark"):
    if hasattr(process, "gvarp_region_begin"):
        process.gvarp_region_begin(name.encode(), ctypes.c_int64(0))
        process.gvarp_region_end()


def hold_the_interpreter(seconds, go):
    go.wait()
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


def yield_to(target, *arguments, name=None):
    """The thread waits for the interpreter until this one gives it up."""
    go = threading.Event()
    thread = threading.Thread(target=target, args=(*arguments, go), name=name, daemon=True)
    thread.start()
    time.sleep(0.01)
    go.set()
    return thread


def linger(go):
    hold_the_interpreter(0.2, go)
    time.sleep(60)


def pause():
    import gc
    import select
    import socket

    garbage = [[index] for index in range(300_000)]
    gc.collect()  # collects
    del garbage
    time.sleep(0.05)  # sleeps
    threading.Event().wait(0.05)  # locks
    ends = socket.socketpair()
    select.select([ends[0]], [], [], 0.05)  # selects
    yield_to(linger, name="t\N{LATIN SMALL LETTER O WITH DIAERESIS}kenizer")
    time.sleep(0.1)  # yields


def get_stuck():
    yield_to(hold_the_interpreter, 60)
    time.sleep(0.5)  # never gets the interpreter back


def observe():
    """Prints what a program, a debugger or a profiler can see of the hooks."""
    import gc

    seen, modules, path = [], list(sys.modules), list(sys.path)

    def note(frame, event, argument):
        seen.append((frame.f_code.co_name, frame.f_lineno, event))
        return note

    def act():
        time.sleep(0.01)
        gc.collect()
        try:
            time.sleep(-1)
        except ValueError as error:
            print(error)

    begin = getattr(process, "gvarp_region_begin", process.strlen)  # starts the hooks, under the observers' eyes
    sys.addaudithook(lambda event, _: event.startswith("import") and print(event))
    sys.settrace(note), sys.setprofile(note)
    begin(b"mark", ctypes.c_int64(0))
    act()
    sys.settrace(None), sys.setprofile(None)
    print(seen, list(sys.modules) == modules, sys.path == path, len(sys.meta_path), flush=True)
    if not (child := os.fork()):
        act()
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    if sys.argv[1] != "observe":
        mark()
    globals()[sys.argv[1]]()  # runs
