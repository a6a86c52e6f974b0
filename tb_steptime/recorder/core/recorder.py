"""One recording, and the methods through which adapters report to it."""

from __future__ import annotations

import threading
from contextlib import contextmanager, nullcontext
from threading import get_ident
from typing import Any, Callable, ContextManager, Iterator, TypeVar

from . import active, chatter, clock, frames, leading, options, process
from .adapter import Notes
from .allowance import Allowance
from .capture import Capture
from .guard import guarded
from .journal import Journal
from .lines import Doing
from .programs import Programs
from .sampler import Activity
from .saves import Save
from .schedule import Schedule
from .settings import Settings
from .sources import Sources
from .steps import Step, Steps
from .writer import Writer

_NOTICEABLE_NS = 500_000
_NO_STEP: ContextManager[None] = nullcontext()

_Notes = TypeVar("_Notes", bound=Notes)


class Recorder:
    """One recording. It is dormant until `wake` or its first step.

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
        self._exclusive = exclusive
        self._journal = journal = Journal(settings, self._on_loss)
        self._allowance = Allowance(settings.budget, settings.budget_is_explicit, self.start)
        self._schedule = Schedule(
            self._allowance,
            settings.trace_every,
            leading.is_one_of_several_ranks,
            lambda: active.backend.profiler.lingers(),
        )
        self.usual_duration = self._schedule.mean
        self.program_number = Programs(journal).number
        """Gives the number of a program (what trains, such as a function), for `Step.runs`."""
        self.fit_program = 0
        """The program number of the latest fit."""
        self._told_shortfall = False
        self._capture = Capture(journal, self._schedule, self.own_work, lambda: self.writer.flush())
        self._steps = Steps(journal, self._schedule, self._capture)
        self._thread = self._first_thread = get_ident()  # the one that trains
        self._led_since = 0
        self._saves: dict[int, Save] = {}  # under way, by thread
        self._notes: dict[type, Any] = {
            kind: kind() for adapter in active.adapters for kind in adapter.notes
        }
        self._told: set[str] = set()
        self._at_own_work = False
        self._beginning = threading.RLock()
        self._notes[options.Reporter] = options.Reporter()
        self._sources = Sources(journal, settings.source)
        self.writer = Writer(
            journal,
            self._steps,
            self._capture,
            self._activities,
            self._report,
            self._doing,
            self._sources,
            {"start": self.start, "parent": parent, "started_in": settings.directory},
            self.is_a_job,
        )

    def wake(self) -> None:
        if self.writer.is_dormant:
            with self.own_work("setup"):
                self.writer.start()

    # Steps

    def step(self, kind: str, name: str, number: int | None = None) -> ContextManager[Step | None]:
        """Makes the block a step, unless a step cannot begin here (see `begin`)."""
        return self.begin(kind, name, number) or _NO_STEP

    def begin(
        self, kind: str, name: str, number: int | None = None, may_trace: bool = True
    ) -> Step | None:
        """Begins a step that another call ends, or returns None if a step cannot begin here.

        The hooks that call this need an `on_failure` that discards the step.
        """
        thread, steps = get_ident(), self._steps
        if thread in self._saves or (thread != self._thread and not self._may_lead(thread, kind)):
            return None
        with self._beginning:
            other = steps.open
            if steps.is_fetching:
                return None
            if other is not None and (other.thread != thread or other.paused_at is None):
                if other.thread != thread and other.kind == kind == "train":
                    self._tell("steps", "steps that ran beside another thread's were not recorded")
                return None
            if other is not None:
                steps.end_paused()
            self._thread = thread
            if self._journal.is_provisional:
                self._prepare_for(kind)
            if kind == "init":
                self.new_pass()
            alone = len(active.recorders) < 2
            if not alone and self._schedule.due(kind):
                self._tell("layers", "nothing is traced while several threads train at once")
            return steps.begin(kind, name, number, may_trace=alone and may_trace)

    def fetching(self, name: str) -> ContextManager[None]:
        """Makes the block a wait for input, if the training thread runs it. It is never traced."""
        thread, steps = get_ident(), self._steps
        if thread != self._thread or steps.is_fetching or thread in self._saves:
            return _NO_STEP
        if steps.open is not None:
            steps.end_paused()
        steps.fetch.name = name
        return steps.fetch

    @property
    def is_fetching(self) -> bool:
        return self._steps.is_fetching

    @property
    def idle_since(self) -> int:
        """The end of the latest step, fetch or save."""
        return self._steps.idle_since

    def open_step(self) -> Step | None:
        """The step that the calling thread is in."""
        step = self._steps.open
        return step if step is not None and step.thread == get_ident() else None

    def traced_step(self) -> Step | None:
        step = self._steps.open
        return step if step is not None and step.traced else None

    def is_free(self) -> bool:
        """Whether the calling thread is outside any step, fetch or save.

        Paused steps don't count.
        """
        step, thread = self._steps.open, get_ident()
        if self._steps.is_fetching and thread == self._thread:
            return False
        if step is not None and step.thread == thread and step.paused_at is None:
            return False
        return thread not in self._saves

    def is_training_thread(self) -> bool:
        return get_ident() == self._thread

    @property
    def steps_done(self) -> int:
        """The number of finished steps, not counting initializers."""
        return self._steps.done

    def begin_fit(self, start: int, program: int, **facts: object) -> None:
        """Records the start of one call of a library's training loop."""
        self._schedule.begin_fit(program)
        self.fit_program = program
        self.note("fit_begin", start=max(start, self.start), program=program, **facts)

    def end_fit(self) -> None:
        self.note("fit_end", time=clock.now())
        self.stop_tracing()

    def resume_at(self, number: int) -> None:
        """Numbers the following training steps from `number`, unless they are already past it."""
        numbers = self._steps.next_number
        numbers["train"] = max(number, numbers.get("train", 0))

    def take_the_lead(self) -> bool:
        """Makes the calling thread the training thread, unless another is still training."""
        with self._beginning:
            step, now = self._steps.open, clock.now()
            is_recent = now - max(self._led_since, self._trained_until()) < clock.SECOND
            is_taken = (is_recent or step is not None) and leading.is_alive(self._thread)
            if self._exclusive or is_taken or (step is not None and step.paused_at is None):
                return False
            self._steps.end_paused()
            self._thread, self._led_since = get_ident(), now
            return True

    def _trained_until(self) -> int:
        return self._steps.idle_since if self._steps.last_train_number is not None else 0

    def branch(self) -> Recorder:
        """Gives the calling thread a recording of its own, until it ends. A log holds only one."""
        with active.lock:
            recorder = Recorder(self.settings, self.parent, exclusive=True)
            active.set_recorders({**active.recorders, get_ident(): recorder})
        leading.at_thread_exit(lambda: recorder.writer.close(clean=True, wanted=False))
        return recorder

    def _may_lead(self, thread: int, kind: str) -> bool:
        """Whether a thread may become the training thread.

        Queue runners and data loaders may not.
        """
        if self._exclusive:
            return False
        if kind == "train" or thread == self._first_thread:
            return True
        return kind in ("eval", "predict") and "train" not in self._steps.next_number

    def _prepare_for(self, kind: str) -> None:
        self.wake()
        # Create the log on this thread, so as not to race with the script creating the directory.
        if kind == "train":
            with self.own_work("setup"):
                active.backend.before_training(self)
                self.writer.flush(settle=True)

    # Asynchronous execution

    def is_ahead(self) -> bool:
        """Whether reading a result on this thread may have to wait for a step's work."""
        return self._steps.awaited() is not None

    def waiting(self) -> ContextManager[None]:
        """Charges the block, which waits for the device, to the step that it waits for."""
        step = self._steps.awaited()
        return _NO_STEP if step is None else self._steps.waiting(step)

    # Traces

    def stop_tracing(self) -> None:
        self._capture.stop()

    def new_pass(self) -> None:
        """Starts a pass over the data. Its first step may fill buffers, so is costly to trace."""
        if self._steps.open is None and not self._schedule.is_fixed:
            self._capture.stop()
            self._schedule.skip_next()

    def is_trace_due(self, kind: str) -> bool:
        return self._capture.is_wanted(kind)

    def affords_setup(self, cost: int) -> bool:
        """Whether the allowance covers setup work for a trace, given its estimated cost."""
        return self._schedule.affords_setup(clock.now(), cost)

    @contextmanager
    def preparing_traces(self) -> Iterator[None]:
        """Wraps setup work that serves many traces, and charges its time to the allowance."""
        start, footprint = clock.now(), self._capture.footprint
        footprint.begin()
        try:
            with self.own_work("setup"):
                yield
        finally:
            if not self._capture.running:
                footprint.end()
        self._allowance.spend(start, clock.now() - start)

    def awaits_first_trace(self) -> bool:
        return self._schedule.awaits_first

    def traced(self, step: Step, cost: int) -> None:
        """Records that a step's own calls were traced, at `cost` beyond the step's duration."""
        self._schedule.traced(clock.now(), cost + self._schedule.excess(step.duration))

    # Saves

    @contextmanager
    def saving(
        self, kind: str, api: str, path: str | None, step: int | None = None, sure: bool = True
    ) -> Iterator[Save | None]:
        """Makes the block a save or a load. If they nest, only the outermost is recorded.

        If `sure` is false, it is recorded only once another begins inside it or `confirm` is
        called.
        """
        thread = get_ident()
        if thread in self._saves:
            self._saves[thread].suggest(path)
            self.confirm(self._saves[thread])
            yield None
            return
        if thread == self._thread:
            self._steps.end_paused()
            if sure:
                self._make_way_for_save()
        save = Save(kind, api, path, self._steps.last_train_number if step is None else step)
        self._saves[thread] = save
        try:
            if sure:
                self.confirm(save)
            yield save
        finally:
            self._end_save(thread, save)

    def _end_save(self, thread: int, save: Save) -> None:
        if self._saves.get(thread) is not save:
            return
        end, background = clock.now(), thread != self._thread
        save.is_over = True
        if save.is_certain:
            if not background:
                self._steps.idle_since = end
            if save.kind == "save":
                self._schedule.saved(end)
            with self.own_work("flush"):
                self.note("save_end", **save.ending(end), background=background)
        del self._saves[thread]

    def confirm(self, save: Save) -> None:
        if not save.is_certain:
            save.is_certain = True
            if self.is_training_thread():
                self._make_way_for_save()
            self.wake()
            self.note("save_begin", **save.beginning())
            self.writer.flush()

    def in_background(self, save: Save) -> Callable[[BaseException | None], None]:
        """For a save that continues after its call returns.

        Returns the callback for its completion.
        """

        def finish(error: BaseException | None) -> None:
            with guarded():
                self.note("save_done", **save.completion(error))

        return finish

    def open_save(self) -> Save | None:
        """The save that the calling thread is in."""
        return self._saves.get(get_ident())

    @contextmanager
    def awaiting_saves(self) -> Iterator[None]:
        """The block waits for saves that are going on in the background."""
        start = clock.now()
        yield
        duration = clock.now() - start
        if self.is_training_thread() and not self.open_save() and duration >= _NOTICEABLE_NS:
            self.note("save_wait", start=start, duration_ns=duration, where=frames.where())

    def _make_way_for_save(self) -> None:
        if self._steps.open is None:
            self._steps.finish_launched()
            self._capture.stop()

    # Everything else

    def recover(self) -> None:
        """Drops what the calling thread has under way; see `recovery`."""
        thread = get_ident()
        if thread == self._thread:
            self._at_own_work = False
            self._steps.recover()
        self._capture.abandon()
        if thread in self._saves:
            self._end_save(thread, self._saves[thread])

    def note_crash(self, error: BaseException, where: str | None = None) -> None:
        """Records the exception that ends the recording."""
        self.is_wanted |= self.is_a_job
        with guarded():
            where, step = frames.raised_at(error) or where, self._steps.last_train_number
            self._sources.want(where)
            facts = {"error": active.describe(error), "where": where, "step": step}
            held = active.backend.memory_by_layer(error)
            self.note("crash", time=clock.now(), **facts, **({"held": held} if held else {}))

    def note(self, type: str, **keys: object) -> None:
        """Adds a record to the log."""
        self._journal.write(type, **keys)

    def note_line(self, where: str | None) -> None:
        """Stores the text of one of the user's lines."""
        self._sources.want(where)

    def add_event(self, event: bytes) -> None:
        """Adds an encoded `Event` to the log, for TensorBoard's own tabs to read too."""
        self._journal.events.append(event)

    def watch_graph(self, count_ops: Callable[[], int | None]) -> None:
        self.writer.count_ops = count_ops

    def notes(self, kind: type[_Notes]) -> _Notes:
        """This recording's one instance of a class."""
        found: _Notes = self._notes.get(kind) or self._notes.setdefault(kind, kind())
        return found

    @contextmanager
    def own_work(self, what: str) -> Iterator[None]:
        """Counts the block as recorder overhead, if it delays the training thread.

        Inside a step, only starting and stopping a trace counts.
        """
        is_in_step = self._steps.open is not None and what != "trace"
        if self._at_own_work or is_in_step or get_ident() != self._thread:
            yield
            return
        self._at_own_work, start = True, clock.now()
        try:
            yield
        finally:
            self._at_own_work, duration = False, clock.now() - start
            if duration >= _NOTICEABLE_NS:
                self.note("overhead", what=what, start=start, duration_ns=duration)

    def _tell(self, topic: str, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.note("notice", time=clock.now(), topic=topic, text=text)

    def _on_loss(self) -> None:
        text = f"the log in {self.settings.folder} was deleted or moved, so a new one begins here"
        self.note("notice", time=clock.now(), text=text)
        active.say(text)
        self._schedule.start_over()

    def _report(self, final: bool) -> None:
        if get_ident() == self.writer.thread:
            self._allowance.background_ns = clock.thread_cpu()
        if self._schedule.has_fallen_short and not self._told_shortfall:
            self._told_shortfall = True
            budget = self.settings.budget if self.settings.budget_is_explicit else None
            self.note("shortfall", time=clock.now(), cost_ns=self._schedule.estimate, budget=budget)
        chatter.catch_up()
        for topic, text in active.gaps.copy():
            self._tell(topic, text)
        for notes in list(self._notes.values()):
            notes.report(self, final)

    def _doing(self) -> Doing:
        steps, step, thread = self._steps, self._steps.open, self._thread
        save = self._saves.get(thread)
        if save is not None and save.is_certain and not save.is_over:
            return Doing(thread, "save")
        if self._at_own_work:
            return Doing(thread, None)
        launched = steps.launched
        if steps.is_waiting and launched is not None:
            return Doing(thread, launched.kind, is_waiting=True)
        if step is None or step.is_resting:
            return Doing(thread, "input" if steps.is_fetching else "gap")
        return Doing(thread, step.kind, step.is_first_run or step.kind not in steps.next_number)

    def _activities(self) -> dict[int, Activity]:
        activities = {thread: save.activity for thread, save in self._saves.copy().items()}
        steps, step = self._steps, self._steps.open
        is_busy = self._at_own_work or steps.is_waiting or steps.is_fetching
        if (step is None or step.paused_at) and not is_busy:
            idle = Activity("gap" if steps.done else "startup", steps.idle_since)
            activities.setdefault(self._thread, idle)
        return activities
