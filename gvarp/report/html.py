"""report.html: one file that opens offline. The text is all written here; the script only adds the heatmaps."""

import base64
import hashlib
import math
import re
import shlex
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ..analysis.base.words import number_list
from ..analysis.detect.departures import SUSTAINED_BINS
from ..analysis.explain.sentences import JUDGED_BINS, JUDGED_SHARE
from ..analysis.output.result import Result
from .html_paths import heaviest_device_work, heaviest_paths
from .look import TITLES
from .terminal import printable

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("cells.js", "draw.js", "controls.js")
# The page stays small and readable; summary.json has the rest.
MAX_FINDINGS, MAX_WARNINGS = 100, 50


def write_report(path: Path, result: Result, heatmaps: bool = True) -> None:
    summary = result.summary
    # Numbered as they are listed: the sure ones first, and each group in the summary's order.
    findings = sorted(summary["findings"], key=lambda finding: finding["confidence"] == "low")[:MAX_FINDINGS]
    maps, script = None, ""
    if heatmaps and result.heat:
        from .html_maps import pack_maps  # imports matplotlib, for its colours

        maps = pack_maps(result, findings)
        script = "\n".join(map(_read, _SCRIPTS))
    page = _template().render(
        summary=summary,
        mood=_mood(summary),
        program=Path(summary["command"][0]).name if summary["command"] else "",
        command=shlex.join(summary["command"]),
        started=_date(summary["start_unix_s"]),
        hosts=result.hosts,
        host_count=len(set(result.hosts) - {""}),
        findings=findings,
        warnings=summary["warnings"][:MAX_WARNINGS],
        maps=maps,
        titles=TITLES,
        sustained_s=SUSTAINED_BINS * summary["resolution_ms"] / 1000,
        paths=heaviest_paths(result.graph),
        device_work=heaviest_device_work(result.graph),
        run_ns=max(summary["duration_s"] * 1e9 * summary["ranks"], 1),
        style=Markup(_read("style.css")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
    path.write_bytes(page.encode())


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_visible,
    )
    environment.filters.update(
        breakable=_breakable,
        seconds=_seconds,
        percent=_percent,
        counted=_counted,
        number_list=number_list,
        shortened=_shortened,
    )
    return environment.from_string(_read("report.html"))


def _visible(value: object) -> object:
    """Names may hold control characters, and bytes that are no UTF-8."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _mood(summary: dict[str, Any]) -> str:
    if any(finding["confidence"] != "low" for finding in summary["findings"]):
        return "slow"
    long_enough = summary["duration_s"] * 1000 > (JUDGED_BINS - 1) * summary["resolution_ms"]
    scored = sum(share or 0 for share in summary["coverage"].values()) >= JUDGED_SHARE
    judged = long_enough and scored and any(value is not None for value in summary["sensitivity"].values())
    return "healthy" if judged and not summary["findings"] and not summary.get("ending") else "open"


def _date(unix_s: float) -> str:
    """Empty for an imported trace whose clock counts from boot or from its own start."""
    plausible = 1e9 < unix_s < 1e10
    return f"{datetime.fromtimestamp(unix_s, timezone.utc):%Y-%m-%d %H:%M:%S} UTC" if plausible else ""


def _seconds(time_s: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)):
        if time_s * scale >= 0.9995:
            return f"{time_s * scale:,.{max(2 - int(math.log10(time_s * scale)), 0)}f} {unit}"
    return "0 s"


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _breakable(name: str) -> Markup:
    """Lets a long symbol wrap at its joints, and not in the middle of a word."""
    return Markup("<wbr>").join(re.split(r"(?<=::)|(?=\+0x)|(?<=/)", printable(name)))


def _shortened(text: str, most: int = 300) -> str:
    """A templated kernel's name can fill a screen. Names differ at the front or at the back."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]} … {text[-most // 3 :]}"
