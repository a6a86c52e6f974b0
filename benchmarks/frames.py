"""The timeline's frame rate while it pans, in Chromium inside a real TensorBoard.

    python -m benchmarks.frames LOGDIR [--run NAME]

It holds the keys that pan, at several zooms with idle gaps folded, so that the view is full of ops
and new answers keep arriving. Chromium draws without a GPU here, which is its slowest case.
"""

import argparse
import shutil
import statistics

from playwright.sync_api import expect, sync_playwright

from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link

TURNS = 4
TURN_MS = 750
ZOOMS = 5
FRAME_TIMES = """(_, ms) => new Promise((resolve) => {
    const times = [];
    const tick = (now) => {
        times.push(now);
        if (now - times[0] < ms) requestAnimationFrame(tick);
        else resolve(times.slice(1).map((time, i) => time - times[i]));
    };
    requestAnimationFrame(tick);
})"""


def pan(tab: Tab) -> list[float]:
    """Pans to and fro, and returns the milliseconds between frames."""
    frames = []
    for turn in range(TURNS):
        key = "da"[turn % 2]
        before = tab.whereabouts.text_content()
        tab.page.keyboard.down(key)
        frames += tab.canvas.evaluate(FRAME_TIMES, TURN_MS)
        tab.page.keyboard.up(key)
        expect(tab.whereabouts, "the view must have moved").not_to_have_text(before, timeout=1000)
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logdir")
    parser.add_argument("--run", default="", help="the first run, if not given")
    args = parser.parse_args()
    expect.set_options(timeout=600_000)
    with tensorboard("--logdir", args.logdir) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(link(url, run=args.run, fold="true"))
        tab = Tab(page).ready()
        print(f"{'in sight':<32}{'frames a second':>16}{'95th percentile':>18}")
        for _ in range(ZOOMS):
            tab.button("Zoom in").click(click_count=2)
            tab.lanes.scroll_into_view_if_needed()
            tab.lanes.focus()
            page.wait_for_timeout(1000)
            in_sight = tab.whereabouts.text_content()
            frames = pan(tab)
            rate, slow = 1000 / statistics.mean(frames), statistics.quantiles(frames, n=20)[-1]
            print(f"{in_sight:<32}{rate:>16.1f}{slow:>15.1f} ms")


if __name__ == "__main__":
    main()
