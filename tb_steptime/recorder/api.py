"""Recording from code. Under the `record` command, all of these join its recording."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager
from typing import Any, Callable, Iterator

from . import lifecycle, runtime, settings
from .core import Recorder
from .hooks import keras_loops
from .settings import DEFAULT_BUDGET

_KINDS = ("train", "eval", "predict", "init", "input", "summary", "other")


@contextmanager
def record(
    logdir: str | os.PathLike[str],
    *,
    budget: float | str = DEFAULT_BUDGET,
    trace_every: int | None = None,
    memory: bool = False,
) -> Iterator[None]:
    """Records all that the block does into `logdir`/steptime.

    Args:
        logdir: A local directory, usually the one that TensorBoard is pointed at.
        budget: The share of the run that tracing may cost, as 0.01 or "1%". 0 traces nothing.
        trace_every: Trace every Nth step instead, whatever it costs.
        memory: Record each layer's memory on a CPU. Works only before TensorFlow's first op.
    """
    recorder = lifecycle.start(settings.checked(logdir, budget, trace_every, memory))
    try:
        yield
    finally:
        if recorder is not None:
            recorder.close()


def _safely(function: Callable[..., Any], *args: object) -> Any:
    try:
        return function(*args)
    except Exception as error:
        runtime.warn(f"a step was not recorded ({runtime.describe(error)})")
        return None


@contextmanager
def step(number: int | None = None, *, kind: str = "train") -> Iterator[None]:
    """Makes the block one step, whatever it calls. Does nothing when nothing is being recorded.

    Args:
        number: The step's number; by default, one more than the last of its kind.
        kind: One of train, eval, predict, init, input, summary and other.
    """
    if kind not in _KINDS:
        raise ValueError(f"a step's kind is one of {', '.join(_KINDS)}, not {kind!r}")
    recorder = runtime.recorder
    number = None if number is None else int(number)
    opened = recorder and _safely(recorder.begin, kind, "step", number)
    if recorder is None or opened is None:
        yield
        return
    try:
        yield
    except BaseException:
        _safely(recorder.discard, opened)
        raise
    _safely(recorder.end, opened)


@contextmanager
def span(name: str) -> Iterator[None]:
    """Names a stretch of time, in or between steps. Does nothing when nothing is being recorded."""
    recorder, start = runtime.recorder, time.time_ns()
    try:
        yield
    finally:
        if recorder is not None:
            recorder.wake()
            duration = max(0, time.time_ns() - start)
            recorder.journal.write("span", name=str(name), start=start, duration_ns=duration)


class StepTimeCallback:
    """A Keras callback that records each `fit`, `evaluate` or `predict` that it is passed to.

    It takes the arguments of `record`. It has no base class, so that it suits every Keras, even
    where several are loaded; it only turns the recorder on and off, which then sees the batches.
    """

    # Keras 2 asks, to learn whether it must wait for each batch's result on a callback's behalf.
    _supports_tf_logs = True

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        budget: float | str = DEFAULT_BUDGET,
        trace_every: int | None = None,
        memory: bool = False,
    ) -> None:
        self._settings = settings.checked(logdir, budget, trace_every, memory)
        self._recorder: Recorder | None = None
        self._loops = 0  # validation runs inside `fit`
        lifecycle.install()

    def _begin(self, logs: object = None) -> None:
        self._loops += 1
        if self._loops == 1:
            self._recorder = lifecycle.start(self._settings)
            keras_loops.if_the_loop_fails(self._close)

    def _end(self, logs: object = None) -> None:
        self._loops -= 1
        if self._loops <= 0:
            self._close()

    def _close(self) -> None:
        recorder, self._recorder, self._loops = self._recorder, None, 0
        if recorder is not None:
            recorder.close()

    def _ignore(self, *args: object, **kwargs: object) -> None:
        pass

    def _no(self) -> bool:
        return False

    on_train_begin = on_test_begin = on_predict_begin = _begin
    on_train_end = on_test_end = on_predict_end = _end
    set_model = set_params = on_epoch_begin = on_epoch_end = on_batch_begin = on_batch_end = _ignore
    on_train_batch_begin = on_test_batch_begin = on_predict_batch_begin = _ignore
    on_train_batch_end = on_test_batch_end = on_predict_batch_end = _ignore
    _implements_train_batch_hooks = _implements_test_batch_hooks = _no
    _implements_predict_batch_hooks = _no
