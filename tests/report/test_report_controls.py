"""The report's controls, its theme and its line breaks, in Chromium."""

import itertools
import re

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from gvarp.report.html import write_report

from .browser import CTRL, SHIFT, Page
from .results import finding, made_up, one_slow_rank, slower_steps

# Per text on the page: its colour, and the first colour behind it.
COLOURS_OF_TEXT = """
const ground = e => getComputedStyle(e).backgroundColor.startsWith('rgba') ? ground(e.parentElement) : e;
return [...document.querySelectorAll('body *:not(.scale *)')]
  .filter(e => e.checkVisibility() && [...e.childNodes].some(node => node.nodeType === 3 && node.data.trim()))
  .map(e => [e.textContent, getComputedStyle(e).color, getComputedStyle(ground(e)).backgroundColor]);
"""
# The pairs of a number and its unit that lie on two lines, at every width from a phone's up.
BROKEN_QUANTITIES = """
const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), ranges = [];
while (walker.nextNode()) {
  for (const match of walker.currentNode.data.matchAll(/[\\d.]+ (s|ms|MiB)\\b|[Rr]ank \\d+/g)) {
    ranges.push(new Range());
    ranges.at(-1).setStart(walker.currentNode, match.index);
    ranges.at(-1).setEnd(walker.currentNode, match.index + match[0].length);
  }
}
for (let width = 200; width < 500; width += 5) {
  document.body.style.width = `${width}px`;
  broken.push(...ranges.filter(range => range.getClientRects().length > 1).map(String));
}
return [ranges.length, broken];
"""


def rank_under_pointer(page):
    return int(re.search(r"Rank (\d+)", page.text("#tip"))[1])


@pytest.mark.parametrize(("across", "down"), [(0.45, 7777 / 16_000), (0.8, 0.93)])
def test_zooming_ranks_stays_on_the_rank_under_the_pointer(opened, across, down):
    """The first place is on the slow rank, and the second among equals."""
    page = opened(one_slow_rank(16_000, 100, 7777))
    page.hover(across, down)
    rank = rank_under_pointer(page)
    assert (rank == 7777) == (across == 0.45)
    for delta in (-120, -120, -120, -120, 120):
        page.wheel((across, down), delta, SHIFT, times=5)
        assert rank_under_pointer(page) == rank
    first, last = map(int, re.search(r"ranks (\d+) to (\d+)", page.text("#view")).groups())
    assert first <= rank <= last < first + 50


def test_switching_to_hosts_and_back_keeps_the_zoom(opened):
    page = opened(one_slow_rank())
    page.drag((0.305, 0.215), (0.595, 0.385))
    assert page.text("#view") == "3.0 to 6.0 s, ranks 21 to 38."
    page.one("#rows [value=hosts]").click()
    assert page.text("#view").startswith("3.0 to 6.0 s, 5 of 25 hosts.")
    assert "on node5" in page.hover(0.1, 0.05) and "on node9" in page.hover(0.1, 0.95)
    page.one("#rows [value=ranks]").click()
    assert page.text("#view") == "3.0 to 6.0 s, ranks 21 to 38."


def test_the_bare_wheel_scrolls_the_page(opened):
    page = opened(one_slow_rank(), height=560)
    page.wheel((0.5, 0.5), -200, CTRL)
    zoomed = page.text("#view")
    assert not zoomed.startswith("0.0") and page.js("return scrollY") == 0
    for delta, scrolled in ((40, 40), (-40, 0)):
        page.wheel((0.5, 0.5), delta)
        WebDriverWait(page.driver, 20, 0.02).until(lambda _, wanted=scrolled: page.js("return scrollY") == wanted)
        assert page.text("#view") == zoomed


def test_reset_keeps_the_focus(opened):
    page = opened(one_slow_rank())
    page.wheel((0.5, 0.5), -200, CTRL)
    page.js("document.getElementById('reset').focus()")
    ActionChains(page.driver).send_keys(Keys.ENTER).perform()
    assert page.text("#view").startswith("0.0 to 10.0 s")
    assert page.js("return [document.activeElement.id, document.activeElement.ariaDisabled]") == ["reset", "true"]


def test_a_file_that_was_cut_short_says_so(chromium, tmp_path):
    write_report(tmp_path / "whole.html", one_slow_rank())
    whole = (tmp_path / "whole.html").read_bytes()
    ends = [1024, *(whole.index(mark) + 40 for mark in (b'id="findings"', b'id="data-calc"', b'type="module"'))]
    for end in [*ends, len(whole)]:
        (tmp_path / f"{end}.html").write_bytes(whole[:end])
        page = Page(chromium, tmp_path / f"{end}.html", whole=end == len(whole))
        assert ("cut short" in page.text("body")) == (end < len(whole))


@pytest.mark.parametrize("width", [360, 1400])
def test_every_finding_has_its_own_number_on_the_map(opened, width):
    """Twenty lie in one place at the run's end, and one is of a category without a map."""
    findings = [finding([rank], rank, rank + 1) for rank in range(9)] + [finding([0], 9.9, 10)] * 20
    findings.append(finding([3], 1, 2, category="comm"))
    heat = {"calc": np.ones((16, 100)), "comm": np.full((16, 100), np.nan)}
    page = opened(made_up(heat, findings=findings), width=width)
    tags = page.js(
        "return [...document.querySelectorAll('.numbers span')].map(e => [e.textContent, e.getBoundingClientRect()])"
    )
    assert [int(number) for number, _ in tags] == list(range(1, 31)) and page.fits()
    for (_, a), (_, b) in itertools.combinations(tags, 2):
        assert abs(a["x"] - b["x"]) >= a["width"] or abs(a["y"] - b["y"]) >= a["height"]
    page.js("document.querySelector('.map').scrollIntoView({block: 'center'})")
    page.all(".numbers span")[11].click()
    assert page.text(".finding[open] .number") == "12"
    page.one("#marked").click()  # also while a finding is open
    assert page.text(".numbers") == "" and not page.canvas(layer=1).any()


@pytest.mark.parametrize("ranks", [2, 8, 100])
def test_a_number_is_on_the_row_of_its_rank(opened, ranks):
    """The first two findings want the same place, and the last has no room before it."""
    findings = [finding([1], 4, 5), finding([1], 4, 6), finding([ranks - 1], 0, 1)]
    page = opened(made_up({"calc": np.ones((ranks, 100))}, findings=findings))
    for number, found in enumerate(findings, 1):
        tag, (_, y) = page.box(f".numbers :nth-child({number})"), page.point(0, (found["ranks"][0] + 0.5) / ranks)
        assert tag["top"] + tag["height"] / 2 == pytest.approx(y, abs=3)


def test_the_zoom_stays_on_its_rank_and_time_while_the_hand_trembles(opened):
    page = opened(one_slow_rank(16_000, 300, 7777))
    x, y = page.point(0.45, 7777.5 / 16_000)
    for dx, dy in itertools.islice(itertools.cycle([(0, 0), (3, 4), (-2, -3), (4, -4)]), 18):
        page.notch((x + dx, y + dy), -120, SHIFT | CTRL)
    from_s, to_s, first, last = map(float, re.findall(r"\d+(?:\.\d+)?", page.text("#view")))
    assert first <= 7777 <= last < first + 20 and from_s <= 13.5 <= to_s < from_s + 1


def test_closing_a_finding_keeps_the_readers_own_zoom(opened):
    page = opened(one_slow_rank(bins=1000))
    page.drag((0.1005, 0.205), (0.1995, 0.395))
    own = page.text("#view")
    views = []
    for _ in range(4):  # close, open, close, open
        page.one("#finding-1 summary").click()
        views.append(page.text("#view"))
    assert views[0] == views[2] == own != views[1] == views[3]
    page.drag((0.2, 0.2), (0.6, 0.6))
    closer = page.text("#view")
    page.one("#finding-1 summary").click()
    assert page.text("#view") == closer and not page.all(".finding[open]")


def test_on_a_phone_the_tip_goes_away_and_the_buttons_fit_a_finger(opened):
    page = opened(slower_steps(), width=390, height=700, touch=True)
    slow, usual, header = page.on_chart(5.05), page.on_chart(2), (100, 30)
    assert page.tap(slow).startswith("Step 90: 100 ms") and page.tap(header) == ""
    assert page.tap(usual) and page.tap(usual) == "" and page.tap(slow)
    page.js("scrollBy(0, 30)")
    WebDriverWait(page.driver, 20, 0.02).until(lambda _: page.text("#tip") == "")
    assert all(page.box(control)["height"] >= 44 for control in ("#reset", "#toolbar label", "#rows", ".to-map"))
    assert page.fits() and "Ctrl" not in page.text("#help")


def test_printing_includes_the_evidence_of_every_finding(opened):
    page = opened(made_up({"calc": np.ones((2, 10))}, findings=[finding([0], 0, 1)] * 3))
    visible = "[...document.querySelectorAll('.evidence')].filter(e => e.checkVisibility()).length"
    page.js(f"addEventListener('beforeprint', () => window.printed = {visible})")
    page.driver.execute_cdp_cmd("Page.printToPDF", {})
    assert page.js(f"return [window.printed, {visible}]") == [3, 1]


def test_numbers_stay_with_their_units(opened):
    words = "Rank 1 lost 2.5 s, and rank 12 then waited 350 ms for 32 MiB, from 10.25 to 11.75 s. " * 2
    found = finding([1], 0, 1, sentence=words, evidence=f"Seen: {words}", advice=words)
    page = opened(made_up({"calc": np.ones((2, 10))}, findings=[found], verdict=words, warnings=[words]), width=600)
    count, broken = page.js(BROKEN_QUANTITIES)
    assert count >= 60 and broken == []


def luminance(colour):
    channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


def test_the_theme_follows_the_system_and_all_text_stays_readable(opened):
    """The contrast is that of WCAG's level AA."""
    findings = [finding([0], 0, 1, confidence=confidence) for confidence in ("high", "medium", "low")]
    findings[0] = slower_steps({"links": {"hosts": ["a"], "slowdown": [[None]]}}).summary["findings"][0]
    page = opened(slower_steps(findings=findings, warnings=["Mind `this`."]), dark=True)
    frames = []
    for dark in (True, False):
        page.set_theme(dark)
        assert (luminance(page.js("return getComputedStyle(document.body).backgroundColor")) < 0.02) == dark
        for text, *colours in page.js(COLOURS_OF_TEXT):
            darker, lighter = sorted(map(luminance, colours))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, text
        rows, columns = page.plot()
        frames.append(page.canvas()[rows.start - 1, columns.start + 5, :3].sum())
    assert frames[0] > frames[1], "the axes were drawn again"
