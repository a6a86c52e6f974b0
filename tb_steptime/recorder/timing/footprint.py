"""How much resident memory tracing has added, so that the script is not blamed for it."""

from __future__ import annotations

from typing import Callable

from ..base import limits


class Footprint:
    """All that the process gains from a trace's start until it is written counts as ours."""

    def __init__(self, is_profiling: Callable[[], bool]) -> None:
        self._is_profiling = is_profiling
        self._state: tuple[int, int | None] = (0, None)  # ours, and the size as a trace began

    def begin(self) -> None:
        own, before = self._state
        self._state = own, before or limits.rss_bytes()

    def end(self) -> None:
        """While a profile runs, this is left to its end."""
        if not self._is_profiling():
            self._state = self.measure()[1], None

    def measure(self) -> tuple[int | None, int]:
        """The resident bytes, and how many of them are ours. Any thread may call it."""
        state, rss = self._state, limits.rss_bytes()
        own, before = state
        if self._state is not state:  # a trace has begun or ended meanwhile
            return self.measure()
        return rss, max(own + rss - before, 0) if rss and before else own
