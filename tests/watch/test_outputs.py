"""The metrics file, the user's command and the terminal."""

import io
import json
import shutil
import time

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from gvarp import GvarpError
from gvarp.watch.alert_command import AlertCommand
from gvarp.watch.lines import log_line
from gvarp.watch.look import Event, Look, Standing
from gvarp.watch.metrics import MOST_HOSTS, MetricsFile
from gvarp.watch.view import View
from tests.support import need, run

ODD = 'a"b\\c\n} 1\n# [red]\x1b[2J\ud800$(touch made) é'
HOSTS = [f"{ODD}{rank}" for rank in range(100)] + ["x" * 5000 + str(rank) for rank in range(100)]
FINDING = {"ranks": [7], "hosts": HOSTS, "cause": "io", "performance": 0.5, "sentence": f"In {ODD}.", "advice": ODD}


def standing(**keys):
    heat = np.ones((len(HOSTS), 300))
    heat[7, 200:], heat[:, :5] = 0.5, np.nan
    budget = {"compute_s": 21, "wait_s": 6, "transfer_s": 3, "io_s": 0, "device_wait_s": 0, "other_s": 0}
    return Standing(ODD, HOSTS, 1.8e9, 30, look=Look(0, 30, [], budget=budget, step_s=0.0125, heat=heat), **keys)


def test_prometheus_accepts_the_metrics_whatever_the_names(tmp_path):
    need(shutil.which("promtool"), "promtool is not installed")
    path = tmp_path / "gvarp.prom"
    metrics = MetricsFile(path, pytest.fail)
    run("promtool", "check", "metrics", input=path.read_text())
    metrics.count(Event("slowdown", 0, {}))
    metrics.write(standing(hung=True, stall={"culprits": list(range(90, 200))}), [FINDING, FINDING])
    run("promtool", "check", "metrics", input=path.read_text())
    families = {family.name: family.samples for family in text_string_to_metric_families(path.read_text())}
    assert len(families["gvarp_slow_host_speed_ratio"]) == MOST_HOSTS and families["gvarp_slowdowns"][0].value == 1
    assert {sample.labels["part"]: sample.value for sample in families["gvarp_time_ratio"]}["wait"] == 0.2
    assert sum(sample.value for sample in families["gvarp_hang_culprit_ranks"]) == 110
    assert list(tmp_path.iterdir()) == [path]


def test_metrics_replace_no_other_file_and_a_failure_is_told_once(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(GvarpError, match="would be lost"):
        MetricsFile(tmp_path / "notes", pytest.fail)
    with pytest.raises(GvarpError, match="writable directory"):
        MetricsFile(tmp_path / "no" / "such", pytest.fail)
    (tmp_path / "folder").mkdir()
    warnings = []
    metrics = MetricsFile(tmp_path / "folder" / "file", warnings.append)
    shutil.rmtree(tmp_path / "folder")
    for _ in range(3):
        metrics.write(standing(), [])
    assert len(warnings) == 1


def test_the_command_gets_each_event_in_order_on_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings = []
    command = AlertCommand("cat >> events; exit 7", warnings.append)
    for name in ("slowdown", "recovered"):
        command.send(Event(name, 1.5, {"finding": FINDING}))
    command.close()
    got = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    assert got == [{"event": name, "unix_s": 1.5, "finding": FINDING} for name in ("slowdown", "recovered")]
    assert len(warnings) == 2 and "exit code 7" in warnings[0] and not (tmp_path / "made").exists()


def test_a_command_that_hangs_is_stopped_with_its_children(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings = []
    command = AlertCommand("(while :; do echo >> alive; sleep 0.02; done) & sleep 1000", warnings.append)
    command.send(Event("slowdown", 0, {"finding": FINDING}))  # more than a pipe holds
    command.close(wait_s=0.3)
    (tmp_path / "alive").unlink(missing_ok=True)
    time.sleep(0.2)
    assert "was stopped" in warnings[0] and not (tmp_path / "alive").exists()


@pytest.mark.parametrize("width", [40, 100])
def test_the_terminal_shows_the_slowest_ranks_and_takes_no_orders(width):
    screen = io.StringIO()
    with View(Console(file=screen, width=width, height=50, color_system=None), "trace") as view:
        view.show(standing(), [FINDING])
    text = screen.getvalue()
    rows = [line for line in text.splitlines() if line.startswith("rank ")]
    assert len(rows) == 8 and [row.endswith(" 50%") for row in rows] == [row.startswith("rank   7") for row in rows]
    assert "a step takes 12.5 ms, computing 70%, waiting 20%" in " ".join(text.split())
    assert "\x1b" not in text and "[red]" in text
    assert log_line(Event("slowdown", 0, {"finding": FINDING})).isprintable()
