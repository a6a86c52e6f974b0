"""The tab, in the TensorBoard that each TensorFlow brings along."""

import pytest
from playwright.sync_api import expect

from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.stacks.installing import NEW_PYTHON
from tests.support import ROOT


@pytest.mark.long
@pytest.mark.parametrize("stack", NEW_PYTHON)
def test_it_shows_layers_and_saves_and_keeps_its_link(page, installed, stack):
    with tensorboard("--logdir", ROOT / "demo_logs", python=installed(stack).python) as url:
        page.goto(link(url, run="slow_first_save"))
        expect(page.get_by_role("tab", name="Step Time")).to_be_visible()
        tab = Tab(page).ready()
        expect(tab.findings).to_contain_text("The first save took")
        expect(tab.region("Saves")).to_contain_text("measured")
        expect(tab.row_labels().first).to_be_visible()

        tab.root.get_by_label("Run", exact=True).select_option("starved_input")
        expect(tab.findings).to_contain_text("waits for input")
        page.reload()
        expect(Tab(page).ready().findings).to_contain_text("waits for input")
        tab.button("Download trace").click()
        with page.expect_download() as started:
            tab.root.get_by_role("link", name="Chrome trace .json", exact=True).click()
        assert b"traceEvents" in started.value.path().read_bytes()
        page.goto("about:blank")
