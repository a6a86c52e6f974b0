"""Times the end of a step on a GPU with CUDA events, without waiting for the step."""

from __future__ import annotations

import re
import sys
from functools import partial
from typing import Any, Callable

from ... import kit

_FRESH_NS, _STALE_NS = kit.clock.SECOND, 60 * kit.clock.SECOND  # the age of an anchor
_PROMPT_NS = 200_000
_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16|\bMX\d|\bT\d{3,4}\b")  # but of a generation with them

captures = 0
"""How many captures of a CUDA graph are under way. A wait or a query, on any thread, spoils one."""


def is_capturing() -> bool:
    """Only for a script that uses a GPU. Native code may begin a capture that no hook sees."""
    return bool(captures or sys.modules["torch"].cuda.is_current_stream_capturing())


class DeviceClock:
    """One GPU's clock.

    An event gives only the time since another, and the GPU's clock drifts from ours. So each is
    timed against a recent *anchor*: an event on an idle stream, which completes as it is recorded.
    """

    def __init__(self, cuda: Any, index: int) -> None:
        self._cuda, self._index = cuda, index
        self._stream: Any = None
        self._anchor: tuple[Any, int] | None = None
        self._tried = 0
        self._spare: list[Any] = []
        self._is_broken = False

    def mark(self) -> Callable[[], int | None] | None:
        if self._is_broken:
            return None
        try:
            recorded = kit.clock.now()
            if self._anchor is None or recorded - self._tried > _FRESH_NS:
                self._anchor, self._tried = self._new_anchor(), recorded
            event = self._spare.pop() if self._spare else self._cuda.Event(enable_timing=True)
            event.record(self._cuda.current_stream(self._index))
        except Exception as error:
            kit.let_through(error)
            self._give_up(error)
            return None
        return partial(self._time_of, event, recorded, *self._anchor)

    def _new_anchor(self) -> tuple[Any, int]:
        """Streams may share a hardware queue. If ours is held up, the last anchor has to do."""
        if self._stream is None:
            self._describe()
            self._stream = self._cuda.Stream(self._index)
        event, start = self._cuda.Event(enable_timing=True), kit.clock.now()
        event.record(self._stream)
        if self._anchor is None or start - self._anchor[1] > _STALE_NS:
            event.synchronize()
            return event, kit.clock.now()
        while not event.query() and kit.clock.now() - start < _PROMPT_NS:
            pass
        done = kit.clock.now()
        return (event, done) if done - start < _PROMPT_NS else self._anchor

    def _describe(self) -> None:
        major = int(self._cuda.get_device_capability(self._index)[0])
        facts: kit.Record = {"capability": major}
        with kit.guarded():
            is_amd = sys.modules["torch"].version.hip  # its numbers are not CUDA's capabilities
            name = facts["model"] = self._cuda.get_device_name(self._index)
            lacks = is_amd or _WITHOUT_TENSOR_CORES.search(name)
            facts["tensor_cores"] = major >= 7 and not lacks
            facts["tf32"] = sys.modules["torch"].get_float32_matmul_precision() != "highest"
        kit.note_option("gpu", None, **facts)

    def _time_of(self, event: Any, recorded: int, anchor: Any, then: int) -> int | None:
        if self._is_broken:
            return recorded
        try:
            if is_capturing() or not event.query():
                return None
            done = then + int(anchor.elapsed_time(event) * 1e6)
        except Exception as error:
            kit.let_through(error)
            self._give_up(error)
            return recorded
        self._spare.append(event)
        return min(max(done, recorded), kit.clock.now())

    def _give_up(self, error: Exception) -> None:
        self._is_broken = True
        text = f"steps no longer include the GPU's remaining work ({type(error).__name__})"
        kit.cannot_record("steps", text)


def _last(pending: list[Callable[[], int | None]], times: list[int]) -> int | None:
    """The time at which the last of several devices was done. Each is read only once."""
    while pending:
        done = pending[-1]()
        if done is None:
            return None
        times.append(done)
        pending.pop()
    return max(times)


clocks: dict[int, DeviceClock] = {}


def when_done(gpus: list[int]) -> Callable[[], int | None] | None:
    if not gpus or is_capturing():
        return None
    for index in gpus:
        if index not in clocks:
            clocks[index] = DeviceClock(sys.modules["torch"].cuda, index)
    marks = [mark for mark in (clocks[index].mark() for index in gpus) if mark]
    return partial(_last, marks, []) if len(marks) == len(gpus) else None
