"""Begins and ends steps, numbers them, and decides which thread may make them."""

from __future__ import annotations

from contextlib import nullcontext
from threading import get_ident
from typing import Callable, ContextManager

from ..base.clock import now
from ..base.guard import guarded
from ..log.journal import Journal
from .schedule import Schedule
from .state import State
from .step import Step
from .tracing import Tracing
from .waits import Waits

_NO_STEP: ContextManager[None] = nullcontext()


class Steps:
    """`prepare` is called with each step's kind until the log is in its place."""

    witness: Callable[[Step], None] | None = None
    """Gets each step that ends, in a trial."""

    def __init__(
        self,
        state: State,
        journal: Journal,
        schedule: Schedule,
        tracing: Tracing,
        waits: Waits,
        prepare: Callable[[str], None],
    ) -> None:
        self._state, self._journal, self._schedule = state, journal, schedule
        self._tracing, self._waits, self._prepare = tracing, waits, prepare
        self._first_thread = state.thread

    def step(self, kind: str, name: str) -> ContextManager[Step | None]:
        """Makes the block a step, unless a step cannot begin here."""
        return self.begin(kind, name) or _NO_STEP

    def begin(
        self, kind: str, name: str, number: int | None = None, may_trace: bool = True
    ) -> Step | None:
        """Begins a step that another call ends, or returns None if a step cannot begin here.

        The hooks that call this need an `on_failure` that discards the step.
        """
        thread, state = get_ident(), self._state
        if thread in state.saves or (thread != state.thread and not self._may_lead(thread, kind)):
            return None
        with state.lock:
            other = state.step
            if state.is_fetching:
                return None
            if other is not None and (other.thread != thread or other.paused_at is None):
                if other.thread != thread and other.kind == kind == "train":
                    text = "steps that ran beside another thread's were not recorded"
                    self._journal.tell("steps", text)
                return None
            if other is not None:
                self._end(other, other.paused_at)
            state.thread = thread
            if self._journal.is_provisional:
                self._prepare(kind)
            if kind == "init":
                self._tracing.new_pass()
            step = state.latest = Step(kind, name, thread, self._end, self._discard)
            step.number = number
            self._tracing.begin(step, may_trace)
            state.step = step
            step.start = now()
            return step

    def resume_at(self, number: int) -> None:
        """Numbers the following training steps from `number`, unless they are already past it."""
        numbers = self._state.next_number
        numbers["train"] = max(number, numbers.get("train", 0))

    def recover(self) -> None:
        """Drops the step that was beginning, open or ending."""
        state = self._state
        state.step = None
        state.is_fetching = state.is_waiting = state.is_at_own_work = state.is_communicating = False
        while state.latest is not None and state.latest.cleanups:
            with guarded():
                state.latest.cleanups.pop(0)()

    def _may_lead(self, thread: int, kind: str) -> bool:
        """Whether a thread may become the training thread. Queue runners and loaders may not."""
        if self._state.is_exclusive:
            return False
        if kind == "train" or thread == self._first_thread:
            return True
        return kind in ("eval", "predict") and "train" not in self._state.next_number

    def _end(self, step: Step, at: int | None) -> None:
        end, state = at or now(), self._state
        if state.step is not step:
            return
        state.step = None
        kind, number = step.kind, step.number
        step.duration = pace = end - step.start
        if number is None:
            number = step.number = state.next_number.get(kind, 0)
        state.next_number[kind] = number + step.count
        if kind == "train":
            state.last_train_number, state.program = number + step.count - 1, step.program
        state.idle_since = end
        if kind == "input":
            self._waits.write(step)
            if state.launched is not None:  # an iterator may first wait for the device
                pace = end - max(step.start, state.launched.wait_end or 0)
        else:
            pace += self._waits.hand_over(step)
        if kind != "init":
            state.steps_done += 1
            state.busy += pace
        _close(step)
        if step.traced:
            self._tracing.ended(step, end, pace)
        self._schedule.stepped(kind, end, pace, step.traced, step.count)
        if kind == "train":
            self._schedule.trained(step.program)
        while step.afterwards:
            step.afterwards.pop(0)()
        if self.witness is not None:
            self.witness(step)

    def _discard(self, step: Step) -> None:
        if self._state.step is step:
            self._state.step = None
            _close(step)
            self._tracing.discarded(step)


def _close(step: Step) -> None:
    while step.cleanups:
        step.cleanups[0]()
        del step.cleanups[0]  # only now, so that `recover` repeats one that was cut short
