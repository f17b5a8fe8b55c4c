"""script.py [START_METHOD]: computes, sleeps and compresses, while a worker of that kind computes."""

import ctypes
import multiprocessing
import os
import sys
import time
import zlib


def for_a_while(seconds=0.3):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        yield


def count():
    for _ in for_a_while():
        sum(i * i for i in range(20_000))  # count


def nap():
    time.sleep(0.3)  # nap


class Archive:
    def pack(self):
        for _ in for_a_while():
            zlib.compress(os.urandom(1 << 10) * 500, 9)


def augment():
    for _ in for_a_while(1):
        sum(range(100_000))


if __name__ == "__main__":
    tracer = ctypes.CDLL(None)
    tracer.gvarp_region_begin(b"all", ctypes.c_int64(0))
    workers = [multiprocessing.get_context(method).Process(target=augment) for method in sys.argv[1:]]
    for worker in workers:
        worker.start()
    count()
    nap()
    Archive().pack()
    for worker in workers:
        worker.join()
    tracer.gvarp_region_end()
