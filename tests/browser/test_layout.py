"""What is in sight on a laptop and in a narrow window, for every run of the demo."""

import pytest
from playwright.sync_api import expect

from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.builders import recorded
from tests.support import CORPUS, ROOT

DEMOS = sorted(path.name for path in (ROOT / "demo_logs").iterdir())
TENSORBOARDS_BAR = 64
_CUT_OFF = """all => all
    .filter((one) => one.scrollWidth > one.clientWidth + 1 || one.scrollHeight > 27 &&
        one.matches(".layer-name"))
    .map((one) => `${one.className}: ${one.textContent.slice(0, 40)}`)"""


def cut_off(tab, more=""):
    boxes = "html, .toolbar, .card, header, .grid, .runs-scroller, .tab-panel"
    cells = ".layer-name, .fit-list .number, .rank-list .number, .save-list .clipped"
    return tab.root.locator(f"{boxes}, {cells}{more}").evaluate_all(_CUT_OFF)


@pytest.mark.parametrize("run", DEMOS)
def test_the_first_screen_and_a_narrow_window(page, visit, demo_url, run):
    page.set_viewport_size({"width": 1280, "height": 720 - TENSORBOARDS_BAR})
    tab = visit(demo_url, run=run)
    expect(tab.findings.locator(".finding-summary").first).to_be_in_viewport(ratio=1)
    expect(tab.layer_chart.locator(".plot")).to_be_in_viewport(ratio=1)
    expect(tab.layer_chart.get_by_role("listitem").first).to_be_in_viewport(ratio=1)
    expect(tab.layers.get_by_role("treegrid")).to_be_visible()
    assert cut_off(tab) == []

    page.set_viewport_size({"width": 800, "height": 720})
    tab.until(lambda: cut_off(tab) == [])
    for button in tab.findings.locator("button[aria-expanded=false]").element_handles():
        button.click()
    tab.button("Next traced step").click()
    tab.lanes.press("ArrowRight")
    assert cut_off(tab, ", .finding, .code pre") == []


def test_the_table_of_runs_and_a_comparison_fit_a_narrow_window(page, visit, demo_url):
    page.set_viewport_size({"width": 800, "height": 720})
    tab = visit(demo_url, run="healthy", base="fine_tuning", runs="true", columns="size")
    expect(tab.region("All runs")).not_to_contain_text("Reading…")
    expect(tab.region("Comparison")).to_contain_text("Total")
    assert cut_off(tab, ", .compare-tables td, .compare-tables .name, .runs td") == []


def test_a_panel_with_nothing_to_say_takes_no_room(page, visit, tmp_path):
    recorded(tmp_path / "untraced", [0.1] * 20)
    spec = f"untraced:{tmp_path / 'untraced'},bare:{CORPUS / 'tf1/gpflow'}"
    with tensorboard("--logdir_spec", spec) as url:
        tab = visit(url, run="untraced")
        expect(tab.region("Steps over the run")).to_contain_text("No step has been traced")
        for panel in (tab.layers, tab.side, tab.layer_chart, tab.region("Memory")):
            expect(panel).to_have_count(0)

        page.goto(link(url, run="bare"))
        expect(Tab(page).layers.get_by_role("treegrid")).to_be_visible()
        expect(tab.side).to_have_count(0)
        assert tab.layers.bounding_box()["width"] == tab.timeline.bounding_box()["width"]
        page.goto("about:blank")
