"""Runs the backend's profiler over a few consecutive steps."""

from __future__ import annotations

import _thread
import itertools
import os
import threading
import time
from typing import Callable, ContextManager, Hashable

from . import active, clock
from .adapter import Profiler
from .footprint import Footprint
from .guard import guarded, let_through, uninterrupted
from .journal import Journal
from .log_file import temporary_directory
from .overflow import Overflow
from .schedule import Schedule

_MOST_STEPS_OF_ANY_KIND = 24
_LONGEST_NS = 3 * clock.SECOND
_WATCH_S = 0.004
IS_CUT = "a trace holds only a part of its step, and no finding is based on such a trace"
_NSIGHT = (
    "NSYS_PROFILING_SESSION_ID",
    "NV_NSIGHT_INJECTION_PORT_BASE",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
    "CUDA_INJECTION64_PATH",
)

_numbers = itertools.count(1)


class Capture:
    def __init__(
        self,
        journal: Journal,
        schedule: Schedule,
        own_work: Callable[[str], ContextManager[None]],
        flush: Callable[[], None],
    ) -> None:
        self._journal, self._schedule, self._own_work = journal, schedule, own_work
        self._flush = flush
        self.footprint = Footprint()
        self.overflow = Overflow()
        self._bytes = 0  # of the latest profile
        self._lock = threading.RLock()
        self._broken = False
        self._profiler: Profiler | None = None
        self._unstopped: Profiler | None = None  # from before its start until after its stop
        self._kind = self._staging = ""
        self._start = self._cost = self._steps_left = self._all_steps = self._thread = 0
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

    def is_wanted(self, kind: str) -> bool:
        """Whether a trace of this kind of step is due, and the profiler is not someone else's."""
        if not self._schedule.due(kind):
            return False
        if any(name in os.environ for name in _NSIGHT):
            text = "steps are not traced, since a tool such as Nsight is using the GPU's profiler"
            active.cannot_record("layers", text, aloud=False)
            return False
        return not active.backend.profiler.is_reserved()

    def can_start(self) -> bool:
        profiler = active.backend.profiler
        return not self._broken and profiler.can_start() and not profiler.is_in_use()

    def start(self, kind: str) -> None:
        profiler = active.backend.profiler
        with self._lock, self._own_work("trace"):
            try:
                # Outside the log directory, which the profiler would create if it is missing.
                name = f"tb-steptime-{os.urandom(8).hex()}"
                self._staging = os.path.join(temporary_directory(), name)
                self._start, self._thread = clock.now(), threading.get_ident()
                self._unstopped = profiler
                self.footprint.begin()
                profiler.start(self._staging)
            except Exception as error:
                let_through(error)
                self._give_up(error)
                return
            self._profiler, self._kind, self._all_steps = profiler, kind, 0
            self._steps_left = 1 if self._schedule.wants_short_traces else profiler.steps
            self._cost = clock.now() - self._start
            self._start = profiler.origin or self._start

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
        if not self.running:
            self.overflow.ended_whole(self._bytes)

    def cut(self) -> None:
        """Ends the capture in the middle of its step, and keeps it."""
        self._all_steps += 1
        self.stop()

    def cut_when_full(self, program: Hashable, prepare: Callable[[], bool]) -> None:
        """Watches the running capture's size. `prepare` returns false between steps."""

        def watch(start: int) -> None:
            with guarded():
                while self.running and self._start == start:
                    time.sleep(_WATCH_S)
                    traced_ns = clock.now() - start
                    if self.overflow.is_near(traced_ns):
                        self._cut_if_still(start, traced_ns, prepare)

        profiler = self._profiler
        if profiler is not None and profiler.can_be_cut() and self.overflow.begin(program):
            with guarded(RuntimeError):  # no more threads
                _thread.start_new_thread(watch, (self._start,))

    def _cut_if_still(self, start: int, traced_ns: int, prepare: Callable[[], bool]) -> None:
        with self._lock:
            if self.running and self._start == start and prepare():
                self.cut()
                if self.overflow.ended_early(traced_ns, self._bytes):
                    active.cannot_record("layers", IS_CUT, aloud=False)

    def then(self, work: Callable[[], None]) -> None:
        """Runs `work` when no profile of ours is running, and charges the time to the allowance."""
        with self._own_work("trace"), self._lock:  # the background thread may be writing a profile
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
        if self.running and clock.now() - self._start > _LONGEST_NS:
            self.stop()

    def stop(self, keep: bool = True) -> None:
        with self._lock:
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

        with self._lock:
            profiler = self._unstopped
            if profiler is not None and self._thread == threading.get_ident():
                self._profiler = None
                with guarded():
                    profiler.abandon()
                uninterrupted(shutil.rmtree, self._staging, True)
                self._unstopped = None
            if not self.running:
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
        self._bytes = 0
        for folder, _, names in os.walk(self._staging):
            for name in names:
                with open(os.path.join(folder, name), "rb") as file:
                    self._journal.files.append((f"{path}/{name}", file.read()))
                    self._bytes += file.tell()
        shutil.rmtree(self._staging, ignore_errors=True)
        facts = {"start": self._start, "duration_ns": end - self._start, "lingers": lingers}
        self._journal.write("capture", path=path, **facts)

    def _give_up(self, error: Exception) -> None:
        self._broken, self._thread = True, threading.get_ident()
        self.abandon()
        active.cannot_record("layers", f"no more steps are traced ({active.describe(error)})")
