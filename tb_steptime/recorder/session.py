"""One recording, put together from its parts, and the recordings of this process."""

from __future__ import annotations

import os
import threading
from functools import partial
from threading import get_ident
from typing import Any, Sequence, TypeVar

from .base import active, chatter, clock, frames, limits, process, termination
from .base.guard import guarded, uninterrupted
from .base.settings import VARIABLE, Settings
from .log.journal import Journal
from .log.sources import Sources
from .timing.allowance import Allowance
from .timing.capture import Capture
from .timing.collectives import Collectives
from .timing.fetches import Fetches
from .timing.gauges import Gauges
from .timing.programs import Programs
from .timing.sampling import inputs
from .timing.saves import Saves
from .timing.schedule import Schedule
from .timing.state import State, own_work
from .timing.step import Step
from .timing.steps import Steps
from .timing.tracing import Tracing
from .timing.waits import Waits
from .timing.writer import Writer


class Notes:
    """State that hooks keep for the length of one recording; see `Recorder.notes`."""

    def report(self, log: Journal, final: bool) -> None:
        """Writes what is new. Called before each flush, usually on the background thread."""


_Notes = TypeVar("_Notes", bound=Notes)


class Recorder:
    """One recording. Hooks report to its parts. It is dormant until `wake` or its first step.

    Args:
        parent: The pid of the nearest recorded ancestor.
        exclusive: Only steps on the thread that creates the recorder are recorded.
    """

    def __init__(self, settings: Settings, parent: int | None, exclusive: bool = False) -> None:
        self.settings, self.parent, self.start = settings, parent, clock.now()
        self.is_wanted = process.is_command()
        """Whether to leave a log even without a step or a save."""
        self.is_a_job = parent is None or process.is_new_rank()
        """False for a child that may only load data. It waits for its first step."""
        self.log = log = Journal(settings, self._on_loss)
        self.sources = Sources(log, settings.source)
        self.state = state = State(exclusive)
        self.own_work = partial(own_work, state, log)
        self.schedule = schedule = Schedule(
            Allowance(settings.budget, settings.budget_is_explicit, self.start),
            settings.trace_every,
            process.is_one_of_several_ranks,
            lambda: active.backend.profiler.lingers(),
        )
        self.capture = capture = Capture(log, schedule, self.own_work, lambda: self.writer.flush())
        self.waits = waits = Waits(state, log)
        self.tracing = Tracing(state, log, schedule, capture, waits)
        self.steps = Steps(state, log, schedule, self.tracing, waits, self._prepare_for)
        self.fetches = Fetches(state, log)
        self.saves = Saves(state, log, schedule, capture, waits, self._publish)
        self.collectives = Collectives(state, log, self.sources, self._write_ahead)
        self.programs = Programs(log, schedule, capture, self.start)
        self._notes: dict[type, Any] = {kind: kind() for kind in standing_notes}
        self._has_told_shortfall = False
        facts = {"start": self.start, "parent": parent, "started_in": settings.directory}
        self.gauges = Gauges(state, log, capture.footprint, facts, self._report)
        parts = (
            state,
            log,
            self.sources,
            capture,
            self.tracing,
            waits,
            self.gauges,
            self.collectives,
        )
        self.writer: Writer = Writer(*parts, self.is_a_job, self._on_close)

    def wake(self) -> None:
        if self.writer.is_dormant:
            with self.own_work("setup"):
                self.writer.start()
                if not self.writer.is_closed:
                    termination.watch(_on_sigterm, _is_writing_here)

    def notes(self, kind: type[_Notes]) -> _Notes:
        """This recording's one instance of a class."""
        found: _Notes = self._notes.get(kind) or self._notes.setdefault(kind, kind())
        return found

    def recover(self) -> None:
        """Drops what the calling thread has under way; see `kit.recovery`."""
        if self.state.is_training_thread():
            self.steps.recover()
        self.capture.abandon()
        save = self.state.open_save()
        if save is not None:
            self.saves.end(save)

    def note_crash(
        self, error: BaseException, where: str | None = None, is_exiting: bool = False
    ) -> None:
        """Records the exception that ends the recording."""
        self.is_wanted |= self.is_a_job
        with guarded():
            if is_exiting:
                limits.make_room()
            where, step = frames.raised_at(error) or where, self.state.last_train_number
            self.sources.want(where)
            text = active.describe(error)
            self.log.write("crash", time=clock.now(), error=text, where=where, step=step)
            if "out of memory" in text:
                self.capture.stop()
                self._note_holders(error, is_exiting)

    def _note_holders(self, error: BaseException, is_exiting: bool) -> None:
        with self.own_work("setup"):
            for type, facts in active.backend.device.holders(error, is_exiting):
                self.log.write(type, **facts)
                self.writer.flush_all(wanted=True)

    def _prepare_for(self, kind: str) -> None:
        self.wake()
        # Create the log on this thread, so as not to race with the script creating the directory.
        if kind == "train":
            with self.own_work("setup"):
                active.backend.device.before_training()
                self.writer.flush(settle=True)

    def _publish(self) -> None:
        self.wake()
        self.writer.flush()

    def _write_ahead(self) -> None:
        if not self.writer.is_dormant:
            with self.own_work("setup"):
                uninterrupted(self.collectives.report)
                self.writer.flush()

    def _on_loss(self) -> None:
        text = f"the log in {self.settings.folder} was deleted or moved, so a new one begins here"
        self.log.write("notice", time=clock.now(), text=text)
        active.say(text)
        self.schedule.start_over()

    def _report(self, final: bool) -> None:
        schedule, log = self.schedule, self.log
        if get_ident() == self.writer.thread:
            schedule.allowance.background_ns = clock.thread_cpu()
        if schedule.has_fallen_short and not self._has_told_shortfall:
            self._has_told_shortfall = True
            budget = self.settings.budget if self.settings.budget_is_explicit else None
            log.write("shortfall", time=clock.now(), cost_ns=schedule.estimate, budget=budget)
        chatter.catch_up()
        for topic, text in active.gaps.copy():
            log.tell(topic, text)
        for notes in list(self._notes.values()):
            notes.report(log, final)

    def _on_close(self) -> None:
        inputs.stop_listening()
        with lock:
            set_recorders({key: each for key, each in recorders.items() if each is not self})
            if not recorders and VARIABLE not in os.environ:  # a command's children are recorded
                process.restore_environment()
        if all(recorder.writer.is_dormant for recorder in recorders.values()):
            termination.stop_watching()


standing_notes: Sequence[type[Notes]] = ()
"""Notes that every recording gets, to report what was learnt even before it began."""
recorders: dict[int | None, Recorder] = {}
"""Keyed by the starting thread, or None for a process-wide recording. Replaced, never mutated."""
lock = threading.RLock()
"""Held while recordings start and stop."""

_first: Recorder | None = None


def set_recorders(by_thread: dict[int | None, Recorder]) -> None:
    global recorders, _first
    recorders, _first = by_thread, next(iter(by_thread.values()), None)
    for recorder in by_thread.values():
        recorder.state.is_alone = len(by_thread) == 1


def current() -> Recorder | None:
    """The calling thread's own recording, or else the oldest, which serves all other threads."""
    return recorders.get(get_ident(), _first)


def training() -> Recorder | None:
    """The current recording, if the calling thread is its training thread."""
    thread = get_ident()
    recorder = recorders.get(thread, _first)
    return recorder if recorder is not None and recorder.state.thread == thread else None


def step_in_parts() -> Step | None:
    """The calling thread's open step, if it is made of parts (see `Step.enter_part`)."""
    recorder = current()
    step = recorder and recorder.state.open_step()
    return step if step and step.in_parts else None


def traced_step() -> Step | None:
    """The step that is being traced, if any. Also works on a replica's thread."""
    recorder = current()
    step = recorder and recorder.state.step
    return step if step and step.traced else None


def stop_all_tracing() -> None:
    for recorder in recorders.values():
        recorder.capture.stop()


def _is_writing_here() -> bool:
    return any(recorder.log.writer == get_ident() for recorder in recorders.values())


def _on_sigterm() -> None:
    for recorder in recorders.values():
        recorder.log.write("terminated", time=clock.now())
        # A pool ends its workers in this way, and they need leave no log.
        wanted = recorder.is_wanted or process.is_outermost() or process.is_new_rank()
        recorder.writer.flush_all(wanted)
        recorder.writer.withdraw()
    inputs.stop_listening()
