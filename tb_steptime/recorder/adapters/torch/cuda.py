"""Times the end of a step on the GPU with CUDA events. Only the first event is waited for."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from ... import core


class DeviceClock:
    """A CUDA event gives only the time since another, so each is timed against the previous one."""

    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        self.device: int | None = None
        self._latest: tuple[Any, int] | None = None  # a completed event, and when it completed
        self._spare: list[Any] = []
        self._is_broken = False

    def mark(self) -> Callable[[], int | None] | None:
        try:
            if self._is_broken or self._cuda.is_current_stream_capturing():
                return None
            if self._latest is None:
                self._start()
            event = self._spare.pop() if self._spare else self._cuda.Event(enable_timing=True)
            recorded = core.clock.now()
            event.record()
        except Exception as error:
            core.let_through(error)
            self._give_up(error)
            return None
        return partial(self._time_of, event, recorded)

    def _start(self) -> None:
        self.device = self._cuda.current_device()
        event = self._cuda.Event(enable_timing=True)
        event.record()
        event.synchronize()
        self._latest = event, core.clock.now()
        major = self._cuda.get_device_capability(self.device)[0]
        core.note_option("gpu", capability=int(major))

    def _time_of(self, event: Any, recorded: int) -> int | None:
        if self._is_broken or self._latest is None:
            return recorded
        try:
            if self._cuda.is_current_stream_capturing() or not event.query():
                return None
            before, then = self._latest
            done = then + int(before.elapsed_time(event) * 1e6)
        except Exception as error:  # as when the model has moved to another GPU
            core.let_through(error)
            self._give_up(error)
            return recorded
        done = min(max(done, recorded), core.clock.now())  # the two clocks drift apart
        self._latest = event, done
        self._spare.append(before)
        return done

    def _give_up(self, error: Exception) -> None:
        self._is_broken = True
        text = f"steps no longer include the GPU's remaining work ({type(error).__name__})"
        core.cannot_record("steps", text)
