"""The recorder's clock: monotonic, high-resolution, and offset to read as time since the epoch."""

from __future__ import annotations

import time
from time import perf_counter_ns

SECOND = 1_000_000_000

_origin = time.time_ns() - perf_counter_ns()


def now() -> int:
    return _origin + perf_counter_ns()


def thread_cpu() -> int:
    """The CPU time of the calling thread; 0 where the system doesn't say."""
    return time.thread_time_ns() if hasattr(time, "thread_time_ns") else 0


def lead() -> int:
    """How far this clock is ahead of the wall clock, which may have been adjusted since `reset`."""
    return now() - time.time_ns()


def reset() -> None:
    """Sets this clock to the wall clock. Call it only while nothing is being recorded."""
    global _origin
    _origin = time.time_ns() - perf_counter_ns()
