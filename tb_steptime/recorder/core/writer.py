"""The background thread, which samples and flushes, and the rules for when the log is written."""

from __future__ import annotations

import _thread
import threading
import time
from contextlib import contextmanager
from functools import partial
from typing import Callable, Iterator

from . import active, clock, input_workers, process, termination
from .capture import Capture
from .clock import SECOND
from .event_file import Record
from .guard import guarded, let_through, uninterrupted
from .journal import Journal
from .lines import Doing, Lines
from .sampler import Activity, Sampler
from .sources import Sources
from .steps import Steps
from .switching import Switching

_FLUSH_NS = SECOND
_DOZE_S, _BRIEF_NAP_S = 0.02, 0.005
# Without training steps, the log is written after _EARLY_NS of work if its directory exists, and
# after _SETTLED_NS in any case.
_EARLY_NS, _SETTLED_NS = 2 * SECOND, 60 * SECOND


class Writer:
    def __init__(
        self,
        journal: Journal,
        steps: Steps,
        capture: Capture,
        activities: Callable[[], dict[int, Activity]],
        report: Callable[[bool], None],
        doing: Callable[[], Doing],
        sources: Sources,
        facts: Record,
        is_a_job: bool,
    ) -> None:
        self._doing, self._sources, self._facts = doing, sources, facts
        self._is_a_job = is_a_job
        self._lines = Lines(journal, sources, clock.now())
        self._woke, self._dozing = threading.Event(), threading.Lock()
        self._journal, self._steps, self._capture = journal, steps, capture
        self._activities, self._report = activities, report
        self.count_ops: Callable[[], int | None] = lambda: None
        self.is_dormant, self.is_closed = True, False
        self.thread: int | None = None
        self._sampler = Sampler(journal, sources, clock.now())
        self._switching = Switching(steps, clock.now())
        self._task: str | None = None
        self._frameworks = -1, ""
        self._stop, self._stopped = threading.Event(), threading.Event()

    def doze(self) -> None:
        """Samples the lines that run before a framework is imported, for the case that it hangs."""

        def sample() -> None:
            began = flushed = clock.now()
            with self._dozing, guarded():
                while not self._woke.wait(_DOZE_S + min((clock.now() - began) / SECOND / 200, 1)):
                    self._lines.sample(clock.now(), self._doing())
                    if clock.now() - flushed >= _FLUSH_NS:
                        flushed = clock.now()
                        self._journal.flush(self._sum_up(final=False))

        with self._or_give_up():
            self._open()
        with guarded(RuntimeError):  # no more threads
            _thread.start_new_thread(sample, ())

    def stop_dozing(self) -> None:
        if not self._woke.is_set():
            self._woke.set()
            if self._dozing.acquire(timeout=1):
                self._dozing.release()

    def _open(self) -> None:
        if not self._journal.is_open:
            facts = {**self._facts, **process.describe()}
            self._task = facts["task"]
            self._journal.open(facts, at_once=self._is_a_job)
            self._journal.flush()

    def start(self) -> None:
        def begin() -> None:
            self.is_dormant = False
            self.stop_dozing()
            self._open()
            process.become_parent()
            self._sampler = Sampler(self._journal, self._sources, clock.now())
            # Unknown to `threading`, so a script that joins all of its threads doesn't wait for it.
            self.thread = _thread.start_new_thread(self._watch, ())

        with self._or_give_up():
            uninterrupted(begin)
            termination.watch()

    @property
    def is_flushing_here(self) -> bool:
        return self._journal.writer == threading.get_ident()

    def flush(self, settle: bool = False) -> None:
        if self.is_closed:
            return
        with self._or_give_up():
            uninterrupted(partial(self._journal.flush, settle=settle))

    def flush_all(self, wanted: bool) -> None:
        """Flushes everything but stays open, for a process that may or may not be about to exit."""
        if self.is_dormant:
            return
        with self._or_give_up():
            self._steps.write_launched(final=True)
            uninterrupted(self._last_flush, wanted)

    def withdraw(self) -> None:
        """For a process that is about to become another program, which starts a log of its own."""
        with self._or_give_up():
            uninterrupted(self._journal.withdraw)

    def close(self, clean: bool, wanted: bool) -> None:
        """A log without a step or a save is written only if it is `wanted`."""
        if self.is_closed:
            return
        with self._or_give_up():
            self._steps.end_paused()
            self._steps.write_launched(final=True)
            self._capture.stop()
            self._stop.set()
            self.stop_dozing()
            if self.thread is not None:
                self._stopped.wait(5)
                self._sampler.flush(clock.now(), final=True)
                uninterrupted(self._last_flush, wanted, clean)
        self._release()

    def disown(self) -> None:
        """Called in a forked child, which must leave its parent's log alone."""
        self.is_closed = True
        self._woke.set()
        self._switching.stop()
        self._journal.disown()

    def _last_flush(self, wanted: bool, clean: bool = False) -> None:
        journal = self._journal
        journal.flush(self._sum_up(final=True))  # this updates `has_news`
        if clean:
            journal.write("end", time=clock.now())
        # If the script has deleted its log directory at the end, recreate it only for something
        # new.
        settle = journal.has_news or (wanted and not self._steps.done)
        journal.flush(early=wanted or self._steps.done > 0, settle=settle)

    def _watch(self) -> None:
        flushed = 0
        with self._or_give_up():
            while not self._stop.wait(self._nap()):
                termination.poll()
                self._steps.drop_costly_trace()
                self._steps.observe_memory()
                now, doing = clock.now(), self._doing()
                hit = self._lines.sample(now, doing)
                activities = self._activities()  # only now: the threads may have moved on
                self._sampler.sample(now, activities, doing.thread, hit)
                if now - flushed >= _FLUSH_NS:
                    flushed = now
                    self._switching.update(now, self._doing().thread)
                    self._flush_regularly(now, activities)
        self._switching.stop()
        self._stopped.set()

    def _nap(self) -> float:
        return _BRIEF_NAP_S if self._capture.overflow.wants_samples else self._sampler.nap()

    def _flush_regularly(self, now: int, activities: dict[int, Activity]) -> None:
        steps, step = self._steps, self._steps.open
        if step is None or step.paused_at is not None:
            self._capture.expire()
        self._sampler.flush(now, final=False)
        rss = self._sum_up(final=False)
        saving = max((now - a.start for a in activities.values() if a.save is not None), default=0)
        is_at_work = self._journal.has_news and now - steps.idle_since < _EARLY_NS
        self._journal.flush(
            rss,
            early=max(saving, steps.busy) >= _EARLY_NS,
            settle=is_at_work and steps.last_train_number is None and steps.busy >= _SETTLED_NS,
        )

    def _sum_up(self, final: bool) -> int | None:
        """Queues the records that come from polling. Returns the process's resident memory."""
        journal, versions, backend = self._journal, active.versions.copy(), active.backend
        if (len(versions), backend.name) != self._frameworks:
            self._frameworks = len(versions), backend.name
            journal.write("frameworks", versions=versions, backend=backend.name or None)
        self._report(final)
        self._lines.flush(final)
        self._sources.flush()
        task = process.task()
        if task not in (None, self._task):  # a script may set its rank itself
            self._task = task
            journal.write("task", task=task)
        (rss, own), cpu, ops = (
            self._capture.footprint.measure(),
            time.process_time_ns(),
            self.count_ops(),
        )
        more = dict(zip(("device_bytes", "device_peak_bytes"), backend.device_memory() or ()))
        if own:
            more["own_bytes"] = own
        fetch = self._steps.fetch
        if fetch.slow_ns:
            more.update(fetch_ns=fetch.slow_ns, fetch_cpu_ns=fetch.slow_cpu_ns)
        journal.write("sample", time=clock.now(), rss_bytes=rss, cpu_ns=cpu, graph_ops=ops, **more)
        return rss

    @contextmanager
    def _or_give_up(self) -> Iterator[None]:
        """Stops the recording if the block fails.

        Without a file and the thread that fills it, nothing more may be collected.
        """
        try:
            yield
        except Exception as error:
            let_through(error)
            text = f"recording has stopped ({active.describe(error)})"
            active.say(text, always=True)
            with guarded():
                self._capture.stop(keep=False)
            with guarded():
                self._journal.write("notice", time=clock.now(), text=text)
                self._journal.flush()
            self._release()

    def _release(self) -> None:
        self.is_closed = True
        self._stop.set()
        uninterrupted(self._journal.close)
        input_workers.stop_listening()
        active.forget(lambda recorder: recorder.writer is self)
        if all(recorder.writer.is_dormant for recorder in active.recorders.values()):
            termination.stop_watching()
