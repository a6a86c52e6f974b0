"""Runs the backend's profiler over a few consecutive steps."""

from __future__ import annotations

import itertools
import os
import threading
import time
from typing import Callable

from ..base import active, clock
from ..base.backend import Profiler
from ..base.guard import guarded, let_through, uninterrupted
from ..log.journal import Journal
from ..log.log_file import temporary_directory
from .footprint import Footprint
from .schedule import Schedule
from .state import OwnWork

_MOST_STEPS_OF_ANY_KIND = 24
_LONGEST_NS = 3 * clock.SECOND

_numbers = itertools.count(1)


class Capture:
    def __init__(
        self, journal: Journal, schedule: Schedule, own_work: OwnWork, flush: Callable[[], None]
    ) -> None:
        self._journal, self._schedule, self._own_work = journal, schedule, own_work
        self._flush = flush
        self.footprint = Footprint(lambda: self.running)
        self.bytes = 0  # of the latest profile
        self.lock = threading.RLock()
        self._broken = False
        self._profiler: Profiler | None = None
        self._unstopped: Profiler | None = None  # from before its start until after its stop
        self._kind = self._staging = ""
        self.began = self._cost = self._steps_left = self._all_steps = self._thread = 0
        self._afterwards: list[Callable[[], None]] = []

    @property
    def running(self) -> bool:
        return self._profiler is not None

    @property
    def can_stop(self) -> bool:
        """Whether a capture is running and the calling thread can stop it."""
        profiler = self._profiler
        if profiler is None:
            return False
        is_here = not profiler.is_bound_to_thread or self._thread == threading.get_ident()
        return is_here and profiler.can_stop()

    @property
    def is_for_one_step(self) -> bool:
        """No other thread could stop such a capture, so it must not outlast its step."""
        profiler = self._profiler
        return profiler is not None and profiler.is_bound_to_thread and profiler.steps == 1

    def can_start(self) -> bool:
        profiler = active.backend.profiler
        return not self._broken and profiler.can_start() and not profiler.is_in_use()

    def start(self, kind: str) -> None:
        profiler = active.backend.profiler
        with self.lock, self._own_work("trace"):
            try:
                # Outside the log directory, which the profiler would create if it is missing.
                name = f"tb-steptime-{os.urandom(8).hex()}"
                self._staging = profiler.folder = os.path.join(temporary_directory(), name)
                self.began, self._thread = clock.now(), threading.get_ident()
                self._unstopped = profiler
                self.footprint.begin()
                profiler.start()
            except Exception as error:
                let_through(error)
                self._give_up(error)
                return
            self._profiler, self._kind, self._all_steps = profiler, kind, 0
            self._steps_left = 1 if self._schedule.wants_short_traces else profiler.steps
            self._cost = clock.now() - self.began
            self.began = profiler.origin or self.began

    def stepped(self, kind: str, duration: int) -> None:
        self._all_steps += 1
        if kind == self._kind:
            self._steps_left -= 1
            self._cost += self._schedule.excess(duration)
        is_over = self._steps_left <= 0 or self._all_steps >= _MOST_STEPS_OF_ANY_KIND
        if is_over or self.is_for_one_step:
            self.stop()
        else:
            self.expire()

    def cut(self) -> None:
        """Ends the capture in the middle of its step, and keeps it."""
        self._all_steps += 1
        self.stop()

    def then(self, work: Callable[[], None]) -> None:
        """Runs `work` when no profile of ours is running, and charges the time to the allowance."""
        with self._own_work("trace"), self.lock:  # the background thread may be writing a profile
            self._afterwards.append(work)
            if not self.running:
                self._catch_up()

    def _catch_up(self) -> None:
        start = clock.now()
        with self._own_work("trace"):
            while self._afterwards:
                try:
                    self._afterwards.pop(0)()
                except Exception as error:
                    let_through(error)
                    text = f"some layers' details are missing ({active.describe(error)})"
                    active.cannot_record("layers", text)
        self._schedule.allowance.spend(start, clock.now() - start)

    def expire(self) -> None:
        """Ends a capture whose steps are slow, or have stopped coming."""
        if self.running and clock.now() - self.began > _LONGEST_NS:
            self.stop()

    def stop(self, keep: bool = True) -> None:
        with self.lock:
            profiler = self._profiler
            if profiler is None or not self.can_stop:
                return
            self._profiler = None
            end, keep = clock.now(), keep and self._all_steps > 0
            with self._own_work("trace"):
                try:
                    self._finish(profiler, keep, end)
                except Exception as error:
                    let_through(error)
                    self._give_up(error)
                if keep:
                    self._flush()  # now, and not when the script may be deleting the directory
            now = clock.now()
            if keep:
                self._schedule.traced(now, self._cost + now - end)
            else:
                self._schedule.allowance.spend(now, self._cost + now - end)
            self._catch_up()
            self.footprint.end()

    def abandon(self) -> None:
        """Ends a capture that was cut short at any point, and keeps nothing of it."""
        import shutil

        with self.lock:
            profiler = self._unstopped
            if profiler is not None and self._thread == threading.get_ident():
                self._profiler = None
                with guarded():
                    profiler.abandon()
                uninterrupted(shutil.rmtree, self._staging, True)
                self._unstopped = None
            self.footprint.end()

    def _finish(self, profiler: Profiler, keep: bool, end: int) -> None:
        if keep:
            os.mkdir(self._staging, 0o700)
        profiler.stop(keep)
        if keep:
            uninterrupted(self._collect, end, profiler.lingers())
        self._unstopped = None

    def _collect(self, end: int, lingers: bool) -> None:
        import shutil

        stamp = time.strftime("%Y_%m_%d_%H_%M_%S")
        path = f"plugins/profile/{stamp}_{os.getpid()}_{next(_numbers)}"
        self.bytes = 0
        for folder, _, names in os.walk(self._staging):
            for name in names:
                with open(os.path.join(folder, name), "rb") as file:
                    self._journal.files.append((f"{path}/{name}", file.read()))
                    self.bytes += file.tell()
        shutil.rmtree(self._staging, ignore_errors=True)
        facts = {"start": self.began, "duration_ns": end - self.began, "lingers": lingers}
        self._journal.write("capture", path=path, **facts)

    def _give_up(self, error: Exception) -> None:
        self._broken, self._thread = True, threading.get_ident()
        self.abandon()
        active.cannot_record("layers", f"no more steps are traced ({active.describe(error)})")
