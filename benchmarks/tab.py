"""The tab's routes inside a real TensorBoard, on logs that are large in each way."""

from __future__ import annotations

import gzip
import json
import random
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import psutil

from tests.browser.server import tensorboard

from .inputs import HOME, many_runs, many_spans, many_steps
from .measure import header, resident_megabytes, row


class Tab:
    def __init__(self, url: str) -> None:
        self._data = url.partition("#")[0].rstrip("/") + "/data/"
        self.run = ""
        self.times: list[float] = []

    def get(self, route: str, **arguments: object) -> Any:
        query = urlencode({"run": self.run, **arguments})
        request = Request(f"{self._data}{route}?{query}", headers={"Accept-Encoding": "gzip"})
        began = time.perf_counter()
        with urlopen(request) as response:
            body = response.read()
        self.times.append(time.perf_counter() - began)
        return json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)

    def ask(self, route: str, **arguments: object) -> Any:
        return self.get(f"plugin/steptime/{route}", **arguments)

    def first_chart(self) -> float:
        """Seconds from opening the tab until the chart of steps has a point."""
        began = time.perf_counter()
        while not (runs := self.ask("runs")["runs"]):
            pass
        self.run = runs[0]
        while not (self.ask("overview") and self.ask("steps")["start"]):
            time.sleep(0.1)
        return time.perf_counter() - began

    def browse(self, seed: int, moves: int) -> list[float]:
        """Zooms and selects at random, from the whole run down to a ten-thousandth of it."""
        whole, dice = self.ask("overview")["duration_s"], random.Random(seed)
        self.times = []
        for _ in range(moves):
            width = whole / 10 ** dice.uniform(0, 4)
            start = dice.uniform(0, whole - width)
            stretch = {"from": start, "to": start + width}
            self.ask("timeline", resolution=width / 1400, **stretch)
            for route in ("steps", "layers", "pipeline"):
                self.ask(route, **stretch)
        return self.times


def _p95(times: list[float]) -> str:
    return f"{statistics.quantiles(times, n=20)[-1] * 1e3:.0f} ms"


def _server_megabytes() -> float:
    """With its workers, but without TensorBoard's own data server."""
    (server,) = psutil.Process().children()
    others = [child for child in server.children() if "data_server" in " ".join(child.cmdline())]
    return resident_megabytes(server) - sum(map(resident_megabytes, others))


def _measure(name: str, logs: Path) -> None:
    shutil.rmtree(HOME / "cache", ignore_errors=True)
    with tensorboard("--logdir", logs, cache=HOME / "cache") as url:
        tab, began = Tab(url), time.perf_counter()
        first, peak = tab.first_chart(), 0.0
        while tab.ask("overview")["progress"]:
            peak = max(peak, _server_megabytes())
            time.sleep(1)
        indexed = time.perf_counter() - began
        alone = tab.browse(0, 60)
        began = time.perf_counter()
        Tab(url).first_chart()
        reloaded = time.perf_counter() - began
        with ThreadPoolExecutor(8) as pool:
            tabs = [Tab(url) for _ in range(8)]
            for one in tabs:
                one.run = tab.run
            crowd = [pool.submit(one.browse, seed, 10) for seed, one in enumerate(tabs, 1)]
            other = Tab(url)
            while not all(future.done() for future in crowd):
                other.get("plugin/scalars/tags")
                peak = max(peak, _server_megabytes())
                time.sleep(0.05)
            for future in crowd:
                future.result()
    with tensorboard("--logdir", logs, cache=HOME / "cache") as url:
        tab, began = Tab(url), time.perf_counter()
        tab.first_chart()
        while tab.ask("overview")["progress"]:
            time.sleep(0.05)
        reopened = time.perf_counter() - began
    seconds = (
        f"{value:.2f} s" if value < 1 else f"{value:.1f} s"
        for value in (first, indexed, reloaded, reopened)
    )
    row(name, *seconds, _p95(alone), _p95(other.times), f"{peak:,.0f} MB")


def on_large_logs() -> None:
    header(
        "logs",
        "first chart",
        "all read",
        "page reload",
        "new TensorBoard",
        "zoom or selection",
        "Scalars beside 8 clients",
        "server",
    )
    _measure("10 M spans", many_spans())
    _measure("1 M steps", many_steps())
    _measure("500 runs", many_runs())
