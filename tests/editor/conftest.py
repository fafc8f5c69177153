import shutil
from contextlib import ExitStack

import pytest

from tests.editor import scene


@pytest.fixture
def video(tmp_path):
    return scene.film(tmp_path / "balls.mp4")


@pytest.fixture
def tracks(video):
    return scene.tracked(video.with_name("tracks"), video)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while it runs, this thread has an event loop."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a link in a new tab. No script of the page may fail."""
    from tests.editor.driving import Page

    pages = []

    def open_tab(link, script=""):
        (tab := tabs.new_page()).add_init_script(script or ";")
        pages.append(Page(tab, link))
        return pages[-1]

    with browser.new_context(
        viewport={"width": 800, "height": 600}, reduced_motion="reduce"
    ) as tabs:
        yield open_tab
    assert not [error for page in pages for error in page.errors]


@pytest.fixture
def serve():
    from tests.editor.driving import serving

    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(serving(*arguments, **options))
