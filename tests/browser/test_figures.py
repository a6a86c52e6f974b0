"""The panels of the tab say the same of one run."""

import re

from playwright.sync_api import expect

from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.builders import EventFile


def test_all_runs_has_the_median_with_input_that_the_run_shows(visit, demo_url):
    tab = visit(demo_url, run="pytorch_loop", runs="true")
    own = tab.root.locator(".statistics span", has_text="with input").locator("b")
    row = tab.region("All runs").get_by_role("row").filter(has_text="pytorch_loop")
    expect(row).to_contain_text(f"{own.inner_text()} with input")


def test_one_selected_step_has_its_wait_for_input(visit, demo_url):
    tab = visit(demo_url, run="pytorch_loop", side="pipeline").ready()
    tab.step_chart.scroll_into_view_if_needed()
    tab.page.mouse.click(*tab.point(tab.step_chart, 0.6))
    expect(tab.selection).to_contain_text(re.compile(r"^Step \d+ "))
    expect(tab.region("Summary")).to_contain_text("in the selection and its wait for input")
    expect(tab.region("Summary")).to_contain_text(re.compile(r"Input wait [4-8]\d%"))
    expect(tab.side).to_contain_text(re.compile(r"for input: [4-8]\d%"))
    expect(tab.side).to_contain_text("Tones.__getitem__")


def test_a_finding_of_one_fit_is_not_called_that_of_the_whole_run(visit, demo_url):
    tab = visit(demo_url, run="fine_tuning", selection="5.5~6.5")
    hot = tab.findings.get_by_role("listitem").filter(has_text="of the compute")
    expect(hot.locator("small")).to_have_text("fit 2")


def test_no_row_of_your_code_that_is_folded_away_outweighs_one_in_sight(visit, demo_url):
    code = visit(demo_url, run="late_rank").region("Your code")
    code.get_by_role("button", name=re.compile("more rows?")).click()
    expect(code.get_by_role("button", name=re.compile("more rows?"))).to_have_count(0)
    rows = code.locator("tbody tr").all_inner_texts()
    shares = [float(re.findall(r"([\d.]+)%", row)[-1]) for row in rows]
    assert shares == sorted(shares, reverse=True) and "On no line" not in rows[-1]


def test_logs_with_only_epochs_are_ranked_and_compared(page, tmp_path):
    for name, seconds in (("a", 20), ("b", 30), ("c", 10)):
        log = EventFile(tmp_path / name / "train")
        for epoch in range(6):
            log.scalar(seconds * (epoch + 1), epoch, "epoch_loss")
    with tensorboard("--logdir", tmp_path) as url:
        page.goto(link(url, run="b", base="c", runs="true"))
        tab = Tab(page)
        table = tab.region("All runs")
        expect(table).not_to_contain_text("Reading…")
        table.get_by_role("button", name="Median step").click()
        times = [f"≈ {seconds}.0 s an epoch" for seconds in (30, 20, 10)]
        expect(table.locator("tbody tr")).to_contain_text(times)
        expect(tab.region("Comparison")).to_contain_text("b takes 3.0 times as long as c")
        page.goto("about:blank")
