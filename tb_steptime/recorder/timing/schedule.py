"""Decides which steps to trace. It takes the time as an argument, and is framework-independent.

A run's length is not known in advance, so traces are due at geometrically growing step counts:
wherever the run ends, they are spread over it. More are taken while the allowance has room.

A trace on one rank of a job stalls all of them. So ranks go by the step count alone, and all trace
the same steps.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Callable

from ..base.clock import SECOND
from ..log.journal import median
from .allowance import Allowance

_WARM_UP_STEPS = 5  # also empties a prefetch buffer that filled while the first step compiled
_BASELINE_STEPS, _BASELINE_NS = 15, 5 * SECOND  # timed before a trace that slows all later steps
_EARLY_GAP, _EARLY_TRACES = 22, 9  # so that a run of 200 steps has 8 even if one is put off
_GROWTH, _GROWTH_IF_COSTLY, _GROWTH_FOR_RANKS = 1.3, 2.0, 1.5
_CHEAP, _COSTLY = 30, 9  # how many traces the first minute pays for
_LEAST_SPACING = SECOND
_CLOSER_FOR_A_FIT = 5  # divides the spacing for a repeated fit; some loops fit in every step
_WINDOW_STEPS, _WINDOW_NS = 8, SECOND // 5  # the minimum steps and time to measure the pace over
_PACE_CHANGE = 1.5
_OVERRUN, _LEAST_OVERRUN = 5, SECOND // 10  # a traced step's limit: this many means, plus ns
_MARGIN = 1.5  # under an explicit budget, in case a trace costs more than the last one did


class Schedule:
    def __init__(
        self,
        allowance: Allowance,
        every: int | None,
        is_a_rank: Callable[[], bool] = bool,
        lingers: Callable[[], bool] = bool,
    ) -> None:
        """`lingers` tells whether a trace may slow all later steps."""
        self.allowance, self._every = allowance, every
        self._is_a_rank, self._lingers = is_a_rank, lingers
        self._in_lockstep = False
        self.has_fallen_short = False
        """Whether a trace was due that the allowance did not cover."""
        self.estimate = 0
        """The estimated cost of the next trace."""
        self._calls: dict[str, int] = defaultdict(int)
        self._totals: dict[str, int] = defaultdict(int)  # without each kind's first step
        self._kind: str | None = None  # the one kind that is traced
        self._steps = 0  # of that kind; a call may make several
        self._first_step = 0
        self._due = False
        self._target = 0  # the step count at which the next regular trace is due
        self._regular = 0  # how many regular traces have been taken
        self._fit_call: int | None = None  # the first call of a fit that has no trace yet
        self._fit_is_new = self._begins_fit = self._compiles = False
        self._newest_program = 0
        self._last_trace: int | None = None
        self._traced_call = 0
        self._window: list[int] = []
        self._window_ns = 0
        self._pace: int | None = None
        self._traced_pace: int | None = None  # the pace at the time of the last trace
        self._skips = self._has_skipped = self._has_dropped = False
        self._has_saved = self._follows_save = False

    def due(self, kind: str) -> bool:
        """Whether to trace the next step of this kind. Stays true until `traced` is called."""
        is_spared = self._compiles or (self._skips and not self._follows_save)
        return self._due and kind == self._kind and not is_spared

    @property
    def is_fixed(self) -> bool:
        """Whether the user has said which steps to trace, whatever it costs."""
        return bool(self._every)

    @property
    def begins_pass(self) -> bool:
        return self._skips

    @property
    def awaits_first(self) -> bool:
        return self._last_trace is None and bool(self.allowance.share or self._every)

    @property
    def wants_short_traces(self) -> bool:
        """Whether to trace one step only.

        Several in a row show an input pipeline better, so a fit's first trace has several even if
        that is costly.
        """
        is_costly = self.estimate * _CHEAP > self.allowance.first_minute
        is_several = self._kind is not None and self._steps > 2 * self._calls[self._kind]
        return self.is_fixed or is_several or (is_costly and self._fit_call is None)

    def skip_next(self) -> None:
        """Skips tracing the next step.

        It never skips twice in a row, since some loops begin a pass in every step.
        """
        self._skips = not self._has_skipped

    def start_over(self) -> None:
        """Called when the traces so far have been lost."""
        self._last_trace = None

    def begin_fit(self, program: int) -> None:
        """A new model's first step compiles it, and is not traced."""
        self._begins_fit = True
        self._compiles = program > self._newest_program and not self._every

    def trained(self, program: int) -> None:
        """Called after each training step. Every fit, and above all every model, gets a trace."""
        is_new_model = program > self._newest_program
        if not is_new_model and not self._begins_fit:
            return
        self._begins_fit = self._compiles = False
        self._newest_program = max(program, self._newest_program)
        if self._fit_call is None and not self._every:
            self._fit_call = self._calls["train"] - 1
            self._due = self._due and (self._follows_save or not is_new_model)
        self._fit_is_new |= is_new_model

    def saved(self, now: int) -> None:
        """Makes a trace due after training's first save, to show whether saving changed steps."""
        if self._in_lockstep or (self._last_trace is None and self._lingers()):
            return  # often only one rank saves
        if self._kind == "train" and not self._has_saved and not self._every:
            self._has_saved = True
            if not self.allowance.is_explicit or self._affords(now, urgent=True):
                self._due = self._follows_save = True

    def affords_setup(self, now: int, cost: int) -> bool:
        """Whether the allowance covers a trace and its setup `cost`.

        If not, cancels the due trace.
        """
        if not self._every and not self._affords(now, urgent=True, more=cost):
            self._due = False
        return self._due

    def is_too_long(self, kind: str, start: int, now: int) -> bool:
        """Whether a traced step has run for so long that its profile may cost far too much."""
        if self._every or (self._last_trace is None and self._has_dropped):
            return False
        slack = max(self.allowance.left(now), _LEAST_OVERRUN)
        return now - start > _OVERRUN * self.mean(kind) + slack

    def mean(self, kind: str) -> int:
        """The mean duration of this kind's steps, without the first."""
        return self._totals[kind] // max(self._calls[kind] - 1, 1)

    def dropped(self, now: int, cost: int) -> None:
        self._has_dropped, self._follows_save = True, False
        self.allowance.spend(now, cost)
        if self._last_trace is not None:
            self._last_trace, self._due = now, False

    def excess(self, duration: int) -> int:
        """How much longer than usual a traced step took."""
        return max(0, duration - (self._current_pace() or duration))

    def traced(self, now: int, cost: int) -> None:
        self.allowance.spend(now, cost)
        self.estimate = cost
        if not self._in_lockstep and (self._last_trace is None or self._steps >= self._target):
            self._regular += 1
            self._target = self._next_target()
        if self._is_fit_warm() and not self._in_lockstep:
            self._fit_call, self._fit_is_new = None, False
        self._last_trace = now
        self._due = self._follows_save = False
        self._traced_call, self._traced_pace = self._calls[self._kind or ""], self._current_pace()

    def stepped(self, kind: str, now: int, duration: int, traced: bool, count: int = 1) -> None:
        self._calls[kind] = calls = self._calls[kind] + 1
        if calls > 1:
            self._totals[kind] += duration
        if kind != self._kind and not self._adopt(kind):
            return
        self._steps += count
        if calls == 1:
            self._first_step = duration
        self._skips, self._has_skipped = False, self._skips
        if self._every:
            self._due = calls % self._every == 0
        elif self._in_lockstep and self._is_agreed_step():
            may_cost = not self.allowance.is_explicit or self._affords(now, urgent=True)
            self._due = may_cost and bool(self.allowance.share)
        elif traced:
            self._traced_call = calls
        elif self.allowance.share:
            if calls > 1:
                self._window.append(duration)
                self._window_ns += duration
            is_full = self._window_ns >= _WINDOW_NS and len(self._window) >= _WINDOW_STEPS
            if is_full or len(self._window) >= 1000:
                self._pace, self._window, self._window_ns = median(self._window), [], 0
                self.allowance.count_calls(now, sum(self._calls.values()))
            elif self._steps < self._target and self._fit_call is None and duration < _WINDOW_NS:
                return  # most steps: deciding once in a window is enough
            self._due = self._due or (not self._in_lockstep and self._is_time(now, calls))

    def _is_agreed_step(self) -> bool:
        """Whether the next step is one that every rank traces."""
        if not self._target:
            self._target = _BASELINE_STEPS if self._lingers() else _WARM_UP_STEPS
        is_regular = self._steps >= self._target
        while self._steps >= self._target:
            self._target = max(self._target + _EARLY_GAP, int(self._target * _GROWTH_FOR_RANKS))
        is_new_model = self._regular > 0 and self._fit_is_new and self._is_fit_warm()
        if is_regular or is_new_model:
            self._regular += 1
            self._fit_call, self._fit_is_new = None, False
        return is_regular or is_new_model

    def _adopt(self, kind: str) -> bool:
        """Whether to switch to tracing this kind of step.

        Training has priority. Until there is any, the recurring kind that takes the most time is
        traced.
        """
        if kind != "train":
            total = self._totals[kind]
            steady = self._every or total > _WINDOW_NS or self._calls[kind] > 50
            if self._kind == "train" or kind in ("init", "summary") or not steady:
                return False
            if self._kind is not None and total <= 2 * self._totals[self._kind]:
                return False
        self._kind, self._due, self._last_trace = kind, False, None
        self._in_lockstep = self._is_a_rank()
        self._steps, self._target, self._regular = self._calls[kind] - 1, 0, 0
        self._window, self._window_ns, self._pace = [], 0, None
        return True

    def _current_pace(self) -> int | None:
        return self._pace or (median(self._window) if self._window else None)

    def _next_target(self) -> int:
        traces = self.allowance.first_minute / max(self.estimate, 1)
        last = self._target or self._steps
        if traces >= _COSTLY and self._regular < _EARLY_TRACES:
            return max(last + _EARLY_GAP, self._steps + 1)
        growth = _GROWTH if traces >= _CHEAP else _GROWTH_IF_COSTLY
        self.has_fallen_short |= traces < _COSTLY
        return max(int(self._steps * growth), self._steps + _EARLY_GAP)

    def _is_fit_warm(self) -> bool:
        if self._fit_call is None:
            return False
        calls = self._calls["train"] - self._fit_call
        return calls >= 2 and calls * self._steps / self._calls["train"] >= _WARM_UP_STEPS

    def _affords(self, now: int, urgent: bool, more: int = 0) -> bool:
        # Until a trace's cost is measured, the first step's time is a proxy for the model's size.
        guess = SECOND // 100 + (self._current_pace() or 0) // 2 + self._first_step // 30
        cost = (more + (self.estimate or guess)) * (_MARGIN if self.allowance.is_explicit else 1)
        if not urgent:
            return cost <= self.allowance.spare(now)
        # By default the first trace is taken whatever it costs: without one there are no layers.
        is_free = self._last_trace is None and not self.allowance.is_explicit
        affords = is_free or cost <= self.allowance.left(now, borrowing=True)
        self.has_fallen_short |= not affords and bool(self.allowance.share)
        return affords

    def _is_time(self, now: int, calls: int) -> bool:
        if self._last_trace is None:
            is_warm = (calls >= 2 and self._steps >= _WARM_UP_STEPS) or self._window_ns > SECOND
            if is_warm and self._lingers():
                is_long = calls >= _WARM_UP_STEPS and self._totals[self._kind or ""] > _BASELINE_NS
                is_warm = is_long or calls >= _BASELINE_STEPS
            return is_warm and self._affords(now, urgent=True)
        if self._fit_call is not None and self._fit_is_new:
            return self._is_fit_warm() and self._affords(now, urgent=True)
        pace, before = self._pace, self._traced_pace
        has_changed = pace and before and not 1 / _PACE_CHANGE < pace / before < _PACE_CHANGE
        if self._steps >= self._target:
            return self._affords(now, urgent=True)
        if has_changed and self.estimate <= self.allowance.left(now):
            return True  # the traces so far no longer describe the run
        # The spacing grows with the run, which keeps the log of a week-long run small.
        spacing = max(_LEAST_SPACING, self.allowance.age(now) // 10)
        spacing //= _CLOSER_FOR_A_FIT if self._is_fit_warm() else 1
        is_spaced = now - self._last_trace >= spacing and calls - self._traced_call > _WARM_UP_STEPS
        return is_spaced and self._affords(now, urgent=False)
