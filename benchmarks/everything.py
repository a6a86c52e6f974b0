"""Each command, `load`, each route and each panel, on small and large logs of each framework."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.error import HTTPError

from playwright.sync_api import Browser, sync_playwright

from tb_steptime.plugin.answers import ROUTES
from tests.browser.server import tensorboard
from tests.browser.tab import link

from . import inputs
from .measure import OURS, header, row, seconds
from .tab import Tab

_CACHE, _OUT = inputs.HOME / "cache", inputs.HOME / "out"
_LOAD = "import sys, tb_steptime; [(r.steps, r.layers, r.findings) for r in tb_steptime.load(sys.argv[1])]"  # noqa: E501
_NOTE_CHANGES = """window.changed = {};
new MutationObserver((changes) => {
  const targets = changes.map(({ target }) => target);
  requestAnimationFrame(() => {
    for (const panel of document.querySelectorAll("section[aria-label]"))
      if (!changed[panel.ariaLabel] || targets.some((one) => panel.contains(one)))
        changed[panel.ariaLabel] = performance.now();
  });
}).observe(document, { subtree: true, childList: true, attributes: true, characterData: true });"""
_Times = Iterator[tuple[str, float]]


def _logs() -> dict[str, Path]:
    return {
        **{one.name: one for one in sorted(inputs.loops().iterdir())},
        "DenseNet, RunMetadata": inputs.densenet() / "events",
        "DenseNet, XPlane": inputs.profile(),
        "transformer, Kineto": inputs.torch_trace(),
    }


def _forget() -> None:
    shutil.rmtree(_CACHE, ignore_errors=True)
    shutil.rmtree(_OUT, ignore_errors=True)
    _OUT.mkdir()


def _commands(logs: Path) -> _Times:
    """With an empty cache, but for the last."""
    for name, command in {
        "report": [OURS, "report", logs],
        "report as JSON": [OURS, "report", logs, "--format", "json"],
        "report as HTML": [OURS, "report", logs, "--format", "html"],
        "fix": [OURS, "fix", logs],
        "compare": [OURS, "compare", logs, logs],
        "merge": [OURS, "merge", logs, "-o", _OUT / "all.json"],
        "index": [OURS, "index", logs],
        "load": [sys.executable, "-c", _LOAD, logs],
    }.items():
        yield name, seconds(command, 3, _forget)
    yield "report, cached", seconds([OURS, "report", logs], 3)


def _routes(url: str) -> _Times:
    """The first answer of each, once the logs are read. Those that can, select the middle half."""
    tab = Tab(url)
    tab.first_chart()
    while (overview := tab.ask("overview"))["progress"]:
        time.sleep(0.05)
    whole = overview["duration_s"]
    given = {"from": whole / 4, "to": whole * 3 / 4, "resolution": whole / 2800, "id": 0}
    given |= {"search": "mul", "name": "(no layer)", "base": tab.run}
    for route in ROUTES.keys() - {"index_js", "trace"}:
        try:
            tab.ask(route, **given)
        except HTTPError as error:
            assert error.code == 404, (route, error.read())  # these logs have no such save or span
        else:
            yield f"route {route}", tab.times[-1]


def _panels(browser: Browser, url: str) -> _Times:
    """From the start of the tab's own page until the panel last changes."""
    page = browser.new_page(viewport={"width": 1440, "height": 4000})
    page.add_init_script(_NOTE_CHANGES)
    page.goto(link(url))
    page.frame_locator("iframe").locator("section[aria-label]").first.wait_for()
    page.wait_for_timeout(3000)
    changed = page.frames[-1].evaluate("changed")
    page.close()
    return ((f"panel {name}", ms / 1e3) for name, ms in changed.items())


def on_each_framework() -> None:
    os.environ["STEPTIME_CACHE"] = str(_CACHE)
    found: dict[str, dict[str, float]] = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for name, logs in _logs().items():
            found[name] = dict(_commands(logs))
            with tensorboard("--logdir", logs, cache=_CACHE) as url:
                found[name] |= sorted(_routes(url))
                found[name] |= _panels(browser, url)
    header("milliseconds", *found)
    for work in dict.fromkeys(work for times in found.values() for work in times):
        row(work, *(f"{one[work] * 1e3:,.0f}" if work in one else "" for one in found.values()))
