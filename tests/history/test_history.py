import json
import shutil
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gvarp.cli.main import main
from gvarp.history.figure import history_figure
from gvarp.history.peers import _medians_of_others
from gvarp.history.records import make_history
from gvarp.history.search import find_jobs
from tests.support import ROOT

from .cluster import HOUR_S, START_S, finding, write_job, write_month

FOUR = dict.fromkeys("abcd", 1.0)


@pytest.fixture
def history(tmp_path, capsys):
    """history(ARGUMENT...) gives what was printed, the warnings, and the JSON's hosts by name, with its GPUs."""

    def run(*arguments):
        capsys.readouterr()
        assert main(["history", *map(str, arguments), "--json", str(tmp_path / "history.json")]) == 0
        content = json.loads((tmp_path / "history.json").read_text())
        rows = {row["host"]: row for row in content["hosts"]} | {row["uuid"]: row for row in content["gpus"]}
        return *capsys.readouterr(), rows

    return run


@pytest.fixture
def jobs(tmp_path):
    """jobs(COUNT, OPTIONS) writes a job every 12 hours; OPTIONS gives `write_job`'s for each one's number."""

    def write(count, options):
        for job in range(count):
            write_job(tmp_path / "results" / f"job{job}", **{"hour": 12 * job, "speeds": FOUR} | options(job))
        return tmp_path / "results"

    return write


def suspects(rows):
    return {name for name, row in rows.items() if row["suspect"]}


@pytest.mark.parametrize("seed", range(3))
def test_three_slow_hosts_of_a_hundred_are_the_only_suspects(history, tmp_path, seed):
    slow = {"node07": 0.95, "node42": 0.9, "node99": 0.85}
    printed, warnings, rows = history(write_month(tmp_path / "month", seed, slow), "--exclude")
    assert (printed, warnings) == ("node07,node42,node99\n", "") and set(list(rows)[:3]) == set(slow)
    assert {host: rows[host]["reference_speed"] for host in slow} == pytest.approx(slow, abs=0.015)
    assert history(write_month(tmp_path / "clean", seed, {}), "--exclude")[0] == "\n"


def test_since_when_and_what_it_cost(history, jobs, tmp_path):
    results = jobs(20, lambda job: {"speeds": {"a": 1, "b": 0.8 if job >= 12 else 1}, "proven": True})
    printed, _, rows = history(results, "--figure", tmp_path / "figure.png")
    assert suspects(rows) == {"b"} and rows["b"]["since_unix_s"] == START_S + 144 * HOUR_S
    assert [rows["b"][key] for key in ("jobs", "slow_jobs", "lost_s", "speed")] == [20, 8, 8 * 20, 0.8]
    assert printed.startswith("1 suspect host: b (20 jobs on 2 hosts, 2027-01-15 to 2027-01-24).")
    assert "2027-01-21 08:00  ............xxxxxxxx" in printed
    assert Image.open(tmp_path / "figure.png").width == 1200
    dots, rings, band = history_figure(make_history(*find_jobs([results]))).axes[0].collections
    assert len(dots.get_offsets()) == 40 and len(rings.get_offsets()) == 8
    assert band.get_segments()[0][0].tolist() == rings.get_offsets()[0].tolist()


def test_a_host_that_others_often_disturb(history, jobs):
    rows = history(jobs(20, lambda job: {"findings": [finding("c")] * (job % 2)}))[2]
    assert suspects(rows) == {"c"} and rows["c"]["causes"] == {"cpu_contention": 10} and rows["c"]["lost_s"] == 100


def test_hosts_that_run_jobs_alone_are_compared_on_the_reference_loop(history, jobs):
    rows = history(jobs(20, lambda job: {"speeds": {"abcd"[job % 4]: 0.9 if job % 4 == 2 else 1}}))[2]
    assert suspects(rows) == {"c"} and rows["c"]["reference_speed"] == 0.9


def test_without_proof_it_takes_several_programs(history, jobs):
    options = {"speeds": FOUR | {"c": 0.9}, "reference": False}
    assert suspects(history(jobs(8, lambda job: options | {"command": ["python", f"{job % 4}.py"]}))[2]) == {"c"}


def test_a_slow_gpu_makes_its_host_a_suspect(history, jobs):
    row = {"name": "H100", "proven": True}
    gpus = [row | {"host": "abcd"[i // 2], "uuid": f"GPU-{i}", "ranks": [2 * i], "speed": 1} for i in range(8)]
    gpus[5]["speed"] = 0.9
    printed, _, rows = history(jobs(6, lambda job: {"gpu_speeds": gpus}))
    assert suspects(rows) == {"c", "GPU-5"} and rows["GPU-5"]["speed"] == 0.9 and "c GPU-5  SUSPECT" in printed
    assert rows["c"]["slow_jobs"] == 6 and rows["c"]["lost_s"] == rows["GPU-5"]["lost_s"] > 0


INNOCENT = {
    "the program's imbalance": lambda job: {"work": {"c": 1.3}, "findings": [finding("c", "imbalance")]},
    "more work that the counters missed": lambda job: {
        "work": {"c": 1.1},
        "proven": True,
        "findings": [finding("c", "imbalance", own_work=True)],
    },
    "rank 0's duties": lambda job: {
        "work": {"a": 1.3},
        "reference": False,
        "command": [str(job)],
        "findings": [finding("a", "io", ranks=[0])],
    },
    "the job's own threads": lambda job: {"findings": [finding("c", "oversubscribed")]},
    "a busy network": lambda job: {"findings": [finding("c", "network", hosts=list("abcd"))]},
    "unsure findings": lambda job: {"findings": [finding("c", confidence="low")]},
    "an older processor": lambda job: {"speeds": FOUR | {"c": 0.7}, "proven": True, "cpus": {"c": "Opteron"}},
}


@pytest.mark.parametrize("case", INNOCENT)
def test_what_is_not_held_against_a_host(history, jobs, case):
    rows = history(jobs(12, INNOCENT[case]))[2]
    assert [(row["suspect"], row["slow_jobs"], row["jobs"]) for row in rows.values()] == [(False, 0, 12)] * 4


@pytest.mark.parametrize(
    ("slow_hours", "good_hours", "state"),
    [
        (range(100, 110), [0, 30, 60, 130], "one bad day"),
        (range(0, 120, 12), [130, 140, 150], "recovered"),
        (range(100, 110), [0, 30, 60], "suspect"),
        ([50, 100], [], None),
    ],
)
def test_slowness_that_passed(history, jobs, slow_hours, good_hours, state):
    hours = [*slow_hours, *good_hours]
    results = jobs(len(hours), lambda j: {"hour": hours[j], "speeds": FOUR | {"c": 0.8 if j < len(slow_hours) else 1}})
    row = history(results)[2]["c"]
    assert (row["state"], row["suspect"], row["slow_jobs"]) == (state, state == "suspect", len(slow_hours))


def test_stored_damaged_repeated_and_foreign_results(history, jobs):
    results = jobs(5, lambda job: {})
    samples = [shutil.copytree(path, results / path.name) for path in (ROOT / "tests/samples").glob("result*")]
    shutil.copytree(results / "job0", results / "again" / "job0")
    (results / "loop").symlink_to(results)
    (results / "summary.json").write_text('{"loss": 0.1}')
    (results / "job1/summary.json").write_text('{"gvarp": "1", "format": 2, "ra')
    (results / "job2/host.csv").write_text("0,a\n")
    write_job(results / "future", 0, FOUR, format=99)
    write_job(results / "negative", 0, FOUR, duration_s=-1)
    _, warnings, rows = history(results, results / "job3" / "summary.json")
    assert [name in warnings for name in ("job1", "job2", "future", "negative")] == [True] * 4
    assert len(warnings.splitlines()) == 4 and rows["a"]["jobs"] == 3 and rows["node1"]["jobs"] == 2
    assert [history(path)[2]["node1"]["jobs"] for path in samples] == [1] * len(samples)
    assert history(results / "result1")[2]["node1"]["causes"] == {"cpu_contention": 1}


def test_names_stay_names(history, jobs, tmp_path):
    hosts = {f"good{n}": 1 for n in range(30)} | dict.fromkeys(["n7.example.org", "$(x) $\\frac$ \x1b[2J"], 0.8)
    results = jobs(6, lambda job: {"speeds": hosts})
    printed, warnings, rows = history(results, "--exclude", "--figure", tmp_path / "figure.svg")
    assert len(suspects(rows)) == 2 and printed == "n7\n" and "is left out" in warnings
    assert "\x1b" not in history(results)[0] + warnings


def test_nothing_to_read(tmp_path, capsys):
    assert main(["history", str(tmp_path), "--exclude"]) == 1 and main(["history", str(tmp_path / "absent")]) == 2
    printed, errors = capsys.readouterr()
    assert printed == "" and "found no result" in errors and "does not exist" in errors


@given(st.lists(st.integers(1, 6).map(float), min_size=2, max_size=9))
def test_medians_of_others(values):
    assert list(_medians_of_others(values)) == [median(values[:i] + values[i + 1 :]) for i in range(len(values))]


def link(*hosts):
    return finding(hosts[0], "network", hosts=list(hosts), direction="between")


def test_a_link_between_two_hosts_goes_to_the_end_that_is_slow_with_every_partner(history, jobs):
    results = jobs(12, lambda job: {"speeds": {"c": 1, "abd"[job % 3]: 1}, "findings": [link("c", "abd"[job % 3])]})
    assert suspects(history(results)[2]) == {"c"}


def test_two_hosts_that_only_ever_ran_together_are_not_told_apart(history, jobs):
    assert suspects(history(jobs(12, lambda job: {"findings": [link("b", "c")]}))[2]) == set()


def test_jobs_on_one_host_do_not_clear_its_link(history, jobs):
    slow = {"findings": [finding("c", "network", direction="out")]}
    results = jobs(20, lambda job: slow if job < 8 else {"speeds": {"c": 1}})
    assert suspects(history(results)[2]) == {"c"}


def test_noisy_speeds_do_not_drown_a_slow_link(history, jobs):
    def job(number):
        speeds = FOUR | {"abcd"[number % 4]: 0.9, "abd"[number % 3]: 0.95}
        return {"speeds": speeds, "findings": [finding("c", "network", pattern="throughout")] * (number % 4 > 0)}

    assert suspects(history(jobs(12, job))[2]) == {"c"}


def test_a_job_that_hardly_computes_tells_no_speed(history, jobs):
    results = jobs(12, lambda job: {"work": {"c": 2}, "proven": True, "terms_s": {"computing": 0.5}})
    assert [(row["speed"], row["suspect"]) for row in history(results)[2].values()] == [(None, False)] * 4
