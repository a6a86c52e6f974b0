"""The tab inside a notebook, which shows TensorBoard in a frame from another origin."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from playwright.sync_api import expect

from tests.browser.tab import Tab

pytestmark = pytest.mark.whole_page


def test_it_works_in_a_frame_and_leaves_the_notebooks_history_alone(page, url, tmp_path):
    frame = f'<iframe id="board" src="{url}" width="100%" height="800" frameborder="0"></iframe>'
    (tmp_path / "index.html").write_text(f'<link rel="icon" href="data:,">{frame}')
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{host.server_port}/")
        host.shutdown()
    board = page.frame_locator("#board")
    board.get_by_role("tab", name="Step Time").click()
    tab = Tab(page, board.frame_locator("iframe[src*='name=steptime']")).ready()
    entries = page.evaluate("history.length")

    tab.root.get_by_label("Run", exact=True).select_option("small")
    expect(tab.row("head")).to_contain_text("3.0 ms")
    tab.drag(tab.step_chart, 0.011, 0.151)
    expect(tab.row("head")).to_contain_text("2.0 ms")
    assert b"traceEvents" in tab.download("Chrome trace .json").path().read_bytes()
    tab.until(lambda: "selection=" in page.frames[1].url)
    assert page.evaluate("history.length") == entries
    # TensorBoard opens on its Graphs tab, which finds no graph in these logs.
    page.problems[:] = [problem for problem in page.problems if "plugin/steptime/" in problem]
