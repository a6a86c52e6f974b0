"""The layer table, and the comparison of two runs."""

import re

from playwright.sync_api import expect


def starting(*labels):
    return [re.compile(rf"^{re.escape(label)}\s") for label in labels]


def test_layers_form_a_tree_with_phases_memory_and_either_time(tab):
    expect(tab.row_labels()).to_contain_text(starting("encoder", "conv", "norm", "head"))
    cells = tab.row("conv").get_by_role("gridcell")
    expect(cells).to_contain_text(["10.5 ms", "4.0 ms", "6.0 ms", "500 µs", "24.0 kB"])
    expect(tab.row("conv").locator(".bar span")).to_have_count(3)
    expect(tab.row("encoder")).to_contain_text("12.5 ms")

    tab.button("Close encoder").click()
    expect(tab.row("conv")).to_have_count(0)

    tab.button("Wall time").click()
    expect(tab.row("(idle)")).to_contain_text("4.5 ms")


def test_the_table_sorts_filters_and_regroups(tab):
    tab.layers.get_by_role("button", name="Forward").click()
    tab.layers.get_by_role("button", name="Forward").click()
    expect(tab.row_labels()).to_contain_text(starting("head", "encoder", "norm", "conv"))

    tab.root.get_by_label("Filter layers").fill("norm")
    expect(tab.row_labels()).to_have_text(starting("encoder", "norm"))
    expect(tab.row("encoder")).to_contain_text("12.5 ms")
    tab.root.get_by_label("Filter layers").fill("")

    tab.button("Op type").click()
    expect(tab.row("Conv2DBackpropFilter")).to_contain_text("6.0 ms")
    tab.button("Class").click()
    expect(tab.row("Dense")).to_contain_text("3.0 ms")


def test_a_layer_drills_down_to_an_op_in_the_timeline(tab):
    tab.button("Open conv").click()
    op = tab.row("Conv2D_grad/Conv2DBackpropFilter")
    expect(op).to_contain_text("6.0 ms")
    op.click()
    expect(tab.span).to_contain_text(re.compile("Conv2DBackpropFilter.*backward"))
    expect(tab.canvas).to_be_in_viewport()


def test_an_op_that_many_layers_run_is_followed_in_its_own_layer(visit, demo_url):
    tab = visit(demo_url, run="pytorch_loop", filter="aten::addcdiv_")
    ops = tab.layers.get_by_role("row").filter(has_text="aten::addcdiv_")
    layers = set()
    for op in (ops.first, ops.last):
        op.click()
        chip = tab.timeline.locator(".chip .name")
        layer = chip.get_attribute("title").removeprefix("aten::addcdiv_ in ")
        layers.add(layer)
        expect(tab.span).to_contain_text(layer)
        said = tab.timeline.locator("output")
        expect(said).to_contain_text(re.compile(r"^1 of [24] in step"))  # one for each weight
        tab.button("Next match").click()
        expect(said).to_contain_text("2 of")
        expect(tab.span).to_contain_text(layer)
    assert len(layers) == 2
    tab.button("Clear the op").click()
    expect(tab.root.get_by_label("Search ops")).to_be_visible()


def test_of_2000_layers_only_those_in_sight_are_drawn(visit, url):
    tab = visit(url, run="wide", sort="name")
    table = tab.layers.get_by_role("treegrid")
    expect(tab.row("unit_0")).to_be_visible()
    assert int(table.get_attribute("aria-rowcount")) > 2000

    table.press("End")
    expect(tab.row("unit_1999")).to_be_visible()
    assert table.get_by_role("row").count() < 60

    tab.root.get_by_label("Filter layers").fill("unit_1234")
    expect(tab.row_labels()).to_have_text(starting("unit_1234"))


def test_two_runs_compare_side_by_side(visit, url):
    tab = visit(url, run="slower")
    tab.root.get_by_label("Compare with").select_option("small")
    comparison = tab.region("Comparison")
    step = comparison.get_by_role("row", name=re.compile("^The median step"))
    expect(step.get_by_role("cell")).to_contain_text(["20.0 ms", "30.0 ms", "+50% slower ("])
    expect(comparison.get_by_role("row", name="Saves")).to_contain_text("-30.")
    expect(comparison.get_by_role("row", name="extra")).to_contain_text("added")
    expect(comparison.get_by_role("row", name="encoder/norm")).to_contain_text("removed")

    tab.button("Stop comparing").click()
    expect(comparison).to_have_count(0)


def test_the_timeline_scrolls_to_the_lane_of_a_chosen_layer(visit, url):
    tab = visit(url, run="wide", lanes="layer", filter="unit_1234")
    tab.row("unit_1234").click()
    tab.canvas.scroll_into_view_if_needed()
    expect(tab.lanes.get_by_text("unit_1234")).to_be_in_viewport()


def test_the_filter_finds_ops_inside_a_closed_branch(tab):
    tab.button("Close encoder").click()
    tab.root.get_by_label("Filter layers").fill("backprop")
    expect(tab.row_labels()).to_have_text(
        starting("encoder", "conv", "Conv2D_grad/Conv2DBackpropFilter")
    )
    expect(tab.row("conv")).to_contain_text("10.5 ms")


def test_choosing_a_layer_opens_the_branch_that_hid_it(tab):
    tab.button("Close encoder").click()
    tab.layer_chart.get_by_role("button", name="encoder/norm").click()
    expect(tab.row("norm")).to_have_attribute("aria-selected", "true")


def test_a_class_has_the_time_of_its_layer_and_a_missing_column_is_not_sorted_by(visit, url):
    tab = visit(url, run="small", group="class", sort="flops", reverse="true")
    expect(tab.row_labels().first).to_have_text(starting("Encoder")[0])
    expect(tab.row("Encoder")).to_contain_text("12.5 ms")
    time = tab.layers.get_by_role("columnheader", name="Op time")
    expect(time).to_have_attribute("aria-sort", "descending")
