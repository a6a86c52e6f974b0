"""Takes tab.png from the demo. Run it from the repository's root: python -m docs.images.capture"""

import io
import shutil

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.browser.server import tensorboard
from tests.browser.tab import Tab, link
from tests.support import ROOT

WIDTH = 1400

expect.set_options(timeout=60_000)
with tensorboard("--logdir", ROOT / "demo_logs") as url, sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-lcd-text"]
    )
    page = browser.new_page(viewport={"width": WIDTH, "height": 2700})
    page.goto(link(url, run="fine_tuning"))
    tab = Tab(page).ready()
    tab.button("Previous traced step").dispatch_event("click")
    page.wait_for_timeout(2000)
    last = tab.timeline.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 14}
    image = Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB")
    commonest = [color for _, color in sorted(image.getcolors(1 << 24), reverse=True)[:128]]
    palette = image.quantize(128, Image.Quantize.MAXCOVERAGE)
    palette.putpalette([*(part for color in commonest for part in color), *palette.getpalette()])
    paletted = image.quantize(palette=palette, dither=Image.Dither.NONE)
    paletted.save(ROOT / "docs" / "images" / "tab.png", optimize=True)
