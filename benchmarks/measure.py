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
PEER_COLUMNS = "work", "tb-steptime", "peer", "ratio", "target"
Command = Sequence[object]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


class Target(NamedTuple):
    ratio: int
    """How many times as fast as the peer."""
    megabytes: int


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


def watched(command: Command, interval: float) -> Cost:
    """One run, with its memory sampled every `interval` seconds."""
    began, quiet, peak = time.perf_counter(), subprocess.DEVNULL, 0.0
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        while process.returncode is None:
            peak = max(peak, resident_megabytes(psutil.Process(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(interval)
    assert process.returncode == 0, command
    return Cost(time.perf_counter() - began, peak)


def cost(command: Command, repeats: int = 3, before: Callable[[], None] = lambda: None) -> Cost:
    """The median time, and the peak memory of one more run: watching it would slow the others."""
    before()
    peak = watched(command, 0.01).megabytes
    return Cost(seconds(command, repeats, before), peak)


def long_cost(
    command: Command, repeats: int = 3, before: Callable[[], None] = lambda: None
) -> Cost:
    """Like `cost`, for a command so long that a look now and then finds its peak at no cost."""
    runs = []
    for _ in range(repeats):
        before()
        runs.append(watched(command, 0.2))
    return Cost(statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs))


def beside(work: str, ours: Cost, name: str, peer: Cost, target: Target) -> None:
    ratio = peer.seconds / ours.seconds
    is_met = ratio >= target.ratio and ours.megabytes <= target.megabytes
    verdict = f"{target.ratio}× in {target.megabytes} MB: {'met' if is_met else 'missed'}"
    row(work, ours, f"{name}: {peer}", f"{ratio:.1f}×", verdict)


def header(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
