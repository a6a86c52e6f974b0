"""Runs TensorFlow 2's profiler over a few consecutive steps."""

from __future__ import annotations

import glob
import os
import shutil
import threading
import time
from typing import TYPE_CHECKING, Any

from . import runtime

if TYPE_CHECKING:
    from .core import Recorder, Step

# A span on a tf.data thread is lost if it crosses a capture's edge, so one step is too few.
_STEPS = 3
_MOST_STEPS_OF_ANY_KIND = 24
_LONGEST_NS = 3_000_000_000


class Capture:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._folder = recorder.settings.folder
        # Readers never see half a profile, and workers never overwrite each other's.
        self._staging = os.path.join(self._folder, f".capture-{os.getpid()}-{time.time_ns()}")
        self._length = 1 if recorder.settings.trace_every else _STEPS
        self._lock = threading.RLock()
        self._broken = False
        self._made = 0
        self._session: Any = None
        self._kind = ""
        self._start = self._cost = self._steps = self._all_steps = 0

    @property
    def running(self) -> bool:
        return self._session is not None

    def start(self, kind: str) -> None:
        """Does nothing while another profiler runs."""
        if self._broken or runtime.profiler_session is None or runtime.profiler_is_on():
            return
        with self._lock, self._recorder.own_work("trace"):
            self._start = time.time_ns()
            try:
                session = runtime.profiler_session()
                session.start(self._staging, {})
            except Exception as error:
                self._give_up(error)
                return
            self._session, self._kind, self._steps, self._all_steps = session, kind, 0, 0
            self._cost = time.time_ns() - self._start

    def stepped(self, step: Step, duration: int) -> None:
        self._all_steps += 1
        if step.kind == self._kind:
            self._steps += 1
            self._cost += self._recorder.schedule.excess(duration)
        if self._steps >= self._length or self._all_steps >= _MOST_STEPS_OF_ANY_KIND:
            self.stop()
        else:
            self.expire()

    def expire(self) -> None:
        """Ends a capture whose steps are slow, or have stopped coming."""
        if self.running and time.time_ns() - self._start > _LONGEST_NS:
            self.stop()

    def stop(self) -> None:
        with self._lock:
            session, self._session = self._session, None
            if session is None or not self._all_steps:
                return  # dropping a session stops it
            end = time.time_ns()
            with self._recorder.own_work("trace"):
                try:
                    session.export_to_tb()
                    path = self._publish()
                    self._recorder.journal.write(
                        "capture", path=path, start=self._start, duration_ns=end - self._start
                    )
                except Exception as error:
                    self._give_up(error)
                finally:
                    shutil.rmtree(self._staging, ignore_errors=True)
            now = time.time_ns()
            self._recorder.schedule.traced(now, self._cost + now - end)

    def _publish(self) -> str:
        (made,) = glob.glob(os.path.join(glob.escape(self._staging), "plugins", "profile", "*"))
        self._made += 1
        name = f"{os.path.basename(made)}_{os.getpid()}_{self._made}"
        target = os.path.join(self._folder, "plugins", "profile", name)
        os.makedirs(target, exist_ok=True)
        for file in os.listdir(made):
            os.replace(os.path.join(made, file), os.path.join(target, file))
        return f"plugins/profile/{name}"

    def _give_up(self, error: Exception) -> None:
        self._broken = True
        runtime.warn(f"no more steps are traced ({runtime.describe(error)})")
