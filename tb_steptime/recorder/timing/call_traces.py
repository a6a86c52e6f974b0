"""Accounts for the traces that a step's calls take of themselves, where there is no profiler."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Iterator

from ..base.clock import now
from .footprint import Footprint
from .schedule import Schedule
from .state import OwnWork
from .step import Step


class CallTraces:
    def __init__(self, schedule: Schedule, footprint: Footprint, own_work: OwnWork) -> None:
        self._schedule, self._footprint, self._own_work = schedule, footprint, own_work

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Wraps setup work that serves many traces, and charges its time to the allowance."""
        start = now()
        self._footprint.begin()
        try:
            with self._own_work("setup"):
                yield
        finally:
            self._footprint.end()
        self._schedule.allowance.spend(start, now() - start)

    def mark(self, step: Step) -> None:
        step.traced = True
        if step.wants_trace:
            self._footprint.begin()

    def kept(self, step: Step, cost: int) -> None:
        """Counts a trace that cost this much beyond the step's duration."""
        self._schedule.traced(now(), cost + self._schedule.excess(step.duration))
