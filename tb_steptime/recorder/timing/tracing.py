"""Traces steps with the backend's profiler: starts, marks and cuts a capture."""

from __future__ import annotations

import os
from functools import partial
from threading import get_ident

from ..base import active
from ..base.clock import now
from ..base.guard import guarded
from ..log.contents import ContentsWriter
from ..log.journal import Journal
from .capture import Capture
from .overflow import IS_CUT, Overflow
from .schedule import Schedule
from .state import State
from .step import Step
from .waits import Waits

_ANY_PHASE = "step"
_NSIGHT_HAS_IT = "a tool such as Nsight is using the GPU's profiler"
_NSIGHT = (
    "NSYS_PROFILING_SESSION_ID",
    "NV_NSIGHT_INJECTION_PORT_BASE",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
    "CUDA_INJECTION64_PATH",
)


class Tracing:
    def __init__(
        self, state: State, journal: Journal, schedule: Schedule, capture: Capture, waits: Waits
    ) -> None:
        self._state, self._journal, self._schedule = state, journal, schedule
        self._capture, self._waits = capture, waits
        self._contents = ContentsWriter(journal)
        self.overflow = Overflow(capture, lambda: self.cut(_ANY_PHASE))

    def is_due(self, kind: str) -> bool:
        """Whether a trace of this kind of step is due, and the profiler is not someone else's."""
        if not self._schedule.due(kind):
            return False
        if not self._state.is_alone:
            self._journal.tell("layers", "nothing is traced while several threads train at once")
            return False
        is_taken = any(name in os.environ for name in _NSIGHT)
        reason = _NSIGHT_HAS_IT if is_taken else active.backend.profiler.refusal()
        if reason:
            self._journal.tell("layers", f"steps are not traced, since {reason}")
        return reason is None

    def new_pass(self) -> None:
        """Starts a pass over the data. Its first step may fill buffers, so is costly to trace."""
        if self._state.step is None and not self._schedule.is_fixed:
            self._capture.stop()
            self._schedule.skip_next()

    def begin(self, step: Step, may_trace: bool) -> None:
        kind, capture, profiler = step.kind, self._capture, active.backend.profiler
        if capture.running:
            if kind not in self._state.next_number:  # the first of a kind is slow, and no guide
                capture.stop()
        elif may_trace and self._schedule.due(kind) and self.is_due(kind):
            if capture.can_start():
                self._waits.finish_launched()  # so that the profile holds no earlier step's ops
                self._waits.waited = 0
                capture.start(kind)
                if capture.running and profiler.can_be_cut():
                    self.overflow.watch((kind, self._state.program))
            step.wants_trace = not profiler.is_in_use()
            step.begins_pass = self._schedule.begins_pass
        step.traced = profiler.is_in_use()
        if step.traced and capture.running:
            self._mark(step)

    def trace_the_rest(self, step: Step) -> bool:
        """Begins a trace here if one is due, for a step that began without one."""
        capture = self._capture
        if not self.is_due(step.kind) or not capture.can_start():
            return False
        with guarded():  # so that the profile holds no earlier ops
            active.backend.device.synchronize()
        capture.start(step.kind)
        if capture.running:
            step.traced = True
            self._mark(step)
        return capture.running

    def cut(self, phase: str) -> bool:
        """Ends the trace in the middle of its step, if the calling thread can, and keeps it."""
        step = self._state.latest
        # A step's marker is among its cleanups until all its work is done.
        is_open = step is not None and step.cleanups and step.start and self._capture.can_stop
        if step is None or step.marker is None or not is_open:
            return False
        step.contents.cut = phase
        if step.thread == get_ident():
            with guarded():  # so that its ops lie inside its marker
                active.backend.device.synchronize()
            step.duration = now() - step.start
            self._capture.then(partial(self._note, step))  # now, since the step may never end
            active.cannot_record("layers", IS_CUT, aloud=False)
        else:
            step.marker.__exit__(None, None, None)  # a profile holds only the spans that have ended
        self._capture.cut()
        return True

    def ended(self, step: Step, end: int, pace: int) -> None:
        """Called for a step that was traced, by anyone."""
        capture = self._capture
        if step.wants_trace:
            step.then(capture.footprint.end)
        if step.has_contents and step.contents.cut not in (None, _ANY_PHASE):  # noted already
            return
        if step.kind != "input" and (step.marker is not None or step.has_contents):
            capture.then(partial(self._note, step))
        if capture.running:
            capture.stepped(step.kind, pace)
            if not capture.running:
                self.overflow.ended_whole()
        elif self._schedule.due(step.kind) and active.backend.profiler.is_in_use():
            self._schedule.traced(end, 0)  # the user's profile counts as our trace

    def discarded(self, step: Step) -> None:
        if self._capture.is_for_one_step:
            self._capture.stop(keep=False)
        if step.traced:
            self._capture.footprint.end()

    def poll(self) -> None:
        """Called often, on the background thread."""
        step, schedule = self._state.latest, self._schedule
        if step is None:
            return
        if step.marker is None:
            if schedule.mean(step.kind) and active.backend.profiler.can_be_cut():
                self.overflow.observe()
            return
        # A step that runs far longer than usual may be filling the profile with events.
        is_running = step is self._state.step and not step.paused_at and self._capture.can_stop
        if is_running and schedule.is_too_long(step.kind, step.start, now()):
            self._capture.stop(keep=False)
            step.traced = False
            schedule.dropped(now(), now() - step.start)

    def _mark(self, step: Step) -> None:
        number = self._state.next_number.get(step.kind, 0) if step.number is None else step.number
        span = active.backend.profiler.span(step.kind, step_num=number, _r=1, steptime_ns=now())
        step.marker = span
        step.contents.holdings += active.backend.profiler.standing()
        step.cleanups.append(partial(span.__exit__, None, None, None))
        span.__enter__()

    def _note(self, step: Step) -> None:
        timing = {"start": step.start, "duration_ns": step.duration}
        self._contents.write(step.contents, begins_pass=step.begins_pass, **timing)
