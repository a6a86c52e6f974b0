"""Tracks the open step, its number, and how long the script waits for its result."""

from __future__ import annotations

from collections import deque
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from typing import Callable, ContextManager, Iterator, NamedTuple

from . import active
from .capture import IS_CUT, Capture
from .clock import now, thread_cpu
from .contents import Contents, ContentsWriter
from .guard import guarded
from .journal import Journal
from .schedule import Schedule

_SHORTEST_WAIT_NS = 100_000  # reading a result that is ready takes less
_SLOW_FETCH_NS = 500_000
_ANY_PHASE = "step"


class Loop(NamedTuple):
    """What a library's loop knows about the steps that it runs."""

    batch_size: int | None
    replicas: int
    steps_per_call: int


class Step:
    """A step that is under way. As a context manager it ends with its block, unless that raises."""

    # Adapters read these, and change them only through the methods.
    number: int | None = None  # None: the next of its kind
    count = 1
    program = 0  # the number of what it runs; see `Programs`
    begins_pass = False
    loop: Loop | None = None
    traced = False
    wants_trace = False  # asks the calls inside it to trace themselves
    is_first_run = False  # the first run of a graph or a function, which compiles it
    in_parts = False
    paused_at: int | None = None  # its end, if another step begins before it resumes
    is_resting = False  # paused, and most likely over
    start = duration = 0
    input = 0  # the part of its duration in which it fetched batches
    when_done: Callable[[], int | None] | None = None
    wait: int | None = None  # None unless its device work may continue after it has ended
    wait_end: int | None = None
    marker: ContextManager[object] | None = None
    _depth = 0
    _contents: Contents | None = None

    def __init__(self, steps: Steps, kind: str, name: str, thread: int) -> None:
        self._steps, self.kind, self.name, self.thread = steps, kind, name, thread
        self.afterwards: list[Callable[[], None]] = []
        self.cleanups: list[Callable[[], object]] = []

    def __enter__(self) -> Step:
        return self

    def __exit__(self, error_type: object, *error: object) -> None:
        if error_type is None:
            self._steps.end(self)
        else:  # a call that raised, as one does at the end of its input, was no step
            self._steps.discard(self)

    def end(self, at: int | None = None, number: int | None = None, count: int = 1) -> None:
        self.number, self.count = self.number if number is None else number, count
        self._steps.end(self, at)

    def discard(self) -> None:
        self._steps.discard(self)

    @property
    def contents(self) -> Contents:
        """For a traced step, to be filled while it runs."""
        if self._contents is None:
            self._contents = Contents()
        return self._contents

    @property
    def has_contents(self) -> bool:
        return self._contents is not None

    def runs(self, program: int, loop: Loop | None = None) -> None:
        self.program, self.loop = program, loop

    def set_kind(self, kind: str) -> None:
        self.kind = kind

    def mark_first_run(self) -> None:
        self.is_first_run = True

    def mark_traced(self) -> None:
        self.traced = True
        self._steps.begin_own_trace(self)

    def trace_the_rest(self) -> bool:
        """Begins a trace here if one is due, for a step that began without one."""
        return self._steps.trace_the_rest(self)

    def cut_trace(self, phase: str) -> None:
        """Ends the step's trace here, and records that it holds only a part of the step."""
        self._steps.cut_trace(self, phase)

    def then(self, work: Callable[[], None]) -> None:
        """Runs `work` after the step has ended, so that it does not add to the step's time."""
        self.afterwards.append(work)

    def on_close(self, cleanup: Callable[[], None]) -> None:
        """Runs `cleanup` when the step ends or is discarded."""
        self.cleanups.append(cleanup)

    def backdate(self, start: int) -> None:
        """Moves the start back to before any hook saw the step.

        A traced step keeps its start, since its trace covers only the rest.
        """
        if not self.traced:
            self.start = start

    def rest(self) -> None:
        """Pauses the step. It ends here, unless it is resumed before anything else begins."""
        self.in_parts = self.is_resting = True
        self.paused_at, self.when_done = now(), active.backend.when_done()

    def resume(self) -> None:
        self.is_resting, self.paused_at, self.when_done = False, None, None

    def enter_part(self) -> None:
        """Enters a part of a step that spans several calls.

        The step is paused between its parts, which may nest.
        """
        self.in_parts = True
        self.resume()
        self._depth += 1

    def leave_part(self) -> None:
        self._depth -= 1
        if self._depth <= 0:
            self.paused_at = now()

    @contextmanager
    def part(self, last: bool = False) -> Iterator[None]:
        self.enter_part()
        try:
            yield
        finally:
            self.leave_part()
        if last and self.paused_at is not None:
            self.end()


class Fetch:
    """A context manager for the wait for a batch. The wait is a step, or part of the open step.

    While fetches are slow, it also reads the thread's CPU time, to tell computing from waiting.
    """

    def __init__(self, steps: Steps) -> None:
        self._steps, self._start, self._cpu, self._is_slow = steps, 0, 0, False
        self.name = ""
        self.slow_ns = self.slow_cpu_ns = 0

    def __enter__(self) -> None:
        if self._is_slow:
            self._cpu = thread_cpu()
        self._steps.is_fetching, self._start = True, now()

    def __exit__(self, *error: object) -> None:
        start, end = self._start, now()
        if self._is_slow:
            self.slow_ns += end - start
            self.slow_cpu_ns += thread_cpu() - self._cpu
        self._is_slow = end - start >= _SLOW_FETCH_NS
        self._steps.fetched(self.name, start, end)


class Steps:
    """The steps of one recording. They never nest, and one thread makes them at a time."""

    def __init__(self, journal: Journal, schedule: Schedule, capture: Capture) -> None:
        self._journal, self._schedule, self._capture = journal, schedule, capture
        self.open: Step | None = None
        self._program = 0  # of the latest training step
        self._latest: Step | None = None
        self.launched: Step | None = None
        """The latest step whose work may still be running.

        Its row is written once its wait is known.
        """
        self.is_waiting = self.is_fetching = False
        self.fetch = Fetch(self)
        self.done = 0  # excludes initializers, which may run while the model is being built
        self.busy = 0  # the total time of those steps
        self.idle_since = now()
        self.next_number: dict[str, int] = {}
        self.last_train_number: int | None = None
        self._contents = ContentsWriter(journal)
        self._on_device: deque[Step] = deque()  # unwritten until the device reports their end
        self._waited = 0  # since the last step that launched work

    def begin(self, kind: str, name: str, number: int | None, may_trace: bool) -> Step:
        step = self._latest = Step(self, kind, name, get_ident())
        capture = self._capture
        step.number = number
        profiler = active.backend.profiler
        if capture.running:
            if kind not in self.next_number:  # the first of a kind is slow, and of no interest
                capture.stop()
        elif may_trace and self._schedule.due(kind) and capture.is_wanted(kind):
            if capture.can_start():
                self.finish_launched()  # so that the profile holds no earlier step's ops
                self._waited = 0
                capture.start(kind)
                capture.cut_when_full((kind, self._program), self._end_marker)
            step.wants_trace = not profiler.is_in_use()
            step.begins_pass = self._schedule.begins_pass
        step.traced = profiler.is_in_use()
        if step.traced and capture.running:
            self._mark(step)
        self.open = step
        step.start = now()
        return step

    def _mark(self, step: Step) -> None:
        number = self.next_number.get(step.kind, 0) if step.number is None else step.number
        span = active.backend.profiler.span(step.kind, step_num=number, _r=1, steptime_ns=now())
        step.marker = span
        step.cleanups.append(partial(span.__exit__, None, None, None))
        span.__enter__()

    def trace_the_rest(self, step: Step) -> bool:
        backend, capture = active.backend, self._capture
        if len(active.recorders) > 1 or not capture.is_wanted(step.kind) or not capture.can_start():
            return False
        with guarded():  # so that the profile holds no earlier ops
            backend.synchronize()
        capture.start(step.kind)
        if capture.running:
            step.traced = True
            self._mark(step)
        return capture.running

    def cut_trace(self, step: Step, phase: str) -> None:
        if step.marker is not None and self._capture.can_stop:
            with guarded():  # so that its ops lie inside its marker
                active.backend.synchronize()
            # The note is written now, since the step may never end.
            step.contents.cut, step.duration = phase, now() - step.start
            active.cannot_record("layers", IS_CUT, aloud=False)
            self._capture.then(partial(self._contents.write, step))
            self._capture.cut()

    def end(self, step: Step, at: int | None = None) -> None:
        end = at or now()
        if self.open is not step:
            return
        self.open = None
        kind, number = step.kind, step.number
        step.duration = pace = end - step.start
        if number is None:
            number = step.number = self.next_number.get(kind, 0)
        self.next_number[kind] = number + step.count
        if kind == "train":
            self.last_train_number = number + step.count - 1
        self.idle_since = end
        if kind == "input":
            self._write(step)
            if self.launched is not None:  # an iterator may first wait for the device
                pace = end - max(step.start, self.launched.wait_end or 0)
        else:
            pace += self._hand_over(step)
        if kind != "init":
            self.done += 1
            self.busy += pace
        self._close(step)
        if step.traced:
            self._traced(step, end, pace)
        self._schedule.stepped(kind, end, pace, step.traced, step.count)
        if kind == "train":
            self._program = step.program
            self._schedule.trained(step.program)
        while step.afterwards:
            step.afterwards.pop(0)()
        self._end_own_trace(step)

    def begin_own_trace(self, step: Step) -> None:
        if step.wants_trace:
            self._capture.footprint.begin()

    def _end_own_trace(self, step: Step) -> None:
        if step.wants_trace and step.traced and not self._capture.running:
            self._capture.footprint.end()

    def fetched(self, name: str, start: int, end: int) -> None:
        self.is_fetching = False
        if self.open is not None:
            self.open.input += end - start
            return
        number = self.next_number.get("input", 0)
        self.next_number["input"], self.idle_since = number + 1, end
        self.busy += end - start
        self._journal.steps.append(
            ("input", name, number, start, end - start, 1, 0, 0, None, None, 0)
        )

    def _traced(self, step: Step, end: int, pace: int) -> None:
        capture = self._capture
        if step.has_contents and step.contents.cut not in (None, _ANY_PHASE):  # written already
            return
        if step.kind != "input" and (step.marker is not None or step.has_contents):
            capture.then(partial(self._contents.write, step))
        if capture.running:
            capture.stepped(step.kind, pace)
        elif self._schedule.due(step.kind) and active.backend.profiler.is_in_use():
            self._schedule.traced(end, 0)  # the user's profile counts as our trace

    def _close(self, step: Step) -> None:
        while step.cleanups:
            step.cleanups[0]()
            del step.cleanups[0]  # only now, so that `recover` repeats one that was cut short

    def recover(self) -> None:
        """Drops the step that was beginning, open or ending."""
        self.open, self.is_fetching, self.is_waiting = None, False, False
        while self._latest is not None and self._latest.cleanups:
            with guarded():
                self._latest.cleanups.pop(0)()

    def end_paused(self) -> None:
        step = self.open
        if step is not None and step.paused_at is not None:
            self.end(step, step.paused_at)

    def discard(self, step: Step) -> None:
        if self.open is step:
            self.open = None
            self._close(step)
            if self._capture.is_for_one_step:
                self._capture.stop(keep=False)
            self._end_own_trace(step)

    def drop_costly_trace(self) -> None:
        """A step that runs far longer than usual may be filling the profile with events."""
        step = self.open
        if step is None or step.marker is None or step.paused_at or not self._capture.can_stop:
            return
        if self._schedule.is_too_long(step.kind, step.start, now()):
            self._capture.stop(keep=False)
            step.traced = False
            self._schedule.dropped(now(), now() - step.start)

    def observe_memory(self) -> None:
        """Samples the memory of warm steps that are not traced."""
        step = self._latest
        is_warm = step is not None and step.marker is None and self._schedule.mean(step.kind)
        if is_warm and active.backend.profiler.can_be_cut():
            self._capture.overflow.observe()

    def _end_marker(self) -> bool:
        """Prepares a cut, from another thread. A step is closed only once its work is done."""
        step = self._latest
        if step is None or step.marker is None or not step.cleanups or not step.start:
            return False
        step.contents.cut = _ANY_PHASE
        step.marker.__exit__(None, None, None)  # a profile holds only the spans that have ended
        return True

    def _write(self, step: Step) -> None:
        timing = step.number or 0, step.start, step.duration, step.count, 1 if step.traced else 0
        row = (step.kind, step.name, *timing, step.program, step.wait, step.wait_end, step.input)
        self._journal.steps.append(row)

    # Asynchronous execution

    def _hand_over(self, step: Step) -> int:
        """Writes a finished step, or holds it back if its work may still be running.

        Returns the time spent waiting for the device since the previous step was launched.
        """
        if self.launched is not None:
            self.write_launched()
        if not active.backend.is_asynchronous():
            self._write(step)
            return 0
        step.wait, self.launched = step.wait or 0, step
        step.when_done = step.when_done or active.backend.when_done()
        if step.marker is not None:  # so that its ops lie inside its marker
            self.finish_launched()
        waited, self._waited = self._waited, 0
        return waited

    def awaited(self) -> Step | None:
        """The step that the calling thread would be waiting for, if it read a result now."""
        step = self.open
        if step is None or step.kind == "input":
            step = self.launched
        elif step.paused_at is None or not active.backend.is_asynchronous():
            return None  # the wait is part of its duration
        return step if step and step.thread == get_ident() and not self.is_waiting else None

    @contextmanager
    def waiting(self, step: Step, for_all: bool = False) -> Iterator[None]:
        """Adds the block to a step's wait.

        A read that returns at once may be of an unrelated value, so it counts only with `for_all`,
        which means that the block waits for all work.
        """
        self.is_waiting, start = True, now()
        try:
            yield
        finally:
            self.is_waiting, end = False, now()
        if step.wait_end is not None:  # a short read after a long time in Python is not this step's
            shortest = start - step.wait_end
        else:
            shortest = 0 if for_all else _SHORTEST_WAIT_NS
        if end - start >= shortest:
            step.wait, step.wait_end = (step.wait or 0) + end - start, end
            self._waited += end - start

    def finish_launched(self) -> None:
        """Waits for the device.

        Used only around traced steps, and before a save (which waits anyway).
        """
        step = self.launched
        if step is not None and step.thread == get_ident() and active.backend.can_wait():
            with guarded(), self.waiting(step, for_all=True):
                active.backend.synchronize()
            self.write_launched()

    def write_launched(self, final: bool = False) -> None:
        step, self.launched = self.launched, None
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
            self._write(self._on_device.popleft())
