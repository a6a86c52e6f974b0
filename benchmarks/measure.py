"""Wall time and memory of whole commands."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

OURS = str(Path(sys.executable).with_name("tb-steptime"))
Command = Sequence[object]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"

    def against(self, peer: Cost) -> str:
        speed, size = peer.seconds / self.seconds, peer.megabytes / self.megabytes
        return f"{speed:.1f}× as fast, in {1 / size:.0%} of the memory"


def output(command: Command) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def seconds(command: Command, repeats: int, before: Callable[[], None] = lambda: None) -> float:
    times = []
    for _ in range(repeats):
        before()
        began = time.perf_counter()
        output(command)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def resident_megabytes(process: psutil.Process) -> float:
    """Of a process and all below it. Pages that they share count for each."""
    with suppress(psutil.Error):
        return (
            sum(one.memory_info().rss for one in (process, *process.children(recursive=True))) / 1e6
        )
    return 0


def cost(command: Command, repeats: int = 3, before: Callable[[], None] = lambda: None) -> Cost:
    """The median time, and the peak memory of one more run: watching it would slow the others."""
    before()
    quiet = subprocess.DEVNULL
    process, peak = psutil.Popen(list(map(str, command)), stdout=quiet, stderr=quiet), 0.0
    while process.poll() is None:
        peak = max(peak, resident_megabytes(process))
        time.sleep(0.01)
    return Cost(seconds(command, repeats, before), peak)


def header(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
