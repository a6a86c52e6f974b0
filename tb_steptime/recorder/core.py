"""The recorder itself: which step or save is under way, and the thread that writes it all down."""

from __future__ import annotations

import os
import threading
import time
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Callable, Iterator, TypeVar

from . import process, runtime
from .capture import Capture
from .journal import Journal
from .sampler import Activity, Sampler
from .schedule import Schedule
from .settings import Settings

if TYPE_CHECKING:
    from .hooks.saves import Save

_FLUSH_NS = 1_000_000_000
_NOTICEABLE_NS = 500_000

_Part = TypeVar("_Part", bound="Part")


class Part:
    """State that a hook keeps for the length of one recording; see `Recorder.part`."""

    def report(self, journal: Journal) -> None:
        """Writes what is new. Called before each flush, usually on the background thread."""


class Step:
    """A step that is under way. Hooks correct its fields as they learn more."""

    number: int | None = None  # None: the next of its kind
    count = 1
    traced = False
    wants_trace = False  # asks the session calls inside it to trace themselves
    paused_at: int | None = None  # it ends there, if another step begins before it resumes
    marker: Any = None

    def __init__(self, kind: str, name: str, thread: int) -> None:
        self.kind, self.name, self.thread = kind, name, thread
        self.start = self.duration = 0
        self.afterwards: list[Callable[[], None]] = []  # work that must not count as the step's


class Recorder:
    """Dormant, with no file and no thread, until `wake` or its first step."""

    def __init__(self, settings: Settings, parent: int | None) -> None:
        self.settings, self.parent = settings, parent
        self.start = self.idle_since = time.time_ns()
        self.journal = Journal()
        self.schedule = Schedule(settings.budget, settings.trace_every, self.start)
        self.capture = Capture(self)
        self.thread = self._first_thread = threading.get_ident()  # the one that trains
        self.step: Step | None = None
        self.steps_done = 0  # but for initializers, which may run while the model is being built
        self.next_number: dict[str, int] = {}
        self.last_train_number: int | None = None
        self.saves: dict[int, Save] = {}  # under way, by thread
        self.graph_ops: Callable[[], int | None] = lambda: None
        self._parts: dict[type, Any] = {}
        self._sampler = Sampler(self.journal, self.start)
        self._background: threading.Thread | None = None
        self._closed = False
        self._stop = threading.Event()
        self._at_own_work = False
        self._task: str | None = None

    def part(self, kind: type[_Part]) -> _Part:
        """This recording's one instance of a class."""
        part: _Part = self._parts.get(kind) or self._parts.setdefault(kind, kind())
        return part

    # Steps

    def open_step(self) -> Step | None:
        """The step that the calling thread is in."""
        step = self.step
        return step if step is not None and step.thread == threading.get_ident() else None

    def is_free(self) -> bool:
        """Whether a step could begin here: steps never nest, nor lie inside a save."""
        step = self.step
        if step is not None and (step.paused_at is None or step is not self.open_step()):
            return False
        return threading.get_ident() not in self.saves

    def begin(self, kind: str, name: str, number: int | None = None) -> Step | None:
        """Opens a step, unless this is no place for one."""
        thread = threading.get_ident()
        if thread in self.saves or (thread != self.thread and not self._may_lead(thread, kind)):
            return None
        if self.step is not None:
            if not self.is_free():
                return None
            self.end_paused_step()
        if self._background is None:
            self.wake()
        self.thread = thread
        step = Step(kind, name, thread)
        step.number = number
        if self.schedule.due(kind) and not self.capture.running and not runtime.profiler_server:
            if runtime.executing_eagerly():
                self.capture.start(kind)
            step.wants_trace = not runtime.profiler_is_on()
        step.traced = runtime.profiler_is_on()
        if step.traced and self.capture.running:
            number = self.next_number.get(kind, 0) if number is None else number
            step.marker = runtime.profiler_span(kind, step_num=number, _r=1)
        self.step = step
        step.start = time.time_ns()
        return step

    def end(self, step: Step, at: int | None = None) -> None:
        now = at or time.time_ns()
        if not self.discard(step):
            return
        kind, number = step.kind, step.number
        step.duration = duration = now - step.start if now > step.start else 0
        if number is None:
            number = step.number = self.next_number.get(kind, 0)
        self.next_number[kind] = number + step.count
        if kind == "train":
            self.last_train_number = number + step.count - 1
        self.steps_done += kind != "init"
        self.idle_since = now
        self.journal.steps.append(
            (kind, step.name, number, step.start, duration, step.count, 1 if step.traced else 0)
        )
        if step.traced and self.capture.running:
            self.capture.stepped(step, duration)
        elif step.traced and self.schedule.due(kind) and runtime.profiler_is_on():
            self.schedule.traced(now, 0)  # the user's profile will do
        self.schedule.stepped(kind, now, duration, step.traced)
        while step.afterwards:
            step.afterwards.pop(0)()

    def end_paused_step(self) -> None:
        step = self.step
        if step is not None and step.paused_at is not None:
            self.end(step, step.paused_at)

    def discard(self, step: Step) -> bool:
        """Closes a step without recording it. Returns whether it was still open."""
        if self.step is not step:
            return False
        self.step = None
        if step.marker is not None:
            step.marker.__exit__(None, None, None)
        return True

    def finish(self, step: Step, error: BaseException | None) -> None:
        """A call that raised, as one does at the end of its input, was no step."""
        if error is None:
            self.end(step)
        else:
            self.discard(step)

    def _may_lead(self, thread: int, kind: str) -> bool:
        """Keeps queue runners and data loaders from passing for the training thread."""
        if kind == "train" or thread == self._first_thread:
            return True
        return kind in ("eval", "predict") and "train" not in self.next_number

    @contextmanager
    def own_work(self, what: str) -> Iterator[None]:
        """Books the time to the recorder, if it holds up the training thread between steps."""
        if self._at_own_work or self.step is not None or threading.get_ident() != self.thread:
            yield
            return
        self._at_own_work, start = True, time.time_ns()
        try:
            yield
        finally:
            self._at_own_work, duration = False, time.time_ns() - start
            if duration >= _NOTICEABLE_NS:
                self.journal.write("overhead", what=what, start=start, duration_ns=duration)

    # The file and the background thread

    def wake(self) -> None:
        if self._background is not None or self._closed:
            return
        self._background = threading.Thread(target=self._watch, name="tb-steptime", daemon=True)
        with self._or_give_up(), self.own_work("setup"):
            facts = process.describe()
            self._task = facts["task"]
            self.journal.open(
                self.settings.folder, {"start": self.start, "parent": self.parent, **facts}
            )
            os.environ[process.PARENT_VARIABLE] = str(os.getpid())
            self._sampler = Sampler(self.journal, time.time_ns())
            self._background.start()

    def flush_now(self) -> None:
        self.wake()
        with self._or_give_up():
            self.journal.flush()

    def close(self, clean: bool = True) -> None:
        if self._closed:
            return
        with self._or_give_up():
            self.end_paused_step()
            self.capture.stop()
            self._stop.set()
            if self._background is not None:
                if self._background.is_alive():
                    self._background.join(5)
                self._flush(final=True)
                if clean:
                    self.journal.write("end", time=time.time_ns())
                    self.journal.flush()
        self._release()

    def _watch(self) -> None:
        flushed = 0
        with self._or_give_up():
            while not self._stop.wait(self._sampler.nap()):
                now = time.time_ns()
                self._sampler.sample(now, self._activities())
                if abs(now - flushed) >= _FLUSH_NS:
                    flushed = now
                    if self.step is None or self.step.paused_at is not None:
                        self.capture.expire()
                    self._flush(final=False)

    def _activities(self) -> dict[int, Activity]:
        activities = {thread: save.activity for thread, save in self.saves.copy().items()}
        step = self.step
        if (step is None or step.paused_at is not None) and not self._at_own_work:
            idle = Activity("gap" if self.steps_done else "startup", self.idle_since)
            activities.setdefault(self.thread, idle)
        return activities

    def _flush(self, final: bool) -> None:
        now, rss = time.time_ns(), process.rss_bytes()
        self._sampler.flush(now, final)
        for part in list(self._parts.values()):
            part.report(self.journal)
        task = process.task()
        if task not in (None, self._task):  # a script may set TF_CONFIG itself
            self._task = task
            self.journal.write("task", task=task)
        cpu, ops = time.process_time_ns(), self.graph_ops()
        self.journal.write("sample", time=now, rss_bytes=rss, cpu_ns=cpu, graph_ops=ops)
        self.journal.flush(rss)

    @contextmanager
    def _or_give_up(self) -> Iterator[None]:
        """Without a file or the thread that fills it, nothing more may be collected."""
        try:
            yield
        except Exception as error:
            runtime.warn(f"recording has stopped ({runtime.describe(error)})")
            with suppress(Exception):
                self.capture.stop()
            with suppress(Exception):
                self.journal.flush()
            self._release()

    def _release(self) -> None:
        self._closed = True
        self._stop.set()
        if runtime.recorder is self:
            runtime.recorder = None
        with suppress(OSError):
            self.journal.close()
