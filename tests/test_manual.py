"""The manual's links lead somewhere, and so do the mentions of its pages in the code."""

import re

import pytest

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield ((page.parent / name).resolve() if name else page), anchor


def leads_somewhere(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_exist(page):
    assert [link for link in links(page) if not leads_somewhere(*link)] == []


def test_the_readme_links_every_page_of_the_manual():
    assert set(ROOT.glob("docs/*.md")) - {target for target, _ in links(ROOT / "README.md")} == set()


def test_pages_that_the_code_names_exist():
    missing = []
    for folder in ("analysis", "examples", "gvarp", "scripts", "tests", "tracer"):
        for source in (ROOT / folder).rglob("*"):
            if source.suffix in (".py", ".c", ".h", ".sh", ".slurm", ".html"):
                named = re.findall(r"\b(docs/\w+\.md)#?([\w-]*)", source.read_text(encoding="utf-8", errors="replace"))
                missing += [(source, name) for name, anchor in named if not leads_somewhere(ROOT / name, anchor)]
    assert missing == []
