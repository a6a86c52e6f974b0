"""Recording from code. Under the `record` command, all of these join its recording."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager
from types import FrameType
from typing import Any, Callable, Iterator

from . import session
from .adapters import ADAPTERS
from .base import active, clock, frames, settings
from .base.guard import is_the_scripts
from .kit import Notes, Recorder, Step, recovery
from .lifecycle import recordings

_GENERATOR = 0x20  # in `co_flags`
_KINDS = ("train", "eval", "predict", "init", "input", "summary", "other")


@contextmanager
def record(
    logdir: str | os.PathLike[str],
    *,
    budget: float | str | None = None,
    trace_every: int | None = None,
    memory: bool = False,
    source: bool = True,
) -> Iterator[None]:
    """Records all that the block does into `logdir`/steptime.

    Args:
        logdir: A local directory, usually the one that TensorBoard is pointed at.
        budget: The share of the run that tracing may cost, as 0.01 or "1%". 0 traces nothing.
            By default, 3% of the first minute, and then 1% including the recorder's other work.
        trace_every: Trace every Nth step instead, whatever it costs.
        memory: Record each layer's memory on a CPU. Works only before TensorFlow's first op.
        source: Store the text of the lines that take time, without their strings and comments.
    """
    wanted = settings.checked(logdir, budget, trace_every, memory, source)
    close = recordings.start(ADAPTERS, wanted, whole=True)
    try:
        yield
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        if not isinstance(error, SystemExit) or error.code not in (None, 0):
            recordings.note_crash(error)
        raise
    finally:
        close()


def _safely(function: Callable[..., Any], *args: object) -> Any:
    try:
        return function(*args)
    except BaseException as error:
        if is_the_scripts(error):
            recovery.after(error)
            raise
        active.cannot_record("steps", f"a step was not recorded ({active.describe(error)})")
        return None


class _Blocks(Notes):
    """The latest `with step()`, which an exception that lands in its exit may have left open."""

    latest: tuple[Step, FrameType, int] | None = None

    def begin(
        self, recorder: Recorder, kind: str, number: int | None, frame: FrameType
    ) -> Step | None:
        if self.latest is not None and self.latest[0] is recorder.state.open_step():
            _, opener, place = self.latest
            is_again = opener.f_code is frame.f_code and place == frame.f_lasti
            # A wrapper of `step` returns or yields while the block goes on, and may be nested.
            is_wrapper = frame.f_code.co_flags & _GENERATOR or "enter" in frame.f_code.co_name
            callers = (one for one in frames.outwards(frame) if one is not frame)
            if is_again and not is_wrapper and opener not in callers:
                recovery.recover()
        opened = recorder.steps.begin(kind, "step", number)
        if opened is not None:
            self.latest = opened, frame, frame.f_lasti
            opened.on_close(self._forget)
        return opened

    def _forget(self) -> None:
        self.latest = None


@contextmanager
def step(number: int | None = None, *, kind: str = "train") -> Iterator[None]:
    """Makes the block one step, whatever it calls. Does nothing when nothing is being recorded.

    Args:
        number: The step's number; by default, one more than the last of its kind.
        kind: One of train, eval, predict, init, input, summary and other.
    """
    if kind not in _KINDS:
        raise ValueError(f"a step's kind is one of {', '.join(_KINDS)}, not {kind!r}")
    recorder, opened = session.current(), None
    number = None if number is None else int(number)
    if recorder is not None:
        # Above this generator is `__enter__`, and above that the `with` statement.
        opened = _safely(recorder.notes(_Blocks).begin, recorder, kind, number, sys._getframe(2))
    if opened is None:
        yield
        return
    try:
        yield
    except BaseException:
        _safely(opened.discard)
        raise
    _safely(opened.end)


@contextmanager
def span(name: str) -> Iterator[None]:
    """Names a block of time, in or between steps. Does nothing when nothing is being recorded."""
    recorder, start = session.current(), clock.now()
    try:
        yield
    finally:
        if recorder is not None:
            recorder.log.write_since("span", start, name=str(name))
            recorder.wake()
