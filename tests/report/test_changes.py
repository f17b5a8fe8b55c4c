"""What a finding says has changed: the usual step beside the slow one, and the flame graph."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selenium.webdriver import ActionChains, Keys

from gvarp.report.html_flame import MAX_DEPTH, flame_graph

from .results import slower_steps, stack

FRAMES = """return Object.fromEntries([...document.querySelectorAll('.frame button')].filter(e => e.checkVisibility())
  .map(e => [e.textContent, [e.offsetWidth / e.closest('.flame').offsetWidth, e.style.getPropertyValue('--grown')]]))"""


def test_a_usual_step_stands_beside_a_slow_one(opened):
    page = opened(slower_steps())
    usual, slow = page.js(
        "return [...document.querySelectorAll('.two-steps .stack')]"
        ".map(bar => [...bar.children].map(part => part.offsetWidth / bar.offsetWidth))"
    )
    assert usual == pytest.approx([0.1, 0.4], abs=0.01) and slow == pytest.approx([0.1, 0.9], abs=0.01)
    text = " ".join(page.text(".two-steps").split())
    assert text.startswith("Usual 50.0 ms Slow 100 ms") and "Change computing 40.0 ms 90.0 ms +50.0 ms" in text


def test_the_flame_graph_shows_what_grew_down_to_the_line_and_enlarges_a_frame(opened):
    page = opened(slower_steps())
    frames = page.js(FRAMES)
    for name, width, grown in (("main", 1, "50.0%"), ("solve", 0.4, "0.0%"), ("app.c:20", 0.5, "100.0%")):
        assert frames[name] == [pytest.approx(width, abs=0.01), grown]
    buttons = {button.text: button for button in page.all(".frame button")}
    buttons["solve"].click()
    frames = page.js(FRAMES)
    assert frames["app.c:41"][0] == 1 and "rebuild_table" not in frames
    assert page.text(".reading") == "solve (app.c:41): usual 40.0 ms, slow 40.0 ms"
    ActionChains(page.driver).send_keys(Keys.ARROW_UP, Keys.ENTER, Keys.ARROW_DOWN).perform()
    assert page.text(".reading") == "rebuild_table (app.c:20): usual 0 s, slow 50.0 ms"
    assert page.js(FRAMES)["solve"][0] == pytest.approx(0.4, abs=0.01)


def test_hostile_function_names_stay_text(opened):
    name = "\"'></button></script><img src=x onerror=alert(1)>&amp;{{7*7}}<!--"
    frames = [{"function": text, "file": text, "line": 1} for text in ("\udcff\x00‮" + "k" * 9000, name)]
    found = {
        "flame": [{"stack": frames, "usual_s": 1, "slow_s": 2}],
        "functions": [frame | {"lost_s": 1} for frame in frames],
        "step_terms_s": {"usual": {name: 1}, "slow": {name: 2}},
    }
    hotspots = [frame | {"share": 0.5, "full_name": name} for frame in frames]
    loop = {"count": 1, "median_s": 1, "site": name, "inner": [{"site": name, "per_step": 2}]}
    expected = [{"label": name, "start_s": 0, "end_s": 6, "job_lost_s": 1, "sentence": name}]
    page = opened(slower_steps(found, hotspots=hotspots, steps=loop, expected=expected), width=340, height=2400)
    assert page.move(page.on_chart(5)).count(name) == 1
    page.all(".frame button")[2].click()
    assert page.text(".reading") == f"{name} ({name}:1): usual 1.00 s, slow 2.00 s"
    assert all(name[:40] in page.text(part) for part in (".functions", ".two-steps", "#hotspots", "#steps", "#others"))
    assert not page.all("img") and page.fits()


def rows(frame):
    return [frame.name, *(name for callee in frame.callees.values() for name in rows(callee))]


def test_a_frameworks_layers_share_a_row():
    layers = [f"layer_{letter}" for letter in "abcdef"]
    root = flame_graph([stack(*layers, "fit", leaf, usual_s=1, slow_s=1) for leaf in ("forward", "backward")])
    assert rows(root) == ["all sampled code", " › ".join(layers[:-1]), "layer_f", "fit", "forward", "backward"]


def test_frames_without_symbols_share_a_row_and_the_start_up_has_none():
    stacks = [
        stack("app", "__libc_start_main", "libc.so.6", "main", *["libblas.so"] * depth, usual_s=1, slow_s=1)
        for depth in (1, 9)
    ]
    assert rows(flame_graph(stacks)) == ["all sampled code", "main", "libblas.so"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.lists(st.sampled_from("abc"), max_size=90), st.floats(0, 1), st.floats(1e-6, 1)), min_size=1)
)
def test_callees_fit_into_their_caller_and_the_depth_is_bounded(stacks):
    def depth(frame):
        assert sum(callee.slow_s for callee in frame.callees.values()) <= frame.slow_s * 1.0001
        return 1 + max(map(depth, frame.callees.values()), default=0)

    root = flame_graph([stack(*names, usual_s=usual_s, slow_s=slow_s) for names, usual_s, slow_s in stacks])
    assert depth(root) <= MAX_DEPTH + 2 and root.slow_s == pytest.approx(sum(entry[2] for entry in stacks))
