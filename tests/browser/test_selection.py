"""One selection drives every panel, and lives in the address."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.tab import Tab


def test_every_panel_follows_a_drag_over_the_steps(tab):
    expect(tab.row("head")).to_contain_text("3.0 ms")
    expect(tab.side.get_by_role("row", name="Save at step")).to_have_count(2)

    tab.drag(tab.step_chart, 0.011, 0.151)
    expect(tab.selection).to_contain_text(re.compile(r"Steps [56]–7[45]"))
    expect(tab.row("head")).to_contain_text("2.0 ms")
    expect(tab.side).to_contain_text("No save lies in the selection")
    expect(tab.whereabouts).to_contain_text("1.5 s")

    tab.drag(tab.step_chart, 0.8, 0.995)
    expect(tab.row("head")).to_contain_text("4.0 ms")
    expect(tab.side.get_by_role("row", name="Save at step")).to_contain_text(["step 200"])

    tab.button("Clear the selection").click()
    expect(tab.row("head")).to_contain_text("3.0 ms")
    expect(tab.whereabouts).to_have_text("10.0 s from 0 s")


def test_the_axis_counts_time_or_steps_and_zooms(tab):
    tab.page.mouse.move(*tab.point(tab.step_chart, 0.4))
    expect(tab.tooltip).to_contain_text(re.compile(r"Save at step 100.*5\.8 s"))

    tab.button("Step").click()
    tab.page.mouse.move(*tab.point(tab.step_chart, 0.4025))
    expect(tab.tooltip).to_contain_text(re.compile(r"Step 80.*20\.0 ms"))

    tab.drag(tab.step_chart, 0.1, 0.2)
    tab.button("Zoom to selection").click()
    expect(tab.selection).to_contain_text(re.compile(r"Steps (19|20)–(39|40)"))
    chart = tab.step_chart.bounding_box()
    tab.until(lambda: tab.step_chart.locator(".band").bounding_box()["width"] > chart["width"] / 2)


def test_a_layer_has_one_colour_and_lights_up_when_clicked(tab):
    conv, head = tab.color_of("encoder/conv"), tab.color_of("head")
    assert conv != head
    expect(tab.row("head").locator(".bar span").first).to_have_css("background-color", head)
    assert tab.pixels(tab.layer_chart.locator("canvas"), head) > 0
    tab.button("Next traced step").click()
    tab.until(lambda: tab.pixels(tab.canvas, head) > 500 and tab.pixels(tab.canvas, conv) > 500)

    tab.row("head").get_by_text("head").click()
    expect(tab.layer_chart.get_by_role("heading")).to_have_text("Time in head")
    expect(tab.layer_chart.get_by_role("listitem")).to_contain_text(["forward", "backward"])
    tab.until(lambda: tab.pixels(tab.canvas, conv) == 0)
    assert tab.pixels(tab.canvas, head) > 500


def test_a_finding_leads_to_its_evidence_and_its_fix(tab):
    expect(tab.root.get_by_role("list", name="Time budget")).to_contain_text("60% 6.0 s")
    tab.root.get_by_role("tab", name="Input pipeline").click()
    finding = tab.findings.get_by_role("listitem").filter(has_text="first save")
    expect(finding).to_contain_text("train.py:41")

    finding.get_by_role("button", name="first save").click()
    expect(tab.region("Inside the save")).to_contain_text("Save at step 100")
    expect(tab.region("Inside the save")).to_be_in_viewport()
    expect(tab.whereabouts).to_contain_text("7.0 s")

    finding.get_by_role("button", name="Fix").click()
    finding.get_by_role("button", name="Copy").click()
    expect(finding).to_contain_text("Copied")
    copied = tab.page.evaluate("navigator.clipboard.readText()")
    assert copied == finding.locator("pre").text_content() != ""


@pytest.mark.whole_page
def test_the_view_survives_a_reload_and_travels_as_a_link(tab, browser):
    tab.drag(tab.step_chart, 0.011, 0.151)
    tab.row("head").get_by_text("head").click()
    tab.button("Wall time").click()
    tab.button("Zoom in").click()
    tab.button("By layer").click()
    expect(tab.page).to_have_url(re.compile("lanes=layer"))
    selection, whereabouts = tab.selection.text_content(), tab.whereabouts.text_content()

    def shows_the_view(other):
        expect(other.selection).to_have_text(selection)
        expect(other.whereabouts).to_have_text(whereabouts)
        expect(other.row("head")).to_have_attribute("aria-selected", "true")
        expect(other.layers.get_by_role("columnheader", name="Wall time")).to_be_visible()

    shared = tab.page.url
    tab.page.reload()
    shows_the_view(tab)

    tab.root.get_by_label("Run", exact=True).select_option("slower")
    expect(tab.page).to_have_url(re.compile("run=slower"))
    tab.page.goto(shared)  # pasted into the same window, which does not load the page again
    shows_the_view(tab)

    with browser.new_page() as colleague:
        colleague.goto(shared)
        shows_the_view(Tab(colleague))


def test_the_budget_and_the_statistics_follow_and_the_findings_say_that_they_dont(visit, url):
    tab = visit(url, run="small", selection="1~3", zoom="0.5~4")
    expect(tab.region("Summary")).to_contain_text(re.compile(r"2\.0 s in the selection"))
    expect(tab.region("Summary")).to_contain_text("Saves and loads 50% 1.0 s")
    expect(tab.region("Steps over the run")).to_contain_text("50 train steps, 3 traced")
    expect(tab.findings).to_contain_text("whole run")
    tab.button("Clear the selection").click()
    expect(tab.region("Steps over the run")).to_contain_text("200 train steps")
    expect(tab.page).to_have_url(re.compile(r"run=small&p.steptime.zoom=0.5~4"))


@pytest.mark.whole_page
def test_back_undoes_a_selection_and_a_change_of_run(page, tab):
    tab.step_chart.press("ArrowRight")
    expect(page).to_have_url(re.compile("selection="))
    tab.root.get_by_label("Run", exact=True).select_option("slower")
    expect(page).to_have_url(re.compile("run=slower"))
    page.go_back()
    expect(tab.selection).to_contain_text("Step 10 ")
    page.go_back()
    expect(tab.selection).to_have_count(0)
    expect(tab.root.get_by_label("Run", exact=True)).to_have_value("small")
    page.go_forward()
    expect(tab.selection).to_contain_text("Step 10 ")
