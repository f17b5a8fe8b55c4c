"""The budget, a finding's terms and a hang, as report.html shows them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gvarp.report.budget import MAX_BARS, TERMS, budget_bars, write_budget
from gvarp.report.html_terms import term_charts
from gvarp.report.terminal import summary_lines

from .results import ending, finding, made_up, slower_steps

HEAT = {"calc": np.ones((4, 100))}
BUSY = [0.0] * 40 + [0.5] * 20 + [0.0] * 40
TERMS_OVER_TIME = {
    "start_s": 0,
    "step_s": 0.1,
    "shares": {"computing": [0.9 - busy for busy in BUSY], "run queue": BUSY, "files": [0] * 100},
}


def test_the_budget_of_each_rank(opened):
    budget = {"compute_s": [9, 2, 2, 2], "wait_s": [0, 7, 7, 7], "transfer_s": [1] * 4}
    page = opened(made_up(HEAT, budget=budget, steps={"count": 450, "median_s": 0.0102}), width=360)
    widths = page.js(
        "return [...document.querySelectorAll('.stack')].map(bar => Object.fromEntries("
        "[...bar.children].map(part => [part.className, part.offsetWidth / bar.offsetWidth])))"
    )
    assert widths[1] == pytest.approx({"compute_s": 0.9, "transfer_s": 0.1}, abs=0.01)
    assert widths[4] == pytest.approx({"compute_s": 0.2, "wait_s": 0.7, "transfer_s": 0.1}, abs=0.01)
    assert widths[0]["compute_s"] == pytest.approx(0.375, abs=0.01) and page.fits()
    text = page.text("#budget")
    assert "computing\n38%" in text and "GPU" not in text and "450 steps, usually of 10.2 ms" in page.text("#steps")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 5000), st.floats(0, 1))
def test_the_bars_show_the_culprit_and_the_rank_that_all_wait_for(ranks, place):
    """The culprit waited for a core, so it computed no more than the others."""
    budget, heavy = {name: np.ones(ranks) for name in TERMS}, int(place * (ranks - 1))
    budget["wait_s"][heavy], culprit = 0, ranks // 3
    bars = budget_bars(budget, [finding([culprit], 0, 1), *(finding(range(ranks), 0, 1) for _ in range(9))])
    assert len(bars) <= MAX_BARS and {heavy, culprit} <= {bar.rank for bar in bars}
    assert bars[0][:2] == ((culprit, "finding 1") if ranks > MAX_BARS else (0, ""))


def test_the_budget_file(tmp_path):
    write_budget(tmp_path / "budget.csv", {"compute_s": np.array([1.5, 2]), "wait_s": np.array([0.5, 0])}, ["a", "=b"])
    assert pd.read_csv(tmp_path / "budget.csv").to_dict("list") == {
        "rank": [0, 1],
        "host": ["a", "'=b"],
        "compute_s": [1.5, 2],
        "wait_s": [0.5, 0],
    }


def test_a_selected_finding_shows_its_terms_and_who_intruded(opened):
    details = {"share": 0.8, "other_causes": [{"cause": "gc", "share": 0.2}], "steps": [150, 299]}
    details |= {"intruders": [{"name": "<b>stress", "pid": 4711}], "terms": TERMS_OVER_TIME}
    page = opened(made_up(HEAT, findings=[finding([1], 4, 6, **details)]), width=360)
    assert " ".join(page.text(".terms").split()) == "run queue computing 0 s 10.0 s"
    chart, window, area = (
        page.js("return arguments[0].getBoundingClientRect()", page.one(f".terms {part}"))
        for part in ("svg", "rect", "path")
    )
    assert [(window["left"] - chart["left"]) / chart["width"], window["width"] / chart["width"]] == pytest.approx(
        [0.4, 0.2], abs=0.01
    )
    assert area["height"] == pytest.approx(18, abs=0.5) and page.fits()
    text = page.text("#finding-1")
    assert all(words in text for words in ("<b>stress (pid 4711)", "150 to 299", "gc (20% of the loss)"))


@pytest.mark.parametrize(("start_s", "end_s", "first"), [(0, 10, "computing"), (4.01, 4.01, "run queue")])
def test_terms_of_the_whole_run_and_of_an_instant(start_s, end_s, first):
    charts = term_charts(finding([0], start_s, end_s, terms=TERMS_OVER_TIME), 10).charts
    assert len(charts) == 2 and charts[0].name == first


@pytest.mark.parametrize("width", [360, 1400])
def test_a_hang_is_the_first_screen(opened, width):
    result = made_up(HEAT, findings=[finding([0], 0, 1)], status="hang", ending=ending())
    page = opened(result, width=width, height=740)
    assert page.js("return document.querySelector('.place:last-of-type').getBoundingClientRect().bottom") < 740
    culprit, others = (" ".join(place.text.split()) for place in page.all(".place"))
    assert culprit.startswith("Rank 1 holds the job up node0 Asleep, after gloo::allreduce at train (train.py:51)")
    assert culprit.endswith(", for 12.0 s load_batch (train.py:22) train (train.py:40)")
    assert others == "Ranks 0, 2-3 node0 In gloo::allreduce at train (train.py:51), for 12.0 s, waiting for rank 1"
    assert page.text("main").startswith("What to do\nLook at what rank 1") and page.fits()


def test_a_deadlock_is_called_one_and_an_unfinished_job_is_not_stuck(opened):
    assert "Deadlock" in opened(made_up(HEAT, ending=ending(deadlock=True))).text("#ending")
    text = opened(made_up(HEAT, ending=ending(hung=False, advice=""))).text("main")
    assert "What to do" not in text and "Where the ranks last were" in text and "stuck" not in text


def is_red(page, selector, style):
    red, green, blue = map(int, re.findall(r"\d+", page.one(selector).value_of_css_property(style))[:3])
    return red > 2 * max(green, blue)


@pytest.mark.parametrize(("status", "lost_s", "red"), [("slowed", 1, True), ("healthy", 0.09, False)])
def test_a_loss_under_one_percent_is_not_red(opened, status, lost_s, red):
    page = opened(made_up(HEAT, status=status, findings=[finding([0], 0, 1, job_lost_s=lost_s)]))
    assert is_red(page, "header", "border-left-color") == is_red(page, ".number", "background-color") == red


def test_losses_that_are_no_findings_are_told(opened):
    start = {"label": "start-up", "start_s": 0, "end_s": 0.4, "job_lost_s": 0.2, "sentence": "It read its input."}
    text = opened(made_up(HEAT, expected=[start], unlisted={"count": 7, "lost_s": 0.03})).text("#others")
    assert "Start-up\nIt read its input. 200 ms" in text
    assert "7 slowdowns were too small to be findings. Together they cost 30.0 ms." in text


def test_a_minor_finding_is_listed_and_named_on_the_chart(opened):
    minor = finding([1], 4, 6, sentence="Rank 1 shared <b>its core.", job_lost_s=0.6)
    page = opened(slower_steps(findings=[], minor_findings=[minor], notes=["The trace is thinned."]))
    assert "Rank 1 shared <b>its core.\nNext: Run top there. 600 ms" in page.text("#minor")
    assert "cpu_contention" in page.move(page.on_chart(5)) and "The trace is thinned." in page.text("#coverage")


@pytest.mark.parametrize("width", [360, 1400])
def test_a_first_failure_and_its_stack_are_the_first_screen(opened, width):
    failure = {"rank": 1, "ranks": [1], "host": "node0", "gpu": None, "kind": "signal", "certain": True}
    failure |= {"how": "SIGSEGV in pack<int> (app.c:7)", "stack": ["pack<int> (app.c:7)", "main (app.c:30)"]}
    attempts = [
        {"start_unix_s": 1.8e9 + 5 * n, "end_unix_s": 1.8e9 + 5 * n + 4, "first_failure": failure} for n in (0, 1)
    ]
    result = slower_steps(status="failed", ending=ending(hung=False, first_failure=failure), attempts=attempts)
    page = opened(result, width=width, height=740)
    assert " ".join(page.text("#first-failure").split()) == (
        "Rank 1 failed first node0 With SIGSEGV in pack<int> (app.c:7) pack<int> (app.c:7) main (app.c:30)"
    )
    assert page.box("#first-failure")["bottom"] < 740 and page.fits()
    assert page.text("#attempts").count("main (app.c:30)") == 2
    assert "   Stack: pack<int> (app.c:7), called from main (app.c:30)" in summary_lines(result, Path("out"))


def test_a_healthy_run_shows_what_to_fix_on_the_first_screen(opened):
    hotspots = [{"function": "solve", "file": "app.c", "line": 41, "share": 0.44}]
    efficiency = {"parallel": 0.71, "load_balance": 0.8, "serialization": 0.93, "transfer": 0.95}
    fixes = [{"what": "balance", "gain_s": 2, "sentence": "Even work would save 2.00 s."}]
    page = opened(slower_steps(findings=[], hotspots=hotspots, efficiency=efficiency, first_fixes=fixes), height=700)
    assert page.text(".words").startswith("What to fix first\nEven work would save 2.00 s.\nHotspots")
    assert "solve app.c:41 44%" in page.text("#hotspots")
    assert re.findall(r"\d+%", page.text("#efficiency")) == ["71%", "80%", "93%", "95%"]
    assert page.box("#efficiency")["bottom"] < 700


@pytest.mark.parametrize("count", [3, 32])
def test_a_network_finding_shows_hosts_against_hosts(opened, count):
    hosts = [f"<i>node{number}" for number in range(count)]
    slowdown = [[None if a == b else 4.0 if a == hosts[1] else 1.0 for b in hosts] for a in hosts]
    page = opened(slower_steps({"hosts": hosts[1:2], "links": {"hosts": hosts, "slowdown": slowdown}}), width=360)
    cells = page.js(
        "return [...document.querySelectorAll('.links .used')].map(e => [e.title, getComputedStyle(e).backgroundColor])"
    )
    slow = {colour for title, colour in cells if title.startswith("<i>node1 to")}
    usual = {colour for title, colour in cells if not title.startswith("<i>node1 to")}
    assert len(cells) == count * (count - 1) and len(slow) == len(usual) == 1 and slow != usual
    assert "<i>node1 to <i>node0: 4.0 times as long" in dict(cells) and page.fits() and not page.all("i")
    assert [cell.text for cell in page.all(".links .blamed")] == ["<i>node1"] * 2
