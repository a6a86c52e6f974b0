"""A newcomer's five questions, each answered from the demo within two clicks of opening its run."""

import json
import re

import pytest
from playwright.sync_api import expect


def first_fault(tab):
    return tab.findings.locator(".finding-fault").first.get_by_title("Show the evidence")


@pytest.mark.whole_page
def test_which_layer_takes_the_time(visit, demo_url):
    tab = visit(demo_url, run="healthy")
    expect(tab.findings).to_contain_text("No fault")
    heaviest = tab.layer_chart.get_by_role("listitem").first.get_by_role("button")
    name = heaviest.text_content().strip()
    heaviest.click()
    expect(tab.layer_chart.get_by_role("heading")).to_have_text(f"Time in {name}")
    expect(tab.layers.get_by_role("row", selected=True)).to_contain_text(re.compile(r"\d%"))


def test_why_the_first_save_is_slow(visit, demo_url):
    tab = visit(demo_url, run="slow_first_save")
    expect(first_fault(tab)).to_contain_text("first save")
    first_fault(tab).click()
    inside = tab.region("Inside the save")
    expect(inside).to_contain_text(re.compile(r"\d{2,} session\.run calls"))
    expect(inside.get_by_role("button", name="get_value").first).to_be_in_viewport()


def test_why_the_steps_slow_down(visit, demo_url):
    tab = visit(demo_url, run="growing_graph")
    expect(first_fault(tab)).to_contain_text(re.compile(r"adds \d+ ops"))
    expect(tab.findings.get_by_role("listitem").first).to_contain_text(re.compile(r"\.py:\d+"))
    tab.findings.get_by_role("button", name="Fix").first.click()
    expect(tab.findings).to_contain_text("What to change")


def test_which_input_stage_is_the_bottleneck(visit, demo_url):
    tab = visit(demo_url, run="starved_input")
    first_fault(tab).click()
    bottleneck = tab.side.get_by_role("row").filter(has_text="Bottleneck")
    expect(bottleneck).to_contain_text(re.compile("map", re.IGNORECASE))
    expect(bottleneck).to_be_in_viewport()
    expect(tab.lanes).to_contain_text("Input pipeline")


def test_many_traces_become_one_timeline(visit, demo_url):
    tab = visit(demo_url, run="gpflow_timelines")
    expect(tab.lanes).to_contain_text("CPU:0")
    tab.button("Download trace").click()
    with tab.page.expect_download() as started:
        tab.root.get_by_role("link", name="Chrome trace .json", exact=True).click()
    events = json.loads(started.value.path().read_bytes())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) > 1000


def test_which_line_of_a_pytorch_dataset_is_slow(visit, demo_url):
    tab = visit(demo_url, run="pytorch_loop")
    expect(tab.layers).to_contain_text("encoder")
    first_fault(tab).click()
    bottleneck = tab.side.get_by_role("row").filter(has_text="Bottleneck")
    expect(bottleneck).to_contain_text(re.compile(r"Tones.__getitem__.*pytorch_loop.py:\d+", re.S))
    expect(bottleneck).to_be_in_viewport()


def test_where_a_run_hangs(visit, demo_url):
    tab = visit(demo_url, run="stuck_loader")
    expect(first_fault(tab)).to_contain_text("hung")
    expect(tab.findings.locator("pre").first).to_contain_text("batches.get()")
    tab.page.mouse.move(*tab.point(tab.step_chart, 0.9))  # the hang leaves the steps their room
    expect(tab.tooltip).to_contain_text(re.compile(r"[Ss]teps? 2\d\d"))


def test_why_a_compiled_model_ran_out_of_memory(visit, demo_url):
    tab = visit(demo_url, run="out_of_memory")
    first_fault(tab).click()
    expect(tab.region("Memory")).to_be_in_viewport()
    expect(tab.region("Memory").get_by_label("Kinds")).to_contain_text("activations 8")
