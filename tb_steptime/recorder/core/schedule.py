"""Decides which steps to trace. It is told the time, and knows no framework."""

from __future__ import annotations

from collections import defaultdict

from .clock import SECOND
from .journal import median

_WARM_UP_STEPS = 5  # also empties a prefetch buffer that filled while the first step compiled
_LEAST_SPACING = 2 * SECOND
_WINDOW_STEPS, _WINDOW_NS = 8, SECOND // 5  # the least of each over which the pace is taken
_PACE_CHANGE = 1.5
_OVERRUN, _LEAST_OVERRUN = 5, SECOND // 10  # of a traced step: times the mean, and nanoseconds more


class Schedule:
    """One early trace, then as many as the budget allows, and one when the pace changes."""

    def __init__(self, budget: float, every: int | None, start: int) -> None:
        self._budget, self._every, self._start = budget, every, start
        self._counts: dict[str, int] = defaultdict(int)
        self._totals: dict[str, int] = defaultdict(int)  # without each kind's first step
        self._kind: str | None = None  # the one kind that is traced
        self._due = False
        self._last_trace: int | None = None
        self._spent = 0  # on all traces but the first
        self._estimate = 0  # of the next trace's cost
        self._window: list[int] = []
        self._window_ns = 0
        self._pace: int | None = None
        self._traced_pace: int | None = None  # the pace at the time of the last trace
        self._skips = self._has_skipped = self._has_dropped = False

    def due(self, kind: str) -> bool:
        """Whether to trace the next step of this kind. It stays so until `traced` is called."""
        return self._due and kind == self._kind and not self._skips

    @property
    def is_fixed(self) -> bool:
        """Whether the user has said which steps to trace, whatever it costs."""
        return bool(self._every)

    def skip_next(self) -> None:
        """Spares the next step, unless the last was spared: some loops begin a pass in each."""
        self._skips = not self._has_skipped

    def start_over(self) -> None:
        """The traces so far are lost."""
        self._last_trace = None

    def is_too_long(self, kind: str, start: int, now: int) -> bool:
        """Whether a traced step has run for so long that the budget may not pay for its profile."""
        if self._every or (self._last_trace is None and self._has_dropped):
            return False
        mean = self._totals[kind] / max(self._counts[kind] - 1, 1)
        unspent = self._budget * (now - self._start) - self._spent
        return now - start > _OVERRUN * mean + max(unspent, _LEAST_OVERRUN)

    def dropped(self, now: int, cost: int) -> None:
        self._has_dropped = True
        if self._last_trace is not None:
            self._spent += cost
            self._last_trace, self._due = now, False

    @property
    def awaits_first(self) -> bool:
        return self._last_trace is None and bool(self._budget or self._every)

    def excess(self, duration: int) -> int:
        """How much longer than usual a traced step took."""
        return max(0, duration - (self._current_pace() or duration))

    def traced(self, now: int, cost: int) -> None:
        if self._last_trace is not None:
            self._spent += cost
        self._last_trace, self._estimate, self._due = now, cost, False
        self._traced_pace = self._current_pace()

    def stepped(self, kind: str, now: int, duration: int, traced: bool) -> None:
        self._counts[kind] = count = self._counts[kind] + 1
        if count > 1:
            self._totals[kind] += duration
        if kind != self._kind and not self._adopt(kind):
            return
        self._skips, self._has_skipped = False, self._skips
        if self._every:
            self._due = count % self._every == 0
        elif self._budget:
            if count > 1 and not traced:
                self._window.append(duration)
                self._window_ns += duration
            is_full = self._window_ns >= _WINDOW_NS and len(self._window) >= _WINDOW_STEPS
            if is_full or len(self._window) >= 1000:
                self._pace, self._window, self._window_ns = median(self._window), [], 0
            elif self._last_trace is not None and duration < _WINDOW_NS:
                return  # most steps: deciding once in a window is enough
            self._due = self._due or self._is_time(now, count)

    def _adopt(self, kind: str) -> bool:
        """Training is what gets traced. Until there is any, the costliest steady work is."""
        if kind != "train":
            total = self._totals[kind]
            steady = self._every or total > _WINDOW_NS or self._counts[kind] > 50
            if self._kind == "train" or kind in ("init", "summary") or not steady:
                return False
            if self._kind is not None and total <= 2 * self._totals[self._kind]:
                return False
        self._kind, self._due, self._last_trace = kind, False, None
        self._window, self._window_ns, self._pace = [], 0, None
        return True

    def _current_pace(self) -> int | None:
        return self._pace or (median(self._window) if self._window else None)

    def _is_time(self, now: int, count: int) -> bool:
        if self._last_trace is None:
            return count >= _WARM_UP_STEPS or self._window_ns > SECOND
        age = now - self._start
        allowance = self._budget * age
        pace, before = self._pace, self._traced_pace
        if pace and before and not 1 / _PACE_CHANGE < pace / before < _PACE_CHANGE:
            # The traces so far no longer describe the run, which is worth borrowing for.
            return self._spent + self._estimate <= 2 * allowance
        # Spacing that grows with the run keeps the log of a week small.
        spaced = now - self._last_trace >= max(_LEAST_SPACING, age // 10)
        return spaced and self._spent + self._estimate <= allowance
