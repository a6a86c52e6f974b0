import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser import logs
from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.support import ROOT, missing

PATIENCE_MS = 30_000
FRAME = """<link rel="icon" href="data:,"><body style="margin: 0">
<iframe src="data/plugin_entry.html?name=steptime" style="display: block; border: 0; width: 100vw;
  height: 100vh"></iframe>"""


@pytest.fixture(scope="package")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None) or missing("Chromium")
    if not (ROOT / "tb_steptime" / "static" / "index.js").exists():
        missing("the frontend's bundle (npm ci && npm run build, in frontend/)")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="package")
def context(browser):
    """Shared, so that TensorBoard's own large script comes from the browser's cache."""
    return browser.new_context(
        viewport={"width": 1400, "height": 900},
        reduced_motion="reduce",
        permissions=["clipboard-read", "clipboard-write"],
    )


@pytest.fixture
def page(context, request):
    """Fails its test on a console error, a dialog, or a request to another host.

    TensorBoard's own page takes most of a test's time to start. So a bare frame for the tab stands
    in for it, unless the test is marked `whole_page`. The server is always the real one.
    """
    page = context.new_page()
    if not request.node.get_closest_marker("whole_page"):
        page.route(
            re.compile(r"/\?darkMode="),
            lambda route: route.fulfill(body=FRAME, content_type="text/html"),
        )
    page.set_default_timeout(PATIENCE_MS)
    problems = []

    def on_console(message):
        # TensorBoard's own page asks for its fonts at the root, even under a path prefix.
        if message.type == "error" and "/font-roboto/" not in message.location["url"]:
            problems.append(f"{message.text} ({message.location['url']})")

    def on_request(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            problems.append(f"a request to {request.url}")

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
    page.problems = problems  # a test that expects some clears them
    yield page
    found = list(problems)
    page.close()
    context.set_offline(False)
    assert found == []


@pytest.fixture(scope="package")
def logdir(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("logs")
    logs.write_small(logdir / "small")
    logs.write_slower(logdir / "slower")
    logs.write_wide(logdir / "wide")
    logs.write_markup(logdir / logs.MARKUP)
    return logdir


@pytest.fixture(scope="package")
def url(browser, logdir):
    with tensorboard("--logdir", logdir) as url:
        yield url


@pytest.fixture(scope="package")
def demo_url(browser):
    with tensorboard("--logdir", ROOT / "demo_logs") as url:
        yield url


@pytest.fixture
def visit(page):
    """Opens a TensorBoard's tab on a view, and waits for it."""

    def visit(url, **view):
        page.goto(link(url, **view))
        return Tab(page).ready()

    return visit


@pytest.fixture
def tab(visit, url):
    """The tab, on the run that `logs.write_small` describes."""
    return visit(url, run="small")
