"""Takes tab.png from the demo. Run it from the repository's root: python -m docs.images.capture"""

import shutil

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
    page = browser.new_page(viewport={"width": WIDTH, "height": 2100}, device_scale_factor=1.25)
    page.goto(link(url, run="fine_tuning"))
    tab = Tab(page).ready()
    tab.button("Next traced step").dispatch_event("click")
    page.wait_for_timeout(2000)
    last = tab.timeline.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 14}
    page.screenshot(path=ROOT / "docs" / "images" / "tab.png", clip=clip)
