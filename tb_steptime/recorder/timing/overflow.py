"""Has a running profile cut when it is growing too large.

A compiled loop can run millions of ops in one step, and no hook sees them. The only sign is that
the process grows by more than it does in an untraced step.
"""

from __future__ import annotations

import _thread
import time
from collections import deque
from typing import Callable, Hashable

from ..base import active, clock, limits
from ..base.guard import guarded
from .capture import Capture

IS_CUT = "a trace holds only a part of its step, and no finding is based on such a trace"
_WATCH_S = 0.004
_SHORTEST_NS = 20_000_000  # in which a profile can grow large
_ENOUGH_SAMPLES = 32
_MOST_GROWTH = 8e6  # writing the profile then takes about ten times as much
_LARGE_PROFILE = 2.5e6  # in bytes on disk


def _size() -> int:
    """Code that is paged in, and data that is mapped from a file, are no part of a profile."""
    return limits.rss_bytes(with_files=False) or 0


class Overflow:
    def __init__(self, capture: Capture, cut: Callable[[], bool]) -> None:
        """`cut` returns false between steps."""
        self._capture, self._cut = capture, cut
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
        self._sizes.append(_size())

    def watch(self, program: Hashable) -> None:
        """Watches the profile that has just started, from a thread of its own."""
        self._program = program
        size = _size()
        sizes = [size, *self._sizes.copy()]
        self._sizes.clear()
        self._ceiling = size + 2 * (max(sizes) - min(sizes)) + self._growth  # samples miss the peak
        if program not in self._small:
            with guarded(RuntimeError):  # no more threads
                _thread.start_new_thread(self._watch, (self._capture.began,))

    def ended_whole(self) -> None:
        if self._capture.bytes < 2 * _LARGE_PROFILE:
            self._small.add(self._program)

    def _watch(self, began: int) -> None:
        capture = self._capture
        with guarded():
            while capture.running and capture.began == began:
                time.sleep(_WATCH_S)
                traced_ns = clock.now() - began
                if self._is_near(traced_ns):
                    with capture.lock:
                        if capture.began == began and self._cut():
                            self._learn(traced_ns)

    def _is_near(self, traced_ns: int) -> bool:
        if traced_ns < _SHORTEST_NS:
            return False
        return traced_ns > self._longest_ns or _size() > self._ceiling

    def _learn(self, traced_ns: int) -> None:
        room = max(_LARGE_PROFILE / max(self._capture.bytes, 1), 1)  # much, if the script has grown
        self._growth *= room
        # Later profiles reuse this one's memory, so their growth may not show.
        self._longest_ns = traced_ns * room
        if room < 2:  # it really was large
            active.cannot_record("layers", IS_CUT, aloud=False)
