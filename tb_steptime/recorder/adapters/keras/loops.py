"""Steps and epochs of `fit`, `evaluate` and `predict`.

A step runs from after a batch's last begin callback until before its first end callback, so a slow
callback shows as a gap. On JAX the step begins once the batch is fetched. In graph mode a step is
one call of the model's backend function.
"""

from __future__ import annotations

import threading
from functools import partial
from typing import Any, Callable

from ... import kit
from . import arguments
from .fits import Fit
from .homes import KERAS_2, KERAS_3, use_backend_of

_KINDS = {"train": "train", "test": "eval", "predict": "predict"}
_FUNCTION_KINDS = {f"{mode}_function": kind for mode, kind in _KINDS.items()}


class _Progress(threading.local):
    step: kit.Step | None = None
    batch = 0
    epoch_start: int | None = None
    fit: Fit | None = None
    in_other_loop = fetches_first = False
    begin: Callable[[], None] | None = None  # begins the step once its batch is fetched
    iterations: int | None = None  # the optimizer's count, for when nothing else counts batches

    def __init__(self) -> None:
        self.cleanups: list[list[Callable[[BaseException], None]]] = []  # for each open loop


_progress = _Progress()


def _drop_unfinished_batch(call: kit.Call | None = None) -> None:
    """A batch that finds the data exhausted, or fails, gets no end callback."""
    step, _progress.step, _progress.begin = _progress.step, None, None
    if step is not None:
        step.discard()


HOOKS = kit.Hooks("Keras' batches", "steps", on_failure=_drop_unfinished_batch)


def if_the_loop_fails(cleanup: Callable[[BaseException], None]) -> None:
    """Calls `cleanup` if an exception ends the current loop, which Keras reports to no callback."""
    if _progress.cleanups:
        _progress.cleanups[-1].append(cleanup)


def _on_loop(call: kit.Call) -> kit.Running:
    outer = _progress.step
    fetched_first = _progress.fetches_first
    _progress.fetches_first = use_backend_of(call.args[0]) == "jax"
    _progress.cleanups.append([])
    try:
        yield
    finally:
        cleanups, _progress.fetches_first = _progress.cleanups.pop(), fetched_first
        if outer is None:
            _drop_unfinished_batch()
        if call.error is not None:
            for cleanup in cleanups:
                cleanup(call.error)


def _on_other_loop(method: str, call: kit.Call) -> kit.Running:
    """Hooks `evaluate` or `predict`, which Keras' own wrappers and validation also call."""
    start, (where, called) = kit.clock.now(), kit.frames.call_site()
    is_outermost, _progress.in_other_loop = not _progress.in_other_loop, True
    try:
        yield from _on_loop(call)
    finally:
        _progress.in_other_loop = not is_outermost
    recorder = kit.training()
    if recorder is not None and is_outermost:
        facts = {"method": method, "where": where, "called": called, **arguments.of_loop(call)}
        recorder.log.write_since("loop", start, **facts)


def _on_fit(call: kit.Call) -> kit.Running:
    outer, fit = _progress.fit, Fit(call)  # if fits nest, the innermost gets the epochs
    _progress.fit = fit
    try:
        yield from _on_loop(call)
    finally:
        _progress.fit = outer
        fit.close()


def _steps_before(callbacks: Any) -> int:
    """The optimizer's iteration count, which includes earlier steps if it was restored."""
    with kit.guarded():  # it has no count, or Keras is about to report the same error
        return int(callbacks.model.optimizer.iterations.numpy())
    return 0


def _on_batch_begin(kind: str, name: str, call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    if _progress.step is not None and _progress.step.kind == kind:
        _drop_unfinished_batch()
    yield
    if not recorder.state.is_free():
        return
    if _progress.fetches_first:
        _progress.begin = partial(_begin_step, recorder, kind, name, call)
    else:
        _begin_step(recorder, kind, name, call)


def _begin_step(recorder: kit.Recorder, kind: str, name: str, call: kit.Call) -> None:
    before, fit = 0, _progress.fit if kind == "train" else None
    if fit is not None and not fit.has_stepped and kit.backend().graphs.is_eager():
        fit.has_stepped, before = True, _steps_before(call.args[0])
        _progress.iterations = before
    _progress.batch = call.argument(1, "batch")
    step = _progress.step = recorder.steps.begin(kind, name)
    if step is not None and fit is not None:
        step.runs(fit.program, fit.loop)
        if before:
            recorder.steps.resume_at(before)


class _Batches:
    """Wraps the batch iterator. On JAX, batches are fetched in Python, so the wait can be timed."""

    def __init__(self, batches: Any) -> None:
        self._next = HOOKS.wrap_call(iter(batches).__next__, _on_fetch)

    def __iter__(self) -> _Batches:
        return self

    def __next__(self) -> Any:
        return self._next()


def _on_new_batches(call: kit.Call) -> kit.Running:
    yield
    call.result = _Batches(call.result)


def _on_fetch(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    with recorder.fetches.fetching("next"):
        yield
    begin, _progress.begin = _progress.begin, None
    if begin is not None:
        begin()


def _on_batch_end(kind: str, call: kit.Call) -> None:
    step = _progress.step
    if step is not None and step.kind == kind:
        first, last = _progress.batch, call.argument(1, "batch")
        _progress.step = None
        if isinstance(first, int) and isinstance(last, int) and last > first:
            end = kit.clock.now()
            step.end(end, count=_batches(kind, call.args[0], first, last))
        else:
            step.end()


def _batches(kind: str, callbacks: Any, first: int, last: int) -> int:
    """The number of batches in a call.

    With `steps_per_execution`, Keras 3 reports a full call even if the data ran out.
    """
    planned = (getattr(callbacks, "params", None) or {}).get("steps")
    before, count = _progress.iterations, last - first + 1
    if isinstance(planned, int) and planned > first:
        count = min(count, planned - first)
    elif kind == "train" and before is not None:
        done = _steps_before(callbacks) - before
        count = done if 0 < done < count else count
    if kind == "train" and before is not None:
        _progress.iterations = before + count
    return count


def _on_epoch_begin(call: kit.Call) -> None:
    _progress.epoch_start, recorder = kit.clock.now(), kit.current()
    if recorder is not None and _progress.fit is not None:
        _progress.fit.open(recorder)


def _on_epoch_end(call: kit.Call) -> kit.Running:
    _drop_unfinished_batch()
    yield
    recorder, number = kit.training(), call.argument(1, "epoch")
    start, _progress.epoch_start = _progress.epoch_start, None
    if recorder is not None and start is not None:
        recorder.log.write_since("epoch", start, number=int(number))


def _on_backend_function(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    name = str(getattr(call.args[0], "name", ""))
    if name in _FUNCTION_KINDS:
        with recorder.steps.step(_FUNCTION_KINDS[name], name) as step:
            if step is not None and step.kind == "train":
                step.runs(recorder.programs.number(call.args[0]))
            yield


def _on_new_backend_function(call: kit.Call) -> kit.Running:
    """Restores the function's name, which TensorFlow 1's Keras drops."""
    yield
    if getattr(call.result, "name", "") is None:
        call.result.name = call.argument(3, "name")


# Keras 2.3 has the module `keras.callbacks.callbacks`.
_CALLBACKS = f"{KERAS_2}.callbacks(|.callbacks|.callback_list):CallbackList"
_MODELS = (
    f"{KERAS_2}.engine.training(_v1|):Model",
    f"{KERAS_3}.backend.(tensorflow|torch|jax).trainer:(TensorFlow|Torch|JAX|)Trainer",
)
HOOKS.add(_on_epoch_begin, f"{_CALLBACKS}.on_epoch_begin")
HOOKS.add(_on_epoch_end, f"{_CALLBACKS}.on_epoch_end")
# Validation starts before the epoch ends, right after the batch that found the data exhausted.
HOOKS.optional(_drop_unfinished_batch, f"{_CALLBACKS}.on_test_begin")
for _mode, _kind in _KINDS.items():  # Keras 2.2 has only its backend functions
    _begin = partial(_on_batch_begin, _kind, f"{_mode}_function")
    HOOKS.optional(_begin, f"{_CALLBACKS}.on_{_mode}_batch_begin")
    HOOKS.optional(partial(_on_batch_end, _kind), f"{_CALLBACKS}.on_{_mode}_batch_end")
HOOKS.optional(_on_new_batches, f"{KERAS_3}.backend.jax.trainer:JAXEpochIterator._get_iterator")
HOOKS.add(_on_fit, *(f"{model}.fit(|_generator)" for model in _MODELS))
for _method in ("evaluate", "predict"):
    _targets = (f"{model}.{_method}(|_generator)" for model in _MODELS)
    HOOKS.optional(partial(_on_other_loop, _method), *_targets)
HOOKS.optional(_on_backend_function, f"{KERAS_2}.backend:GraphExecutionFunction.__call__")
HOOKS.optional(_on_backend_function, "keras.backend.tensorflow_backend:Function.__call__")
HOOKS.optional(_on_new_backend_function, "tensorflow.python.keras.backend:function")
