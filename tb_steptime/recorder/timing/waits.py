"""Writes each step, once it is known how long the script waited for the step's result."""

from __future__ import annotations

from collections import deque
from contextlib import contextmanager
from threading import get_ident
from typing import Iterator

from ..base import active
from ..base.clock import now
from ..base.guard import guarded
from ..log.journal import Journal
from .state import State
from .step import Step

_SHORTEST_WAIT_NS = 100_000  # reading a result that is ready takes less


class Waits:
    def __init__(self, state: State, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._on_device: deque[Step] = deque()  # unwritten until the device reports their end
        self.waited = 0
        """The time spent waiting since the last step that launched work."""

    def write(self, step: Step) -> None:
        timing = step.number or 0, step.start, step.duration, step.count, 1 if step.traced else 0
        row = (step.kind, step.name, *timing, step.program, step.wait, step.wait_end, step.input)
        if not step.is_written:
            step.is_written = True
            self._journal.steps.append(row + step.inputs)

    def hand_over(self, step: Step) -> int:
        """Writes a finished step, or holds it back if its work may still be running.

        Returns the time spent waiting for the device since the previous step was launched.
        """
        if self._state.launched is not None:
            self.write_launched()
        if not active.backend.device.is_asynchronous():
            self.write(step)
            return 0
        step.wait, self._state.launched = step.wait or 0, step
        step.when_done = step.when_done or active.backend.device.when_done()
        if step.marker is not None:  # so that its ops lie inside its marker
            self.finish_launched()
        waited, self.waited = self.waited, 0
        return waited

    def awaited(self) -> Step | None:
        """The step that the calling thread would be waiting for, if it read a result now."""
        step = self._state.step
        if step is None or step.kind == "input":
            step = self._state.launched
        elif step.paused_at is None or not active.backend.device.is_asynchronous():
            return None  # the wait is part of its duration
        return step if step and step.thread == get_ident() and not self._state.is_waiting else None

    @contextmanager
    def waiting(self, step: Step, for_all: bool = False) -> Iterator[None]:
        """Adds the block to a step's wait.

        A read that returns at once may be of an unrelated value, so it counts only with `for_all`,
        which means that the block waits for all work.
        """
        self._state.is_waiting, start = True, now()
        try:
            yield
        finally:
            self._state.is_waiting, end = False, now()
        if step.wait_end is not None:  # a short read after a long time in Python is not this step's
            shortest = start - step.wait_end
        else:
            shortest = 0 if for_all else _SHORTEST_WAIT_NS
        if end - start >= shortest:
            step.wait, step.wait_end = (step.wait or 0) + end - start, end
            self.waited += end - start

    def finish_launched(self) -> None:
        """Waits for the device: only around traced steps, and before a save, which waits anyway."""
        step = self._state.launched
        if step is not None and step.thread == get_ident() and active.backend.device.can_wait():
            with guarded(), self.waiting(step, for_all=True):
                active.backend.device.synchronize()
            self.write_launched()

    def write_launched(self, final: bool = False) -> None:
        step, self._state.launched = self._state.launched, None
        if step is not None:
            self._on_device.append(step)
        while self._on_device:
            step = self._on_device[0]
            if step.when_done is not None:
                done, end = step.when_done(), step.start + step.duration
                if done is not None:
                    step.wait, step.wait_end = max(done - end, 0), max(done, end)
                elif not final:
                    return
            self.write(step)
            self._on_device.popleft()  # only now, so that the script's exception loses no step
