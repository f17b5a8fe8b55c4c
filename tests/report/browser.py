"""Headless Chromium, and a page object that uses report.html as a reader would."""

import base64
import io
import os
import re
import shutil

import numpy as np
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.support.wait import WebDriverWait

from tests.support import need

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--disable-smooth-scrolling",
]
CHART_TOP, CHART_BOTTOM = 24, 164  # the rows of a chart's canvas between which the steps stand
CTRL, SHIFT = 2, 8  # the keys that may be held, as Chromium numbers them


def start_chromium():
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    need(chromium and chromedriver, "needs the packages chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(chromedriver))


class Page:
    def __init__(self, driver, path, width=1400, height=900, scripts=True, dark=False, whole=True, touch=False):
        self.driver = driver
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": touch})
        self.set_theme(dark)
        driver.get(path.as_uri())
        if scripts and whole and self.all("#toolbar"):
            WebDriverWait(driver, 60, 0.05).until(lambda _: self.text("#view"))

    def set_theme(self, dark):
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def settle(self):
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def text(self, selector):
        self.settle()
        return self.one(selector).text

    def canvas(self, category="calc", layer=0):
        """RGBA, of the cells (layer 0) or of the marks above them (1)."""
        return self._pixels(self.all(f"[data-category={category}] canvas")[layer])

    def _pixels(self, canvas):
        self.settle()
        url = self.driver.execute_script("return arguments[0].toDataURL()", canvas)
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGBA")).astype(int)

    def plot(self, category="calc"):
        """Where the cells are on the canvas: the slices of its rows and of its columns."""
        opaque = self.canvas(category)[..., 3] == 255
        rows, columns = (np.flatnonzero(opaque.mean(axis=axis) > 0.5) for axis in (1, 0))
        return np.s_[rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]]  # inside the frame

    def point(self, across, down, category="calc"):
        """The window's coordinates of a place given in fractions of the plot."""
        rows, columns = self.plot(category)
        box = self.driver.execute_script(
            "return arguments[0].getBoundingClientRect()", self.one(f"[data-category={category}] .map")
        )
        x, y = columns.start + across * (columns.stop - columns.start), rows.start + down * (rows.stop - rows.start)
        return int(box["left"] + x + 0.5), int(box["top"] + y + 0.5)

    def hover(self, across, down, category="calc"):
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(*self.point(across, down, category))
        actions.perform()
        return self.text("#tip")

    def drag(self, start, end, held=0):
        for kind, place in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self._mouse(kind, self.point(*place), held, button="left", clickCount=1)

    def wheel(self, place, delta, held=0, times=1):
        point = self.point(*place)
        for _ in range(times):
            self.notch(point, delta, held)

    def notch(self, point, delta, held):
        self._mouse("mouseWheel", point, held, deltaX=0, deltaY=delta)

    def on_chart(self, time_s, chart=0):
        """The window's coordinates of a time, halfway up a chart."""
        script = """const box = () => document.querySelectorAll('.chart')[arguments[0]].getBoundingClientRect();
            return [box().left, box().top + box().height / 2]"""
        left, y = self.js(script, chart)
        from_s, to_s = map(float, re.match(r"([\d.]+) to ([\d.]+)", self.text("#view")).groups())
        baseline = np.flatnonzero(self.chart(chart)[CHART_BOTTOM, :, 3] == 255)
        return int(left + baseline[0] + (time_s - from_s) / (to_s - from_s) * len(baseline) + 0.5), int(y)

    def chart(self, chart=0):
        return self._pixels(self.all(".chart canvas:first-child")[chart])

    def move(self, point):
        self._mouse("mouseMoved", point, 0)
        return self.text("#tip")

    def tap(self, point):
        for kind, points in (("touchStart", [{"x": point[0], "y": point[1]}]), ("touchEnd", [])):
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return self.text("#tip")

    def box(self, selector):
        return self.js("return arguments[0].getBoundingClientRect()", self.one(selector))

    def _mouse(self, kind, point, held, **details):
        event = {"type": kind, "x": point[0], "y": point[1], "modifiers": held, **details}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def js(self, script, *arguments):
        self.settle()
        return self.driver.execute_script(script, *arguments)

    def fits(self):
        return self.js("const page = document.documentElement; return page.scrollWidth <= page.clientWidth")

    def problems(self):
        """Script errors, and whatever the content security policy had to block."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
