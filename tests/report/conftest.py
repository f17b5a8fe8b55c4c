import pytest

from gvarp.report.html import write_report

from .browser import Page, start_chromium


@pytest.fixture(scope="package")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def opened(chromium, tmp_path):
    """opened(result) gives its page, which must not log an error."""
    pages = []

    def open_page(result, heatmaps=True, **options):
        path = tmp_path / f"report{len(pages)}.html"
        write_report(path, result, heatmaps)
        pages.append(Page(chromium, path, **options))
        return pages[-1]

    yield open_page
    assert pages[-1].problems() == []
