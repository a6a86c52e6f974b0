"""The tab, in the TensorBoard that each TensorFlow brings along."""

import pytest
from playwright.sync_api import expect

from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.stacks.installing import NEW_PYTHON
from tests.support import ROOT

pytestmark = pytest.mark.whole_page


@pytest.mark.long
@pytest.mark.parametrize("stack", NEW_PYTHON)
def test_it_shows_layers_and_saves_and_keeps_its_link(page, installed, stack):
    found = installed(stack)
    spec = f"demo:{ROOT / 'demo_logs/slow_first_save'},own:{found.logs}"
    with tensorboard("--logdir_spec", spec, python=found.python) as url:
        page.goto(link(url, run="demo"))
        expect(page.get_by_role("tab", name="Step Time")).to_be_visible()
        tab = Tab(page).ready()
        expect(tab.findings).to_contain_text("The first save took")

        tab.root.get_by_label("Run", exact=True).select_option("own")
        expect(tab.findings).to_contain_text("waits for input")
        expect(tab.layer_chart).to_contain_text("wide")
        tab.side.get_by_role("tab", name="Saves").click()
        expect(tab.side.get_by_role("row", name="Save at step 39")).to_contain_text("measured")
        page.reload()
        expect(Tab(page).ready().findings).to_contain_text("waits for input")
        tab.button("Download trace").click()
        with page.expect_download() as started:
            tab.root.get_by_role("link", name="Chrome trace .json", exact=True).click()
        assert b"traceEvents" in started.value.path().read_bytes()
        page.goto("about:blank")
