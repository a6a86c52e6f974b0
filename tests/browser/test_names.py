"""Reading and finding ops and layers by name."""

import re

from playwright.sync_api import expect

LONG = "aten::scaled_dot_product_attention"


def test_a_deep_ops_name_is_whole_on_a_laptop_and_the_keyboard_reads_it(page, visit, demo_url):
    page.set_viewport_size({"width": 1280, "height": 656})
    tab = visit(demo_url, run="pytorch_loop", filter=LONG)
    name = tab.layers.locator(".op-name").first
    expect(name).to_have_text(LONG)
    assert name.bounding_box()["height"] <= 26

    tab.layers.get_by_role("treegrid").press("End")
    expect(tab.tooltip.locator("strong")).to_have_text(LONG)
    page.keyboard.press("ArrowUp")
    expect(tab.tooltip.locator("strong")).to_have_text(re.compile(r"^model/.*/self_attn$"))
    page.keyboard.press("Escape")
    expect(tab.tooltip).to_have_count(0)


def test_pytorchs_own_names_find_a_layer_in_the_table_and_the_timeline(visit, demo_url):
    tab = visit(demo_url, run="pytorch_loop")
    for name in ("encoder.layers.1.linear2", "encoder.layers[1].linear2 "):
        tab.root.get_by_label("Filter layers").fill(name)
        expect(tab.row_labels()).to_contain_text(["model", "encoder", "layers", "1", "linear2"])
        expect(tab.row_labels()).to_have_count(5)
        tab.root.get_by_label("Search ops").fill(name)
        tab.button("Next match").click()
        expect(tab.span).to_contain_text("model/encoder/layers/1/linear2")
        tab.button("Clear the span").click()


def test_an_op_inside_another_has_its_layer_and_shows_by_layer(visit, demo_url):
    tab = visit(demo_url, run="pytorch_loop", lanes="layer", search="aten::addmm")
    tab.button("Next match").click()
    expect(tab.span).to_contain_text(re.compile("aten::addmm.*Layer model/timbre.*forward"))
    color = tab.span.locator(".swatch").evaluate("one => getComputedStyle(one).backgroundColor")
    tab.until(lambda: tab.pixels(tab.canvas, color) > 1000)
