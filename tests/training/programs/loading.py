"""A rank whose data-loader workers mark more regions than it does. The argument is how they start."""

import multiprocessing
import sys

import gvarp


def work() -> None:
    for _ in range(50):
        with gvarp.region("sample"):
            pass


if __name__ == "__main__":
    for _epoch in range(2):  # the first workers start before this process has recorded anything
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
        worker.start()
        worker.join()
        with gvarp.region("step"):
            pass
