"""The background thread, which samples and flushes, and the rules for when the log is written."""

from __future__ import annotations

import _thread
import threading
from contextlib import contextmanager
from functools import partial
from typing import Callable, Iterator

from ..base import active, clock, process, termination
from ..base.clock import SECOND
from ..base.guard import guarded, let_through, uninterrupted
from ..log.journal import Journal
from ..log.sources import Sources
from .capture import Capture
from .collectives import Collectives
from .gauges import Gauges
from .hangs import Hangs, announce
from .nudges import Nudges
from .sampling.lines import Lines
from .sampling.sampler import Sampler
from .sampling.stacks import Stacks
from .sampling.switching import Switching
from .state import State
from .tracing import Tracing
from .waits import Waits

_FLUSH_NS = SECOND
# Waking up takes time from training, so the sampler sleeps longer while it finds nothing.
_BRIEF_NAP_S, _SHORT_NAP_S, _DOZE_S, _LONG_NAP_S = 0.005, 0.015, 0.02, 0.08
_WORTH_A_CLOSER_LOOK = 0.15
# Without training steps, the log is written after _EARLY_NS of work if its directory exists, and
# after _SETTLED_NS in any case.
_EARLY_NS, _SETTLED_NS = 2 * SECOND, 60 * SECOND


class Writer:
    """Dormant until it is started.

    Args:
        is_a_job: The log is put on disk even before there is anything to say about training.
        on_close: Called once nothing more is recorded.
    """

    def __init__(
        self,
        state: State,
        journal: Journal,
        sources: Sources,
        capture: Capture,
        tracing: Tracing,
        waits: Waits,
        gauges: Gauges,
        collectives: Collectives,
        is_a_job: bool,
        on_close: Callable[[], None],
    ) -> None:
        self._state, self._journal, self._sources = state, journal, sources
        self._capture, self._tracing, self._waits = capture, tracing, waits
        self._gauges, self._is_a_job, self._on_close = gauges, is_a_job, on_close
        self.is_dormant, self.is_closed = True, False
        self.thread: int | None = None
        self._collectives = collectives
        self._lines = Lines(journal, sources, clock.now(), collectives.note)
        self._stacks = Stacks(journal, sources, clock.now())
        self._switching = Switching(state, clock.now())
        self._hangs, self._nudges = Hangs(state, journal, sources), Nudges()
        self._stop, self._stopped = threading.Event(), threading.Event()

    def doze(self) -> None:
        """Samples the lines that run before a framework is imported, for the case that it hangs."""
        with self._or_give_up():
            self._open()
            with guarded(RuntimeError):  # no more threads
                self._start_thread()

    def stop_dozing(self) -> None:
        if self.is_dormant:
            self._stop_thread(patience_s=1)

    def start(self) -> None:
        def begin() -> None:
            self.is_dormant = False
            self._stop_thread(patience_s=1)
            self._open()
            process.become_parent()
            self._stacks = Stacks(self._journal, self._sources, clock.now())
            self._start_thread()

        with self._or_give_up():
            self._nudges.start()
            uninterrupted(begin)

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
            self._waits.write_launched(final=True)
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
            self._state.end_paused()
            self._waits.write_launched(final=True)
            self._collectives.settle()
            self._capture.stop()
            self._stop_thread(patience_s=5)
            if not self.is_dormant:
                self._stacks.flush(clock.now(), final=True)
                uninterrupted(self._last_flush, wanted, clean)
        self._release()

    def disown(self) -> None:
        """Called in a forked child, which must leave its parent's log alone."""
        self.is_closed, self.thread = True, None
        self._switching.stop()
        self._nudges.forget()
        self._journal.disown()

    def _last_flush(self, wanted: bool, clean: bool = False) -> None:
        journal = self._journal
        journal.flush(self._sum_up(final=True))  # this updates `has_news`
        if clean:
            journal.write("end", time=clock.now())
        # If the script has deleted its log directory at the end, only news brings it back.
        settle = journal.has_news or (wanted and not self._state.steps_done)
        journal.flush(early=wanted or self._state.steps_done > 0, settle=settle)

    def _open(self) -> None:
        if not self._journal.is_open:
            self._journal.open(self._gauges.describe_process(), at_once=self._is_a_job)
            self._journal.flush()

    def _start_thread(self) -> None:
        events = self._stop, self._stopped = threading.Event(), threading.Event()
        # Unknown to `threading`, so a script that joins all of its threads doesn't wait for it.
        self.thread = _thread.start_new_thread(self._watch, (*events, self.is_dormant))

    def _stop_thread(self, patience_s: float) -> None:
        if self.thread is not None and not self._stop.is_set():
            self._stop.set()
            self._stopped.wait(patience_s)

    def _watch(self, stop: threading.Event, stopped: threading.Event, is_dozing: bool) -> None:
        tallies = [self._lines.add] if is_dozing else [self._stacks.add, self._lines.add]
        flushed, sampler = clock.now() if is_dozing else 0, Sampler(self._state, *tallies)

        def nap_s(age: int) -> float:
            if is_dozing:
                return _DOZE_S + min(age / SECOND / 200, 1)
            if self._tracing.overflow.wants_samples:
                return _BRIEF_NAP_S
            return _SHORT_NAP_S if sampler.hit_rate > _WORTH_A_CLOSER_LOOK else _LONG_NAP_S

        with self._or_give_up():
            for now in sampler.run(stop, nap_s):
                if is_dozing and not self._is_a_job:
                    continue
                termination.poll()
                self._tracing.poll()
                if now - flushed >= _FLUSH_NS:
                    flushed = now
                    self._switching.update(now)
                    self._flush_regularly(now)
                    self._nudges.put_off()
        self._switching.stop()
        stopped.set()

    def _flush_regularly(self, now: int) -> None:
        state, step = self._state, self._state.step
        if step is None or step.paused_at is not None:
            self._capture.expire()
        self._stacks.flush(now, final=False)
        alarm = self._hangs.poll(now)
        rss = self._sum_up(final=False)
        saving = max((now - save.start for save in state.saves.copy().values()), default=0)
        is_at_work = self._journal.has_news and now - state.idle_since < _EARLY_NS
        self._journal.flush(
            rss,
            early=max(saving, state.busy) >= _EARLY_NS,
            settle=is_at_work and state.last_train_number is None and state.busy >= _SETTLED_NS,
        )
        if alarm:
            announce(alarm)

    def _sum_up(self, final: bool) -> int | None:
        """Queues the records that come from polling. Returns the process's resident memory."""
        self._lines.flush(final)
        self._collectives.report()
        self._sources.flush()
        return self._gauges.read(final)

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
        self._nudges.stop()
        uninterrupted(self._journal.close)
        self._on_close()
