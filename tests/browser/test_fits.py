"""The chart over the whole run, fits, epochs and the sizes of layers, on the demo's first run."""

import re

from playwright.sync_api import expect

from tests.builders import report, rows
from tests.support import ROOT

_FILLED_COLUMNS = """(canvas) => {
    const { width, height } = canvas;
    const y = Math.round(height * 0.83);
    const { data } = canvas.getContext("2d").getImageData(0, y, width, 1);
    let filled = 0;
    for (let x = 62; x < width - 62; x++) filled += data[4 * x + 3] > 60;
    return filled / (width - 124);
}"""


def test_a_healthy_run_opens_first_with_a_full_chart(visit, demo_url):
    tab = visit(demo_url)
    expect(tab.root.get_by_label("Run", exact=True)).to_have_value("fine_tuning")
    expect(tab.findings).to_contain_text("No fault")
    expect(tab.layer_chart).to_contain_text("estimated from step times")
    tab.until(lambda: tab.layer_chart.locator("canvas").evaluate(_FILLED_COLUMNS) > 0.7)

    plot, titles = tab.layer_chart.get_by_role("application"), set()
    for along in range(60, 90):
        tab.page.mouse.move(*tab.point(plot, along / 100))
        titles.update(tab.tooltip.all_text_contents())
    assert any("estimated" in title and "≈" in title for title in titles)


def test_choosing_a_fit_shows_its_own_layers(visit, demo_url):
    tab = visit(demo_url, run="fine_tuning")
    expect(tab.layers).to_contain_text("Only fit 2")
    expect(tab.row("edges").get_by_role("gridcell").nth(3)).to_contain_text("s")

    frozen = tab.region("Fits").get_by_role("row").nth(1)
    frozen.click()
    expect(frozen).to_have_attribute("aria-selected", "true")
    expect(tab.selection).to_contain_text("Steps 0–149")
    expect(tab.layers).not_to_contain_text("Only fit")
    expect(tab.row("edges").get_by_role("gridcell").nth(3)).to_have_text("–")  # no backward pass

    tab.root.get_by_label("Epoch").select_option(index=4)
    expect(tab.selection).to_contain_text("Steps 225–299")
    expect(tab.row("edges").get_by_role("gridcell").nth(3)).to_contain_text("s")


def test_the_sizes_are_those_of_the_report(visit, demo_url):
    tab = visit(demo_url, run="fine_tuning")
    tab.button("Size").click()
    edges = rows(report(ROOT / "demo_logs/fine_tuning"))["classifier/body/edges"]
    assert (edges["parameters"], edges["flops"]) == (13_888, 2 * 32 * 16 * 16 * 64 * 9 * 24)
    expect(tab.row("edges").get_by_role("gridcell")).to_contain_text(
        ["13,888", "226 MFLOP", re.compile("FLOP/s"), re.compile(r"float32\[(32|\?), 16, 16, 64\]")]
    )
