"""Tells when a running profile must end, because it is growing too large.

A compiled loop can run millions of ops in one step, and no hook sees them. The only sign is that
the process grows by more than it does in an untraced step.
"""

from __future__ import annotations

from collections import deque
from typing import Hashable

from . import process

_SHORTEST_NS = 20_000_000  # in which a profile can grow large
_ENOUGH_SAMPLES = 32
_MOST_GROWTH = 8e6  # writing the profile then takes about ten times as much
_LARGE_PROFILE = 2.5e6  # in bytes on disk


class Overflow:
    def __init__(self) -> None:
        self._sizes: deque[int] = deque(maxlen=64)
        self._growth, self._ceiling = _MOST_GROWTH, float("inf")
        self._longest_ns = float("inf")
        self._small: set[Hashable] = set()  # programs whose whole profile has proved small
        self._program: Hashable = None

    @property
    def wants_samples(self) -> bool:
        """Whether warm steps have begun, and the first trace has too few samples to go by."""
        return self._program is None and 0 < len(self._sizes) < _ENOUGH_SAMPLES

    def observe(self) -> None:
        """Called now and then in steps that are not traced."""
        self._sizes.append(process.rss_bytes() or 0)

    def begin(self, program: Hashable) -> bool:
        """Returns whether the profile that has just started needs watching."""
        self._program = program
        size = process.rss_bytes() or 0
        sizes = [size, *self._sizes.copy()]
        self._sizes.clear()
        self._ceiling = size + 2 * (max(sizes) - min(sizes)) + self._growth  # samples miss the peak
        return program not in self._small

    def ended_whole(self, profile_bytes: int) -> None:
        if profile_bytes < 2 * _LARGE_PROFILE:
            self._small.add(self._program)

    def is_near(self, traced_ns: int) -> bool:
        if traced_ns < _SHORTEST_NS:
            return False
        return traced_ns > self._longest_ns or (process.rss_bytes() or 0) > self._ceiling

    def ended_early(self, traced_ns: int, profile_bytes: int) -> bool:
        """Learns from a profile that was cut. Returns whether it really was large."""
        room = max(_LARGE_PROFILE / max(profile_bytes, 1), 1)  # much, if the script has grown
        self._growth *= room
        # Later profiles reuse this one's memory, so their growth may not show.
        self._longest_ns = traced_ns * room
        return room < 2
