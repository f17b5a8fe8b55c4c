"""churn.py SECONDS: makes and drops all that the sampler reads, and fills freed memory with text that is no name."""

import _ctypes
import ctypes
import gc
import os
import random
import sys
import threading
import time
import warnings

warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
sys.setrecursionlimit(20_000)
tracer = ctypes.CDLL(None)
tracer.gvarp_region_begin(b"churn", ctypes.c_int64(0))


def functions(chance):
    for _ in range(30):
        name, scope = f"made_{chance.randrange(300)}", {}
        body = "    x += len(str(x))\n" * chance.randrange(1, 60)
        exec(compile(f"def {name}(x):\n{body}    return [x * i for i in range(50)]", f"<{name}>", "exec"), scope)
        scope.pop(name)(1)
        scope["litter"] = ["not a name!" * chance.randrange(1, 30) for _ in range(40)]


def down(depth):
    return sum(map(up, [depth - 1])) if depth % 50 == 1 else up(depth - 1)


def up(depth):
    return down(depth) if depth > 0 else 0


def recursion(chance):
    up(chance.randrange(3000))


def generators(chance):
    def chain(depth):
        yield from chain(depth - 1) if depth else range(20)

    list(zip(chain(chance.randrange(100)), range(chance.randrange(20)), strict=False))
    gc.collect(0)


def threads(chance):
    works = [chance.choice([functions, recursion, generators]) for _ in range(4)]
    started = [threading.Thread(target=work, args=(random.Random(chance.random()),)) for work in works]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def libraries(chance):
    library = ctypes.CDLL(chance.choice(["libBrokenLocale.so.1", "libresolv.so.2", "libanl.so.1"]))
    _ctypes.dlclose(library._handle)


def worker(chance):
    if chance.random() > 0.05:
        return
    if not (child := os.fork()):
        threads(chance)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


chance, end = random.Random(1), time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    chance.choice([functions, recursion, generators, threads, libraries, worker])(chance)
tracer.gvarp_region_end()
