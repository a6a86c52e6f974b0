"""One timeline, from the whole run down to one op."""

import re

from playwright.sync_api import expect

#: The first traced step of the small run.
STEP_10 = "0.2~0.22"


def test_wheel_drag_and_keys_move_the_view(tab):
    def moves(action):
        before = tab.whereabouts.text_content()
        action()
        expect(tab.whereabouts).not_to_have_text(before)
        figures = re.findall(r"([\d.]+) (m?s)", tab.whereabouts.text_content())
        return [float(figure) / (1000 if unit == "ms" else 1) for figure, unit in figures]

    tab.page.mouse.move(*tab.point(tab.canvas, 0.5))
    length, start = moves(lambda: tab.page.mouse.wheel(0, -400))
    assert length < 5 and start < 5 < start + length

    dragged_length, dragged = moves(lambda: tab.drag(tab.canvas, 0.6, 0.4))
    assert dragged_length == length and dragged > start

    press = tab.page.keyboard.press
    _, left = moves(lambda: press("a"))
    _, right = moves(lambda: press("d"))
    assert dragged > left < right
    closer, _ = moves(lambda: press("w"))
    further, _ = moves(lambda: press("s"))
    assert length > closer < further

    tab.button("Whole run").click()
    expect(tab.whereabouts).to_have_text("10.0 s from 0 s")


def test_lanes_are_by_device_or_by_layer_beside_steps_saves_and_memory(tab):
    for label in ("Steps", "Saves", "CPU:0", "up to 300 MB"):
        expect(tab.lanes).to_contain_text(label)
    tab.page.mouse.move(*tab.lane_point("Saves", 0.5))
    expect(tab.tooltip).to_contain_text("Save at step 100")

    tab.button("By layer").click()
    expect(tab.lanes).to_contain_text("encoder")
    expect(tab.lanes).to_contain_text("head")
    expect(tab.lanes).not_to_contain_text("CPU:0")


def test_folding_idle_gaps_gives_the_traces_room(visit, url):
    tab = visit(url, run="slower")
    extra = tab.color_of("extra")
    tab.until(lambda: tab.pixels(tab.canvas, extra) > 0)
    unfolded = tab.pixels(tab.canvas, extra)
    tab.root.get_by_label("Fold idle gaps").check()
    tab.until(lambda: tab.pixels(tab.canvas, extra) > 5 * unfolded)


def test_an_op_tells_its_story_on_hover_and_click(visit, url):
    tab = visit(url, run="small", viewport=STEP_10)
    ink = "rgb(32, 33, 36)"
    norm = tab.lane_point("thread", 0.25)
    tab.page.mouse.move(*norm)
    for fact in ("FusedBatchNorm", "2.0 ms", "forward", "100", "8.0 kB", "encoder/conv/Conv2D"):
        expect(tab.tooltip).to_contain_text(fact)
    tab.page.mouse.click(*norm)
    expect(tab.span.get_by_role("heading")).to_have_text("encoder/norm/FusedBatchNorm")
    expect(tab.span).to_contain_text(re.compile("Used by.*head/MatMul"))

    # Ink beyond the op's own outline is its arrows.
    outside = """canvas => [0.194, 0.304].map(along => {
        const x = Math.round(along * canvas.width) - 2;
        const { data } = canvas.getContext("2d").getImageData(x - 14, 24, 28, canvas.height - 24);
        return data.filter((value, i) => i % 4 === 0 && value === 32).length;
    })"""
    tab.until(lambda: tab.pixels(tab.canvas, ink) > 0 and min(tab.canvas.evaluate(outside)) > 0)

    tab.span.get_by_role("button", name="encoder/conv/Conv2D").click()
    expect(tab.span.get_by_role("heading")).to_have_text("encoder/conv/Conv2D")


def test_a_click_on_a_step_selects_it(visit, url):
    tab = visit(url, run="small", viewport="0.18~0.24")
    tab.page.mouse.click(*tab.lane_point("Steps", 0.5))
    expect(tab.selection).to_contain_text("Step 10 ")


def test_search_goes_from_match_to_match(tab):
    search = tab.root.get_by_label("Search ops")
    search.fill("applyadam")
    search.press("Enter")
    expect(tab.span).to_contain_text(re.compile("ApplyAdam.*optimizer.*step 10"))
    search.press("Enter")
    expect(tab.span).to_contain_text("step 30")
    expect(tab.timeline).to_contain_text("1 of 1 in step 30")
    search.press("Shift+Enter")
    expect(tab.span).to_contain_text("step 10")

    search.fill("no such op")
    search.press("Enter")
    expect(tab.timeline).to_contain_text("No match")


def test_the_step_buttons_take_the_selection_along(visit, url):
    tab = visit(url, run="small", selection=STEP_10)
    for button, step in (("Next", 30), ("Next", 50), ("Previous", 30)):
        tab.button(f"{button} traced step").click()
        expect(tab.selection).to_contain_text(f"Step {step} ")
        expect(tab.layers).to_contain_text(f"step {step}.")


def test_a_tooltip_stays_in_the_window_as_its_details_arrive(page, visit, url):
    page.set_viewport_size({"width": 1280, "height": 500})
    tab = visit(url, run="small", viewport=STEP_10)
    page.mouse.move(*tab.lane_point("thread", 0.25))
    expect(tab.tooltip).to_contain_text("Inputs")
    expect(tab.tooltip).to_be_in_viewport(ratio=1)


def test_search_goes_on_from_the_step_in_sight_and_forgets_its_count(tab):
    search, said = tab.root.get_by_label("Search ops"), tab.timeline.locator("output")
    search.fill(" ApplyAdam ")
    search.press("Enter")
    expect(said).to_have_text("1 of 1 in step 10")
    for _ in range(3):
        tab.button("Next traced step").click()
    expect(said).to_have_count(0)
    search.press("Enter")
    expect(said).to_have_text("1 of 1 in step 70")

    tab.drag(tab.step_chart, 0.87, 0.96)
    search.press("Shift+Enter")
    expect(said).to_have_text("1 of 1 in step 170")
    tab.span.get_by_role("button", name="Conv2DBackpropFilter").click()
    expect(said).to_have_count(0)


def test_quick_presses_of_enter_each_go_one_match_on(tab):
    search = tab.root.get_by_label("Search ops")
    search.fill("ApplyAdam")
    search.evaluate("""box => {
        for (const _ of "1234") box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    }""")
    expect(tab.timeline.locator("output")).to_have_text("1 of 1 in step 70")
