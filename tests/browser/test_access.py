"""At home in TensorBoard: both themes, a small window, the keyboard and screen readers."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import ROOT, missing

AXE = ROOT / "frontend" / "node_modules" / "axe-core" / "axe.min.js"
SERIOUS_VIOLATIONS = """async () => {
    const { violations } = await axe.run(document, { resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => impact === "serious" || impact === "critical")
        .flatMap(({ id, nodes }) => nodes.map((n) => `${id}: ${n.html} ${n.failureSummary}`));
}"""


def serious_violations(tab):
    if not AXE.exists():
        missing("axe-core (npm ci, in frontend/)")
    frame = tab.page.frame(url=re.compile("name=steptime"))
    frame.evaluate(f"() => {{ window.axe || (0, eval)({AXE.read_text()!r}) }}")
    return frame.evaluate(SERIOUS_VIOLATIONS)


@pytest.mark.parametrize("dark", [False, True], ids=["light", "dark"])
@pytest.mark.whole_page
def test_no_serious_accessibility_violation_with_everything_open(visit, url, demo_url, dark):
    tab = visit(url, dark=dark, run="small", base="slower", layer="head", selection="0.1~9")
    tab.findings.get_by_role("button", name="Fix").first.click()
    tab.button("Open conv").click()
    tab.root.get_by_label("Search ops").fill("FusedBatchNorm")
    tab.button("Next match").click()
    expect(tab.span).to_be_visible()
    tab.button("Download trace").click()
    assert serious_violations(tab) == []

    tab.page.goto("about:blank")
    tab = visit(demo_url, dark=dark, run="starved_input", runs="true")
    expect(tab.region("All runs")).to_contain_text("waits")
    expect(tab.side).to_contain_text("Bottleneck")
    assert serious_violations(tab) == []


@pytest.mark.whole_page
def test_the_theme_follows_tensorboards_switch(page, visit, url):
    tab = visit(url, run="small")
    dark = "rgb(48, 48, 48)"
    expect(tab.layers).to_have_css("background-color", "rgb(255, 255, 255)")
    page.locator("app-header-dark-mode-toggle button").click()
    page.get_by_role("menuitem", name="Dark").click()
    expect(tab.layers).to_have_css("background-color", dark)
    tab.until(lambda: tab.pixels(tab.canvas, dark) > 10_000)
    page.evaluate("localStorage.clear()")  # where TensorBoard keeps the choice


@pytest.mark.parametrize("width", [700, 1024])
@pytest.mark.whole_page
def test_nothing_is_cut_off_in_a_narrow_window(page, visit, url, width):
    page.set_viewport_size({"width": width, "height": 768})
    tab = visit(url, run="small", base="slower", layer="encoder/conv", selection="0.1~9")
    expect(tab.selection).to_contain_text("Steps")
    overflowing = tab.root.locator("html, .toolbar, .card, header, .grid").evaluate_all(
        "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.className)"
    )
    assert overflowing == []
    expect(tab.button("Download trace")).to_be_in_viewport(ratio=1)
    for picker in ("Run", "Compare with"):
        tab.root.get_by_label(picker, exact=True).click(trial=True)  # nothing lies over it


def test_the_keyboard_reaches_steps_layers_saves_and_ops(tab):
    press = tab.page.keyboard.press
    norm = tab.color_of("encoder/norm")

    def tab_to(target):
        for _ in range(40):
            press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("the Tab key does not get there")

    tab.root.get_by_label("Run", exact=True).focus()
    tab_to(tab.step_chart)
    press("ArrowRight")
    expect(tab.selection).to_contain_text("Step 10 ")
    press("Shift+ArrowRight")
    expect(tab.selection).to_contain_text("Steps 10–30")
    press("Escape")
    expect(tab.selection).to_have_count(0)

    tab_to(tab.layers.get_by_role("treegrid"))
    for key in ("ArrowLeft", "ArrowDown", "Enter"):
        press(key)
    expect(tab.layer_chart.get_by_role("heading")).to_have_text("Time in head")

    tab_to(tab.side.get_by_role("grid"))
    press("ArrowDown")
    expect(tab.region("Inside the save")).to_contain_text("Save at step 200")

    tab_to(tab.root.get_by_label("Search ops"))
    tab.page.keyboard.type("FusedBatchNorm\n")
    expect(tab.span.get_by_role("heading")).to_have_text("encoder/norm/FusedBatchNorm")
    tab.until(lambda: tab.pixels(tab.canvas, norm) > 500)
    tab_to(tab.lanes)
    press("ArrowRight")
    expect(tab.span.get_by_role("heading")).to_have_text("head/MatMul")
