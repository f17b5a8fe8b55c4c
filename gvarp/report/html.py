"""report.html: one file that opens offline. The text is all written here; the script only adds the heatmaps."""

import base64
import hashlib
import shlex
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from ..analysis.output.result import Result
from . import html_text
from .budget import TERMS, budget_bars
from .html_paths import heaviest_device_work, heaviest_paths
from .html_terms import term_charts
from .look import TITLES, is_doubtful

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("cells.js", "draw.js", "marks.js", "view.js", "controls.js", "start.js")
_STYLES = ("theme.css", "style.css", "parts.css")
# The page stays small and readable; summary.json has the rest.
MAX_FINDINGS, MAX_WARNINGS, MAX_PLACES = 100, 50, 12
NOTABLE_SHARE = 0.01  # of the run; a smaller loss is not shown in red


def write_report(path: Path, result: Result, heatmaps: bool = True) -> None:
    summary = result.summary
    duration_s = max(summary["duration_s"], 1e-9)
    findings = [_with_looks(finding, summary) for finding in summary["findings"]]
    # Numbered as in the terminal: the doubtful ones last, and each group in the summary's order.
    findings = sorted(findings, key=lambda finding: finding["doubtful"])[:MAX_FINDINGS]
    maps, script = None, ""
    if heatmaps and not all(np.isnan(values).all() for values in result.heat.values()):
        from .html_maps import pack_maps  # imports matplotlib, for its colours

        maps = pack_maps(result, findings)
        script = "\n".join(map(_read, _SCRIPTS))
    page = _template().render(
        summary=summary,
        duration_s=duration_s,
        notable_s=NOTABLE_SHARE * duration_s,
        hung=bool(summary["ending"] and summary["ending"]["hung"]),
        most_places=MAX_PLACES,
        bars=budget_bars(result.budget) if result.budget else [],
        terms=TERMS,
        program=Path(summary["command"][0]).name if summary["command"] else "",
        command=shlex.join(summary["command"]),
        started=_date(summary["start_unix_s"]),
        hosts=result.hosts,
        host_count=len(set(result.hosts) - {""}),
        findings=findings,
        warnings=summary["warnings"][:MAX_WARNINGS],
        heatmaps=heatmaps,
        maps=maps,
        bin_width=html_text.whole(f"{summary['resolution_ms']:,} ms"),
        titles=TITLES,
        paths=heaviest_paths(result.graph),
        device_work=heaviest_device_work(result.graph),
        run_ns=duration_s * 1e9 * summary["ranks"],
        style=Markup("".join(map(_read, _STYLES))),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
    path.write_bytes(page.encode())


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=html_text.visible,
    )
    environment.filters.update(html_text.FILTERS)
    environment.globals.update(bar=html_text.bar)
    return environment.get_template("report.html")


def _with_looks(finding: dict[str, Any], summary: dict[str, Any]) -> dict[str, Any]:
    """Red is for what the machine surely cost the job."""
    doubtful = is_doubtful(finding, summary)
    faint = doubtful or finding["job_lost_s"] < NOTABLE_SHARE * summary["duration_s"]
    tone = "faint" if faint else "own" if finding["own_work"] else "loss"
    return finding | {"doubtful": doubtful, "tone": tone, "charts": term_charts(finding)}


def _date(unix_s: float) -> str:
    """Empty for an imported trace whose clock counts from boot or from its own start."""
    plausible = 1e9 < unix_s < 1e10
    return f"{datetime.fromtimestamp(unix_s, timezone.utc):%Y-%m-%d %H:%M:%S} UTC" if plausible else ""
