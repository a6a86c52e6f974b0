"""Tells the background thread when a running profile must end, because it is growing too large.

A compiled loop can run millions of ops in one step, and no hook sees them. The only sign is that
the process grows by more than it does in an untraced step.
"""

from __future__ import annotations

from collections import deque

from . import process

LONG_STEP_NS = 25_000_000  # a shorter step cannot run enough ops
_MOST_GROWTH = 8e6  # writing the profile then takes about ten times as much
_LARGE_PROFILE = 2.5e6  # in bytes on disk


class Overflow:
    def __init__(self) -> None:
        self._sizes: deque[int] = deque(maxlen=64)
        self._growth, self._ceiling = _MOST_GROWTH, float("inf")
        self._longest_ns = float("inf")

    def observe(self) -> None:
        """Called now and then in long steps that are not traced."""
        self._sizes.append(process.rss_bytes() or 0)

    def begin(self) -> None:
        size = process.rss_bytes() or 0
        sizes = [size, *self._sizes.copy()]
        self._ceiling = size + 2 * (max(sizes) - min(sizes)) + self._growth  # samples miss the peak

    def is_near(self, traced_ns: int) -> bool:
        return traced_ns > self._longest_ns or (process.rss_bytes() or 0) > self._ceiling

    def ended_early(self, traced_ns: int, profile_bytes: int) -> bool:
        """Learns from a profile that was cut. Returns whether it really was large."""
        room = max(_LARGE_PROFILE / max(profile_bytes, 1), 1)  # much, if the script has grown
        self._growth *= room
        # Later profiles reuse this one's memory, so their growth may not show.
        self._longest_ns = traced_ns * room
        return room < 2
