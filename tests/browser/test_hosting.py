"""However TensorBoard was started, and whatever lies in its log directory."""

import gzip
import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser import logs
from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link

pytestmark = pytest.mark.whole_page


def download(tab, name):
    return tab.download(name).path().read_bytes()


def convolutions(trace):
    events = json.loads(trace)["traceEvents"]
    return sum(event["ph"] == "X" and event["dur"] == 4000 for event in events)


def test_the_merged_trace_downloads_for_the_run_or_the_selection(tab):
    assert convolutions(download(tab, "Chrome trace .json")) == 10
    tab.drag(tab.step_chart, 0.011, 0.151)
    assert convolutions(gzip.decompress(download(tab, "Chrome trace, compressed .json.gz"))) == 4


def test_under_a_path_prefix_with_named_directories_and_no_fast_loading(page, logdir):
    spec = f"before:{logdir / 'small'},after:{logdir / 'slower'}"
    options = ["--logdir_spec", spec, "--path_prefix", "/team/board", "--load_fast", "false"]
    with tensorboard(*options) as url:
        assert url.endswith("/team/board/")
        page.goto(link(url))
        expect(page.get_by_role("tab", name="Step Time")).to_be_visible()
        tab = Tab(page).ready()
        picker = tab.root.get_by_label("Run", exact=True)
        expect(picker.get_by_role("option")).to_have_count(2)
        picker.select_option(picker.get_by_role("option", name="before").text_content())
        expect(tab.row("head")).to_contain_text("3.0 ms")
        assert convolutions(download(tab, "Chrome trace .json")) == 10
        page.goto("about:blank")


def test_an_empty_directory_says_how_to_record_and_then_opens_the_first_run(page, tmp_path):
    with tensorboard("--logdir", tmp_path, "--load_fast", "true") as url:
        page.goto(link(url))
        tab = Tab(page)
        text = tab.root.get_by_role("main")
        expect(text).to_contain_text(re.compile("looked in.*event files.*Chrome traces"))
        expect(text).to_contain_text(f"tb-steptime record --logdir {tmp_path} -- python train.py")

        logs.write_small(tmp_path / "first")
        expect(tab.row("head")).to_contain_text("3.0 ms")
        page.goto("about:blank")


def test_one_of_500_runs_is_found_by_typing(page, visit, tmp_path):
    logs.write_slower(tmp_path / "trial_0")
    for i in range(1, 499):
        shutil.copytree(tmp_path / "trial_0", tmp_path / f"trial_{i}")
    logs.write_small(tmp_path / "trial_499")
    with tensorboard("--logdir", tmp_path) as url:
        tab = visit(url)
        search = tab.root.get_by_label("Filter 500 runs")
        search.fill("_499")
        search.press("Enter")
        expect(tab.root.get_by_label("Run", exact=True)).to_have_value("trial_499")
        expect(tab.row("head")).to_contain_text("3.0 ms")
        page.goto("about:blank")


def test_a_bad_file_gets_a_notice_and_the_rest_shows(visit, url, logdir):
    (logdir / "wide" / "timeline_7.json").write_text('{"traceEvents": [{"ph": "X", "name": "cut')
    tab = visit(url, run="wide")
    expect(tab.region("Notices")).to_contain_text("timeline_7.json")
    expect(tab.row_labels().first).to_contain_text("unit_")


def test_a_link_to_a_run_that_is_gone_says_so(page, url):
    page.goto(link(url, run="deleted"))
    tab = Tab(page)
    expect(tab.root.get_by_text("There is no run named “deleted” here")).to_be_visible()
    tab.root.get_by_role("button", name="Open").click()
    tab.ready()


def test_names_that_hold_html_stay_text(visit, url):
    tab = visit(url, run=logs.MARKUP, viewport="0.2~0.22")
    expect(tab.root.get_by_label("Run", exact=True)).to_have_value(logs.MARKUP)
    expect(tab.layer_chart).to_contain_text(logs.MARKUP)
    expect(tab.side.get_by_role("button", name=logs.MARKUP)).to_be_visible()
    tab.row(logs.MARKUP).click()
    op = tab.lane_point("thread", 0.5)
    tab.page.mouse.move(*op)
    expect(tab.tooltip).to_contain_text(logs.MARKUP)
    tab.page.mouse.click(*op)
    expect(tab.span).to_contain_text(logs.MARKUP)
    expect(tab.root.locator("img")).to_have_count(0)
