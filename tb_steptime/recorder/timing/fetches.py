"""Waits for the next batch."""

from __future__ import annotations

from contextlib import nullcontext
from threading import get_ident
from typing import ContextManager

from ..base.clock import now, thread_cpu
from ..log.journal import Journal
from .state import State
from .step import Step

_SLOW_NS = 500_000


class Fetches:
    """A wait for a batch is a step, or part of the open step. It is never traced.

    While fetches are slow, the thread's CPU time is read too, to tell computing from waiting.
    """

    def __init__(self, state: State, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._name, self._start, self._cpu, self._is_slow = "", 0, 0, False

    def fetching(self, name: str) -> ContextManager[None]:
        """Makes the block a wait for input, if the training thread runs it."""
        thread, state = get_ident(), self._state
        if thread != state.thread or state.is_fetching or thread in state.saves:
            return nullcontext()
        if state.step is not None:
            state.end_paused()
        self._name = name
        return self

    def __enter__(self) -> None:
        if self._is_slow:
            self._cpu = thread_cpu()
        self._state.is_fetching, self._start = True, now()

    def __exit__(self, *error: object) -> None:
        state, end = self._state, now()
        state.is_fetching, duration = False, end - self._start
        if self._is_slow:
            state.slow_fetch_ns += duration
            state.slow_fetch_cpu_ns += thread_cpu() - self._cpu
        self._is_slow = duration >= _SLOW_NS
        if state.step is not None:
            state.step.input += duration
            return
        number = state.next_number.get("input", 0)
        state.next_number["input"], state.idle_since = number + 1, end
        state.busy += duration
        row = ("input", self._name, number, self._start, duration, 1, 0, 0, None, None, 0)
        self._journal.steps.append(row + Step.inputs)
