"""One HTML file that opens offline. The templates write all of its text; the script only draws and zooms."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from . import html_text
from .html_flame import flame_graph
from .html_maps import Drawings
from .html_terms import changed_terms

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("parts.js",)
_DRAWING_SCRIPTS = ("cells.js", "draw.js", "marks.js", "chart.js", "tip.js", "view.js", "controls.js", "start.js")
_STYLES = ("theme.css", "style.css", "parts.css")


def render(template: str, drawings: Drawings | None, **values: Any) -> bytes:
    script = "\n".join(map(_read, _SCRIPTS + _DRAWING_SCRIPTS * bool(drawings)))
    page = _environment().get_template(template)
    return page.render(
        drawings=drawings,
        style=Markup("".join(map(_read, _STYLES))),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        **values,
    ).encode()


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


@cache
def _environment() -> jinja2.Environment:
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
    environment.globals.update(bar=html_text.bar, flame_graph=flame_graph, changed_terms=changed_terms)
    return environment
