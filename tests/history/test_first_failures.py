"""First failures are counted by host and GPU, and only the hardware's make a suspect."""

from gvarp.history.records import as_json, make_history
from gvarp.history.search import find_jobs
from gvarp.history.table import history_lines
from tests.history.cluster import write_job


def attempt(host, kind, **changes):
    failure = {"host": host, "ranks": [5], "gpu": None, "kind": kind, "hardware": False, "alike": 0}
    return {"first_failure": failure | changes}


def test_first_failures_are_counted(tmp_path):
    for day in range(6):
        attempts = [
            attempt("gone", "gpu", gpu="GPU-1", hardware=True),
            attempt("b", "exception"),
            attempt("a", "signal", alike=7),
            {"first_failure": None},
        ]
        write_job(tmp_path / str(day), 30 * day, dict.fromkeys("abcdefghijkl", 1), attempts=attempts)
    history = make_history(*find_jobs([tmp_path]))
    told = as_json(history)
    hosts = {host["host"]: (host["first_failures"], host["suspect"]) for host in told["hosts"]}
    assert [hosts[name] for name in ("gone", "b", "a")] == [({"gpu": 6}, True), ({"exception": 6}, False), ({}, False)]
    assert [(gpu["uuid"], gpu["first_failures"]) for gpu in told["gpus"]] == [("GPU-1", {"gpu": 6})]
    assert ["b", "6", "6", "exception", "(6)"] in [line.split() for line in history_lines(history)]
